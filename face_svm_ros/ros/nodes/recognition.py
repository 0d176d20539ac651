"""The recognition node: `detections` to `faces`, `events` and `present`."""

from contextlib import ExitStack
from typing import Any

from face_svm_ros import msg
from face_svm_ros.ros.conversions.stage_messages import deserialize_detections
from face_svm_ros.ros.nodes.recognition_base import RecognitionNodeBase
from face_svm_ros.ros.runtime.settings import RecognitionNodeSettings


class RecognitionNode(RecognitionNodeBase[RecognitionNodeSettings]):
    def __init__(self, **options: Any) -> None:
        super().__init__("recognition", **options)

    def activate_node(self, cleanup_stack: ExitStack) -> None:
        super().activate_node(cleanup_stack)
        # Segmentation does not wait for this stage: the queue absorbs one slow frame.
        self.create_managed_subscription(
            msg.Detections, "detections", self._on_detections, 4, raw=True
        )

    def _on_detections(self, data: bytes) -> None:
        detections, envelope = deserialize_detections(data)
        self.identify_and_publish(detections, envelope.to_header())
