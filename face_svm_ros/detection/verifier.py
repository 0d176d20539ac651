"""A linear SVC on a small network's features, whose output every pose bin adds to its own."""

from dataclasses import dataclass, field

import cv2
import numpy as np
from numpy.typing import NDArray

from face_svm_ros.svm.arrays import Floats
from face_svm_ros.svm.model_files import stored_as
from face_svm_ros.vision.patch_network import PatchNetwork
from face_svm_ros.vision.tile import Pixels

INPUT_SIZE = 56
_FACE_REGION = np.s_[12:44, 12:44]
_NOISE_FLOOR = 6.0  # Gray levels. It keeps the noise of a flat patch from being amplified.
_MAX_INPUT_MAGNITUDE = 4.0


def resize_patch(patch: Pixels) -> Pixels:
    return cv2.resize(patch, (INPUT_SIZE, INPUT_SIZE))


def normalize_patch(resized_patch: Pixels) -> Floats:
    """Standardize the gray levels by those of the face, so that the exposure does not matter."""
    mean, deviation = (value.item() for value in cv2.meanStdDev(resized_patch[_FACE_REGION]))
    standardized = (resized_patch.astype(np.float32) - mean) / (deviation + _NOISE_FLOOR)
    return standardized.clip(-_MAX_INPUT_MAGNITUDE, _MAX_INPUT_MAGNITUDE)


@dataclass
class Verifier:
    """Calibrated so that an output of 0 leaves the gradient SVC's decision unchanged."""

    onnx_graph: NDArray[np.uint8] = stored_as("onnx_graph")
    svc_weights: Floats = stored_as("svc_weights")
    svc_bias: float = stored_as("svc_bias")
    # Replaces the detector's for the sum of both outputs, which has a wider spread.
    logit_scale: float = stored_as("logit_scale", default=1.0)
    # On gradients alone, a candidate with a lower margin is rejected without the network.
    min_margin: float = stored_as("min_margin", default=-2.0)
    _network: PatchNetwork = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self._network = PatchNetwork("verifier", self.onnx_graph, (INPUT_SIZE, INPUT_SIZE))
        self.classify_patch(np.zeros((INPUT_SIZE, INPUT_SIZE), np.uint8))  # Checks the SVC's shape.

    def classify_patch(self, patch: Pixels) -> float:
        features = self._network.compute_features(normalize_patch(resize_patch(patch)))
        return float(self.svc_weights @ features) + self.svc_bias
