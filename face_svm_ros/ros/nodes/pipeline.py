"""All stages in one node: `image` to `faces`, `events`, `present` and `face_signals`."""

from contextlib import ExitStack
from typing import Any

from face_svm_ros.identification import Identification
from face_svm_ros.messages.faces import stamp_to_seconds
from face_svm_ros.pipeline import FaceDetector
from face_svm_ros.ros.conversions.signals_publisher import SignalsPublisher
from face_svm_ros.ros.inputs.camera_input import CameraInput
from face_svm_ros.ros.nodes.detection import create_background_reset_service, generate_track_epoch
from face_svm_ros.ros.nodes.recognition_base import RecognitionNodeBase
from face_svm_ros.ros.runtime.settings import PipelineNodeSettings
from face_svm_ros.stage_data import Detections
from face_svm_ros.vision.depth import DepthImage
from face_svm_ros.vision.tile import Pixels


class PipelineNode(RecognitionNodeBase[PipelineNodeSettings]):
    def __init__(self, **options: Any) -> None:
        super().__init__("pipeline", **options)

    def configure_node(self, cleanup_stack: ExitStack) -> None:
        self._detector = FaceDetector(self.settings, generate_track_epoch())
        create_background_reset_service(self, self._detector.detection, cleanup_stack)
        self._signals_publisher = SignalsPublisher(self)
        super().configure_node(cleanup_stack)

    def activate_node(self, cleanup_stack: ExitStack) -> None:
        super().activate_node(cleanup_stack)
        self._detector.reset()
        self._camera_input = CameraInput(self, self._on_frame, self._detector.reset)
        cleanup_stack.callback(self._camera_input.close)

    def apply_parameters(self) -> None:
        self._detector.configure(self.settings)
        super().apply_parameters()

    def on_tick(self) -> None:
        super().on_tick()
        self._camera_input.poll()

    def publish_result(
        self, detections: Detections, header: Any, depth: DepthImage | None, result: Identification
    ) -> None:
        super().publish_result(detections, header, depth, result)
        self._signals_publisher.publish_signals(detections, header, depth)

    def _on_frame(self, image: Pixels, header: Any) -> None:
        self.identify_and_publish(
            self._detector.track_faces(image, stamp_to_seconds(header.stamp)), header
        )
