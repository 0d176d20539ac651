"""Decides whether a track shows a person or a print, from evidence that paper cannot give.

When the SVRs measure a quick change of the lids, the pupils or the lips, an SVC compares the
patches before and after it, and accepts a change that no motion of a print explains.
"""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np

from face_svm_ros.signals.deformation import measure_deformation
from face_svm_ros.signals.measurement import FaceMeasurement
from face_svm_ros.signals.parts import PartEstimate
from face_svm_ros.svm.arrays import Floats
from face_svm_ros.svm.model_files import stored_as

# For each of these outputs, the least change in head heights that is checked.
EYE_CHANGES = {"eye_aperture": 0.009, "pupil_offset": 0.007}
LIP_CHANGES = {"lip_aperture": 0.012, "mouth_width": 0.025}

_COMPARISON_TIME_S = 0.4
_MIN_CHECK_INTERVAL_S = 0.06  # So a faster camera neither costs more nor gives prints more tries.
_MAX_MISALIGNMENT = 0.02  # Head heights. `measure_deformation` cannot explain a larger shift.
MIN_EVIDENCE_COUNT, _EVIDENCE_TIME_S = 2, 1.0  # One frame may be corrupt.
_VERDICT_TIME_S = 5.0  # `live` is False after this much clear view without evidence.
_MAX_FRAME_TIME_S = 0.5
_MIN_RELIEF_M, _RELIEF_TIME_CONSTANT_S = 0.006, 0.7


@dataclass
class LinearSvc:
    weights: Floats = stored_as("weights")
    bias: float = stored_as("bias")

    def classify_features(self, features: Floats) -> float:
        return float(self.weights @ features) + self.bias


class ChangeFinder:
    """Finds the recent frame in which one part differs most from the current frame."""

    def __init__(self, min_changes: dict[str, float]) -> None:
        self._min_changes = min_changes
        self._history: deque[tuple[float, list[float], PartEstimate]] = deque()
        self._check_time_s = -math.inf

    def find_change(self, time_s: float, estimate: PartEstimate | None) -> Floats | None:
        """Return the SVC's features for that pair of frames, or None if it needs no check."""
        if estimate is None:
            return None
        history = self._history
        while history and history[0][0] < time_s - _COMPARISON_TIME_S:
            history.popleft()
        values = [estimate.outputs[name] / unit for name, unit in self._min_changes.items()]
        history.append((time_s, values, estimate))
        if time_s - self._check_time_s < _MIN_CHECK_INTERVAL_S:
            return None
        _, earlier_values, earlier = max(history, key=lambda row: math.dist(row[1], values))
        change = math.dist(earlier_values, values)
        if change < 1 or abs((estimate.landmarks - earlier.landmarks).mean()) > _MAX_MISALIGNMENT:
            return None
        self._check_time_s = time_s
        return np.log([change, *measure_deformation(earlier.patch, estimate.patch)])


class LivenessDetector:
    def __init__(self, eyes_svc: LinearSvc, mouth_svc: LinearSvc) -> None:
        self._checks = (ChangeFinder(EYE_CHANGES), eyes_svc), (ChangeFinder(LIP_CHANGES), mouth_svc)
        self._evidence_times_s = deque([-math.inf] * MIN_EVIDENCE_COUNT, MIN_EVIDENCE_COUNT)
        self._mean_relief_m = 0.0
        self._observed_s = 0.0
        self.is_live: bool | None = None

    def add_measurement(
        self, time_s: float, elapsed_s: float, measurement: FaceMeasurement, relief_m: float | None
    ) -> None:
        estimates = measurement.eyes, measurement.mouth
        for (finder, svc), estimate in zip(self._checks, estimates, strict=True):
            features = finder.find_change(time_s, estimate)
            if features is not None and svc.classify_features(features) > 0:
                self._evidence_times_s.append(time_s)
        elapsed_s = min(elapsed_s, _MAX_FRAME_TIME_S)
        if relief_m is not None:
            gain = 1 - math.exp(-elapsed_s / _RELIEF_TIME_CONSTANT_S)
            self._mean_relief_m += gain * (min(relief_m, 2 * _MIN_RELIEF_M) - self._mean_relief_m)
        if any(estimates):
            self._observed_s += elapsed_s
        has_moved = time_s - self._evidence_times_s[0] <= _EVIDENCE_TIME_S
        if self.is_live or has_moved or self._mean_relief_m > _MIN_RELIEF_M:
            self.is_live = True
        elif self._observed_s >= _VERDICT_TIME_S:
            self.is_live = False
