"""The signals node: `detections` to `face_signals`, only while that has a subscriber."""

from contextlib import ExitStack
from functools import partial
from typing import Any

from face_svm_ros import msg
from face_svm_ros.ros.conversions.signals_publisher import SignalsPublisher
from face_svm_ros.ros.conversions.stage_messages import deserialize_detections
from face_svm_ros.ros.inputs.depth_input import DepthInput
from face_svm_ros.ros.inputs.subscription import CameraInfoSubscription, QosMatchingSubscription
from face_svm_ros.ros.runtime.managed_node import ManagedNode
from face_svm_ros.ros.runtime.settings import SignalsNodeSettings
from face_svm_ros.stage_data import Detections
from face_svm_ros.vision.depth import DepthImage


class SignalsNode(ManagedNode[SignalsNodeSettings]):
    def __init__(self, **options: Any) -> None:
        super().__init__("signals", **options)

    def configure_node(self, cleanup_stack: ExitStack) -> None:
        self._signals_publisher = SignalsPublisher(self)

    def activate_node(self, cleanup_stack: ExitStack) -> None:
        self._detections_subscription = QosMatchingSubscription(
            self, [("detections", msg.Detections)], self._on_detections, depth=4, raw=True
        )
        self._camera_info_subscription = CameraInfoSubscription(self, ["camera_info"])
        self._depth_input: DepthInput | None = None
        cleanup_stack.callback(self._poll_inputs, enabled=False)
        self.on_tick()

    def on_tick(self) -> None:
        self._poll_inputs(self._signals_publisher.has_subscribers())

    def _poll_inputs(self, enabled: bool) -> None:
        self._detections_subscription.poll(enabled)
        self._camera_info_subscription.poll(enabled)
        if enabled:
            self._depth_input = self._depth_input or DepthInput(self)
            self._depth_input.poll()
            if not self._detections_subscription.publishers:
                topic = self.resolve_topic_name("detections")
                self.diagnostics.add_warning("detections", f"{topic} has no publisher")
        elif self._depth_input:
            self._depth_input.close()
            self._depth_input = None

    def _on_detections(self, data: bytes, _: Any) -> None:
        detections, envelope = deserialize_detections(data)
        header = envelope.to_header()
        if self._depth_input:
            callback = partial(self._publish_signals, detections, header)
            camera_info = self._camera_info_subscription.message
            self._depth_input.request_face_depth(detections, header, camera_info, callback)

    def _publish_signals(
        self, detections: Detections, header: Any, depth: DepthImage | None
    ) -> None:
        self._signals_publisher.publish_signals(detections, header, depth)
        self.diagnostics.record_frame(detections.frame.stamp)
