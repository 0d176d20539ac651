"""Trains the gesture SVCs on simulated head rotation, since no public video labels nods."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from face_svm_ros.face_signals import Gesture
from face_svm_ros.signals.gestures import GESTURES, RATE_HZ, VELOCITY_UNIT, WINDOW_S
from face_svm_ros.signals.time_series import TimeSeries
from face_svm_ros.svm.arrays import Floats
from face_svm_ros.svm.kernel_svm import KernelSvm
from face_svm_ros.training.signals.windows import (
    TIMES_S,
    LabeledSeries,
    create_pulse,
    create_step,
    fit_window_svcs,
    sample_log_uniform,
)

_SERIES_COUNT = 8000
# A swing is a rotation in one direction. For each gesture: the channel, the range of a swing's
# angle in degrees, and the angle and the swing count from which a quick one is distinct.
_GESTURE_SHAPES = {Gesture.NOD: (1, (5.0, 32.0), 11.0, 2), Gesture.SHAKE: (0, (7.0, 55.0), 24.0, 3)}
_SWING_TIME_RANGE_S, _MAX_DISTINCT_SWING_S = (0.14, 0.62), 0.45
_MIN_SUBTLE_SWING_COUNT, _MAX_SWING_COUNT = 4, 9  # Talking heads make fewer small swings.
_MEASUREMENT_GAIN = 0.75  # The face's SVRs measure about this fraction of a small rotation.
_UNLABELED_TIME_S = 0.7  # After a gesture's end.


def train_gesture_svcs(effort: float, rng: np.random.Generator) -> KernelSvm:
    all_series = (_synthesize_series(rng) for _ in range(max(round(_SERIES_COUNT * effort), 20)))
    window = TimeSeries(WINDOW_S, RATE_HZ)
    return fit_window_svcs(all_series, window, VELOCITY_UNIT, rng, "signals: gestures")


def _synthesize_series(rng: np.random.Generator) -> LabeledSeries:
    labels = np.full((len(GESTURES), len(TIMES_S)), -1.0)
    has_gesture = rng.random() < 0.45
    angles_deg = _simulate_other_motion(rng.uniform(0.1, 0.7) if has_gesture else 1.2, rng)
    if has_gesture:
        index = rng.integers(len(GESTURES))
        gesture_deg, labels[index] = _simulate_gesture(GESTURES[index], rng)
        angles_deg += gesture_deg
    noise_sigmas_deg = sample_log_uniform(rng, 0.1, 0.9) * rng.lognormal(0, 0.2, 2)
    return LabeledSeries(
        _MEASUREMENT_GAIN * np.radians(angles_deg), labels, np.radians(noise_sigmas_deg)
    )


def _simulate_other_motion(activity: float, rng: np.random.Generator) -> Floats:
    """Return the yaw and pitch of a head that sways, stresses syllables, turns and glances."""
    angles_deg = np.zeros((2, len(TIMES_S)))
    for correlation_time_s, max_sigma_deg in (0.03, 0.9), (0.08, 1.2), (0.2, 3.0), (0.6, 7.0):
        noise = rng.standard_normal(angles_deg.shape)
        noise = gaussian_filter1d(noise, correlation_time_s / TIMES_S[1])
        angles_deg += activity * rng.uniform(0, max_sigma_deg) * noise / noise.std()
    for _ in range(rng.poisson(1.5 * activity)):
        timing_s = rng.uniform((0, 0.1, 0, 0.15), (5, 0.3, 0.1, 0.4))
        angles_deg += np.outer(rng.uniform((-3, -3), (3, 5)), create_pulse(*timing_s))
    if rng.random() < 0.5 * activity**2:  # A quick turn or a lift of the chin, which overshoots.
        start_s, swing_s = rng.uniform((0, 0.15), (4, 0.5))
        curve = create_pulse(start_s, swing_s, 0, swing_s)
        curve -= rng.uniform(0, 0.6) * create_pulse(
            start_s + 1.5 * swing_s, swing_s, 0, 2 * swing_s
        )
        angles_deg += np.outer(rng.uniform((-14, -14), (14, 4)), curve)
    for _ in range(rng.poisson(1.2 * activity**2)):
        angles_deg += np.outer(
            rng.normal(0, (20, 10)), create_step(*rng.uniform((-1, 0.2), (5, 1.5)))
        )
    if rng.random() < 0.6 * activity**2:
        is_sideways = rng.random() < 0.6  # Up or down, only a longer hold tells it from a nod.
        timing_s = rng.uniform((-1, 0.25, 0 if is_sideways else 0.5, 0.25), (4, 0.9, 1.5, 0.9))
        glance_deg = rng.normal(0, (25, 3) if is_sideways else (6, 15))
        angles_deg += np.outer(glance_deg, create_pulse(*timing_s))
    return angles_deg


def _simulate_gesture(gesture: Gesture, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Return the yaw and pitch, and a label that is 1 once enough swings have been seen."""
    channel, angle_range_deg, distinct_angle_deg, distinct_swing_count = _GESTURE_SHAPES[gesture]
    angle_deg = sample_log_uniform(rng, *angle_range_deg)
    swing_time_s = sample_log_uniform(rng, *_SWING_TIME_RANGE_S)
    is_distinct = angle_deg >= distinct_angle_deg and swing_time_s <= _MAX_DISTINCT_SWING_S
    min_swing_count = distinct_swing_count if is_distinct else _MIN_SUBTLE_SWING_COUNT
    swing_count = int(rng.integers(min_swing_count, _MAX_SWING_COUNT + 1))
    sign = 1 if swing_count == 2 else rng.choice([-1, 1])  # A single nod starts downward.
    # The head oscillates either around its rest position or to one side of it.
    is_centered = swing_count > 2 and rng.random() < (0.4 if gesture is Gesture.NOD else 0.85)
    indices = np.arange(swing_count + 1)
    envelope = rng.uniform(0.82, 1.05) ** indices * rng.lognormal(0, 0.15, swing_count + 1)
    positions_deg = sign * angle_deg * envelope * (indices % 2 - 0.5 * is_centered)
    positions_deg[0] = 0
    times_s = rng.uniform(0, 2.5) + np.cumsum(swing_time_s * rng.lognormal(0, 0.15, len(indices)))
    swings = zip(np.diff(positions_deg), times_s, np.diff(times_s), strict=False)
    curve_deg = sum(change * create_step(start, duration) for change, start, duration in swings)
    axis = np.roll([1, rng.normal(0, 0.15)], channel)

    first_positive_s = times_s[
        min_swing_count + (min_swing_count == 2 and (sign < 0 or is_centered))
    ]
    labels = np.full(len(TIMES_S), -1.0)
    labels[
        (times_s[min_swing_count - 1] - 0.1 < TIMES_S) & (times_s[-1] + _UNLABELED_TIME_S > TIMES_S)
    ] = np.nan
    labels[(first_positive_s <= TIMES_S) & (times_s[-1] + 0.2 >= TIMES_S)] = 1
    return np.outer(axis, curve_deg), labels
