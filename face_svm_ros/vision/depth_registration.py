"""Checks a depth image's units, and registers it to the color image by the two calibrations."""

from functools import lru_cache
from typing import Any, NamedTuple

import cv2
import numpy as np

from face_svm_ros.errors import InputError
from face_svm_ros.vision.camera import PinholeCameraModel
from face_svm_ros.vision.camera_info import CameraInfoCache
from face_svm_ros.vision.depth import DepthImage, convert_to_meters
from face_svm_ros.vision.settings import LocalizationSettings

_MEDIAN_DEPTH_LIMITS_M = 0.05, 100.0  # A factor of 1000 moves any room outside these.
_UNIT_SAMPLES_PER_SIDE = 16
_MAX_ALIGNED_ERROR = 0.01  # Between two cameras' intrinsics, as a fraction of the image width.
_REGISTERED_WIDTH = 240
# `camera_info` lacks the transform between the sensors. This is a 6 cm baseline seen from 0.5 m.
_MAX_PARALLAX_RAD = 0.12
_MIN_BACKGROUND_RATIO = 1.25  # A pixel this much farther than a neighbor is on another surface.
_SETTINGS = LocalizationSettings()


class CameraView(NamedTuple):
    """The geometry of one image."""

    width: int
    height: int
    frame_id: str
    camera_info: Any  # A `sensor_msgs/CameraInfo`, or None.


def register_depth(
    depth: DepthImage, frame_id: str, camera_info: Any, color_view: CameraView
) -> DepthImage:
    """Return `depth`, which has this `frame_id` and `camera_info`, aligned to `color_view`.

    Raise `InputError` if its units are impossible, or if it needs a calibration that is missing.
    """
    _check_units(depth)
    depth_camera = _get_calibration(
        CameraView(depth.shape[1], depth.shape[0], frame_id, camera_info)
    )
    color_camera = _get_calibration(color_view) if depth_camera else None
    if depth_camera and color_camera:
        is_aligned = _has_same_intrinsics(depth_camera, color_camera)
        return depth if is_aligned else _resample_depth(depth, depth_camera, color_camera)
    if len({frame_id.lstrip("/"), color_view.frame_id.lstrip("/")} - {""}) > 1:
        raise InputError(
            f"depth has frame_id {frame_id!r} and the image {color_view.frame_id!r}, and "
            f"registration needs a valid camera_info for the {'image' if depth_camera else 'depth'}"
            " topic; use the driver's aligned depth"
        )
    return depth


def _check_units(depth: DepthImage) -> None:
    row_step, column_step = (max(1, length // _UNIT_SAMPLES_PER_SIDE) for length in depth.shape)
    samples_m = convert_to_meters(depth[::row_step, ::column_step])
    samples_m = samples_m[np.isfinite(samples_m) & (samples_m > 0)]
    minimum_m, maximum_m = _MEDIAN_DEPTH_LIMITS_M
    if samples_m.size and not minimum_m <= np.median(samples_m) <= maximum_m:
        raise InputError(
            f"the median depth is outside {minimum_m:g} to {maximum_m:g} m; "
            "16UC1 must be in millimeters and 32FC1 in meters"
        )


def _get_calibration(view: CameraView) -> PinholeCameraModel | None:
    cache = CameraInfoCache()
    cache.update(view.camera_info, _SETTINGS)
    camera = cache.get_camera_model(view.width, view.height, _SETTINGS)
    return camera if cache.is_calibrated and not cache.error_message else None


def _has_same_intrinsics(first: PinholeCameraModel, second: PinholeCameraModel) -> bool:
    first = first.resize(second.width, second.height)
    errors = first.fx - second.fx, first.fy - second.fy, first.cx - second.cx, first.cy - second.cy
    return max(map(abs, errors)) < _MAX_ALIGNED_ERROR * second.width


def _resample_depth(
    depth: DepthImage, depth_camera: PinholeCameraModel, color_camera: PinholeCameraModel
) -> DepthImage:
    """Return float32 meters, with 0 wherever parallax may put a nearer surface on the pixel."""
    pixel_map = _compute_pixel_map(depth_camera, color_camera)
    native_depth = depth.astype(depth.dtype.newbyteorder("="), copy=False)
    depth_m = convert_to_meters(cv2.remap(native_depth, pixel_map, None, cv2.INTER_NEAREST))  # type: ignore[call-overload]
    depth_m = np.where(depth_m > 0, depth_m, np.inf).astype(np.float32)
    radius = round(_MAX_PARALLAX_RAD * color_camera.fx * _REGISTERED_WIDTH / color_camera.width)
    kernel = np.ones((2 * min(radius, _REGISTERED_WIDTH) + 1,) * 2, np.uint8)
    nearest_m = cv2.erode(cv2.medianBlur(depth_m, 3), kernel)  # The median removes speckle.
    return np.where(depth_m / _MIN_BACKGROUND_RATIO < nearest_m, depth_m, np.float32(0))


@lru_cache(maxsize=2)
def _compute_pixel_map(depth_camera: PinholeCameraModel, color_camera: PinholeCameraModel) -> Any:
    """Return the depth image's (x, y) for each pixel of the registered image."""
    height = round(_REGISTERED_WIDTH * color_camera.height / color_camera.width)
    grid = color_camera.resize(_REGISTERED_WIDTH, min(max(height, 1), 4 * _REGISTERED_WIDTH))
    centers = [(x + 0.5, y + 0.5) for y in range(grid.height) for x in range(grid.width)]
    pixels = depth_camera.project_rays(grid.compute_rays(centers))
    return pixels.reshape(grid.height, grid.width, 2).astype(np.float32)
