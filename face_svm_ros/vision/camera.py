"""The pinhole camera model. Its optical frame has x to the right, y down and z forward."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from face_svm_ros.errors import InputError
from face_svm_ros.vision.settings import DEFAULT_FIELD_OF_VIEW_DEG
from face_svm_ros.vision.transforms import (
    FacePose,
    Quaternion,
    Vector,
    add_vectors,
    invert_rotation_matrix,
    multiply_quaternions,
    rotate_vector,
    scale_vector,
)

# OpenCV selects the distortion model by the coefficient count, whatever name a driver gives it.
_OPENCV_COEFFICIENT_COUNTS = 4, 5, 8, 12, 14
_COEFFICIENT_COUNTS = {
    "plumb_bob": _OPENCV_COEFFICIENT_COUNTS,
    "rational_polynomial": _OPENCV_COEFFICIENT_COUNTS,
    "equidistant": (4, 5),  # The fifth is padding.
}
# RealSense's recorder uses its SDK's names, which realsense-ros maps to these models.
_MODEL_ALIASES = {
    **dict.fromkeys(
        ("", "Brown Conrady", "Inverse Brown Conrady", "Modified Brown Conrady"), "plumb_bob"
    ),
    "Kannala Brandt4": "equidistant",
}
# OpenCV's default of five iterations leaves an error of pixels in the corners of a wide-angle lens.
_UNDISTORT_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 40, 1e-6)


@dataclass(frozen=True, slots=True)
class PinholeCameraModel:
    """Intrinsics and lens distortion. As in OpenCV, the first pixel's center is (0, 0)."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()
    fisheye: bool = False
    # A rectified image belongs to a virtual camera that is rotated relative to the image's
    # `frame_id` and, in a stereo pair, offset by the baseline.
    rotation: Quaternion = (0.0, 0.0, 0.0, 1.0)
    origin: Vector = (0.0, 0.0, 0.0)

    @classmethod
    def from_field_of_view(
        cls, width: int, height: int, degrees: float = DEFAULT_FIELD_OF_VIEW_DEG
    ) -> Self:
        focal_length = width / 2 / math.tan(math.radians(degrees) / 2)
        return cls(width, height, focal_length, focal_length, (width - 1) / 2, (height - 1) / 2)

    @classmethod
    def from_camera_info(cls, info: Any, rectified: bool = False) -> Self | None:
        """Convert a ROS 2 `sensor_msgs/CameraInfo`. Return None if it is uncalibrated."""
        matrix, indices = (info.p, (0, 5, 2, 6)) if rectified else (info.k, (0, 4, 2, 5))
        fx, fy, cx, cy = (float(matrix[index]) for index in indices)
        distortion = () if rectified or not any(info.d) else tuple(map(float, info.d))
        width, height = info.roi.width or info.width, info.roi.height or info.height
        is_finite = all(map(math.isfinite, (fx, fy, cx, cy, *distortion)))
        if not (is_finite and fx >= 1 and fy >= 1 and width and height):
            return None
        model = _MODEL_ALIASES.get(info.distortion_model, info.distortion_model)
        if distortion and len(distortion) not in _COEFFICIENT_COUNTS.get(model, ()):
            raise InputError(
                f"camera_info has the distortion model {model!r} with {len(distortion)} "
                f"coefficients; known models and counts are {_COEFFICIENT_COUNTS}"
            )
        if info.width and not (0 < cx < info.width and 0 < cy < info.height):
            raise InputError(
                f"camera_info has its center at {cx:g}, {cy:g}, outside {info.width}x{info.height}"
            )
        cx, cy = cx - info.roi.x_offset, cy - info.roi.y_offset
        if rectified:
            origin = -float(info.p[3]) / fx, -float(info.p[7]) / fy, 0.0
            rotation = invert_rotation_matrix(info.r)
            return cls(width, height, fx, fy, cx, cy, rotation=rotation, origin=origin)
        fisheye = model == "equidistant"
        return cls(width, height, fx, fy, cx, cy, distortion[: 4 if fisheye else None], fisheye)

    def transform_to_frame(self, pose: FacePose) -> FacePose:
        """Transform `pose` from this camera's axes to those of the image's `frame_id`."""
        position = rotate_vector(self.rotation, add_vectors(pose.position, self.origin))
        orientation = multiply_quaternions(self.rotation, pose.orientation)
        return FacePose(position, orientation, pose.distance_stddev)

    def resize(self, width: int, height: int) -> Self:
        """Return the model of the same field of view at another resolution, as after binning."""
        if (width, height) == (self.width, self.height):
            return self
        scale_x, scale_y = width / self.width, height / self.height
        return replace(
            self,
            width=width,
            height=height,
            fx=self.fx * scale_x,
            fy=self.fy * scale_y,
            cx=(self.cx + 0.5) * scale_x - 0.5,
            cy=(self.cy + 0.5) * scale_y - 0.5,
        )

    def compute_rays(self, points: list[tuple[float, float]]) -> list[Vector]:
        """Back-project `points`, in pixels from the image's top-left corner, to unit vectors."""
        normalized: list[Any] = [
            ((x - 0.5 - self.cx) / self.fx, (y - 0.5 - self.cy) / self.fy) for x, y in points
        ]
        if self.fisheye or self.distortion:
            normalized = self._undistort_points(normalized)
        return [scale_vector((x, y, 1.0), 1 / math.hypot(x, y, 1.0)) for x, y in normalized]

    def project_rays(self, rays: list[Vector]) -> NDArray[Any]:
        """Return the (x, y) of each ray in OpenCV's pixel coordinates, as one row per ray."""
        matrix = np.array(((self.fx, 0, self.cx), (0, self.fy, self.cy), (0, 0, 1)), float)
        project: Any = cv2.fisheye.projectPoints if self.fisheye else cv2.projectPoints
        coefficients, zero = np.array(self.distortion or (0.0,) * 4), np.zeros(3)
        return project(np.array([rays]), zero, zero, matrix, coefficients)[0].reshape(-1, 2)

    def _undistort_points(self, points: list[Any]) -> list[Any]:
        """`points` and the result are in normalized image coordinates."""
        distorted, identity = np.array([points]), np.eye(3)
        coefficients = np.array(self.distortion or (0.0,) * 4)
        if self.fisheye:
            return cv2.fisheye.undistortPoints(distorted, identity, coefficients)[0].tolist()
        # OpenCV 5 merges `undistortPointsIter` into `undistortPoints`.
        undistort: Any = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)
        undistorted = undistort(
            distorted, identity, coefficients, R=identity, P=identity, criteria=_UNDISTORT_CRITERIA
        )
        return undistorted.reshape(-1, 2).tolist()
