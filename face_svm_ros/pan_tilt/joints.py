"""Joint positions over time: measured histories and commanded moves."""

from collections import deque
from typing import NamedTuple

import numpy as np

from face_svm_ros.svm.arrays import Floats

JointAngles = tuple[float, float]
"""Pan and tilt, in radians."""

MAX_JOINT_DELAY_S = 0.35
"""The longest supported time by which a joint reading is older than its stamp."""

_HISTORY_DURATION_S = 2.0


class JointHistory:
    """The recent positions of one joint."""

    def __init__(self) -> None:
        self._samples: deque[tuple[float, float]] = deque(maxlen=4000)
        self._columns: Floats | None = None  # Caches the stamps and the positions as arrays.

    @property
    def latest_sample(self) -> tuple[float, float] | None:
        """The stamp and the position."""
        return self._samples[-1] if self._samples else None

    @property
    def duration(self) -> float:
        """Seconds from the oldest sample to the latest."""
        return self._samples[-1][0] - self._samples[0][0] if self._samples else 0.0

    def add_sample(self, stamp: float, position: float) -> None:
        samples = self._samples
        if samples and stamp <= samples[-1][0]:
            if stamp > samples[-1][0] - _HISTORY_DURATION_S / 2:  # Out of order.
                return
            samples.clear()  # The clock was reset.
        samples.append((stamp, position))
        self._columns = None
        while len(samples) > 2 and samples[1][0] < stamp - _HISTORY_DURATION_S:
            samples.popleft()

    def interpolate(self, stamps: Floats | float) -> Floats:
        """Return the positions at `stamps`, or the nearest sample's outside the history."""
        if self._columns is None:
            self._columns = np.transpose(self._samples)
        times, positions = self._columns
        return np.asarray(np.interp(stamps, times, positions))


class JointHistories(NamedTuple):
    pan: JointHistory
    tilt: JointHistory

    @property
    def latest_stamps(self) -> list[float]:
        """One for each joint that has a sample."""
        return [sample[0] for history in self if (sample := history.latest_sample)]

    def interpolate(self, stamp: float) -> JointAngles:
        return float(self.pan.interpolate(stamp)), float(self.tilt.interpolate(stamp))


class Move(NamedTuple):
    """A straight line in joint space. Times are in seconds."""

    start_time: float
    duration: float
    start: JointAngles
    goal: JointAngles

    def interpolate(self, time: float) -> JointAngles:
        progress = (time - self.start_time) / self.duration if self.duration > 0 else 1.0
        if progress >= 1:
            return self.goal
        pan, tilt = (
            start + (goal - start) * max(progress, 0)
            for start, goal in zip(self.start, self.goal, strict=True)
        )
        return pan, tilt


def compute_max_difference(first: JointAngles, second: JointAngles) -> float:
    """Return the larger of the absolute differences in pan and in tilt."""
    return max(abs(first[0] - second[0]), abs(first[1] - second[1]))
