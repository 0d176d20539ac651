"""Karthik and Rajagopalan's background learning: an SVC between faces and one scene's clutter.

The step numbers are those of their section 2.2.
"""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from face_svm_ros.svm.arrays import Features, Floats
from face_svm_ros.svm.model_files import stored_as
from face_svm_ros.vision.tile import Pixels
from face_svm_ros.vision.window import Window

EIGENFACE_COUNT = 40
_MAX_CLUSTER_COUNT = 200
_COMPONENT_COUNT = 10
_MIN_WINDOW_COUNT = 2


@dataclass
class BackgroundModel:
    """Step 1, done in training: the eigenface space, and the positive samples for every scene."""

    window: Window = stored_as("window")
    mean: Floats = stored_as("mean")
    eigenfaces: Floats = stored_as("eigenfaces")  # (features, `EIGENFACE_COUNT`)
    face_features: Features = stored_as("faces")
    # Only a window that is further than this from face space can be learned as background.
    distance_threshold: float = stored_as("far")

    def __post_init__(self) -> None:
        if not self.mean.shape == self.eigenfaces.shape[:1] == self.face_features.shape[1:]:
            raise ValueError(
                f"inconsistent shapes: mean={self.mean.shape}, "
                f"eigenfaces={self.eigenfaces.shape}, face_features={self.face_features.shape}"
            )

    def compute_features(self, patches: Sequence[Pixels]) -> Features:
        """Return the features of `patches`, which cover `window.span` at any resolution."""
        return self.window.compute_features([self.window.resize_patch(patch) for patch in patches])

    def compute_face_space_distances(self, features: Features) -> Floats:
        """Return the eigenface reconstruction error of each row of `features`."""
        centered = features - self.mean
        squared_projections = np.square(centered @ self.eigenfaces).sum(axis=1)
        return np.sqrt(np.maximum(np.square(centered).sum(axis=1) - squared_projections, 0))


@dataclass
class BackgroundClassifier:
    """The PCA and the SVC that were fitted to one scene."""

    mean: Floats
    components: Floats
    svc: Any

    def __call__(self, features: Features) -> Floats:
        """Step 7: return a positive value for a face, and a negative one for the background."""
        return self.svc.decision_function((features - self.mean) @ self.components)


IncrementalFit = Generator[None, None, BackgroundClassifier | None]


def create_svc() -> Any:
    # Imported on demand: it doubles the memory and the startup time of the detection node.
    from sklearn.svm import SVC

    return SVC(C=10, kernel="poly", degree=2, gamma=1, coef0=1)


def fit_background_incrementally(model: BackgroundModel, features: Features) -> IncrementalFit:
    """Run steps 2 to 6, yielding between short computations to spread them over frames."""
    is_non_face = model.compute_face_space_distances(features) > model.distance_threshold
    non_faces = features[is_non_face].astype(np.float32)
    if len(non_faces) < _MIN_WINDOW_COUNT:
        return None
    yield
    centers = _compute_cluster_centers(non_faces)
    # Oversample to the paper's cluster count, or the faces alone would determine the PCA.
    centers = centers.repeat(_MAX_CLUSTER_COUNT // len(centers), axis=0)
    yield
    samples = np.concatenate([model.face_features, centers], dtype=np.float32)
    mean = samples.mean(axis=0)
    samples -= mean
    components = yield from _compute_principal_components(samples)
    components /= np.sqrt(np.square(samples @ components).sum(axis=1).mean())
    yield
    labels = np.repeat((1, -1), (len(model.face_features), len(centers)))
    return BackgroundClassifier(mean, components, create_svc().fit(samples @ components, labels))


def fit_background(model: BackgroundModel, features: Features) -> BackgroundClassifier | None:
    """Run the whole fit. Return None if too few rows of `features` are far from face space."""
    fit = fit_background_incrementally(model, features)
    while True:
        try:
            next(fit)
        except StopIteration as stop:
            return stop.value


def _compute_cluster_centers(samples: Floats) -> Floats:
    cluster_count = min(_MAX_CLUSTER_COUNT, len(samples) // 2)
    # Adjacent windows start in the same cluster, which is deterministic and converges quickly.
    labels = (np.arange(len(samples)) * cluster_count // len(samples)).astype(np.int32)
    criteria = cv2.TERM_CRITERIA_MAX_ITER, 3, 0
    return cv2.kmeans(samples, cluster_count, labels, criteria, 1, cv2.KMEANS_USE_INITIAL_LABELS)[2]


def _compute_principal_components(centered: Floats) -> Generator[None, None, Floats]:
    """Run PCA by subspace iteration, since a full eigendecomposition would delay a frame."""
    basis = np.random.default_rng(0).standard_normal((centered.shape[1], 16), np.float32)
    for _ in range(5):
        basis = np.linalg.qr(centered.T @ (centered @ basis))[0]
        yield
    projected = centered @ basis
    return basis @ np.linalg.eigh(projected.T @ projected)[1][:, -_COMPONENT_COUNT:]
