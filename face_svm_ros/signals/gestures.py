"""Detects nods and shakes in the head's recent rotation.

The head's translation is ignored, since a moving camera causes that too.
"""

import math

from face_svm_ros.face_signals import Gesture
from face_svm_ros.signals.parts import FACE, PartEstimate
from face_svm_ros.signals.time_series import TimeSeries, compute_velocity_features
from face_svm_ros.svm.kernel_svm import KernelSvm

WINDOW_S, RATE_HZ = 1.6, 15.0
VELOCITY_UNIT = math.radians(1.0)  # Per sample.
GESTURES = Gesture.NOD, Gesture.SHAKE
"""In the order of the SVC's outputs."""

_MIN_DURATION_S = 0.4
_START_SCORE, _CONTINUE_SCORE = 0.3, -0.3
_HOLD_TIME_S = 0.5


def get_head_direction(face: PartEstimate) -> list[float]:
    return [face.outputs[name] for name in FACE.regressor_names]


class GestureDetector:
    def __init__(self, svc: KernelSvm) -> None:
        self._svc = svc
        self._directions = TimeSeries(WINDOW_S, RATE_HZ)
        self._gesture: Gesture | None = None
        self._end_time_s = -math.inf

    def update_gesture(self, time_s: float, face: PartEstimate | None) -> Gesture | None:
        if time_s > self._end_time_s:
            self._gesture = None
        if face is None:
            return self._gesture
        self._directions.append_values(time_s, get_head_direction(face))
        if self._directions.get_duration(time_s) >= _MIN_DURATION_S:
            window = self._directions.resample_window()
            scores = self._svc(compute_velocity_features(window, VELOCITY_UNIT))[0].tolist()
            gesture = self._gesture or GESTURES[scores.index(max(scores))]
            threshold = _CONTINUE_SCORE if self._gesture else _START_SCORE
            if scores[GESTURES.index(gesture)] > threshold:
                self._gesture, self._end_time_s = gesture, time_s + _HOLD_TIME_S
        return self._gesture
