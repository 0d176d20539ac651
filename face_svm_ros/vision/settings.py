"""The parameters that describe the camera."""

from dataclasses import dataclass

from face_svm_ros.parameters import Parameters, parameter

DEFAULT_FIELD_OF_VIEW_DEG = 60.0
"""The horizontal field of view of a typical webcam."""

DEFAULT_LOOK_ANGLE_DEG = 20.0
"""A head that points within this angle of the camera counts as looking at it."""


@dataclass(frozen=True)
class CameraRollSettings(Parameters):
    camera_roll: int = parameter(
        0,
        "Counterclockwise rotation of upright faces in the image, for a camera mounted sideways "
        "or upside down.",
        unit="deg",
        choices=(0, 90, 180, 270),
    )


@dataclass(frozen=True)
class LocalizationSettings(Parameters):
    field_of_view: float = parameter(
        DEFAULT_FIELD_OF_VIEW_DEG,
        "Horizontal field of view, used while there is no calibrated `camera_info`.",
        unit="deg",
        limits=(1, 170),
    )
    rectified: bool = parameter(
        False, "The image is already undistorted, so `camera_info`'s P matrix applies.", live=False
    )
    look_angle: float = parameter(
        DEFAULT_LOOK_ANGLE_DEG,
        "A head that points within this angle of the camera counts as looking at it.",
        unit="deg",
        limits=(0, 90),
    )
