"""Frame interval estimation, for timeouts that scale with the camera's frame rate."""

import statistics
from collections import deque

NOMINAL_INTERVAL_S = 1 / 30
"""The frame interval that is assumed when the timestamps give none."""

_HISTORY_LENGTH = 5
_MAX_INTERVAL_S = 10.0  # A source that is slower than this is a series of unrelated images.
_MIN_TIMEOUT_FRAMES = 2.5
_STALL_TIMEOUT_S = 0.25


class FrameClock:
    def __init__(self) -> None:
        self.interval_s = NOMINAL_INTERVAL_S  # A running median, which ignores a single stall.
        self.elapsed_s = 0.0  # Between the last two frames.
        self.observed_s = 0.0  # `elapsed_s` without the time for which the camera stalled.
        self._intervals: deque[float] = deque(maxlen=_HISTORY_LENGTH)

    def add_frame(self, elapsed_s: float) -> None:
        self.elapsed_s, self.observed_s = (
            elapsed_s,
            min(elapsed_s, self.extend_timeout(_STALL_TIMEOUT_S)),
        )
        if 0 < elapsed_s <= _MAX_INTERVAL_S:
            self._intervals.append(elapsed_s)
            self.interval_s = statistics.median_low(self._intervals)

    def extend_timeout(self, timeout_s: float) -> float:
        """Return `timeout_s`, or the duration of a few frames if the camera is slower than that."""
        return max(timeout_s, _MIN_TIMEOUT_FRAMES * self.interval_s)
