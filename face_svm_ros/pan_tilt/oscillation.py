"""Reduces the loop gain while the head oscillates, whatever the cause."""

from collections import deque
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from face_svm_ros.pan_tilt.joints import JointAngles

_WINDOW_DURATION_S = 5.0
_MIN_AMPLITUDE_RAD = 0.03  # Of the pointing error, and of the joint.
_MIN_OVERSHOOT_COUNT = 4  # Within the window: two periods.
# The range of the pointing error over that of the joint. It is about 1 if the head oscillates
# around a static face, and lower if the head is tracking a face that oscillates.
_MIN_ERROR_RATIO = 0.7
_GAIN_FACTOR, _MIN_GAIN = 0.5, 1 / 16
# Without oscillation, until the gain rises by one step. Each reduction doubles the interval.
_INITIAL_RECOVERY_INTERVAL_S, _MAX_RECOVERY_INTERVAL_S = 10.0, 320.0


class _Sample(NamedTuple):
    stamp: float
    track_id: int
    error: JointAngles
    joint_angles: JointAngles


class OscillationDamper:
    """`gain` is the fraction of the pointing error that a goal corrects."""

    def __init__(self) -> None:
        self.gain = 1.0
        self._samples: deque[_Sample] = deque()
        self._recovery_interval_s = _INITIAL_RECOVERY_INTERVAL_S
        self._gain_change_stamp = 0.0

    def add_observation(
        self, stamp: float, track_id: int, error: JointAngles, joint_angles: JointAngles
    ) -> None:
        """`error` is the face's pan and tilt relative to the head's direction."""
        samples = self._samples
        if samples and stamp < samples[-1].stamp - _WINDOW_DURATION_S:  # The clock was reset.
            samples.clear()
        samples.append(_Sample(stamp, track_id, error, joint_angles))
        while samples[0].stamp < stamp - _WINDOW_DURATION_S:
            samples.popleft()
        if self._is_oscillating(0) or self._is_oscillating(1):
            samples.clear()
            self._recovery_interval_s = min(2 * self._recovery_interval_s, _MAX_RECOVERY_INTERVAL_S)
            self.gain, self._gain_change_stamp = max(self.gain * _GAIN_FACTOR, _MIN_GAIN), stamp
        elif abs(stamp - self._gain_change_stamp) > self._recovery_interval_s:
            if self.gain == 1:
                self._recovery_interval_s = _INITIAL_RECOVERY_INTERVAL_S
            self.gain, self._gain_change_stamp = min(self.gain / _GAIN_FACTOR, 1.0), stamp

    def _is_oscillating(self, axis: int) -> bool:
        """An overshoot is a sign change of the error within a track, so a new target is none."""
        if abs(self._samples[-1].error[axis]) <= _MIN_AMPLITUDE_RAD:
            return False
        samples = [each for each in self._samples if abs(each.error[axis]) > _MIN_AMPLITUDE_RAD]
        overshoot_indices = [
            index
            for index, (earlier, later) in enumerate(pairwise(samples))
            if earlier.track_id == later.track_id and earlier.error[axis] * later.error[axis] < 0
        ]
        if len(overshoot_indices) < _MIN_OVERSHOOT_COUNT:
            return False
        start_stamp = samples[overshoot_indices[-_MIN_OVERSHOOT_COUNT] + 1].stamp
        recent = [each for each in self._samples if each.stamp >= start_stamp]
        error_range = np.ptp([each.error[axis] for each in recent])
        joint_range = np.ptp([each.joint_angles[axis] for each in recent])
        return bool(2 * _MIN_AMPLITUDE_RAD < joint_range < error_range / _MIN_ERROR_RATIO)
