"""The tf node: broadcasts each face as a child of the camera's optical frame."""

from contextlib import ExitStack
from typing import Any

from face_svm_ros import msg
from face_svm_ros.messages.faces import check_faces, stamp_to_seconds
from face_svm_ros.ros.conversions.transforms import TransformPublisher
from face_svm_ros.ros.inputs.subscription import QosMatchingSubscription
from face_svm_ros.ros.runtime.managed_node import OUTPUT_QUEUE_DEPTH, ManagedNode
from face_svm_ros.ros.runtime.settings import NodeSettings

UNNAMED_FRAME_COUNT = 64
"""Unnamed faces share this many frame ids, because a tf buffer never removes one."""


class TfNode(ManagedNode[NodeSettings]):
    def __init__(self, **options: Any) -> None:
        super().__init__("tf", **options)

    def configure_node(self, cleanup_stack: ExitStack) -> None:
        self._transform_publisher = TransformPublisher(self)
        # A frame has one parent, so each camera's namespace gets frames of its own.
        self._prefix = f"{self.get_namespace()}/".lstrip("/")

    def activate_node(self, cleanup_stack: ExitStack) -> None:
        self._faces_subscription = QosMatchingSubscription(
            self, [("faces", msg.FaceArray)], self._on_faces, OUTPUT_QUEUE_DEPTH
        )
        cleanup_stack.callback(self._faces_subscription.close)
        self.on_tick()

    def on_tick(self) -> None:
        self._faces_subscription.poll(self._transform_publisher.has_subscribers())

    def _on_faces(self, message: msg.FaceArray, _: Any) -> None:
        check_faces(message)
        newest_first = sorted(message.faces, key=lambda face: -face.track_id)
        poses = {
            face.person if face.name else face.track_id % UNNAMED_FRAME_COUNT: face.pose
            for face in newest_first
        }
        self._transform_publisher.publish_frames(
            [(message.header, f"{self._prefix}face_{key}", pose) for key, pose in poses.items()]
        )
        self.diagnostics.record_frame(stamp_to_seconds(message.header.stamp))
