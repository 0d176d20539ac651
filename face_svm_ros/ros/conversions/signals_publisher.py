"""Estimates and publishes `face_signals`, in the signals and pipeline nodes."""

import math
from dataclasses import replace
from typing import Any

from face_svm_ros import msg
from face_svm_ros.messages.signals import signals_to_message
from face_svm_ros.ros.conversions.message_types import MESSAGE_TYPES
from face_svm_ros.ros.runtime.managed_node import ManagedNode
from face_svm_ros.signals.stage import SignalsStage
from face_svm_ros.stage_data import Detections, FrameInfo
from face_svm_ros.vision.depth import DepthImage

_MAX_GAP_S = 2.0  # After skipping frames for longer, the tracks' state is cleared.


class SignalsPublisher:
    def __init__(self, node: ManagedNode[Any]) -> None:
        self._stage = SignalsStage(node.settings)
        self._publisher = node.create_managed_publisher(msg.FaceSignalsArray, "face_signals")
        self._previous_stamp = -math.inf

    def has_subscribers(self) -> bool:
        return bool(self._publisher.get_subscription_count())

    def publish_signals(
        self, detections: Detections, header: Any, depth: DepthImage | None
    ) -> None:
        """Do nothing unless the topic has a subscriber."""
        if not self.has_subscribers():
            return
        if not detections.frame.is_still_image:
            detections = replace(detections, frame=self._add_skipped_time(detections.frame))
        signals = self._stage.process(detections, depth)
        track_ids = (face.track_id for face in detections.detections)
        self._publisher.publish(signals_to_message(track_ids, signals, header, MESSAGE_TYPES))

    def _add_skipped_time(self, frame: FrameInfo) -> FrameInfo:
        """Account for the frames that were dropped, or had no subscriber."""
        gap_s, self._previous_stamp = frame.stamp - self._previous_stamp, frame.stamp
        if gap_s <= frame.elapsed:
            return frame
        return replace(frame, reset=True) if gap_s > _MAX_GAP_S else replace(frame, elapsed=gap_s)
