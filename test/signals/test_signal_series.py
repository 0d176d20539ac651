"""The signals that need a stream, on synthetic measurements and the shipped motion model."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from face_svm_ros.face_signals import Gesture
from face_svm_ros.signals.blinks import BlinkCounter
from face_svm_ros.signals.gestures import GestureDetector
from face_svm_ros.signals.parts import PartEstimate
from face_svm_ros.signals.speech import SpeechDetector
from face_svm_ros.signals.time_series import TimeSeries
from face_svm_ros.signals.track_signals import MOTION_MODEL_NAME, MotionModel
from face_svm_ros.svm.model_files import find_model_path, load_model

RATES_HZ = 15, 30


@pytest.fixture(scope="module")
def motion_model():
    return load_model(MotionModel, find_model_path("", MOTION_MODEL_NAME))


def create_estimate(**outputs):
    return PartEstimate(None, outputs, None)


def count_blinks(times_s, apertures):
    counter = BlinkCounter()
    estimates = (
        create_estimate(eye_aperture=value, eyes_open=value - 0.015) for value in apertures
    )
    return list(map(counter.update_count, times_s, estimates))[-1]


def detect_gestures(model, rate_hz, compute_angles_deg):
    detector, rng, gestures = GestureDetector(model.gestures), np.random.default_rng(0), []
    for time_s in np.arange(0, 5, 1 / rate_hz):
        x, y = np.radians(compute_angles_deg(time_s) + rng.normal(0, 0.5, 2))
        gestures.append(detector.update_gesture(time_s, create_estimate(head_x=x, head_y=y)))
    return [gesture for gesture, _ in itertools.groupby(gestures)]


def detect_speech(model, rate_hz, compute_changes):
    """`compute_changes` gives the lips' aperture and the mouth's added width."""
    detector, rng, results = SpeechDetector(model.speech), np.random.default_rng(0), []
    for time_s in np.arange(0, 4, 1 / rate_hz):
        aperture, width = compute_changes(time_s) + rng.normal(0, 0.0005, 2)
        mouth = create_estimate(
            lip_aperture=aperture, mouth_height=0.09 + aperture, mouth_width=0.28 + width
        )
        results.append(detector.update_speaking(time_s, mouth))
    return results


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    rate_hz=st.floats(15, 60),
    open_aperture=st.floats(0.025, 0.06),
    durations_s=st.lists(st.floats(0.2, 0.8), max_size=4),
)
def test_each_blink_counts_once_at_any_rate_and_eye_size(rate_hz, open_aperture, durations_s):
    times_s = np.arange(0, 1.5 * len(durations_s) + 1, 1 / rate_hz)
    openness = np.ones_like(times_s)
    for index, duration_s in enumerate(durations_s):
        knots_s = 1.5 * index + 0.5 + np.array([0, 0.06, duration_s - 0.1, duration_s])
        openness *= np.interp(times_s, knots_s, [1, 0, 0, 1])
    assert count_blinks(times_s, open_aperture * openness) == len(durations_s)


@pytest.mark.parametrize(
    ("knots_s", "apertures"),
    [
        pytest.param([1, 1.1, 3, 3.1], [0.04, 0, 0, 0.04], id="eyes shut for two seconds"),
        pytest.param([1, 1.1, 1.5, 1.6], [0.04, 0.027, 0.027, 0.04], id="a glance down"),
        pytest.param([1, 2, 2.2, 3], [0.04, 0.018, 0.018, 0.04], id="a slow squint"),
    ],
)
def test_other_lid_motion_is_no_blink(knots_s, apertures):
    times_s = np.arange(0, 4, 1 / 30)
    assert count_blinks(times_s, np.interp(times_s, knots_s, apertures)) == 0


def test_a_slow_stream_has_no_blink_count_or_speech(motion_model):
    assert count_blinks([0, 0.5, 1, 1.5], [0.04, 0, 0.04, 0.04]) is None
    assert set(detect_speech(motion_model, 2, lambda time_s: (0.03 * (time_s % 1), 0))) == {None}


@pytest.mark.parametrize("rate_hz", RATES_HZ)
@pytest.mark.parametrize("frequency_hz", [1.0, 2.5])
@pytest.mark.parametrize(("expected", "axis"), [(Gesture.NOD, (0, 6)), (Gesture.SHAKE, (9, 0))])
def test_an_oscillation_is_one_gesture(motion_model, rate_hz, frequency_hz, expected, axis):
    def compute_angles_deg(time_s):
        return np.multiply(axis, math.sin(math.tau * np.clip((time_s - 1) * frequency_hz, 0, 2)))

    assert detect_gestures(motion_model, rate_hz, compute_angles_deg) == [None, expected, None]


@pytest.mark.parametrize("rate_hz", RATES_HZ)
@pytest.mark.parametrize("axis", [(30, 0), (0, 20), (0, -20), (0, 0)])
def test_looking_away_and_back_is_no_gesture(motion_model, rate_hz, axis):
    def compute_angles_deg(time_s):
        return np.multiply(axis, np.interp(time_s, [1, 1.5, 2.5, 3], [0, 1, 1, 0]))

    assert detect_gestures(motion_model, rate_hz, compute_angles_deg) == [None]


@pytest.mark.parametrize("rate_hz", RATES_HZ)
def test_syllables_are_speech_until_they_end(motion_model, rate_hz):
    def compute_changes(time_s):
        phase = math.tau * min(time_s, 3)
        return 0.01 * (2 - math.cos(4 * phase) - math.cos(2.3 * phase)), 0.015 * math.sin(2 * phase)

    results = detect_speech(motion_model, rate_hz, compute_changes)
    assert results[0] is None
    assert np.mean(results[rate_hz : 3 * rate_hz]) > 0.9
    assert set(results[-rate_hz // 2 :]) == {False}


@pytest.mark.parametrize("rate_hz", RATES_HZ)
def test_a_smile_is_not_speech(motion_model, rate_hz):
    def compute_changes(time_s):
        return np.multiply((0.03, 0.05), np.interp(time_s, [1, 1.5, 2.5, 3.2], [0, 1, 1, 0]))

    assert not any(detect_speech(motion_model, rate_hz, compute_changes))


@settings(max_examples=40, derandomize=True, deadline=None)
@given(intervals_s=st.lists(st.floats(0.01, 0.2), min_size=1, max_size=60))
def test_a_resampled_ramp_does_not_depend_on_the_frame_times(intervals_s):
    series, times_s = TimeSeries(window_s=1.0, rate_hz=10), np.cumsum(intervals_s)
    for time_s in times_s:
        series.append_values(time_s, [time_s])
    expected = np.maximum(times_s[-1] + np.linspace(-1, 0, 11), times_s[0])
    assert series.resample_window()[0] == pytest.approx(expected)
