"""The detection node: `candidates` to `detections`, and `tracks` back to segmentation."""

import random
from contextlib import ExitStack
from typing import Any

from std_srvs.srv import Trigger

from face_svm_ros import msg
from face_svm_ros.detection.stage import DetectionStage
from face_svm_ros.pipeline import create_detection_stage
from face_svm_ros.ros.conversions.stage_messages import (
    deserialize_candidates,
    serialize_detections,
    serialize_tracks,
)
from face_svm_ros.ros.runtime.managed_node import ManagedNode
from face_svm_ros.ros.runtime.settings import DetectionNodeSettings


def generate_track_epoch() -> int:
    """Return random high bits for track ids, so that they differ between cameras and restarts."""
    return random.SystemRandom().randrange(1, 2**20)


def create_background_reset_service(
    node: ManagedNode, stage: DetectionStage, cleanup_stack: ExitStack
) -> None:
    def handle_reset(*_: Any) -> Trigger.Response:
        stage.reset_background()
        return Trigger.Response(success=True)

    cleanup_stack.callback(
        node.destroy_service, node.create_service(Trigger, "reset_background", handle_reset)
    )


class DetectionNode(ManagedNode[DetectionNodeSettings]):
    def __init__(self, **options: Any) -> None:
        super().__init__("detection", **options)

    def configure_node(self, cleanup_stack: ExitStack) -> None:
        self._stage = create_detection_stage(self.settings, generate_track_epoch())
        self._detections_publisher = self.create_managed_publisher(msg.Detections, "detections")
        self._tracks_publisher = self.create_managed_publisher(msg.Tracks, "tracks")
        create_background_reset_service(self, self._stage, cleanup_stack)

    def activate_node(self, cleanup_stack: ExitStack) -> None:
        self.create_managed_subscription(
            msg.Candidates, "candidates", self._on_candidates, 2, raw=True
        )

    def apply_parameters(self) -> None:
        self._stage.settings = self.settings

    def _on_candidates(self, data: bytes) -> None:
        candidates, envelope = deserialize_candidates(data)
        detections = self._stage.process(candidates)
        # The tracks go first, so that they reach segmentation before playback's next image.
        self._tracks_publisher.publish(serialize_tracks(detections.tracks, envelope))
        self._detections_publisher.publish(serialize_detections(detections, envelope))
        self.diagnostics.record_frame(detections.frame.stamp)
