"""Converts scikit-learn's exact SVMs on principal components to a `KernelSvm`."""

from collections.abc import Mapping

import numpy as np
from sklearn.decomposition import PCA
from sklearn.svm import SVC, SVR

from face_svm_ros.svm.arrays import Features, Floats
from face_svm_ros.svm.kernel_svm import SUPPORT_VECTOR_SCALE, KernelSvm
from face_svm_ros.training.budgeted_svm import quantize_rows


class QuantizedPca:
    """PCA that gives `features` a mean squared norm of 1, quantized as `KernelSvm` stores it."""

    def __init__(self, features: Features, component_count: int) -> None:
        pca = PCA(component_count, random_state=0).fit(features.astype(np.float32))
        axes = pca.components_ / np.sqrt(pca.explained_variance_.sum())
        self._projection, self._scale = quantize_rows(axes)
        self._offset = -self._scale * (self._projection @ pca.mean_)

    def transform(self, features: Features) -> Floats:
        projected = self._scale * (features @ self._projection.T) + self._offset
        return np.rint(projected.astype(float) * SUPPORT_VECTOR_SCALE) / SUPPORT_VECTOR_SCALE

    def build_svm(self, svms: Mapping[int, SVC | SVR], output_count: int) -> KernelSvm:
        """`svms` maps output indices to RBF SVMs with a gamma of 1. Other outputs are 0."""
        weight_blocks, bias = [], np.zeros(output_count)
        for index, svm in svms.items():
            weight_blocks.append(np.outer(svm.dual_coef_[0], np.arange(output_count) == index))
            bias[index] = svm.intercept_[0]
        vectors = np.concatenate([svm.support_vectors_ for svm in svms.values()])
        vectors, weights = vectors * SUPPORT_VECTOR_SCALE, np.concatenate(weight_blocks)
        return KernelSvm(self._projection, self._scale, self._offset, vectors, weights, bias)
