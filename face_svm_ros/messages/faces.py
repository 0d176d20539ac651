"""Conversion of faces and events to and from messages, with either rclpy or `rosbags` classes.

`types` maps a type name, such as "geometry_msgs/msg/Pose", to the class to instantiate.
"""

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from face_svm_ros.errors import InputError
from face_svm_ros.results import (
    NO_TRACK,
    Event,
    EventKind,
    Face,
    Identity,
    Point,
    UndecidedReason,
    Visitor,
)
from face_svm_ros.vision.camera import PinholeCameraModel
from face_svm_ros.vision.localization import estimate_face_pose

# Indexed by the values of the constants in Face.msg and Event.msg.
_IDENTITIES = (Identity.UNDECIDED, Identity.STRANGER, Identity.KNOWN)
_REASONS = (None, *UndecidedReason)
_EVENT_KINDS = (EventKind.ARRIVED, EventKind.NAMED, EventKind.LEFT)

_NO_LANDMARKS = ((0.0, 0.0),) * 5
_PERSON_ID_PATTERN = re.compile(r"([A-Za-z](_?[A-Za-z0-9]){0,60})?")
MAX_MAGNITUDE = 1e6


def faces_to_message(
    faces: list[Face],
    header: Any,
    camera: PinholeCameraModel,
    types: Mapping[str, Any],
) -> Any:
    """Return a `FaceArray`. `camera` must have the size of the image that `faces` refer to."""
    return types["face_svm_ros/msg/FaceArray"](
        header=header,
        image_width=camera.width,
        image_height=camera.height,
        faces=[_face_to_message(face, camera, types) for face in faces],
    )


def _face_to_message(face: Face, camera: PinholeCameraModel, types: Mapping[str, Any]) -> Any:
    face_pose = camera.transform_to_frame(estimate_face_pose(face, camera))
    (x, y, z), (qx, qy, qz, qw), distance_stddev = face_pose
    pose = types["geometry_msgs/msg/Pose"](
        position=types["geometry_msgs/msg/Point"](x=x, y=y, z=z),
        orientation=types["geometry_msgs/msg/Quaternion"](x=qx, y=qy, z=qz, w=qw),
    )
    left, top, width, height = map(float, face.box)
    return types["face_svm_ros/msg/Face"](
        track_id=face.track or NO_TRACK,
        score=float(face.score),
        coasting=bool(face.coasting),
        x=left,
        y=top,
        width=width,
        height=height,
        yaw=math.radians(face.yaw_deg),
        pitch=math.radians(face.pitch_deg),
        roll=math.radians(face.roll_deg),
        name=face.name or "",
        identity=_IDENTITIES.index(face.identity),
        confidence=float(face.confidence),
        pose=pose,
        distance_stddev=distance_stddev,
        looking=bool(face.looking),
        person=face.person or "",
        landmarks=np.array(face.landmarks or _NO_LANDMARKS, float).ravel(),
        distance=math.hypot(x, y, z),
        candidate=face.candidate or "",
        reason=_REASONS.index(face.reason),
    )


def faces_from_message(message: Any) -> list[Face]:
    check_faces(message)
    return [
        Face(
            box=(face.x, face.y, face.width, face.height),
            score=face.score,
            yaw_deg=math.degrees(face.yaw),
            pitch_deg=math.degrees(face.pitch),
            roll_deg=math.degrees(face.roll),
            track=face.track_id or None,
            name=face.name or None,
            identity=_IDENTITIES[face.identity],
            confidence=face.confidence,
            coasting=face.coasting,
            person=face.person or None,
            landmarks=landmarks_from_message(face),
            distance=face.distance,
            distance_stddev=face.distance_stddev,
            looking=face.looking,
            candidate=face.candidate or None,
            reason=_REASONS[face.reason],
        )
        for face in message.faces
    ]


def landmarks_from_message(face: Any) -> tuple[Point, ...]:
    values = face.landmarks.tolist()
    return tuple(zip(values[::2], values[1::2], strict=True)) if any(values) else ()


def event_to_message(event: Event, header: Any, types: Mapping[str, Any]) -> Any:
    return types["face_svm_ros/msg/Event"](
        header=header,
        kind=_EVENT_KINDS.index(event.kind),
        person=event.person,
        name=event.name or "",
        track_id=event.track,
        was=event.was or "",
        identity=_IDENTITIES.index(event.identity),
        candidate=event.candidate or "",
    )


def event_from_message(message: Any) -> Event:
    if message.kind >= len(_EVENT_KINDS):
        raise InputError(f"an event has the unknown kind {message.kind}")
    kind, name = _EVENT_KINDS[message.kind], message.name or None
    was, identity, candidate = (
        message.was or None,
        _get_identity(message),
        message.candidate or None,
    )
    return Event(kind, message.person, name, message.track_id, was, identity, candidate)


def visitor_to_message(visitor: Visitor, types: Mapping[str, Any]) -> Any:
    return types["face_svm_ros/msg/Visitor"](
        person=visitor.person,
        name=visitor.name or "",
        track_id=visitor.track,
        identity=_IDENTITIES.index(visitor.identity),
        candidate=visitor.candidate or "",
    )


def visitor_from_message(message: Any) -> Visitor:
    name, candidate = message.name or None, message.candidate or None
    return Visitor(message.person, name, message.track_id, _get_identity(message), candidate)


def _get_identity(message: Any) -> Identity:
    if message.identity >= len(_IDENTITIES):
        raise InputError(f"face {message.track_id} has the unknown identity {message.identity}")
    return _IDENTITIES[message.identity]


def check_faces(message: Any) -> None:
    """Raise `InputError` if a `FaceArray` has an invalid number, person id, identity or reason."""
    for face in message.faces:
        position, orientation = face.pose.position, face.pose.orientation
        values = (
            *(face.x, face.y, face.width, face.height, face.yaw, face.pitch, face.roll),
            *face.landmarks.tolist(),
            *(position.x, position.y, position.z),
            *(orientation.x, orientation.y, orientation.z, orientation.w),
        )
        if not all(abs(value) < MAX_MAGNITUDE for value in values):
            raise InputError(f"face {face.track_id} has a box or pose that is NaN or out of range")
        if not _PERSON_ID_PATTERN.fullmatch(face.person):
            raise InputError(f"face {face.track_id} has a person id that is not a valid ROS name")
        if face.reason >= len(_REASONS):
            raise InputError(f"face {face.track_id} has the unknown reason {face.reason}")
        _get_identity(face)


def stamp_to_seconds(stamp: Any) -> float:
    """Convert a `builtin_interfaces/Time`."""
    return float((stamp.sec * 10**9 + stamp.nanosec) / 10**9)
