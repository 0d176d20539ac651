"""The base class of the recognition and pipeline nodes."""

import time
from contextlib import ExitStack
from functools import partial
from typing import Any

from sensor_msgs.msg import CameraInfo
from std_msgs.msg import Header

from face_svm_ros import msg
from face_svm_ros.identification import Identification
from face_svm_ros.messages.faces import faces_to_message
from face_svm_ros.pipeline import create_enroller, create_identifier
from face_svm_ros.results import Event
from face_svm_ros.ros.conversions.message_types import MESSAGE_TYPES
from face_svm_ros.ros.conversions.visits import VisitPublisher, visitor_embeddings_to_message
from face_svm_ros.ros.inputs.depth_input import DepthInput
from face_svm_ros.ros.inputs.gallery_services import GalleryServices
from face_svm_ros.ros.inputs.subscription import CameraInfoSubscription
from face_svm_ros.ros.runtime.managed_node import ManagedNode
from face_svm_ros.ros.runtime.settings import RecognitionNodeSettings
from face_svm_ros.stage_data import Detections
from face_svm_ros.vision.depth import DepthImage

_CAMERA_INFO_TIMEOUT_TICKS = 4  # Counted from the first image.


class RecognitionNodeBase[SettingsT: RecognitionNodeSettings](ManagedNode[SettingsT]):
    """Adds the result topics, the `camera_info` and `depth` inputs, and the gallery services."""

    _gallery_services: GalleryServices | None = None

    def configure_node(self, cleanup_stack: ExitStack) -> None:
        enroller = create_enroller(self.settings)
        enroller.classifiers.start_loading()
        cleanup_stack.callback(enroller.classifiers.close)
        self.identifier = create_identifier(self.settings, enroller)
        self._faces_publisher = self.create_managed_publisher(msg.FaceArray, "faces")
        self._visit_publisher = VisitPublisher(self)
        self._embeddings_publisher = self.create_managed_publisher(
            msg.VisitorEmbeddings, "visitor_embeddings"
        )
        if self.settings.gallery_services:
            self._gallery_services = self._gallery_services or GalleryServices(self)
            cleanup_stack.enter_context(self._gallery_services.attach_identifier(self.identifier))
        else:
            self._close_services()

    def close(self) -> None:
        self._close_services()
        super().close()

    def activate_node(self, cleanup_stack: ExitStack) -> None:
        self._last_header, self._last_frame_time = Header(), time.monotonic()
        self._publish_visits([])
        cleanup_stack.callback(self._end_visits)
        cleanup_stack.callback(self.identifier.cancel_enrollments)
        self._uncalibrated_ticks = 0
        self._camera_info_subscription = CameraInfoSubscription(
            self, ["camera_info"], self._on_camera_info
        )
        self._camera_info_subscription.poll()
        cleanup_stack.callback(self._camera_info_subscription.close)
        self._depth_input = DepthInput(self)
        cleanup_stack.callback(self._depth_input.close)

    def apply_parameters(self) -> None:
        self.identifier.configure(self.settings)

    def on_tick(self) -> None:
        self._camera_info_subscription.poll()
        self._depth_input.poll()
        if not self.identifier.camera_info_cache.is_calibrated and self.diagnostics.frame_count:
            self._uncalibrated_ticks += 1
            if self._uncalibrated_ticks == _CAMERA_INFO_TIMEOUT_TICKS:
                self.get_logger().info(
                    f"No calibration on {self.resolve_topic_name('camera_info')}: positions "
                    f"assume field_of_view = {self.settings.field_of_view:g} degrees"
                )
        if error_message := self.identifier.camera_info_cache.error_message:
            topic = self.resolve_topic_name("camera_info")
            self.diagnostics.add_warning("camera_info", f"{topic}: {error_message}")
        classifiers = self.identifier.enroller.classifiers
        if classifiers.error_message:
            self.diagnostics.add_warning("gallery", classifiers.error_message)
        elif not classifiers.snapshot.is_complete:
            classifiers.poll()
            self.diagnostics.add_warning(
                "gallery", "recomputing the gallery's embeddings for this model"
            )
        # A paused bag stops simulated time, so the timeout applies only in real time.
        has_timed_out = time.monotonic() - self._last_frame_time > self.identifier.camera_timeout_s
        if has_timed_out and not self.get_parameter("use_sim_time").value:
            self._end_visits()
        if error_message := self.identifier.learner.error_message:
            self.diagnostics.add_warning("update_gallery", error_message)
        self._publish_embeddings()
        self._publish_feedback()

    def identify_and_publish(self, detections: Detections, header: Any) -> None:
        """Identify the detected faces, and publish the faces, events and visitors.

        This is deferred while the image's depth is about to arrive.
        """
        callback = partial(self._identify_with_depth, detections, header)
        camera_info = self._camera_info_subscription.message
        self._depth_input.request_face_depth(detections, header, camera_info, callback)

    def publish_result(
        self, detections: Detections, header: Any, depth: DepthImage | None, result: Identification
    ) -> None:
        frame, (faces, events) = detections.frame, result
        if self._faces_publisher.get_subscription_count():
            camera = self.identifier.camera_info_cache.get_camera_model(
                frame.width, frame.height, self.settings
            )
            self._faces_publisher.publish(faces_to_message(faces, header, camera, MESSAGE_TYPES))
        self._last_header, self._last_frame_time = header, time.monotonic()
        if not frame.is_still_image:
            self._publish_visits(events)
        self.diagnostics.record_frame(frame.stamp)

    def _identify_with_depth(
        self, detections: Detections, header: Any, depth: DepthImage | None
    ) -> None:
        on_result = partial(self.publish_result, detections, header, depth)
        self.identifier.process(detections, depth, on_result)
        self._publish_feedback()

    def _end_visits(self) -> None:
        self._publish_visits(self.identifier.end_visits())

    def _publish_visits(self, events: list[Event]) -> None:
        visitors = self.identifier.get_visitors()
        if self._visit_publisher.publish_visits(events, visitors, self._last_header):
            self._publish_embeddings()

    def _publish_embeddings(self) -> None:
        if self._embeddings_publisher.get_subscription_count():
            update, model = self.identifier.get_visitor_embeddings(), self.identifier.enroller.model
            self._embeddings_publisher.publish(
                visitor_embeddings_to_message(update, model.fingerprint, self._last_header)
            )

    def _on_camera_info(self, message: CameraInfo) -> None:
        self.identifier.camera_info_cache.update(message, self.settings)

    def _close_services(self) -> None:
        if self._gallery_services:
            self._gallery_services.close()
        self._gallery_services = None

    def _publish_feedback(self) -> None:
        if self._gallery_services:
            self._gallery_services.publish_feedback()
