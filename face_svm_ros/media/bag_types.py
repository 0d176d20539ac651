"""Message types and deserialization for bags, without a ROS installation."""

import functools
import math
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from rosbags import typesys
from rosbags.typesys import Stores, get_types_from_msg
from rosbags.typesys.store import Typestore

from face_svm_ros.errors import InputError
from face_svm_ros.media.decoder import FFMPEG_PACKET, FOXGLOVE_VIDEO, get_stamp_and_frame_id
from face_svm_ros.media.frames import NANOSECONDS_PER_SECOND

IMAGE = "sensor_msgs/msg/Image"
COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
FACE_ARRAY = "face_svm_ros/msg/FaceArray"
EVENT = "face_svm_ros/msg/Event"
RESULT_TYPES = FACE_ARRAY, EVENT, "face_svm_ros/msg/Present"
CAMERA_TYPES = IMAGE, COMPRESSED_IMAGE, FFMPEG_PACKET, FOXGLOVE_VIDEO

_VIDEO_FIELDS = {
    FFMPEG_PACKET: "std_msgs/Header header, int32 width, int32 height, string encoding, "
    "uint64 pts, uint8 flags, bool is_bigendian, uint8[] data",
    FOXGLOVE_VIDEO: "builtin_interfaces/Time timestamp, string frame_id, uint8[] data, "
    "string format",
}
_FACE = "face_svm_ros/msg/Face"
# Fields are only ever appended, so each type's last field defines its layout in a release.
_LAST_FIELDS_BY_RELEASE = {
    "0.2.0": {_FACE: "distance", EVENT: "was", "face_svm_ros/msg/Visitor": "track_id"},
    "0.1.0": {_FACE: "looking"},
}
_DEFINITION_DIRECTORY = Path(__file__).with_name("definitions")


class BagRecord(NamedTuple):
    """One serialized message of a bag."""

    topic: str
    message_type: str
    time_ns: int  # the recorder's receive time
    data: bytes | memoryview

    def deserialize(self) -> Any:
        try:
            if self.message_type in RESULT_TYPES:
                return _deserialize_result(self.data, self.message_type)
            return get_typestore(self.message_type).deserialize_cdr(self.data, self.message_type)
        except Exception as error:  # generated code raises many exception types on corrupt data
            raise InputError(
                f"a message on {self.topic} is not a valid {self.message_type}"
            ) from error


def get_typestore(message_type: str = FACE_ARRAY) -> Typestore:
    """Return the shared store of standard ROS 2 types, with `message_type` registered.

    This package's types and the video types are registered on demand, because parsing is slow.
    """
    store = _load_standard_types()
    if message_type not in store.types and message_type in _VIDEO_FIELDS:
        definition = _VIDEO_FIELDS[message_type].replace(", ", "\n")
        store.register(get_types_from_msg(definition, message_type))
    if message_type not in store.types and message_type.startswith("face_svm_ros/"):
        definitions = {}
        for file in _DEFINITION_DIRECTORY.glob("*.msg"):
            name = f"face_svm_ros/msg/{file.stem}"
            definitions.update(get_types_from_msg(file.read_text(encoding="utf-8"), name))
        store.register(definitions)
    return store


def make_header(stamp_ns: int, frame_id: str) -> Any:
    types = _load_standard_types().types
    stamp = types["builtin_interfaces/msg/Time"](*divmod(stamp_ns, NANOSECONDS_PER_SECOND))
    return types["std_msgs/msg/Header"](stamp, frame_id)


def get_stamp_ns(message: Any) -> int:
    stamp, _ = get_stamp_and_frame_id(message)
    return int(stamp.sec * NANOSECONDS_PER_SECOND + stamp.nanosec)


def _deserialize_result(data: bytes | memoryview, message_type: str) -> Any:
    """Read one of `RESULT_TYPES`, in the layout of any release, as the current type."""
    for release in None, *_LAST_FIELDS_BY_RELEASE:
        store = _load_released_types(release) if release else get_typestore()
        with suppress(Exception):
            message = store.deserialize_cdr(data, message_type)
            # Data of another layout can parse by chance, but then does not serialize to itself.
            is_little_endian = bool(data[1])
            encoded = store.serialize_cdr(message, message_type, little_endian=is_little_endian)
            expected, actual = (np.frombuffer(item, np.uint8)[4:] for item in (encoded, data))
            if ((expected == actual[: len(expected)]) | (expected == 0)).all():  # 0: padding
                return _add_new_fields(message) if release else message
    raise ValueError(f"data has the layout of no release's {message_type}")


def _add_new_fields(message: Any) -> Any:
    """Return the current type's instance for a message of an earlier release."""
    if isinstance(message, list):
        return list(map(_add_new_fields, message))
    if not getattr(message, "__msgtype__", "").startswith("face_svm_ros/"):
        return message
    values: dict[str, Any] = {"person": "", "landmarks": np.zeros(10), "candidate": "", "reason": 0}
    if hasattr(message, "pose"):
        position = message.pose.position
        values["distance"] = math.hypot(position.x, position.y, position.z)
    if hasattr(message, "name"):  # An unnamed visitor may have been a stranger or undecided.
        face_class: Any = get_typestore().types[_FACE]
        values["identity"] = face_class.KNOWN if message.name else face_class.UNDECIDED
    values |= {name: _add_new_fields(value) for name, value in vars(message).items()}
    _, fields = get_typestore().fielddefs[message.__msgtype__]
    return get_typestore().types[message.__msgtype__](**{name: values[name] for name, _ in fields})


@functools.cache
def _load_released_types(release: str) -> Typestore:
    definitions = dict(get_typestore().fielddefs)
    for message_type, last_field in _LAST_FIELDS_BY_RELEASE[release].items():
        constants, fields = definitions[message_type]
        field_count = [name for name, _ in fields].index(last_field) + 1
        definitions[message_type] = constants, fields[:field_count]
    store = typesys.get_typestore(Stores.EMPTY)
    store.register(definitions)
    return store


@functools.cache
def _load_standard_types() -> Typestore:
    return typesys.get_typestore(Stores.ROS2_JAZZY)
