"""Array types of the SVMs' inputs and outputs, and L2 normalization."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[Any]

Features = NDArray[Any]
"""Feature values of dtype uint8."""


def l2_normalize(vectors: Floats) -> Floats:
    if vectors.ndim == 1:  # Called several times per frame; `np.linalg.norm` is slower here.
        return vectors / max(math.sqrt(vectors.dot(vectors)), 1e-9)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)
