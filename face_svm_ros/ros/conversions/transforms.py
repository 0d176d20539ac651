"""Publishes faces as frames on `/tf`."""

from collections.abc import Sequence
from typing import Any

from geometry_msgs.msg import Pose, Transform, TransformStamped, Vector3

from face_svm_ros.errors import InputError
from face_svm_ros.ros.conversions.message_types import import_optional_type
from face_svm_ros.ros.runtime.managed_node import ManagedNode


class TransformPublisher:
    def __init__(self, node: ManagedNode) -> None:
        self._publisher = node.create_managed_publisher(
            import_optional_type("tf2_msgs/msg/TFMessage"), "/tf", 100
        )

    def has_subscribers(self) -> bool:
        return bool(self._publisher.get_subscription_count())

    def publish_frames(self, frames: Sequence[tuple[Any, str, Pose]]) -> None:
        """Each item holds the parent's header, the child frame id and its pose in the parent."""
        transforms = []
        for header, child_frame_id, pose in frames:
            if not header.frame_id:
                raise InputError("the camera's images have no frame_id to use as the parent frame")
            position = pose.position
            transform = Transform(
                translation=Vector3(x=position.x, y=position.y, z=position.z),
                rotation=pose.orientation,
            )
            transforms.append(
                TransformStamped(header=header, child_frame_id=child_frame_id, transform=transform)
            )
        if transforms:
            self._publisher.publish(self._publisher.msg_type(transforms=transforms))
