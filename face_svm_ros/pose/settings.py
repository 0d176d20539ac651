"""The parameters of the pose stage."""

from dataclasses import dataclass

from face_svm_ros.parameters import parameter
from face_svm_ros.svm.settings import ModelSettings
from face_svm_ros.vision.settings import CameraRollSettings


@dataclass(frozen=True)
class PoseSettings(CameraRollSettings, ModelSettings):
    max_pose_change: float = parameter(
        30.0,
        "Pose Change Smoothing: a candidate whose pose differs from its track's by more than "
        "this per 1/30 s is rejected. 180 disables the check.",
        unit="deg",
        limits=(1, 180),
    )
    thorough_scan: bool = parameter(
        False,
        "In still images and other full scans, follow up weaker windows, and look for sideways "
        "faces that are small or beside upright ones. It takes about twice the CPU.",
    )
