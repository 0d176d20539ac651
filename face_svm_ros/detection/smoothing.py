"""An adaptive low-pass filter for a track's box and angles: it removes jitter with little lag."""

import math

from face_svm_ros.vision.frame_clock import NOMINAL_INTERVAL_S
from face_svm_ros.vision.head import Head

# The gain is near 0 for residuals well below these noise levels, and near 1 well above them.
_POSITION_NOISE = 0.04  # In head heights.
_SIZE_NOISE = 0.08  # In head heights.
_ANGLE_NOISE_DEG = 7.0
_UNCLEAR_NOISE_SCALE = 3.0
_MIN_GAIN = 0.1  # Per nominal frame interval.
_WARMUP_GAIN_DECAY = 0.8  # Per observation: the regressors take a few frames to converge.


def smooth_head(
    predicted: Head, measured: Head, elapsed: float, is_clear: bool, hit_count: int
) -> Head:
    """Interpolate from `predicted` toward `measured`, with a gain that grows with the residual."""
    noise_scale = 1.0 if is_clear else _UNCLEAR_NOISE_SCALE
    warmup_gain = _WARMUP_GAIN_DECAY ** (hit_count - 1)
    min_gain = min(max(_MIN_GAIN * elapsed / NOMINAL_INTERVAL_S, warmup_gain), 1.0) / noise_scale

    def compute_gain(residual: float, noise: float) -> float:
        return max(residual**3 / (residual**3 + (noise_scale * noise) ** 3), min_gain)

    roll_residual = (measured.roll - predicted.roll + 180) % 360 - 180
    measured = measured._replace(roll=predicted.roll + roll_residual)
    height = predicted.height
    position_gain = compute_gain(math.dist(predicted[:2], measured[:2]) / height, _POSITION_NOISE)
    size_gain = compute_gain(math.dist(predicted[2:4], measured[2:4]) / height, _SIZE_NOISE)
    angle_gain = compute_gain(math.dist(predicted[4:], measured[4:]), _ANGLE_NOISE_DEG)
    gains = (position_gain,) * 2 + (size_gain,) * 2 + (angle_gain,) * 3
    components = zip(predicted, measured, gains, strict=True)
    return Head(*(start + gain * (end - start) for start, end, gain in components))
