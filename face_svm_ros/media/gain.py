"""Conversion of 16-bit images to 8 bits.

Cameras often use only the low 10, 12 or 14 bits without declaring it, so the bit depth is
estimated from the pixel values.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from face_svm_ros.vision.tile import Pixels

_SAMPLE_COUNT = 20_000  # approximate size of the subsample that the white level is estimated from
_HIGHLIGHT_FRACTION = 0.01  # of the subsample, allowed to exceed the white level
_SATURATION_THRESHOLD = 0xFF00  # values from here up are lamps, hot pixels or an alpha channel
# Both ranges bound log2(white level) minus a bit depth.
_HYSTERESIS_RANGE = -2.7, 0.1  # inside it, the target bit depth is kept
_RAMP_RANGE = -5.0, 1.3  # outside it the image would be unusable, so the gain jumps to its target
_MAX_BITS_PER_FRAME = 0.1


class AutoGain:
    """Automatic gain for one camera, with hysteresis and a slew-rate limit."""

    def __init__(self) -> None:
        self._bit_depth = self._target_bit_depth = math.inf

    def apply(self, image: NDArray[Any]) -> Pixels:
        """Update the gain from a uint16 `image`, and return it scaled to uint8."""
        # An odd stride samples every color of an interleaved or Bayer image.
        stride = max(round(math.sqrt(image.size / _SAMPLE_COUNT)), 1) | 1
        samples = image[::stride, ::stride]
        samples = samples[samples < _SATURATION_THRESHOLD]
        white_bits = 16.0
        if samples.size:
            white_bits = math.log2(np.quantile(samples, 1 - _HIGHLIGHT_FRACTION) + 1)
        if not _HYSTERESIS_RANGE[0] <= white_bits - self._target_bit_depth <= _HYSTERESIS_RANGE[1]:
            self._target_bit_depth = max(2 * math.ceil(white_bits / 2), 8)
        if not _RAMP_RANGE[0] <= white_bits - self._bit_depth <= _RAMP_RANGE[1]:
            self._bit_depth = self._target_bit_depth
        error = self._target_bit_depth - self._bit_depth
        self._bit_depth += min(max(error, -_MAX_BITS_PER_FRAME), _MAX_BITS_PER_FRAME)
        scaled = image * np.float32(2 ** (8 - self._bit_depth))
        return np.minimum(scaled, 255, out=scaled).astype(np.uint8)
