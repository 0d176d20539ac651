"""The viewer node: an annotated image, poses and markers, each computed only for subscribers."""

from contextlib import ExitStack
from functools import partial
from typing import Any

from geometry_msgs.msg import PoseArray
from sensor_msgs.msg import Image
from visualization_msgs.msg import MarkerArray

from face_svm_ros import msg
from face_svm_ros.face_signals import FaceSignals
from face_svm_ros.media.display import Display
from face_svm_ros.media.drawing import draw_faces
from face_svm_ros.messages.faces import check_faces, faces_from_message, stamp_to_seconds
from face_svm_ros.messages.markers import create_marker_array, create_pose_array
from face_svm_ros.ros.conversions.images import image_to_message
from face_svm_ros.ros.conversions.message_types import MESSAGE_TYPES
from face_svm_ros.ros.inputs.image_pairing import ImageSynchronizer
from face_svm_ros.ros.inputs.signals_pairing import SignalsSynchronizer
from face_svm_ros.ros.inputs.subscription import QosMatchingSubscription
from face_svm_ros.ros.runtime.managed_node import ManagedNode
from face_svm_ros.ros.runtime.settings import ViewerSettings
from face_svm_ros.vision.tile import Pixels


class ViewerNode(ManagedNode[ViewerSettings]):
    def __init__(self, **options: Any) -> None:
        super().__init__("viewer", **options)

    def configure_node(self, cleanup_stack: ExitStack) -> None:
        self._image_publisher = self.create_managed_publisher(Image, "annotated_image", 1)
        self._pose_publisher = self.create_managed_publisher(PoseArray, "face_poses")
        self._marker_publisher = self.create_managed_publisher(MarkerArray, "face_markers")
        self._window = Display(self.get_fully_qualified_name()) if self.settings.window else None
        if self._window:
            cleanup_stack.callback(self._window.close)

    def activate_node(self, cleanup_stack: ExitStack) -> None:
        self._synchronizer = ImageSynchronizer(self)
        self._signals_synchronizer = SignalsSynchronizer(self, self._request_image)
        self._faces_subscription = QosMatchingSubscription(
            self, [("faces", msg.FaceArray)], self._on_faces, depth=2
        )
        cleanup_stack.callback(self._synchronizer.close)
        cleanup_stack.callback(self._signals_synchronizer.close)
        cleanup_stack.callback(self._faces_subscription.close)
        self.on_tick()

    def on_tick(self) -> None:
        needs_image = bool(self._window or self._image_publisher.get_subscription_count())
        needs_markers = any(
            publisher.get_subscription_count()
            for publisher in (self._pose_publisher, self._marker_publisher)
        )
        self._synchronizer.poll(needs_image)
        self._signals_synchronizer.poll(needs_image and self.settings.draw_signals)
        self._faces_subscription.poll(needs_image or needs_markers)

    def _on_faces(self, message: msg.FaceArray, _: Any) -> None:
        check_faces(message)
        if self._pose_publisher.get_subscription_count():
            self._pose_publisher.publish(create_pose_array(message, MESSAGE_TYPES))
        if self._marker_publisher.get_subscription_count():
            self._marker_publisher.publish(create_marker_array(message, MESSAGE_TYPES))
        self._signals_synchronizer.add_faces(message)
        self.diagnostics.record_frame(stamp_to_seconds(message.header.stamp))

    def _request_image(self, faces: msg.FaceArray, signals: list[FaceSignals]) -> None:
        callback = partial(self._annotate_image, faces, signals)
        self._synchronizer.request_image(faces.header, callback)

    def _annotate_image(
        self, faces: msg.FaceArray, signals: list[FaceSignals], image: Pixels
    ) -> None:
        annotated_image = draw_faces(image, faces_from_message(faces), signals)
        if self._image_publisher.get_subscription_count():
            self._image_publisher.publish(image_to_message(annotated_image, faces.header))
        if self._window:
            self._window.show(annotated_image)
            if self._window.closed:
                self.request_exit()
