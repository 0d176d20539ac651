"""Trains the speech SVC on measured lip motion, varied in size and speed and mixed with smiles."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from face_svm_ros.errors import InputError
from face_svm_ros.signals.speech import RATE_HZ, VELOCITY_UNIT, WINDOW_S, get_lip_measures
from face_svm_ros.signals.time_series import TimeSeries, resample_channels
from face_svm_ros.svm.arrays import Floats
from face_svm_ros.svm.kernel_svm import KernelSvm
from face_svm_ros.training.signals.recordings import Recording
from face_svm_ros.training.signals.windows import (
    TIMES_S,
    LabeledSeries,
    create_pulse,
    fit_window_svcs,
    sample_log_uniform,
)

_SERIES_COUNT = 5000
_MIN_MEASURED_FRAME_COUNT = 12
_SPEED_RANGE, _GAIN_RANGE, _CHANNEL_GAIN_SIGMA = (0.75, 1.35), (0.45, 1.6), 0.3
# The ranges of the change in the lips' aperture, height and width, in head heights.
_SMILE_RANGES = (0.0, -0.01, 0.015), (0.05, 0.04, 0.08)
_OPENING_RANGES = (0.01, 0.01, -0.03), (0.12, 0.12, 0.01)


class _LipSeries(NamedTuple):
    times_s: Floats
    values: Floats  # Channels x times.
    is_speech: Floats


def train_speech_svc(
    videos: Sequence[Recording],
    prints: Sequence[Recording],
    effort: float,
    rng: np.random.Generator,
) -> KernelSvm:
    """`prints` give the measurement errors of a silent face in motion."""
    spoken, silent = _extract_lip_series(videos), _extract_lip_series(prints)
    if not any(series.is_speech.any() for series in spoken):
        raise InputError("no video shows a clear mouth during its intervals of speech")
    series_count = max(round(_SERIES_COUNT * effort), 20)
    all_series = (_synthesize_series(spoken, silent, rng) for _ in range(series_count))
    window = TimeSeries(WINDOW_S, RATE_HZ)
    return fit_window_svcs(all_series, window, VELOCITY_UNIT, rng, "signals: speech")


def _extract_lip_series(recordings: Sequence[Recording]) -> list[_LipSeries]:
    all_series = []
    for times_s, measurements, intervals_s in recordings:
        rows = [
            (time_s, *get_lip_measures(mouth), any(a <= time_s <= b for a, b in intervals_s))
            for time_s, measurement in zip(times_s, measurements, strict=True)
            if (mouth := measurement.mouth)
        ]
        if len(rows) >= _MIN_MEASURED_FRAME_COUNT:
            columns = np.array(rows).T
            all_series.append(_LipSeries(columns[0], columns[1:-1], columns[-1] > 0))
    return all_series


def _join_segments(
    sources: Sequence[_LipSeries], speech_only_probability: float, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Fill `TIMES_S` with random recordings at random speeds. Return the values and `is_speech`."""
    differences, flags = np.empty((len(sources[0].values), 0)), np.empty(0)
    while len(flags) < 2 * len(TIMES_S):
        times_s, values, is_speech = sources[int(rng.integers(len(sources)))]
        is_trimmed = is_speech.sum() > 1 and rng.random() < speech_only_probability
        start_s, end_s = (times_s[is_speech] if is_trimmed else times_s)[[0, -1]]
        new_times_s = np.arange(start_s, end_s, TIMES_S[1] * sample_log_uniform(rng, *_SPEED_RANGE))
        differences = np.hstack(
            [differences, np.diff(resample_channels(times_s, values, new_times_s))]
        )
        flags = np.append(flags, np.interp(new_times_s[1:], times_s, is_speech))
    start = rng.integers(len(flags) - len(TIMES_S))
    selection = slice(start, start + len(TIMES_S))
    return differences[:, selection].cumsum(axis=1), flags[selection] > 0.5


def _synthesize_series(
    spoken: Sequence[_LipSeries], silent: Sequence[_LipSeries], rng: np.random.Generator
) -> LabeledSeries:
    values, is_speech = _join_segments(spoken, 0.3, rng)
    channel_gains = rng.lognormal(0, _CHANNEL_GAIN_SIGMA, (len(values), 1))
    values *= sample_log_uniform(rng, *_GAIN_RANGE) * channel_gains
    if is_silent := rng.random() < 0.25:
        values, is_speech = 0 * values, np.zeros_like(is_speech)
    if silent and rng.random() < (0.7 if is_silent else 0.15):
        values += rng.uniform(0.3, 1.8) * _join_segments(silent, 0, rng)[0]
    for _ in range(rng.poisson(1.5 if is_silent else 0.2)):
        change = rng.uniform(*(_SMILE_RANGES if rng.random() < 0.7 else _OPENING_RANGES))
        change[1] = (change[0] + change[1]) / 2
        rise_s, hold_s, fall_s = (sample_log_uniform(rng, 0.25, limit) for limit in (1, 3, 1.5))
        values += np.outer(change, create_pulse(rng.uniform(-2, 5), rise_s, hold_s, fall_s))
    noise_sigmas = sample_log_uniform(rng, 0.0002, 0.005 if is_silent else 0.002) * rng.lognormal(
        0, 0.3, len(values)
    )
    return LabeledSeries(values, np.where(is_speech, 1.0, -1.0)[None], noise_sigmas)
