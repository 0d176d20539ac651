"""Counts blinks: short closures of the eyes, relative to this person's recent eye aperture."""

import math
from collections import deque
from dataclasses import dataclass

from face_svm_ros.signals.parts import PartEstimate
from face_svm_ros.signals.time_series import MAX_GAP_S

_MAX_CLOSING_TIME_S = 0.3  # The lids follow a downward gaze more slowly, or less far.
_MAX_DURATION_S = 1.0
_START_RATIO = 0.7  # A closure starts below this fraction of the open aperture.
_REOPENED_FRACTION = 0.5  # It ends when this fraction of the lost aperture is back.
# At 15 Hz no frame may show a blink's lowest point, so a deep closure counts without the SVC.
_DEEP_RATIO = 0.6
_MIN_APERTURE_CHANGE = 0.01  # Head heights.


@dataclass
class _Closure:
    start_time_s: float
    open_aperture: float
    min_aperture: float
    is_shut: bool = False  # The SVC found the eyes closed in one of its frames.


class BlinkCounter:
    def __init__(self) -> None:
        self._count: int | None = None  # None until the eyes are seen in two successive frames.
        self._open_samples: deque[tuple[float, float]] = deque()  # Time and aperture.
        self._closure: _Closure | None = None
        self._last_time_s = -math.inf

    def update_count(self, time_s: float, eyes: PartEstimate | None) -> int | None:
        if eyes is None:
            return self._count
        if time_s - self._last_time_s > MAX_GAP_S:
            self._open_samples.clear()
            self._closure = None
        else:
            self._count = self._count or 0
        self._last_time_s = time_s
        aperture, is_open = eyes.outputs["eye_aperture"], eyes.outputs["eyes_open"] > 0
        self._closure = self._closure or self._start_closure(time_s, aperture)
        if self._closure and self._update_closure(self._closure, time_s, aperture, is_open):
            self._closure = None
            self._open_samples.clear()
        if is_open and not self._closure:
            self._open_samples.append((time_s, aperture))
        return self._count

    def _start_closure(self, time_s: float, aperture: float) -> _Closure | None:
        samples = self._open_samples
        while samples and samples[0][0] < time_s - _MAX_CLOSING_TIME_S:
            samples.popleft()
        if not samples:
            return None
        # The upper quartile ignores both an outlier and the frames in which the lids already move.
        open_aperture = sorted(value for _, value in samples)[3 * len(samples) // 4]
        threshold = min(_START_RATIO * open_aperture, open_aperture - _MIN_APERTURE_CHANGE)
        return _Closure(time_s, open_aperture, aperture) if aperture < threshold else None

    def _update_closure(
        self, closure: _Closure, time_s: float, aperture: float, is_open: bool
    ) -> bool:
        """Return whether `closure` has ended, and count it if it was a blink."""
        if time_s - closure.start_time_s > _MAX_DURATION_S:
            return True
        closure.min_aperture = min(closure.min_aperture, aperture)
        closure.is_shut |= not is_open
        lost_aperture = closure.open_aperture - closure.min_aperture
        if not is_open or aperture < closure.min_aperture + _REOPENED_FRACTION * lost_aperture:
            return False
        if closure.is_shut or closure.min_aperture < _DEEP_RATIO * closure.open_aperture:
            self._count = (self._count or 0) + 1
        return True
