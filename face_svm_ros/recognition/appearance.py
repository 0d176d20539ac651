"""Compares a track's thumbnails in every frame, which is far cheaper than an embedding."""

import math
from collections import deque

import cv2
import numpy as np

from face_svm_ros.stage_data import Detection
from face_svm_ros.svm.arrays import Floats, l2_normalize

# A jump is a cosine distance between consecutive thumbnails above `_JUMP_RATIO` times the track's
# mean distance, clamped to this range. Different people exceed the lower bound even under the same
# lighting and pose, and nearly always exceed the upper bound.
_MIN_JUMP_THRESHOLD, _MAX_JUMP_THRESHOLD = 0.12, 0.2
_JUMP_RATIO = 4.0
_MEAN_UPDATE_RATE = 0.1
MAX_GAP_S = 0.2  # During a longer gap, another person can replace the tracked one.
_MAX_VERIFIED_THUMBNAILS = 16
_BLUR_SPEED = 4.0  # Head heights per second: 7% of a face during an exposure of 1/60 s.


class AppearanceMonitor:
    """Detects the discontinuities after which a track may show another face."""

    def __init__(self) -> None:
        self.has_discontinuity = False  # In the current frame.
        self.is_verified = False  # The thumbnail resembles one that an embedding verified.
        self.has_motion_blur = False
        self._position: tuple[float, float] | None = None
        self._thumbnail: Floats | None = None
        self._verified_thumbnails: deque[Floats] = deque(maxlen=_MAX_VERIFIED_THUMBNAILS)
        self._thumbnail_age_s = 0.0
        self._mean_change = 0.0
        self._was_changing = True  # The thumbnail was unverified at the last embedding.

    @property
    def is_stable(self) -> bool:
        """Whether the thumbnail is verified, and was at the last embedding. A gradual change can
        otherwise end on a thumbnail that resembles a verified intermediate one.
        """
        return self.is_verified and not self._was_changing

    def update(self, detection: Detection, elapsed_s: float, is_crossing: bool) -> None:
        """`is_crossing` is true if another track overlaps this one, so that their ids may swap."""
        head = detection.head
        self._thumbnail_age_s += elapsed_s
        displacement = math.dist(self._position or head[:2], head[:2])
        self._position = head[:2]
        self.has_motion_blur = displacement > _BLUR_SPEED * head.height * elapsed_s
        has_gap = self._thumbnail is not None and self._thumbnail_age_s > MAX_GAP_S
        self.has_discontinuity, self.is_verified = has_gap, False
        if detection.crop is None:
            return
        # A band-pass filter removes the shading, which is common to all faces under one light.
        pixels = detection.crop.extract_patch(head, 24, 0.9).astype(np.float32)
        thumbnail = l2_normalize((cv2.blur(pixels, (2, 2)) - cv2.blur(pixels, (6, 6))).ravel())
        change = 0.0 if self._thumbnail is None else 1 - float(self._thumbnail.dot(thumbnail))
        self._thumbnail, self._thumbnail_age_s = thumbnail, 0.0
        jump_threshold = max(_JUMP_RATIO * self._mean_change, _MIN_JUMP_THRESHOLD)
        has_jump = change > min(jump_threshold, _MAX_JUMP_THRESHOLD)
        self._mean_change += _MEAN_UPDATE_RATE * (change - self._mean_change)
        self.is_verified = any(
            1 - verified.dot(thumbnail) < _MIN_JUMP_THRESHOLD
            for verified in self._verified_thumbnails
        )
        self.has_discontinuity = (has_gap or has_jump or is_crossing) and not self.is_verified

    def set_verified(self, is_verified: bool) -> None:
        """Record whether an embedding of this frame confirmed or contradicted the identity."""
        self._was_changing = not self.is_verified
        if not is_verified:
            self._verified_thumbnails.clear()
        elif self._thumbnail is not None and not self.is_verified:
            self._verified_thumbnails.appendleft(self._thumbnail)
        self.is_verified = is_verified
