"""Depth from a second sensor, rendered here as a head in front of a wall."""

from types import SimpleNamespace

import numpy as np
import pytest

from face_svm_ros.errors import InputError
from face_svm_ros.vision.depth import measure_head_depth
from face_svm_ros.vision.depth_registration import CameraView, register_depth
from face_svm_ros.vision.head import Head


def create_camera_info(width, height, focal_length):
    return SimpleNamespace(
        width=width,
        height=height,
        k=[focal_length, 0, width / 2, 0, focal_length, height / 2, 0, 0, 1],
        d=[],
        distortion_model="",
        binning_x=0,
        binning_y=0,
        roi=SimpleNamespace(x_offset=0, y_offset=0, width=0, height=0),
    )


COLOR_VIEW = CameraView(640, 480, "color", create_camera_info(640, 480, 615))
DEPTH_INFO = create_camera_info(848, 480, 425)


def measure_rendered_head(x, y, z, sensor_offset_m):
    """(x, y) is the head's direction from the color camera, in normalized coordinates."""
    rows, columns = np.ogrid[:480, :848]
    dx_m, dy_m = ((columns - 424) / 425 - x) * z + sensor_offset_m, ((rows - 240) / 425 - y) * z
    depth = np.where(np.hypot(dx_m / 0.08, dy_m / 0.11) < 1, 1000 * z, 2400 * z).astype(">u2")
    size = 615 * 0.178 / z
    box = 320 + 615 * x - size / 2, 240 + 615 * y - size / 2, size, size
    registered = register_depth(depth, "depth", DEPTH_INFO, COLOR_VIEW)
    return measure_head_depth(Head.from_box(box, 0, 0, 0), registered, 640, 480)


def test_head_is_measured_anywhere_in_the_image_with_baselines_up_to_6_cm():
    for x, y, z, baseline_m in np.random.default_rng(0).uniform(
        (-0.45, -0.3, 0.5, -0.06), (0.45, 0.3, 4, 0.06), (20, 4)
    ):
        assert measure_rendered_head(x, y, z, baseline_m) == pytest.approx(z, abs=0.002)


def test_background_is_not_measured_if_the_sensors_are_rotated_by_6_degrees():
    assert measure_rendered_head(0.1, 0.0, 2.0, sensor_offset_m=0.21) is None


@pytest.mark.parametrize(
    "frame_id, camera_info",
    [("color", None), ("/color", None), ("", None), ("depth", create_camera_info(320, 240, 307.5))],
)
def test_aligned_depth_is_unchanged(frame_id, camera_info):
    depth = np.full((240, 320), 870, np.uint16)
    assert register_depth(depth, frame_id, camera_info, COLOR_VIEW) is depth


def test_unaligned_depth_needs_both_calibrations():
    depth = np.full((480, 848), 870, np.uint16)
    for camera_info in None, COLOR_VIEW.camera_info:  # The second has another aspect ratio.
        with pytest.raises(InputError, match="camera_info for the depth topic"):
            register_depth(depth, "depth", camera_info, COLOR_VIEW)
    with pytest.raises(InputError, match="camera_info for the image topic"):
        register_depth(depth, "depth", DEPTH_INFO, COLOR_VIEW._replace(camera_info=None))


@pytest.mark.parametrize("value", [np.float32(870), np.uint16(2)])
def test_impossible_units_are_rejected(value):
    with pytest.raises(InputError, match="16UC1 must be in millimeters and 32FC1 in meters"):
        register_depth(np.full((48, 64), value), "color", None, COLOR_VIEW)
