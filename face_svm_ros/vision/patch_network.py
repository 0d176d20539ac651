"""Runs a small network that a model file holds, on one grayscale patch."""

import cv2
import numpy as np
from numpy.typing import NDArray

from face_svm_ros.svm.arrays import Floats


class PatchNetwork:
    def __init__(
        self, name: str, onnx_graph: NDArray[np.uint8], patch_shape: tuple[int, int]
    ) -> None:
        """Raise `ValueError` unless `onnx_graph` accepts a patch of `patch_shape`."""
        try:
            self._network = cv2.dnn.readNetFromONNX(onnx_graph)
            # The first run is slow and checks the shapes, so it must not wait for the first face.
            self.compute_features(np.zeros(patch_shape, np.float32))
        except cv2.error as error:
            raise ValueError(f"OpenCV cannot run the {name} network: {error.err}") from error

    def compute_features(self, normalized_patch: Floats) -> Floats:
        self._network.setInput(normalized_patch[None, None])
        return self._network.forward().ravel()
