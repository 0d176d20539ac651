"""Fits a principal component analysis with integer weights."""

import numpy as np
from numpy.typing import NDArray

from face_svm_ros.recognition.projection import Projection
from face_svm_ros.svm.arrays import Features, Floats

_LEVELS_PER_DEVIATION = 6  # Finer steps only make the file larger.


def fit_pca(features: Features, dimension_count: int) -> Projection:
    mean = features.mean(axis=0, dtype=np.float32)
    axes = np.linalg.svd(features - mean, full_matrices=False)[2][:dimension_count]
    weights = quantize_values(axes, _LEVELS_PER_DEVIATION)
    return Projection(weights, -(weights @ mean))


def quantize_values(values: Floats, levels_per_deviation: int) -> NDArray[np.int8]:
    return np.rint(levels_per_deviation / values.std() * values).clip(-127, 127).astype(np.int8)
