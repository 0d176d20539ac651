"""The three patches of a face that the stage measures, and the model of one patch.

Points are complex numbers, x + yj. A direction is the x (right) and y (down) of a unit vector, so
it is zero toward the camera.
"""

import cmath
import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from face_svm_ros.face_signals import LANDMARK_COUNT
from face_svm_ros.svm.arrays import Floats
from face_svm_ros.svm.model_files import stored_as
from face_svm_ros.vision.head import Head
from face_svm_ros.vision.patch_network import PatchNetwork
from face_svm_ros.vision.tile import Pixels, Tile

Points = NDArray[np.complexfloating[Any, Any]]

EYE_CORNERS, PUPILS = [36, 39, 42, 45], [68, 69]
NOSE_TIP = 30
_MOUTH_ANCHORS = [48, 51, 54, 57]
_NOISE_FLOOR = 4.0  # Gray levels. It keeps the noise of a flat patch from being amplified.


@dataclass(frozen=True)
class Part:
    """A patch's geometry, and the names of the outputs that its model has."""

    name: str
    width: int  # Pixels.
    height: int
    span: float  # The width in head heights.
    anchors: list[int]  # The landmarks whose mean is the center. Empty: the head's center.
    landmark_indices: list[int]
    classifier_names: tuple[str, ...]
    regressor_names: tuple[str, ...]

    @cached_property
    def output_names(self) -> tuple[str, ...]:
        """The outputs that precede the landmarks' x and y."""
        return self.classifier_names + self.regressor_names

    def locate_window(self, head: Head, landmarks: Points) -> Head:
        """Return `head`, centered on the part and rotated so that the eyes are level."""
        if not self.anchors:
            return head
        center = sum(map(landmarks.item, self.anchors)) / len(self.anchors)
        roll = -math.degrees(cmath.phase(landmarks.item(45) - landmarks.item(36)))
        return Head(center.real, center.imag, head.height, head.width, roll)

    def extract_patch(self, crop: Tile, window: Head) -> Pixels:
        top = (self.width - self.height) // 2
        return crop.extract_patch(window, self.width, self.span)[top : top + self.height]


# Lengths are in head heights, and directions are in the window's axes. `clear` is positive if the
# part is neither covered nor blurred.
FACE = Part(
    "face",
    *(64, 64, 1.25),
    anchors=[],
    landmark_indices=list(range(LANDMARK_COUNT)),
    classifier_names=("clear", "smiling"),
    regressor_names=("head_x", "head_y"),
)
EYES = Part(
    "eyes",
    *(64, 24, 0.68),
    anchors=EYE_CORNERS,
    landmark_indices=[*range(36, 48), *PUPILS],
    classifier_names=("clear", "eyes_open"),
    regressor_names=("eye_aperture", "pupil_offset", "gaze_x", "gaze_y"),
)
MOUTH = Part(
    "mouth",
    *(48, 32, 0.54),
    anchors=_MOUTH_ANCHORS,
    landmark_indices=list(range(48, 68)),
    classifier_names=("clear", "smiling"),
    regressor_names=("lip_aperture", "mouth_height", "mouth_width"),
)
PARTS = FACE, EYES, MOUTH


def normalize_patch(patch: Pixels) -> Floats:
    mean, deviation = (value.item() for value in cv2.meanStdDev(patch))
    gain = 1 / (deviation + _NOISE_FLOOR)
    return cv2.addWeighted(patch, gain, patch, 0, -gain * mean, dtype=cv2.CV_32F)


class PartEstimate(NamedTuple):
    patch: Pixels
    outputs: dict[str, float]  # By `Part.output_names`.
    landmarks: Points  # In head heights from the window's center, in the window's axes.


@dataclass
class PartModel:
    """Linear SVCs and SVRs on the features of a small convolutional network."""

    onnx_graph: NDArray[np.uint8] = stored_as("onnx_graph")
    weights: Floats = stored_as("weights")  # (outputs, features)
    bias: Floats = stored_as("bias")  # (outputs,)
    _network: PatchNetwork = field(init=False, repr=False)

    def load_network(self, part: Part) -> None:
        """Raise `ValueError` unless the model fits `part`."""
        self._network = PatchNetwork(part.name, self.onnx_graph, (part.height, part.width))
        estimate = self.estimate_part(part, np.zeros((part.height, part.width), np.uint8))
        if len(estimate.landmarks) != len(part.landmark_indices):
            raise ValueError(f"the {part.name} model has {len(estimate.landmarks)} landmarks")

    def estimate_part(self, part: Part, patch: Pixels) -> PartEstimate:
        features = self._network.compute_features(normalize_patch(patch))
        values = (self.weights @ features + self.bias).astype(float)
        count = len(part.output_names)
        outputs = dict(zip(part.output_names, values[:count].tolist(), strict=True))
        return PartEstimate(patch, outputs, values[count:].view(complex))
