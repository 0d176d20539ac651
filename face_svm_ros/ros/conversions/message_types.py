"""Maps between rclpy message classes and type names such as `sensor_msgs/msg/Image`."""

import importlib
from typing import Any

from face_svm_ros.errors import InputError


def get_type_name(message_type: type) -> str:
    return f"{message_type.__module__.partition('.')[0]}/msg/{message_type.__name__}"


class _MessageTypeRegistry(dict[str, type]):
    def __missing__(self, name: str) -> type:
        module, _, class_name = name.rpartition("/")
        self[name] = getattr(importlib.import_module(module.replace("/", ".")), class_name)
        return self[name]


MESSAGE_TYPES = _MessageTypeRegistry()
"""Message classes by type name, as in a `rosbags` type store. Each is imported on first use."""


def import_optional_type(name: str) -> Any:
    """Return the class of a message type whose package only some nodes need."""
    try:
        return MESSAGE_TYPES[name]
    except ImportError as error:
        package = name.partition("/")[0]
        apt_package = f"ros-$ROS_DISTRO-{package.replace('_', '-')}"
        raise InputError(
            f"{package} is missing: install {apt_package} if your distribution has it, "
            "or else build it from source; pip does not have it"
        ) from error
