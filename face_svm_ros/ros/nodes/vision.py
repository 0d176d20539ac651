"""The vision node: `faces` as the detections of vision_msgs, each computed only for subscribers."""

from contextlib import ExitStack
from typing import Any

import numpy as np

from face_svm_ros import msg
from face_svm_ros.messages.faces import check_faces, stamp_to_seconds
from face_svm_ros.ros.conversions.message_types import import_optional_type
from face_svm_ros.ros.inputs.subscription import QosMatchingSubscription
from face_svm_ros.ros.runtime.managed_node import OUTPUT_QUEUE_DEPTH, ManagedNode
from face_svm_ros.ros.runtime.settings import NodeSettings
from face_svm_ros.svm.arrays import l2_normalize
from face_svm_ros.vision.transforms import add_vectors, rotate_vector

_HEAD_SIZE = 0.19, 0.15, 0.22  # Meters, along the x, y and z axes of the face's frame.
_HEAD_CENTER_OFFSET = -0.08, 0.0, 0.0  # Meters, in the face's frame.
_LATERAL_STDDEV_RATIO = 0.1  # Lateral position error, relative to the distance error.
_ANGLE_VARIANCE = 0.08**2  # Square radians.


class VisionNode(ManagedNode[NodeSettings]):
    def __init__(self, **options: Any) -> None:
        super().__init__("vision", **options)

    def configure_node(self, cleanup_stack: ExitStack) -> None:
        self._publisher_2d = self.create_managed_publisher(
            _import_vision_type("Detection2DArray"), "detections_2d"
        )
        self._publisher_3d = self.create_managed_publisher(
            _import_vision_type("Detection3DArray"), "detections_3d"
        )

    def activate_node(self, cleanup_stack: ExitStack) -> None:
        self._faces_subscription = QosMatchingSubscription(
            self, [("faces", msg.FaceArray)], self._on_faces, OUTPUT_QUEUE_DEPTH
        )
        cleanup_stack.callback(self._faces_subscription.close)
        self.on_tick()

    def on_tick(self) -> None:
        publishers = self._publisher_2d, self._publisher_3d
        self._faces_subscription.poll(any(item.get_subscription_count() for item in publishers))

    def _on_faces(self, message: msg.FaceArray, _: Any) -> None:
        check_faces(message)
        for publisher, convert in (
            (self._publisher_2d, _create_detection_2d),
            (self._publisher_3d, _create_detection_3d),
        ):
            if publisher.get_subscription_count():
                detections = [convert(face, message.header) for face in message.faces]
                publisher.publish(publisher.msg_type(header=message.header, detections=detections))
        self.diagnostics.record_frame(stamp_to_seconds(message.header.stamp))


def _import_vision_type(name: str) -> Any:
    return import_optional_type(f"vision_msgs/msg/{name}")


def _create_detection_2d(face: msg.Face, header: Any) -> Any:
    detection = _import_vision_type("Detection2D")(
        header=header, id=str(face.track_id), results=_create_hypotheses(face)
    )
    box = detection.bbox
    box.center.position.x, box.center.position.y = face.x + face.width / 2, face.y + face.height / 2
    box.size_x, box.size_y = face.width, face.height
    return detection


def _create_detection_3d(face: msg.Face, header: Any) -> Any:
    detection = _import_vision_type("Detection3D")(
        header=header, id=str(face.track_id), results=_create_hypotheses(face)
    )
    position, orientation, box = face.pose.position, face.pose.orientation, detection.bbox
    center = add_vectors(
        (position.x, position.y, position.z),
        rotate_vector(
            (orientation.x, orientation.y, orientation.z, orientation.w), _HEAD_CENTER_OFFSET
        ),
    )
    box.center.position.x, box.center.position.y, box.center.position.z = center
    box.center.orientation = orientation
    box.size.x, box.size.y, box.size.z = _HEAD_SIZE
    return detection


def _create_hypotheses(face: msg.Face) -> list[Any]:
    """Return the class `face`, followed by the person id if there is one."""
    position = face.pose.position
    line_of_sight = l2_normalize(np.array([position.x, position.y, position.z]))
    covariance = np.diag(
        [(_LATERAL_STDDEV_RATIO * face.distance_stddev) ** 2] * 3 + [_ANGLE_VARIANCE] * 3
    )
    covariance[:3, :3] += face.distance_stddev**2 * np.outer(line_of_sight, line_of_sight)
    results = []
    for class_id, score in ("face", face.score), (face.person, face.confidence):
        if class_id:
            results.append(result := _import_vision_type("ObjectHypothesisWithPose")())
            result.hypothesis.class_id, result.hypothesis.score = class_id, score
            result.pose.pose, result.pose.covariance = face.pose, covariance.ravel()
    return results
