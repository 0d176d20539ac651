"""The pose node: `regions` to `candidates`."""

from contextlib import ExitStack
from typing import Any

from face_svm_ros import msg
from face_svm_ros.pipeline import create_pose_stage
from face_svm_ros.ros.conversions.stage_messages import deserialize_regions, serialize_candidates
from face_svm_ros.ros.runtime.managed_node import ManagedNode
from face_svm_ros.ros.runtime.settings import PoseNodeSettings


class PoseNode(ManagedNode[PoseNodeSettings]):
    def __init__(self, **options: Any) -> None:
        super().__init__("pose", **options)

    def configure_node(self, cleanup_stack: ExitStack) -> None:
        self._stage = create_pose_stage(self.settings)
        self._candidates_publisher = self.create_managed_publisher(msg.Candidates, "candidates")

    def activate_node(self, cleanup_stack: ExitStack) -> None:
        self.create_managed_subscription(msg.Regions, "regions", self._on_regions, 2, raw=True)

    def apply_parameters(self) -> None:
        self._stage.settings = self.settings

    def _on_regions(self, data: bytes) -> None:
        regions, envelope = deserialize_regions(data)
        candidates = self._stage.process(regions)
        self._candidates_publisher.publish(serialize_candidates(candidates, envelope))
        self.diagnostics.record_frame(candidates.frame.stamp)
