"""Smooths the gaze of one face, and decides on eye contact."""

import math
from typing import NamedTuple

from face_svm_ros.signals.measurement import GAZE_LIMITS, FaceMeasurement
from face_svm_ros.signals.parts import EYES
from face_svm_ros.vision.landmarks import compute_head_transform

# The half axes of the ellipse of eye contact. The lids make the pitch less accurate than the yaw.
_CONTACT_YAW_DEG, _CONTACT_PITCH_DEG = 6.0, 9.0
_HYSTERESIS = 0.1  # As a fraction of those axes.
_TIME_CONSTANT_S = 0.06


class Gaze(NamedTuple):
    yaw_deg: float | None = None
    pitch_deg: float | None = None
    has_contact: bool | None = None


class GazeFilter:
    def __init__(self) -> None:
        self._direction = 0j
        self._time_s = -math.inf
        self._has_contact: bool | None = None

    def update_gaze(self, time_s: float, measurement: FaceMeasurement) -> Gaze:
        head, eyes = measurement.head, measurement.eyes
        if not (eyes and GAZE_LIMITS.includes_head(head)) or eyes.outputs["eyes_open"] <= 0:
            return Gaze()
        window = EYES.locate_window(head, measurement.landmarks)
        rotation = compute_head_transform(window) / window.height
        direction = rotation * complex(eyes.outputs["gaze_x"], eyes.outputs["gaze_y"])
        decay = math.exp((self._time_s - time_s) / _TIME_CONSTANT_S)
        self._direction, self._time_s = direction + decay * (self._direction - direction), time_s
        yaw, pitch = _convert_to_angles(self._direction / rotation)
        distance = math.hypot(yaw / _CONTACT_YAW_DEG, pitch / _CONTACT_PITCH_DEG)
        margin = {None: 0, True: _HYSTERESIS, False: -_HYSTERESIS}[self._has_contact]
        self._has_contact = distance < 1 + margin
        return Gaze(*_convert_to_angles(self._direction), self._has_contact)


def _convert_to_angles(direction: complex) -> tuple[float, float]:
    """Return yaw and pitch in degrees."""
    forward = math.sqrt(max(1 - abs(direction) ** 2, 0))
    yaw = math.atan2(direction.real, forward)
    pitch = math.atan2(direction.imag, math.hypot(direction.real, forward))
    return math.degrees(yaw), math.degrees(pitch)
