"""Removal of people's names from the messages of a bag."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

from face_svm_ros.errors import InputError
from face_svm_ros.media.bag_reader import BagReader
from face_svm_ros.media.bag_types import RESULT_TYPES

NAMED_RESULT_TYPES = (*RESULT_TYPES, "face_svm_ros/msg/Attention")
MARKER_TYPES = "visualization_msgs/msg/MarkerArray", "visualization_msgs/msg/Marker"
TEXT_TYPES = (
    *MARKER_TYPES,
    "diagnostic_msgs/msg/DiagnosticArray",
    "rcl_interfaces/msg/Log",
    "rcl_interfaces/msg/ParameterEvent",
    "std_msgs/msg/String",
)

_NAME_FIELDS = "name", "candidate"
_HRI_NAME_TOPIC = re.compile(r".*/humans/persons/[^/]+/name")
_TRACK_LABEL = re.compile(r"#\d+")


class NameRedactor:
    def __init__(self, names: Collection[str]) -> None:
        self._names = frozenset(names) - {""}
        alternatives = "|".join(map(re.escape, sorted(self._names, key=len, reverse=True)))
        # `\b` would miss a name in a script that has no spaces between words.
        self._pattern = re.compile(f"(?<![A-Za-z0-9])(?:{alternatives})(?![A-Za-z0-9])")

    def redact_message(self, message: Any) -> bool:
        """Remove the names from all strings of `message` in place. Return whether it had any."""
        has_changed = False
        for item in iterate_nested_messages(message) if self._names else ():
            for field_name, value in vars(item).items():
                if field_name not in ("frame_id", "__msgtype__"):
                    redacted = self._redact_value(value)
                    if redacted is not value and redacted != value:
                        setattr(item, field_name, redacted)
                        has_changed = True
        return has_changed

    def _redact_value(self, value: Any) -> Any:
        if isinstance(value, list) and value and isinstance(value[0], str):
            return list(map(self._redact_value, value))
        if not isinstance(value, str):
            return value
        return "" if value in self._names else self._pattern.sub("[name]", value)


def collect_names(bag: BagReader) -> set[str]:
    """Return the names in this package's results and markers, and on ROS4HRI's name topics."""
    topics = [
        topic
        for topic, info in bag.topics.items()
        if info.message_type in (*NAMED_RESULT_TYPES, *MARKER_TYPES)
        or _HRI_NAME_TOPIC.fullmatch(topic)
    ]
    names: set[str] = set()
    for record in bag.read_records(topics):
        with suppress(InputError):  # The output omits a message that cannot be deserialized.
            for item in iterate_nested_messages(record.deserialize()):
                if record.message_type in NAMED_RESULT_TYPES:
                    names.update(getattr(item, field_name, "") for field_name in _NAME_FIELDS)
                elif item.__msgtype__ == "std_msgs/msg/String":
                    names.add(item.data)
                elif getattr(item, "ns", "") == "names" and not _TRACK_LABEL.fullmatch(item.text):
                    names.add(item.text)
    return names


def iterate_nested_messages(value: Any) -> Iterator[Any]:
    """Yield a `rosbags` message, and the messages in its fields at any depth."""
    if hasattr(value, "__msgtype__"):
        yield value
        value = list(vars(value).values())
    for item in value if isinstance(value, list) else ():
        yield from iterate_nested_messages(item)
