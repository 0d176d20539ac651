"""The image input of the segmentation and pipeline nodes."""

import math
import time
from collections.abc import Callable
from typing import Any

from std_msgs.msg import Header

from face_svm_ros.errors import InputError
from face_svm_ros.media.camera_selector import CameraSelector
from face_svm_ros.media.decoder import is_video
from face_svm_ros.messages.faces import stamp_to_seconds
from face_svm_ros.ros.conversions.images import get_header, image_from_message, images_from_packet
from face_svm_ros.ros.inputs.camera_monitor import CameraMonitor
from face_svm_ros.ros.inputs.image_subscription import (
    create_image_decoder,
    create_image_subscription,
)
from face_svm_ros.ros.runtime.managed_node import ManagedNode
from face_svm_ros.vision.tile import Pixels

VIDEO_QUEUE_DEPTH = 30
"""After a dropped packet, a video cannot be decoded until its next key frame."""


class CameraInput:
    """Calls `on_frame` with the newest frame, when not paused and as `max_rate` allows.

    `before_frame` runs when a frame is available, and may call `pause` to postpone it.
    """

    def __init__(
        self,
        node: ManagedNode[Any],
        on_frame: Callable[[Pixels, Header], None],
        on_camera_change: Callable[[], None],
        before_frame: Callable[[], None] = lambda: None,
    ) -> None:
        self._node, self._on_frame, self._on_camera_change = node, on_frame, on_camera_change
        self.subscription = create_image_subscription(node, self._on_message)
        self._before_frame = self.subscription.gate.before_take = before_frame
        self._monitor = CameraMonitor(node, self.subscription)
        self._decoder, self._selector = create_image_decoder(node), CameraSelector()
        self._pending_frame: tuple[Pixels, Header] | None = None
        self.is_paused = False
        self._next_frame_time = 0.0  # The earliest that `max_rate` allows.
        self._rate_timer = node.create_steady_timer(1.0, self._on_rate_timer)
        self._rate_timer.cancel()
        self.poll()

    def poll(self) -> None:
        self.subscription.poll()
        if self._selector.update_publishers(self.subscription.publishers):
            self._monitor.reset_sequence()
            self._on_camera_change()
        self._monitor.report_warnings()

    def pause(self) -> None:
        """Deliver no frame until `resume`. The middleware keeps the newest image."""
        self.is_paused = True
        self.subscription.set_paused(not self._is_video)

    def resume(self) -> None:
        self.is_paused = False
        self._deliver_pending_frame()

    def close(self) -> None:
        self.subscription.close()
        self._node.destroy_timer(self._rate_timer)

    @property
    def _is_video(self) -> bool:
        return self._decoder.packet_decoder is not None

    def _on_rate_timer(self) -> None:
        self._rate_timer.cancel()
        self._deliver_pending_frame()

    def _deliver_pending_frame(self) -> None:
        """Deliver it if it is due, and schedule the next delivery."""
        if self._pending_frame and not self.is_paused:
            self._before_frame()
        is_due = time.monotonic() >= self._next_frame_time
        if self._pending_frame and is_due and not self.is_paused:
            (image, header), self._pending_frame = self._pending_frame, None
            max_rate = self._node.settings.max_rate
            self._next_frame_time = time.monotonic() + 1 / max_rate if max_rate else 0.0
            try:
                self._on_frame(image, header)
            except InputError as error:
                self._node.diagnostics.record_rejected_message("image", str(error))
        self._monitor.mark_ready()
        delay_s = self._next_frame_time - time.monotonic()
        self.subscription.set_paused((self.is_paused or delay_s > 0) and not self._is_video)
        if delay_s > 0 and not self.is_paused:
            self._rate_timer.timer_period_ns = math.ceil(delay_s * 1e9)
            self._rate_timer.reset()

    def _on_message(self, message: Any, info: dict[str, Any]) -> None:
        sequence_number = info.get("publication_sequence_number") or 0
        if missed_count := self._monitor.record_message(sequence_number):
            self._node.diagnostics.record_dropped_frames(missed_count)
            self._decoder.mark_packet_lost()
        is_packet = is_video(message)
        self.subscription.set_depth(VIDEO_QUEUE_DEPTH if is_packet else 1)
        try:
            header = get_header(message)
            if is_packet:  # Checked first, because another camera's would corrupt the decoder.
                self._check_camera(header.frame_id, sequence_number)
                images = images_from_packet(message, self._decoder)
            else:  # An undecodable image or a one-pixel probe does not select a camera.
                image = image_from_message(message, self._decoder)
                if image.size > 1:
                    self._check_camera(header.frame_id, sequence_number)
                images = [(header, image)]
            for header, image in images:
                if not sequence_number and image.size > 1:
                    stamp = stamp_to_seconds(header.stamp)
                    self._handle_check(self._selector.check_image(image, stamp, time.monotonic()))
                if self._pending_frame:
                    self._node.diagnostics.record_dropped_frames()
                self._pending_frame = image, header
        finally:
            self._deliver_pending_frame()

    def _check_camera(self, frame_id: str, sequence_number: int) -> None:
        self._handle_check(self._selector.check_frame(frame_id, time.monotonic(), sequence_number))

    def _handle_check(self, has_camera_changed: bool) -> None:
        if has_camera_changed:
            self._on_camera_change()
        if self._selector.is_interleaved:
            topic = self._node.resolve_topic_name(self.subscription.topic)
            text = f"Two cameras share {topic} and a frame_id, so no face is tracked or identified"
            self._node.diagnostics.add_warning("cameras", text)
