"""A head's position, size and orientation in the image."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from face_svm_ros.results import Box


class Head(NamedTuple):
    """An ellipse from hairline to chin and cheek to cheek, in pixels, and its pose in degrees.

    The angles are intrinsic rotations in the order `roll`, `local_pitch`, `local_yaw`: the reverse
    of the yaw, pitch, roll order of `to_euler_angles`. In this order an image rotation changes only
    `roll`, and a profile view causes no gimbal lock. All are zero for a face that points at the
    camera.
    """

    x: float  # Of the center.
    y: float
    height: float  # Along the head's own axes.
    width: float
    roll: float = 0.0  # > 0: rotated counterclockwise in the image
    local_pitch: float = 0.0  # > 0: the top of the head tilts toward the camera
    local_yaw: float = 0.0  # > 0: the nose points to the person's left

    @classmethod
    def from_box(cls, box: Box, yaw: float = 0.0, pitch: float = 0.0, roll: float = 0.0) -> "Head":
        """Invert `to_box` and `to_euler_angles`."""
        (cy, sy), (cp, sp), (cr, sr) = map(compute_cos_sin, (yaw, pitch, roll))
        image_roll = math.degrees(math.atan2(cy * sr - sy * sp * cr, cp * cr))
        local_pitch = math.degrees(math.asin(_clip_sine(cy * sp * cr + sy * sr)))
        local_yaw = math.degrees(math.atan2(sy * cr - cy * sp * sr, cy * cp))
        x, y, width, height = box
        center = x + width / 2, y + height / 2
        cos, sin = compute_cos_sin(image_roll)
        cos_2_roll = cos * cos - sin * sin
        # Solve for the sum and the difference of the squared axis lengths. Near a roll of 45
        # degrees the box does not determine the difference, so assume the mean aspect ratio.
        total = width**2 + height**2
        difference = (height**2 - width**2) / cos_2_roll if abs(cos_2_roll) > 0.5 else 0.25 * total
        difference = max(-0.8 * total, min(0.8 * total, difference))
        axis_lengths = math.sqrt((total + difference) / 2), math.sqrt((total - difference) / 2)
        return cls(*center, *axis_lengths, image_roll, local_pitch, local_yaw)

    def to_box(self) -> Box:
        """Return the ellipse's axis-aligned bounding box."""
        cos, sin = compute_cos_sin(self.roll)
        width = math.hypot(self.width * cos, self.height * sin)
        height = math.hypot(self.width * sin, self.height * cos)
        return self.x - width / 2, self.y - height / 2, width, height

    def to_euler_angles(self) -> tuple[float, float, float]:
        """Return yaw, pitch and roll in degrees, with the sign conventions of `Face`."""
        (cr, sr), (cp, sp), (cy, sy) = map(compute_cos_sin, self[4:])
        yaw = math.atan2(cr * sy + sr * sp * cy, cp * cy)
        pitch = math.asin(_clip_sine(cr * sp * cy - sr * sy))
        roll = math.atan2(sr * cy + cr * sp * sy, cr * cp)
        return math.degrees(yaw), math.degrees(pitch), math.degrees(roll)

    def translate(self, dx: float, dy: float) -> "Head":
        return Head(self.x + dx, self.y + dy, *self[2:])

    def compute_iou(self, other: "Head") -> float:
        """Return the intersection over union of the two heads' squares of side `height`."""
        intersection = self._compute_intersection_area(other)
        return intersection / (self.height**2 + other.height**2 - intersection)

    def overlaps_mostly(self, other: "Head") -> bool:
        """Return whether over 60% of the smaller square is inside the other, as for one face."""
        if abs(self.x - other.x) + abs(self.y - other.y) > self.height + other.height:
            return False  # The fast path for nearly every pair in a crowd.
        return self._compute_intersection_area(other) > 0.6 * min(self.height, other.height) ** 2

    def _compute_intersection_area(self, other: "Head") -> float:
        mean_side, min_side = (self.height + other.height) / 2, min(self.height, other.height)
        width, height = mean_side - abs(self.x - other.x), mean_side - abs(self.y - other.y)
        return min(width, min_side) * min(height, min_side) if width > 0 and height > 0 else 0.0


def average_heads(heads: Sequence[Head]) -> Head:
    return Head._make(sum(values) / len(heads) for values in zip(*heads, strict=True))


def non_max_suppression(
    heads: Sequence[Head], scores: Sequence[float], max_iou: float
) -> list[int]:
    """Return the indices of the heads that are kept, by descending score."""
    squares = [(x - size / 2, y - size / 2, size, size) for x, y, size, *_ in heads]
    score_offset = min(scores, default=0.0) - 1  # OpenCV requires positive scores.
    positive_scores = [score - score_offset for score in scores]
    return list(np.ravel(cv2.dnn.NMSBoxes(squares, positive_scores, 0, max_iou)))


def compute_cos_sin(degrees: float) -> tuple[float, float]:
    radians = math.radians(degrees)
    return math.cos(radians), math.sin(radians)


def _clip_sine(sine: float) -> float:
    return max(-1.0, min(1.0, sine))
