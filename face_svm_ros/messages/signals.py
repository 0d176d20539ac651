"""Conversion of signals to and from messages, with either rclpy or `rosbags` classes."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from face_svm_ros.errors import InputError
from face_svm_ros.face_signals import LANDMARK_COUNT, FaceSignals, Gesture
from face_svm_ros.messages.faces import MAX_MAGNITUDE

# The values of the constants in FaceSignals.msg.
_KNOWN_LANDMARKS, _KNOWN_GAZE = 1, 2
_KNOWN_BITS = {
    "eye_contact": 4,
    "eyes_open": 8,
    "smiling": 16,
    "blink_count": 32,
    "speaking": 64,
    "live": 128,
}
_GESTURES = (None, Gesture.NOD, Gesture.SHAKE)

_NO_LANDMARKS = ((0.0, 0.0),) * LANDMARK_COUNT


def signals_to_message(
    track_ids: Iterable[int], signals: Sequence[FaceSignals], header: Any, types: Mapping[str, Any]
) -> Any:
    """Return a `FaceSignalsArray`. `types` maps a type name to the class to instantiate."""
    faces = [_face_to_message(*pair, types) for pair in zip(track_ids, signals, strict=True)]
    return types["face_svm_ros/msg/FaceSignalsArray"](header=header, faces=faces)


def signals_from_message(message: Any) -> dict[int, FaceSignals]:
    """Return the signals in a `FaceSignalsArray` by track id. Raise `InputError` if invalid."""
    return {face.track_id: _face_from_message(face) for face in message.faces}


def _face_to_message(track_id: int, signals: FaceSignals, types: Mapping[str, Any]) -> Any:
    values = {name: getattr(signals, name) for name in _KNOWN_BITS}
    known = sum(bit for name, bit in _KNOWN_BITS.items() if values[name] is not None)
    known += _KNOWN_LANDMARKS * (signals.landmarks is not None)
    known += _KNOWN_GAZE * (signals.gaze_yaw_deg is not None)
    return types["face_svm_ros/msg/FaceSignals"](
        track_id=track_id,
        known=known,
        landmarks=np.array(signals.landmarks or _NO_LANDMARKS, np.float32).ravel(),
        gaze_yaw=math.radians(signals.gaze_yaw_deg or 0.0),
        gaze_pitch=math.radians(signals.gaze_pitch_deg or 0.0),
        gesture=_GESTURES.index(signals.gesture),
        blink_count=values.pop("blink_count") or 0,
        **{name: bool(value) for name, value in values.items()},
    )


def _face_from_message(face: Any) -> FaceSignals:
    if not np.abs([*face.landmarks.tolist(), face.gaze_yaw, face.gaze_pitch]).max() < MAX_MAGNITUDE:
        raise InputError(f"face {face.track_id} has a landmark or gaze that is NaN or out of range")
    if face.gesture >= len(_GESTURES):
        raise InputError(f"face {face.track_id} has the unknown gesture {face.gesture}")
    values = {name: getattr(face, name) for name, bit in _KNOWN_BITS.items() if face.known & bit}
    if face.known & _KNOWN_LANDMARKS:
        values["landmarks"] = tuple(map(tuple, face.landmarks.reshape(-1, 2).tolist()))
    if face.known & _KNOWN_GAZE:
        values["gaze_yaw_deg"] = math.degrees(face.gaze_yaw)
        values["gaze_pitch_deg"] = math.degrees(face.gaze_pitch)
    return FaceSignals(gesture=_GESTURES[face.gesture], **values)
