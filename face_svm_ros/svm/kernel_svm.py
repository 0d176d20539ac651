"""Inference for support vector machines with an RBF kernel."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from face_svm_ros.svm.arrays import Features, Floats
from face_svm_ros.svm.compiled import loops
from face_svm_ros.svm.model_files import stored_as

SUPPORT_VECTOR_SCALE = 2048
"""The integer that represents 1.0 in the fixed-point `KernelSvm.support_vectors`."""


@dataclass
class KernelSvm:
    """Several SVCs and SVRs that share a kernel and a reduced set of support vectors.

    Output `k` for features `x` is
    `bias[k] + sum_i weights[i, k] * exp(-|z - support_vectors[i]|^2)`,
    where `z = scale * (projection @ x) + offset`.
    """

    projection: NDArray[np.int16] = stored_as("projection")  # (dimensions, features), -127 to 127
    scale: Floats = stored_as("scale")  # (dimensions,)
    offset: Floats = stored_as("offset")  # (dimensions,)
    support_vectors: NDArray[np.int16] = stored_as("vectors")  # (support vectors, dimensions)
    weights: Floats = stored_as("weights")  # (support vectors, outputs)
    bias: Floats = stored_as("bias")  # (outputs,)
    _squared_norms: Floats = field(init=False, repr=False)
    _weights_by_output: Floats = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self.projection = np.ascontiguousarray(self.projection, np.int16)
        self.support_vectors = np.ascontiguousarray(self.support_vectors, np.int16)
        self.scale, self.offset, self.weights, self.bias = (
            np.ascontiguousarray(array, np.float32)
            for array in (self.scale, self.offset, self.weights, self.bias)
        )
        vector_count, dimension_count = self.support_vectors.shape
        if not (
            self.projection.shape[:-1] == (dimension_count,)
            and self.scale.shape == self.offset.shape == (dimension_count,)
            and self.weights.shape == (vector_count, len(self.bias))
        ):
            raise ValueError(
                f"inconsistent shapes: projection={self.projection.shape}, "
                f"scale={self.scale.shape}, offset={self.offset.shape}, "
                f"support_vectors={self.support_vectors.shape}, weights={self.weights.shape}, "
                f"bias={self.bias.shape}"
            )
        squares = np.square(self.support_vectors / SUPPORT_VECTOR_SCALE)
        self._squared_norms = squares.sum(axis=1).astype(np.float32)
        padded_weights = np.pad(self.weights, ((0, -vector_count % 8), (0, 0)))
        self._weights_by_output = np.ascontiguousarray(padded_weights.T)

    def __call__(self, features: Features) -> Floats:
        """Return one row of outputs for each row of `features`."""
        outputs = np.empty((len(features), len(self.bias)), np.float32)
        if len(features):
            if features.shape[1] != self.projection.shape[1]:
                raise ValueError(
                    f"expected {self.projection.shape[1]} features per row, "
                    f"got shape {features.shape}"
                )
            outputs[:] = self.bias
            loops.accumulate_kernel_outputs(
                np.ascontiguousarray(features, np.uint8),
                self.projection,
                self.scale,
                self.offset,
                self.support_vectors,
                self._squared_norms,
                SUPPORT_VECTOR_SCALE,
                self._weights_by_output,
                outputs,
            )
        return outputs
