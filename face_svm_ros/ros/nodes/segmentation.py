"""The segmentation node: `image` and `tracks` to `regions`."""

import random
import time
from contextlib import ExitStack
from typing import Any

from face_svm_ros import msg
from face_svm_ros.messages.faces import stamp_to_seconds
from face_svm_ros.ros.conversions.stage_messages import (
    Envelope,
    deserialize_tracks,
    serialize_regions,
)
from face_svm_ros.ros.inputs.camera_input import CameraInput
from face_svm_ros.ros.runtime.executor import GatedCallbackGroup, take_message
from face_svm_ros.ros.runtime.managed_node import OUTPUT_QUEUE_DEPTH, ManagedNode
from face_svm_ros.ros.runtime.settings import SegmentationNodeSettings
from face_svm_ros.segmentation.stage import SegmentationStage
from face_svm_ros.stage_data import Track
from face_svm_ros.vision.tile import Pixels

_MAX_TIMEOUT_MULTIPLIER = 16


class SegmentationNode(ManagedNode[SegmentationNodeSettings]):
    """Keeps one frame in flight, so that nothing queues and the results equal an offline run's.

    It wakes once per image: `tracks` stays in the middleware until the next image is available.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__("segmentation", **options)
        # A random start keeps a restarted node from accepting tracks meant for its predecessor.
        self._sequence_number = random.getrandbits(62)
        self._tracks: list[Track] = []

    def configure_node(self, cleanup_stack: ExitStack) -> None:
        self._stage = SegmentationStage(self.settings)
        self._regions_publisher = self.create_managed_publisher(msg.Regions, "regions")

    def activate_node(self, cleanup_stack: ExitStack) -> None:
        self._reset_stream()
        self._publish_time: float | None = None
        self._timeout_multiplier = 1
        self._camera_input = CameraInput(
            self, self._on_frame, self._reset_stream, self._await_tracks
        )
        cleanup_stack.callback(self._camera_input.close)
        self._tracks_gate = GatedCallbackGroup()
        self._tracks_subscription = self.create_managed_subscription(
            msg.Tracks,
            "tracks",
            self._on_tracks,
            OUTPUT_QUEUE_DEPTH,
            gate=self._tracks_gate,
            raw=True,
        )

    def apply_parameters(self) -> None:
        self._stage.settings = self.settings

    def on_tick(self) -> None:
        self._take_tracks()
        self._camera_input.poll()
        timeout_s = self.settings.tracks_timeout * self._timeout_multiplier
        if self._publish_time is not None and time.monotonic() - self._publish_time > timeout_s:
            topic = self.resolve_topic_name("tracks")
            self.diagnostics.add_warning(
                "tracks",
                f"No response on {topic}: check that the pose and detection nodes are running",
            )
            # Playback sends no image until this one's result is out, however long that takes.
            if self._camera_input.is_paused:
                self.diagnostics.record_dropped_frames()
                # The tracks are stale: another person may be at a tracked position by now.
                self._reset_stream()
                self._resume_camera()

    def _on_frame(self, image: Pixels, header: Any) -> None:
        if not self._regions_publisher.get_subscription_count():
            self._reset_stream()
            self.diagnostics.add_warning(
                "regions", f"No subscribers on {self._regions_publisher.topic_name}"
            )
            return
        stamp = stamp_to_seconds(header.stamp)
        regions = self._stage.process(image, stamp, self._tracks)
        self._sequence_number += 1
        envelope = Envelope.from_header(header, self._sequence_number)
        use_png = self.settings.compress_regions
        self._regions_publisher.publish(serialize_regions(regions, envelope, use_png))
        self._publish_time, self._tracks_gate.is_open = time.monotonic(), False
        self.diagnostics.record_frame(stamp)

    def _take_tracks(self) -> None:
        while self._publish_time is not None and take_message(self._tracks_subscription):
            pass

    def _await_tracks(self) -> None:
        """Pause the camera if the frame in flight has no response yet."""
        self._take_tracks()
        if self._publish_time is not None:
            self._camera_input.pause()
            self._tracks_gate.is_open = True

    def _on_tracks(self, data: bytes) -> None:
        tracks, envelope = deserialize_tracks(data)
        sequence_number = envelope.sequence_number
        if sequence_number == self._sequence_number and self._publish_time is not None:
            self._tracks, self._timeout_multiplier = tracks, 1
            self._resume_camera()
        elif 0 <= self._sequence_number - sequence_number < OUTPUT_QUEUE_DEPTH:
            # A late response means slow stages. Back off, since each reset costs a slow full scan.
            self._timeout_multiplier = min(2 * self._timeout_multiplier, _MAX_TIMEOUT_MULTIPLIER)

    def _resume_camera(self) -> None:
        self._publish_time, self._tracks_gate.is_open = None, True
        self._camera_input.resume()

    def _reset_stream(self) -> None:
        self._stage.reset()
        self._tracks = []
