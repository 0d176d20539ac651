"""The parameters of the whole pipeline."""

from dataclasses import dataclass

from face_svm_ros.detection.settings import DetectionSettings
from face_svm_ros.pose.settings import PoseSettings
from face_svm_ros.recognition.settings import RecognitionSettings
from face_svm_ros.segmentation.settings import SegmentationSettings


@dataclass(frozen=True)
class Settings(RecognitionSettings, DetectionSettings, PoseSettings, SegmentationSettings):
    """The parameters of all four stages."""
