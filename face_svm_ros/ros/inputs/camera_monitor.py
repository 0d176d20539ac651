"""Warns when a camera topic is silent, loses images or has several publishers."""

import time

from rclpy.utilities import get_rmw_implementation_identifier
from sensor_msgs.msg import CompressedImage, Image

from face_svm_ros.media.decoder import VIDEO_TRANSPORTS
from face_svm_ros.ros.conversions.message_types import get_type_name
from face_svm_ros.ros.inputs.subscription import QosMatchingSubscription
from face_svm_ros.ros.runtime.managed_node import ManagedNode
from face_svm_ros.ros.runtime.middleware import get_image_loss_advice

_SILENCE_TIMEOUT_S = 3.0
_LOSS_WINDOW_IMAGES = 30


class CameraMonitor:
    def __init__(self, node: ManagedNode, subscription: QosMatchingSubscription) -> None:
        self._node, self._subscription = node, subscription
        self._ready_time = self._last_message_time = time.monotonic()
        self._sequence_number = 0
        self._received_count = self._lost_count = 0  # In the current window.

    def mark_ready(self) -> None:
        """Record that the node is idle and waits for an image from now on."""
        self._ready_time = time.monotonic()

    def reset_sequence(self) -> None:
        self._sequence_number = 0

    def record_message(self, sequence_number: int) -> int:
        """Return the number of messages missed before this one. 0 is an unknown number."""
        now = time.monotonic()
        idle_s, interval_s = now - self._ready_time, now - self._last_message_time
        previous, self._sequence_number = self._sequence_number, sequence_number
        self._last_message_time = now
        is_comparable = len(self._subscription.publishers) <= 1 and 0 < previous < sequence_number
        missed_count = sequence_number - previous - 1 if is_comparable else 0
        self._received_count += 1
        # Newer images replace queued ones only while the node is busy. Otherwise they were lost.
        if idle_s > interval_s / (missed_count + 1):
            self._lost_count += missed_count
        return missed_count

    def report_warnings(self) -> None:
        idle_s = time.monotonic() - self._ready_time
        if idle_s > _SILENCE_TIMEOUT_S and not self._subscription.is_paused:
            self._node.diagnostics.add_warning("camera", self._explain_silence())
        publisher_count = len(self._subscription.publishers)
        # Without sequence numbers, two cameras with similar images cannot be distinguished.
        if publisher_count > 1 and self._received_count and not self._sequence_number:
            text = (
                f"{self._topic} has {publisher_count} publishers; each camera needs its own topic"
            )
            self._node.diagnostics.add_warning("publishers", text)
        if (sent_count := self._received_count + self._lost_count) >= _LOSS_WINDOW_IMAGES:
            if self._lost_count > sent_count / 5:
                text = f"{self._lost_count} of {sent_count} images on {self._topic} never arrived"
                self._node.diagnostics.add_warning("loss", f"{text}. {self._get_advice()}")
            self._received_count = self._lost_count = 0

    @property
    def _topic(self) -> str:
        return self._node.resolve_topic_name(self._subscription.topic)

    def _get_advice(self) -> str:
        middleware = get_rmw_implementation_identifier()
        return get_image_loss_advice(middleware, self._subscription.is_reliable)

    def _explain_silence(self) -> str:
        prefix = f"No images on {self._topic}"
        if not self._subscription.is_reliable:
            cause = "its best-effort publisher is silent or loses them"
            return f"{prefix}: {cause}. {self._get_advice()}"
        if self._subscription.publishers:
            return f"{prefix}: it has a publisher, which is silent"
        image_types = {*map(get_type_name, (Image, CompressedImage)), *VIDEO_TRANSPORTS.values()}
        topics = [
            topic
            for topic, types in self._node.get_topic_names_and_types()
            if image_types & set(types) and self._node.count_publishers(topic)
        ]
        return f"{prefix}: it has no publisher. Image topics: {', '.join(topics) or 'none'}"
