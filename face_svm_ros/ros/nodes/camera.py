"""The camera node: plays a webcam, video, directory of frames or bag, and can record `faces`."""

import math
import time
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np
from builtin_interfaces.msg import Time
from rclpy.serialization import serialize_message
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header

from face_svm_ros import msg
from face_svm_ros.errors import InputError
from face_svm_ros.media.frames import NANOSECONDS_PER_SECOND, Frame, FrameSource
from face_svm_ros.media.sources import open_source
from face_svm_ros.messages.faces import stamp_to_seconds
from face_svm_ros.ros.conversions.images import image_to_message
from face_svm_ros.ros.conversions.message_types import get_type_name
from face_svm_ros.ros.runtime.managed_node import ManagedNode
from face_svm_ros.ros.runtime.settings import CameraSettings

_RESULT_TIMEOUT_S = 10.0  # For each frame's faces, at speed 0.
_LAST_RESULT_TIMEOUT_S = 1.0  # For the last frame's faces, at other speeds.
_MAX_FRAME_INTERVAL_S = 5.0  # Limits the delay when the stamps jump.
_LOOP_GAP_S = 2.5  # Long enough for the stages to reset their tracks.

PROBE_FRAME_ID = "probe"
"""The `frame_id` of the one-pixel images that test whether the pipeline is connected."""


class CameraNode(ManagedNode[CameraSettings]):
    """Starts a recording once a probe has come back on `faces`, so that no frame is lost.

    A subscriber count is not sufficient: the two ends of a topic discover each other independently.
    """

    def __init__(self, source: FrameSource | None = None, **options: Any) -> None:
        super().__init__("camera", **options)
        self._source_override = source
        self._is_start_deferred = False

    def set_start_deferred(self, is_deferred: bool) -> None:
        """While deferred, keep sending probes even after one has been answered."""
        self._is_start_deferred = is_deferred

    def configure_node(self, cleanup_stack: ExitStack) -> None:
        settings = self.settings
        self._source = self._source_override or open_source(
            settings.source, settings.source_topic, depth=settings.source_depth
        )
        self._image_publisher = self.create_managed_publisher(Image, "image")
        self._depth_publisher = (
            self.create_managed_publisher(Image, "depth") if settings.source_depth else None
        )
        self._camera_info_publisher = self.create_managed_publisher(CameraInfo, "camera_info")
        self._clock_publisher = (
            self.create_managed_publisher(Clock, "/clock") if settings.publish_clock else None
        )
        self._bag_writer = None
        if settings.record:
            from face_svm_ros.media.bag_writer import BagWriter  # Imports `rosbags`.

            self._bag_writer = cleanup_stack.enter_context(BagWriter(settings.record))

    def activate_node(self, cleanup_stack: ExitStack) -> None:
        self._frames = self._read_frames()
        self._next_frame = next(self._frames, None)
        self._pending_header: Header | None = None
        self._playback_time_ns = 0
        self._is_probe_answered, self._is_playing = self._source.is_live, False
        self._timer = self.create_steady_timer(1.0, self._publish_next_frame)
        self._timer.cancel()
        cleanup_stack.callback(self.destroy_timer, self._timer)
        self.create_managed_subscription(msg.FaceArray, "faces", self._on_faces, 100)

    def on_tick(self) -> None:
        if self._is_playing:
            return
        if (self._is_probe_answered and not self._is_start_deferred) or self._next_frame is None:
            self._is_playing, self._next_frame_time = True, time.monotonic()
            self._publish_next_frame()
        else:
            header = Header(
                stamp=self._create_header(self._next_frame).stamp, frame_id=PROBE_FRAME_ID
            )
            self._publish_camera_info(self._next_frame, header)
            self._image_publisher.publish(image_to_message(np.zeros((1, 1), np.uint8), header))

    def _read_frames(self) -> Iterator[Frame]:
        yield from self._source
        while self.settings.loop:
            yield from self._source

    def _publish_next_frame(self) -> None:
        if self._pending_header and not self.settings.speed:
            self.diagnostics.record_dropped_frames()
            stamp = stamp_to_seconds(self._pending_header.stamp)
            self.diagnostics.add_warning(
                "faces", f"No faces received for the image stamped {stamp:.3f}"
            )
        frame = self._next_frame
        if frame is None:
            self._finish_playback()
            return
        header = self._create_header(frame)
        self._playback_time_ns = frame.recorded_ns if self._clock_publisher else time.time_ns()
        if self._clock_publisher:
            self._clock_publisher.publish(Clock(clock=_to_time_message(frame.recorded_ns)))
        self._publish_camera_info(frame, header)
        if self._depth_publisher and frame.depth is not None:
            self._depth_publisher.publish(image_to_message(frame.depth, header))
        self._image_publisher.publish(image_to_message(frame.image, header))
        self._pending_header = header
        self.diagnostics.record_frame(stamp_to_seconds(header.stamp))
        try:
            self._next_frame = next(self._frames, None)
        except (InputError, OSError) as error:
            self._next_frame, self.error_message = None, str(error)
        self._schedule_next_frame(self._compute_delay(frame, self._next_frame))

    def _compute_delay(self, current_frame: Frame, next_frame: Frame | None) -> float:
        if self._source.is_live:
            return 0.0  # Reading the next frame has already blocked.
        if not self.settings.speed:
            return _RESULT_TIMEOUT_S
        if next_frame is None:
            return _LAST_RESULT_TIMEOUT_S
        gap_s = (next_frame.recorded_ns - current_frame.recorded_ns) / NANOSECONDS_PER_SECOND
        gap_s = (gap_s if gap_s > 0 else 1 / self._source.fps) / self.settings.speed
        has_looped = next_frame.index <= current_frame.index and self._source.frame_count != 1
        if has_looped and not self._clock_publisher:
            gap_s = _LOOP_GAP_S  # Wall-clock stamps do not jump back, so a gap marks the loop.
        now = time.monotonic()
        self._next_frame_time = max(self._next_frame_time + min(gap_s, _MAX_FRAME_INTERVAL_S), now)
        return self._next_frame_time - now

    def _schedule_next_frame(self, delay_s: float) -> None:
        self._timer.timer_period_ns = max(1, math.ceil(delay_s * NANOSECONDS_PER_SECOND))
        self._timer.reset()

    def _finish_playback(self) -> None:
        self._timer.cancel()
        self.request_exit(f"camera {self._source.name} has stopped" if self._source.is_live else "")

    def _on_faces(self, message: msg.FaceArray) -> None:
        if message.header.frame_id == PROBE_FRAME_ID:
            self._is_probe_answered = True
        elif self._bag_writer:
            topic, data = self.resolve_topic_name("faces"), serialize_message(message)
            try:
                self._bag_writer.write(
                    topic, get_type_name(msg.FaceArray), self._playback_time_ns, data
                )
            except OSError as error:
                self.request_exit(f"{self.settings.record}: {error.strerror}")
        if message.header == self._pending_header and not self.settings.speed:
            self._pending_header = None
            self._schedule_next_frame(0.0)

    def _create_header(self, frame: Frame) -> Header:
        keeps_stamp = self._clock_publisher or self._source.is_live
        stamp = _to_time_message(frame.stamp_ns if keeps_stamp else time.time_ns())
        return Header(stamp=stamp, frame_id=self.settings.frame_id or frame.frame_id)

    def _publish_camera_info(self, frame: Frame, header: Header) -> None:
        if recorded := frame.camera_info:  # A `rosbags` message, which rclpy cannot publish.
            info = CameraInfo(header=header, d=list(recorded.d))
            for field in info.get_fields_and_field_types().keys() - {"header", "d", "roi"}:
                setattr(info, field, getattr(recorded, field))
            for field in info.roi.get_fields_and_field_types():
                setattr(info.roi, field, getattr(recorded.roi, field))
            self._camera_info_publisher.publish(info)


def _to_time_message(nanoseconds: int) -> Time:
    sec, nanosec = divmod(nanoseconds, NANOSECONDS_PER_SECOND)
    return Time(sec=sec, nanosec=nanosec)
