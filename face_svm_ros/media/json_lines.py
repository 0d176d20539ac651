"""The JSON Lines output of `detect` and `track`."""

import dataclasses
import json
from collections.abc import Sequence
from typing import Any

from face_svm_ros.face_signals import FaceSignals
from face_svm_ros.results import Event, Face, Point

_SIGNAL_NAMES = [field.name for field in dataclasses.fields(FaceSignals)]


def format_json_line(
    source: str,
    frame_index: int,
    stamp: float,
    faces: list[Face],
    error: str = "",
    events: Sequence[Event] | None = None,
    signals: Sequence[FaceSignals] | None = None,
) -> str:
    """Serialize one image's results. An unreadable image has no `faces`, and an `error`."""
    face_dicts = list(map(_face_to_dict, faces))
    if signals is not None:
        for face_dict, face_signals in zip(face_dicts, signals, strict=True):
            face_dict["signals"] = _signals_to_dict(face_signals)
    line = {"source": source, "frame": frame_index, "stamp": stamp, "faces": face_dicts}
    if events is not None:
        line["events"] = list(map(_event_to_dict, events))
    return json.dumps(line | ({"error": error} if error else {}))


def _event_to_dict(event: Event) -> dict[str, Any]:
    fields = {
        "kind": event.kind.value,
        "person": event.person,
        "name": event.name,
        "identity": event.identity.value,
        "candidate": event.candidate,
    }
    return fields | ({"was": event.was} if event.was else {})


def _face_to_dict(face: Face) -> dict[str, Any]:
    return {
        "box": [round(float(value), 2) for value in face.box],
        "score": round(float(face.score), 6),
        "yaw_deg": round(float(face.yaw_deg), 2),
        "pitch_deg": round(float(face.pitch_deg), 2),
        "roll_deg": round(float(face.roll_deg), 2),
        "track": face.track,
        "name": face.name,
        "identity": face.identity.value,
        "confidence": round(float(face.confidence), 4),
        "coasting": bool(face.coasting),
        "person": face.person,
        "landmarks": _round_points(face.landmarks),
        "distance": round(face.distance, 3),
        "distance_stddev": round(face.distance_stddev, 3),
        "looking": bool(face.looking),
        "candidate": face.candidate,
        "reason": face.reason.value if face.reason else None,
    }


def _signals_to_dict(signals: FaceSignals) -> dict[str, Any]:
    values = {name: getattr(signals, name) for name in _SIGNAL_NAMES}
    values["landmarks"] = signals.landmarks and _round_points(signals.landmarks)
    return {
        name: round(value, 2) if isinstance(value, float) else value
        for name, value in values.items()
    }


def _round_points(points: Sequence[Point]) -> list[list[float]]:
    return [[round(x, 2), round(y, 2)] for x, y in points]
