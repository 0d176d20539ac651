"""Fits the eigenface space that background learning uses."""

from collections.abc import Sequence

import numpy as np
from sklearn.decomposition import PCA

from face_svm_ros.detection.background import EIGENFACE_COUNT, BackgroundModel
from face_svm_ros.training.detection.dataset import Sampler
from face_svm_ros.training.detection.pose import PATCH_WINDOW
from face_svm_ros.training.detection.sampling import jitter_head
from face_svm_ros.vision.tile import Pixels
from face_svm_ros.vision.window import Window

_WINDOW = Window(size=PATCH_WINDOW.size // 2, span=PATCH_WINDOW.span)
_STORED_FACE_COUNT = 300
_DISTANCE_QUANTILE = 0.6


def train_background(sampler: Sampler, effort: float) -> BackgroundModel:
    face_count = round(8000 * effort) + _STORED_FACE_COUNT
    patches = [
        PATCH_WINDOW.extract_patch(face.tile, jitter_head(face.head, sampler.rng, 0.02, 0.03, 3))
        for face in sampler.sample_faces(face_count, "face space", severity=0.5, requires_pose=True)
    ]
    return fit_face_space(_WINDOW, patches, _DISTANCE_QUANTILE)


def fit_face_space(
    window: Window, patches: Sequence[Pixels], distance_quantile: float
) -> BackgroundModel:
    """`patches` are faces in random order, with the span of `window`.

    Only a window beyond the `distance_quantile` of their distances from face space is background.
    """
    features = window.compute_features([window.resize_patch(patch) for patch in patches])
    pca = PCA(min(EIGENFACE_COUNT, len(features)), random_state=0).fit(features.astype(np.float32))
    stored_features = features[:_STORED_FACE_COUNT]
    model = BackgroundModel(window, pca.mean_, pca.components_.T, stored_features, 0.0)
    distances = model.compute_face_space_distances(features)
    model.distance_threshold = float(np.quantile(distances, distance_quantile))
    return model
