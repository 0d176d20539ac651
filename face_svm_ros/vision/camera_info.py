"""Chooses an image's camera model: from `camera_info`, or else from the `field_of_view` setting."""

from typing import Any

from face_svm_ros.errors import InputError
from face_svm_ros.vision.camera import PinholeCameraModel
from face_svm_ros.vision.settings import LocalizationSettings

_ASPECT_RATIO_TOLERANCE = 1.02  # Allows for the rounded width and height of a scaled image.


class CameraInfoCache:
    """Holds the latest `camera_info` and the camera model that was parsed from it."""

    def __init__(self) -> None:
        self._info: Any = None
        self._calibration: PinholeCameraModel | None = None
        self._parse_error = ""
        self._size_error = ""

    @property
    def is_calibrated(self) -> bool:
        return self._calibration is not None

    @property
    def error_message(self) -> str:
        """Why the latest `camera_info` was rejected, or an empty string."""
        cause = self._parse_error or self._size_error
        return cause and f"{cause}, so positions assume field_of_view"

    def update(self, info: Any, settings: LocalizationSettings) -> None:
        """Store `info`: a `sensor_msgs/CameraInfo` from rclpy or `rosbags`, or None."""
        if info is self._info:
            return
        self._info, self._calibration, self._parse_error = info, None, ""
        try:
            self._calibration = info and PinholeCameraModel.from_camera_info(
                info, settings.rectified
            )
        except InputError as error:
            self._parse_error = str(error)

    def get_camera_model(
        self, width: int, height: int, settings: LocalizationSettings
    ) -> PinholeCameraModel:
        """Return the calibration scaled to this image size, if their aspect ratios match."""
        self._size_error = ""
        if calibration := self._calibration:
            binning_ratio = (self._info.binning_y or 1) / (self._info.binning_x or 1)
            aspect_error = calibration.width / calibration.height * binning_ratio / (width / height)
            if 1 / _ASPECT_RATIO_TOLERANCE < aspect_error < _ASPECT_RATIO_TOLERANCE:
                return calibration.resize(width, height)
            if width * height > 1:  # The camera node's 1x1 probe image is not an error.
                self._size_error = (
                    f"camera_info is for {calibration.width}x{calibration.height}, "
                    f"and the image is {width}x{height}"
                )
        return PinholeCameraModel.from_field_of_view(width, height, settings.field_of_view)
