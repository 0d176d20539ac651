"""The decision, for each topic of a bag, to mask, redact, copy or refuse it."""

import re
import shlex
from collections.abc import Collection, Iterator
from enum import Enum, auto
from itertools import islice
from typing import Any

from face_svm_ros.anonymization.image_topics import decode_topic
from face_svm_ros.anonymization.names import (
    NAMED_RESULT_TYPES,
    TEXT_TYPES,
)
from face_svm_ros.errors import InputError
from face_svm_ros.media.bag_definitions import TopicDefinition
from face_svm_ros.media.bag_reader import ANNOTATED_TOPIC, BagReader
from face_svm_ros.media.bag_types import CAMERA_TYPES, BagRecord
from face_svm_ros.media.topics import get_base_topic, matches_topic

_POINT_CLOUD = "sensor_msgs/msg/PointCloud2"
_TRACKS = "face_svm_ros/msg/Tracks"
_CROP_TOPIC = re.compile(r".*/humans/(faces|bodies)/[^/]+/\w+")
_MEDIA_TYPE_NAME = re.compile(r"image|video|audio", re.IGNORECASE)
_BYTE_ARRAY_FIELD = re.compile(
    r"^\s*((uint8|byte|char)\[(<=\d+|\d{4,})?\]|sequence<\s*(uint8|octet))", re.MULTILINE
)
_MAX_UNDEFINED_BYTES = 4096  # The size of a 64x64 grayscale image.
_MAX_PROBED_MESSAGES = 1000  # A video stream is undecodable before its first key frame.


class TopicAction(Enum):
    MASK = auto()
    REDACT = auto()
    COPY = auto()
    DROP = auto()


def plan_topics(
    bag: BagReader,
    definitions: dict[str, TopicDefinition],
    drop_patterns: Collection[str],
    copy_patterns: Collection[str],
) -> dict[str, TopicAction]:
    """Raise `InputError`, naming every topic that is unsafe and matches neither kind of pattern."""
    actions, refusals = {}, {}
    for topic, definition in definitions.items():
        if matches_topic(drop_patterns, topic):
            actions[topic] = TopicAction.DROP
            continue
        try:
            actions[topic] = _select_action(bag, topic, definition)
        except InputError as error:
            if matches_topic(copy_patterns, topic):
                actions[topic] = TopicAction.COPY
            else:
                refusals[topic] = f"\n  {topic}: {error}"
    if refusals:
        options = " ".join(f"--drop {shlex.quote(topic)}" for topic in refusals)
        raise InputError(
            f"{bag.path} has topics that cannot be anonymized:{''.join(refusals.values())}\n"
            f"Omit them with {options}\n"
            "--copy TOPIC copies one unchanged, with any faces and names in it."
        )
    return actions


def _select_action(bag: BagReader, topic: str, definition: TopicDefinition) -> TopicAction:
    """An empty topic passes every check. The metadata's message counts are not trusted."""
    message_type = definition.message_type
    if message_type in CAMERA_TYPES:
        _check_image_topic(bag, topic)
        return TopicAction.MASK
    records = bag.read_records([topic])
    if message_type in (*NAMED_RESULT_TYPES, *TEXT_TYPES):
        _read_valid_message(records)
        return TopicAction.REDACT
    if message_type == _POINT_CLOUD:
        _check_point_cloud(topic, _read_valid_message(records))
    elif (cause := _find_unsafe_content(definition)) and next(records, None):
        raise InputError(f"{message_type} {cause}")
    elif not definition.text:
        _check_undefined_type(records)
    return TopicAction.COPY


def _find_unsafe_content(definition: TopicDefinition) -> str:
    if definition.message_type.startswith("face_svm_ros/") and definition.message_type != _TRACKS:
        return "holds face crops, biometric data or names"
    if _MEDIA_TYPE_NAME.search(definition.message_type):
        return "is an unsupported image, video or audio type"
    if _BYTE_ARRAY_FIELD.search(definition.text):
        return "has a byte array, which may hold an image"
    return ""


def _check_undefined_type(records: Iterator[BagRecord]) -> None:
    for _, message_type, _, data in records:
        if not data:
            raise InputError(f"{message_type} cannot be read as a ROS 2 message")
        if len(data) > _MAX_UNDEFINED_BYTES:
            raise InputError(f"{message_type} has no definition, and is large enough for an image")


def _check_image_topic(bag: BagReader, topic: str) -> None:
    """Require one image that can be masked."""
    base_topic, error_message = get_base_topic(topic), ""
    for decoded in islice(decode_topic(bag, topic), _MAX_PROBED_MESSAGES):
        if base_topic.rpartition("/")[2] == ANNOTATED_TOPIC:
            raise InputError("names are drawn into its images")
        if _CROP_TOPIC.fullmatch(base_topic):
            raise InputError("its images are crops of people")
        if decoded.image is not None:
            return
        error_message = error_message or decoded.error
    if error_message:
        raise InputError(error_message)


def _read_valid_message(records: Iterator[BagRecord]) -> Any:
    """Return None for no records. If all are invalid, their layout differs from the type's."""
    last_error = None
    for record in islice(records, _MAX_PROBED_MESSAGES):
        try:
            return record.deserialize()
        except InputError as error:
            last_error = error
    if last_error:
        raise last_error
    return None


def _check_point_cloud(topic: str, cloud: Any) -> None:
    if cloud and (
        any(field.name in ("rgb", "rgba", "r") for field in cloud.fields)
        or re.search("depth|optical", f"{topic} {cloud.header.frame_id}".lower())
    ):
        raise InputError("a camera's point cloud shows faces")
