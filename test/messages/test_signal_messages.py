"""Signals as messages, with the `rosbags` classes."""

import math
from dataclasses import astuple, replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from face_svm_ros import FaceSignals, Gesture, InputError
from face_svm_ros.media.bag_types import get_typestore, make_header
from face_svm_ros.messages.signals import signals_from_message, signals_to_message

FLAG_NAMES = "eye_contact", "eyes_open", "smiling", "speaking", "live"
LANDMARKS = tuple((index + 0.5, 2.0 * index) for index in range(70))
SIGNALS = st.builds(
    FaceSignals,
    landmarks=st.sampled_from([None, LANDMARKS]),
    blink_count=st.none() | st.integers(0, 1000),
    gesture=st.sampled_from([None, *Gesture]),
    **dict.fromkeys(FLAG_NAMES, st.none() | st.booleans()),
)


def create_message(signals):
    return signals_to_message([7], [signals], make_header(0, "eye"), get_typestore().types)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(SIGNALS, st.sampled_from([(None, None), (0.0, 0.0), (45.0, -90.0)]))
def test_known_and_unknown_values_survive_a_round_trip(signals, gaze):
    signals = replace(signals, gaze_yaw_deg=gaze[0], gaze_pitch_deg=gaze[1])
    message, store = create_message(signals), get_typestore()
    data = store.serialize_cdr(message, message.__msgtype__)
    actual = signals_from_message(store.deserialize_cdr(data, message.__msgtype__))
    assert list(actual) == [7] and astuple(actual[7]) == astuple(signals)


def test_known_bits_and_gestures_match_the_constants():
    values = dict.fromkeys(FLAG_NAMES, False) | {"landmarks": LANDMARKS, "blink_count": 0}
    for name, value in values.items():
        (face,) = create_message(FaceSignals(**{name: value})).faces
        assert face.known == getattr(face, f"KNOWN_{name.upper()}")
    for gesture in Gesture:
        (face,) = create_message(FaceSignals(None, 90.0, 0.0, gesture=gesture)).faces
        assert face.gesture == getattr(face, f"GESTURE_{gesture.name}")
        assert (face.known, face.gaze_yaw) == (face.KNOWN_GAZE, math.pi / 2)


@pytest.mark.parametrize(("name", "value"), [("gaze_pitch", math.nan), ("gesture", 3)])
def test_invalid_value_is_an_input_error(name, value):
    message = create_message(FaceSignals())
    setattr(message.faces[0], name, value)
    with pytest.raises(InputError, match="face 7"):
        signals_from_message(message)
