"""What the speech and gesture SVCs share: synthetic time series, and windows drawn from them."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from face_svm_ros.signals.time_series import (
    TimeSeries,
    compute_velocity_features,
    resample_channels,
)
from face_svm_ros.svm.arrays import Floats
from face_svm_ros.svm.kernel_svm import KernelSvm
from face_svm_ros.training.budgeted_svm import SvmTrainingConfig, fit_budgeted_svms

TIMES_S = np.arange(0, 5, 0.02)
"""The times of every synthetic series."""

_FRAME_RATES_HZ = 10, 12, 15, 15, 20, 25, 30, 30
_WINDOWS_PER_SERIES = 24
_CONFIG = SvmTrainingConfig(
    dimension_count=32,
    support_vector_count=384,
    epoch_count=16,
    learning_rate_factor=2.0,
    noise_sigma=0.1,
)


class LabeledSeries(NamedTuple):
    values: Floats  # Channels x `TIMES_S`.
    labels: Floats  # SVC outputs x `TIMES_S`: 1, -1, or NaN where either is acceptable.
    noise_sigmas: Floats  # Of each channel in each frame.


def create_step(start_s: float, duration_s: float) -> Floats:
    """Return a smooth rise from 0 to 1 over `TIMES_S`."""
    return (1 - np.cos(np.pi * ((TIMES_S - start_s) / duration_s).clip(0, 1))) / 2


def create_pulse(start_s: float, rise_s: float, hold_s: float, fall_s: float) -> Floats:
    return create_step(start_s, rise_s) - create_step(start_s + rise_s + hold_s, fall_s)


def sample_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def fit_window_svcs(
    all_series: Iterable[LabeledSeries],
    window: TimeSeries,
    velocity_unit: float,
    rng: np.random.Generator,
    description: str,
) -> KernelSvm:
    """Sample each series as a camera with a random frame rate does, and fit SVCs to its windows."""
    features, targets = [], []
    for values, labels, noise_sigmas in all_series:
        frame_times_s = np.arange(0, TIMES_S[-1], 1 / rng.choice(_FRAME_RATES_HZ))
        frames = resample_channels(TIMES_S, values, frame_times_s)
        frames += noise_sigmas[:, None] * rng.standard_normal(frames.shape)
        for time_s in rng.choice(frame_times_s[2:], _WINDOWS_PER_SERIES, replace=False):
            samples = resample_channels(frame_times_s, frames, time_s + window.window_offsets_s)
            features.append(compute_velocity_features(samples, velocity_unit)[0])
            targets.append(labels[:, TIMES_S.searchsorted(time_s)])
    arrays = np.array(features), np.array(targets)
    return next(fit_budgeted_svms(*arrays, len(targets[0]), _CONFIG, rng, description=description))
