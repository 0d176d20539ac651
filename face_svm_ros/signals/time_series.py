"""The recent values of a few measurements, resampled so that the frame rate does not matter."""

from collections import deque
from collections.abc import Iterable, Sequence

import numpy as np

from face_svm_ros.svm.arrays import Features, Floats

MAX_GAP_S = 0.22
"""No motion is followed across a longer gap, so a stream needs 5 frames per second or more."""

_FEATURE_GAIN = 30  # Feature levels per unit of the compressed velocity.


class TimeSeries:
    def __init__(self, window_s: float, rate_hz: float) -> None:
        self.window_offsets_s = np.linspace(-window_s, 0, round(window_s * rate_hz) + 1)
        self._window_s = window_s
        self._rows: deque[tuple[float, ...]] = deque()  # The time, and then the values.

    def append_values(self, time_s: float, values: Sequence[float]) -> None:
        rows = self._rows
        if rows and time_s - rows[-1][0] > MAX_GAP_S:
            rows.clear()
        rows.append((time_s, *values))
        while len(rows) > 1 and rows[1][0] <= time_s - self._window_s:
            rows.popleft()

    def get_duration(self, time_s: float) -> float:
        """Return the seconds of data, or 0 if they ended over `MAX_GAP_S` before `time_s`."""
        rows = self._rows
        return rows[-1][0] - rows[0][0] if rows and time_s - rows[-1][0] <= MAX_GAP_S else 0.0

    def resample_window(self) -> Floats:
        """Return channels x samples, up to the last time. The first values extend backward."""
        times, *channels = np.array(self._rows).T
        return resample_channels(times, channels, times[-1] + self.window_offsets_s)


def resample_channels(times: Floats, channels: Iterable[Floats], new_times: Floats) -> Floats:
    return np.array([np.interp(new_times, times, channel) for channel in channels])


def compute_velocity_features(window: Floats, unit: float) -> Features:
    """Return one row: the differences between samples, compressed logarithmically above `unit`."""
    velocities = np.arcsinh((window[:, 1:] - window[:, :-1]) / unit)
    return (128.5 + _FEATURE_GAIN * velocities).clip(0, 255).astype(np.uint8).reshape(1, -1)
