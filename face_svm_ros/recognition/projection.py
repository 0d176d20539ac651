"""Affine maps from a face's features to the unit vectors that the SVCs classify."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from face_svm_ros.svm.arrays import Features, Floats, l2_normalize
from face_svm_ros.svm.compiled import loops
from face_svm_ros.svm.model_files import stored_as


@dataclass
class Projection:
    """Maps uint8 features to `weights @ features + offset`, L2-normalized."""

    weights: NDArray[np.int8] = stored_as("weights")
    offset: Floats = stored_as("offset")

    def __post_init__(self) -> None:
        if self.weights.ndim != 2 or self.weights.shape[:1] != self.offset.shape:
            raise ValueError(
                f"inconsistent shapes: weights={self.weights.shape}, offset={self.offset.shape}"
            )
        self._int16_weights = np.ascontiguousarray(self.weights, np.int16)

    def __call__(self, features: Features) -> Floats:
        if features.shape != self.weights.shape[1:]:
            raise ValueError(
                f"expected features of shape {self.weights.shape[1:]}, got {features.shape}"
            )
        products = np.empty(len(self.offset), np.int32)
        loops.multiply_matrix_vector(features.astype(np.int16), self._int16_weights, products)
        return l2_normalize((products + self.offset).astype(np.float32))


@dataclass
class Whitening:
    """Maps a network's output to a unit vector, in a space where impostors are isotropic."""

    mean: Floats = stored_as("mean")
    weights: Floats = stored_as("weights")

    def __post_init__(self) -> None:
        if self.weights.ndim != 2 or self.weights.shape[1:] != self.mean.shape:
            raise ValueError(
                f"inconsistent shapes: weights={self.weights.shape}, mean={self.mean.shape}"
            )

    def __call__(self, output: Floats) -> Floats:
        # einsum avoids BLAS, whose worker threads would busy-wait between frames.
        return l2_normalize(np.einsum("od,d->o", self.weights, l2_normalize(output) - self.mean))
