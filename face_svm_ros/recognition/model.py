"""The trained part of recognition: an embedder, a cohort of impostors, and the thresholds."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from face_svm_ros.errors import InputError
from face_svm_ros.recognition.embedder import FaceEmbedder, FaceEmbedding, NetworkEmbedder
from face_svm_ros.recognition.face_crop import FaceCrop
from face_svm_ros.recognition.gradient_embedder import GradientEmbedder
from face_svm_ros.recognition.migration import migrate_identity_arrays
from face_svm_ros.recognition.network import Network
from face_svm_ros.recognition.thresholds import Thresholds
from face_svm_ros.svm.arrays import Floats, l2_normalize
from face_svm_ros.svm.compiled import loops
from face_svm_ros.svm.model_files import (
    build_model,
    find_model_path,
    flatten_model,
    read_arrays,
    report_model_errors,
    stored_as,
)

NETWORK_FILE = "network.onnx"
"""In the directory of the `identity.npz` that was calibrated for it."""

_NEIGHBOR_COUNT = 10
_FIXED_POINT_ONE = 4096


@dataclass
class IdentityModel:
    embedder: FaceEmbedder = stored_as("embedder")
    # Embeddings of impostors. Empty for closed-set identification.
    cohort: NDArray[np.int8] = stored_as("cohort")
    # See `compute_density_weight`; 0 if the cohort is too small to estimate it.
    max_density: float = stored_as("max_density")
    thresholds: Thresholds = stored_as("thresholds")

    @cached_property
    def fingerprint(self) -> str:
        """The key under which a gallery caches embeddings and SVCs."""
        digest = hashlib.sha256()
        for _, value in flatten_model(self):
            digest.update(np.asarray(value).tobytes())
        return digest.hexdigest()[:16]

    @cached_property
    def cohort_vectors(self) -> Floats:
        return l2_normalize(self.cohort.astype(np.float32))

    def compute_embedding(self, face: FaceCrop) -> FaceEmbedding:
        """Return the embedding, scaled down where the cohort is dense.

        The dot product of two such vectors is the similarity that `thresholds` refer to.
        """
        embedding = self.embedder.compute_embedding(face)
        weight = self.compute_density_weight(embedding.vector)
        return embedding._replace(vector=weight * embedding.vector)

    def compute_density_weight(self, direction: Floats) -> float:
        """Return 1, or less if the cohort density exceeds `max_density`, as it does for infants."""
        if not self.max_density:
            return 1.0
        return self.max_density / max(self.compute_density(direction), self.max_density)

    def compute_density(self, direction: Floats) -> float:
        """Return the mean cosine similarity of a unit vector with its nearest cohort members."""
        products = np.empty(len(self.cohort), np.int32)
        loops.multiply_matrix_vector(_to_fixed_point(direction), self._fixed_point_cohort, products)
        products.partition(-_NEIGHBOR_COUNT)
        return float(products[-_NEIGHBOR_COUNT:].mean()) / _FIXED_POINT_ONE**2

    @cached_property
    def _fixed_point_cohort(self) -> NDArray[np.int16]:
        return _to_fixed_point(self.cohort_vectors)


def _to_fixed_point(vectors: Floats) -> NDArray[np.int16]:
    return np.rint(_FIXED_POINT_ONE * vectors).astype(np.int16)


def load_identity_model(model_directory: str | Path) -> IdentityModel:
    """Load from `model_directory` if it has an identity model, and otherwise the shipped one."""
    path = find_model_path(model_directory, "identity")
    with report_model_errors(path):
        arrays = migrate_identity_arrays(read_arrays(path))
    embedder_class = NetworkEmbedder if "embedder.network_hash" in arrays else GradientEmbedder
    model = build_model(IdentityModel, arrays, path, {FaceEmbedder: embedder_class})
    if isinstance(model.embedder, NetworkEmbedder):
        network = Network(path.with_name(NETWORK_FILE))
        if network.hash != model.embedder.network_hash:
            raise InputError(
                f"{path} was calibrated for another {NETWORK_FILE} (expected hash "
                f"{model.embedder.network_hash}, got {network.hash}); "
                "create both with `face-svm train`"
            )
        model.embedder.attach_network(network)
    return model
