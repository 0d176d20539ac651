"""The camera model and the metric pose of a face."""

import math
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from face_svm_ros.errors import InputError
from face_svm_ros.media.scenes import load_hopper_portrait
from face_svm_ros.pipeline import FacePipeline
from face_svm_ros.results import Face
from face_svm_ros.settings import Settings
from face_svm_ros.vision.camera import PinholeCameraModel
from face_svm_ros.vision.localization import compute_angle_to_camera, estimate_face_pose
from face_svm_ros.vision.transforms import quaternion_from_euler, rotate_vector

CAMERA = PinholeCameraModel(640, 480, 500.0, 500.0, 319.5, 239.5)
INTRINSICS = (500, 0, 319.5, 0, 500, 239.5, 0, 0, 1)
DETERMINISTIC = settings(derandomize=True, max_examples=60, deadline=None)
ANGLES = st.floats(-180, 180)


def create_face(x=320, y=240, height=89.0, yaw=0.0, pitch=0.0, roll=0.0):
    return Face((x - 0.39 * height, y - height / 2, 0.78 * height, height), 1.0, yaw, pitch, roll)


def estimate_pose(*position, **attributes):
    return estimate_face_pose(create_face(*position, **attributes), CAMERA)


def get_axes(pose):
    """Return the directions of the nose, the left ear and the top of the head."""
    return Rotation.from_quat(pose.orientation).as_matrix().T


def create_camera_info(k=INTRINSICS, d=(), model="plumb_bob", roi=(0, 0, 0, 0)):
    x_offset, y_offset, width, height = roi
    return SimpleNamespace(
        width=640,
        height=480,
        k=k,
        p=(400, 0, 300, 0, 0, 400, 200, 0, 0, 0, 1, 0),
        d=d,
        distortion_model=model,
        roi=SimpleNamespace(x_offset=x_offset, y_offset=y_offset, width=width, height=height),
        r=(0.0,) * 9,
        binning_x=0,
        binning_y=0,
    )


def create_camera(rectified=False, **fields):
    return PinholeCameraModel.from_camera_info(create_camera_info(**fields), rectified)


def test_frontal_face_on_the_optical_axis_has_the_rep_155_orientation():
    pose = estimate_pose()
    assert pose.orientation == pytest.approx((0.5, 0.5, -0.5, 0.5))
    # 178 mm spans 89 px at 1 m. The eyes are slightly nearer and higher than the box's center.
    assert pose.position == pytest.approx((0, -0.025, 0.97), abs=0.005)
    assert pose.distance_stddev == pytest.approx(0.09, abs=0.002)


def test_position_and_angle_signs_follow_the_optical_frame():
    assert estimate_pose(x=500).position[0] > 0.2
    assert estimate_pose(y=400).position[1] > 0.2
    assert estimate_pose(height=44.5).position[2] > 1.9
    assert get_axes(estimate_pose(yaw=30))[0] == pytest.approx((0.5, 0, -0.866), abs=1e-3)
    assert get_axes(estimate_pose(pitch=30))[0] == pytest.approx((0, 0.5, -0.866), abs=1e-3)
    assert get_axes(estimate_pose(roll=30))[2] == pytest.approx((-0.5, -0.866, 0), abs=1e-3)


@pytest.mark.parametrize(("x", "y"), [(40, 50), (600, 50), (600, 430)])
def test_off_axis_face_with_zero_angles_points_at_the_camera(x, y):
    pose = estimate_pose(x, y, height=40)
    toward_camera = -np.array(pose.position) / np.linalg.norm(pose.position)
    assert math.degrees(math.acos(get_axes(pose)[0] @ toward_camera)) < 1
    assert get_axes(pose)[2][1] < -0.9


@pytest.mark.parametrize(
    ("model", "d"),
    [
        ("plumb_bob", (-0.3, 0.1, 0.002, -0.001, 0.0)),
        ("rational_polynomial", (0.4, -0.1, 0.001, 0.001, 0.02, 0.7, -0.05, 0.03)),
        ("equidistant", (0.05, -0.02, 0.01, 0.0)),
        ("equidistant", (0.0, 0.0, 0.0, 0.0)),
    ],
)
def test_pose_estimation_corrects_lens_distortion(model, d):
    center = np.array([0.8, 0.5, 1.5])
    up = np.cross(center, [1, 0, 0])
    up *= -0.089 / np.linalg.norm(up)
    project = cv2.fisheye.projectPoints if model == "equidistant" else cv2.projectPoints
    k = np.reshape(INTRINSICS, (3, 3))
    points = np.array([[center, center + up, center - up]])
    pixels = project(points, np.zeros(3), np.zeros(3), k, np.array(d))[0].reshape(3, 2) + 0.5
    face = create_face(*pixels[0], height=np.linalg.norm(pixels[1] - pixels[2]))
    camera = create_camera(d=d, model=model)
    (ray,) = camera.compute_rays([tuple(pixels[0])])
    assert ray == pytest.approx(center / np.linalg.norm(center), abs=1e-4)
    assert math.dist(estimate_face_pose(face, camera).position, center) < 0.06
    assert math.dist(estimate_face_pose(face, CAMERA).position, center) > 0.1


def test_uncalibrated_camera_info_gives_no_camera_model():
    assert create_camera(k=[0.0] * 9) is None
    assert create_camera(k=[math.nan] * 9) is None


def test_unknown_distortion_model_is_rejected():
    with pytest.raises(InputError, match="'double_sphere' with 2"):
        create_camera(d=(0.1, 0.2), model="double_sphere")


def test_region_of_interest_and_binning_preserve_rays():
    (expected,) = CAMERA.compute_rays([(400, 300)])
    binned = create_camera(roi=(200, 100, 400, 300)).resize(200, 150)
    assert binned.compute_rays([(100, 100)])[0] == pytest.approx(expected)


def test_rectified_camera_uses_the_projection_matrix_without_distortion():
    camera = create_camera(d=(0.3, 0, 0, 0, 0), rectified=True)
    assert camera == PinholeCameraModel(640, 480, 400, 400, 300, 200)


def test_field_of_view_spans_the_image_width():
    x, _, z = PinholeCameraModel.from_field_of_view(640, 480, 90).compute_rays([(640, 240)])[0]
    assert x == pytest.approx(z)


def test_angle_to_camera_combines_yaw_and_pitch():
    assert compute_angle_to_camera(12, -12) < 20
    assert compute_angle_to_camera(18, 18) > 20


@DETERMINISTIC
@given(ANGLES, ANGLES, ANGLES)
def test_rotations_match_scipy(yaw, pitch, roll):
    rotation = quaternion_from_euler(*map(math.radians, (yaw, pitch, roll)))
    expected = Rotation.from_euler("ZYX", (yaw, pitch, roll), degrees=True).apply((1, 2, 3))
    assert rotate_vector(rotation, (1.0, 2.0, 3.0)) == pytest.approx(expected, abs=1e-9)


@DETERMINISTIC
@given(st.floats(-200, 840), st.floats(-200, 680), st.floats(1, 2000), ANGLES, ANGLES, ANGLES)
def test_mirrored_face_has_the_mirrored_position(x, y, height, yaw, pitch, roll):
    camera = create_camera(d=(-0.1, 0.02, 0, 0, 0))
    pose = estimate_face_pose(create_face(x, y, height, yaw / 2.1, pitch / 2.1, roll), camera)
    mirrored_face = create_face(640 - x, y, height, -yaw / 2.1, pitch / 2.1, -roll)
    mirrored_pose = estimate_face_pose(mirrored_face, camera)
    assert np.linalg.norm(pose.orientation) == pytest.approx(1)
    assert np.multiply(mirrored_pose.position, (-1, 1, 1)) == pytest.approx(
        pose.position, rel=1e-4, abs=1e-6
    )


@pytest.mark.parametrize(
    ("model", "count", "standard_count"),
    [
        ("plumb_bob", 8, 5),
        ("rational_polynomial", 5, 8),
        ("rational_polynomial", 14, 8),
        ("equidistant", 5, 4),
    ],
)
def test_nonstandard_coefficient_count_is_interpreted_as_in_opencv(model, count, standard_count):
    d, corner = (-0.2, 0.05) + (0.0,) * 12, [(600, 50)]
    (ray,) = create_camera(d=d[:count], model=model).compute_rays(corner)
    (expected,) = create_camera(d=d[:standard_count], model=model).compute_rays(corner)
    assert ray == pytest.approx(expected)
    assert ray != pytest.approx(CAMERA.compute_rays(corner)[0], abs=1e-3)


def test_transform_to_frame_inverts_the_rectification_and_the_stereo_baseline():
    info, rectification = create_camera_info(), Rotation.from_euler("yx", (10, 4), degrees=True)
    info.r = rectification.as_matrix().ravel()
    info.p = (400, 0, 300, -40, 0, 400, 200, 0, 0, 0, 1, 0)
    camera = PinholeCameraModel.from_camera_info(info, rectified=True)
    rectified_pose = estimate_face_pose(create_face(), camera)
    pose = camera.transform_to_frame(rectified_pose)
    position = rectification.apply(pose.position) - (0.1, 0, 0)
    assert position == pytest.approx(rectified_pose.position)
    assert rectification.apply(get_axes(pose)) == pytest.approx(get_axes(rectified_pose))


@pytest.mark.parametrize(
    ("cx", "size", "warning"),
    [
        (959.5, (640, 480), "center at 959.5"),
        (319.5, (640, 360), "for 640x480, and the image is 640x360"),
        (319.5, (320, 240), ""),
    ],
)
def test_mismatched_camera_info_is_logged_once_and_ignored(tmp_path, caplog, cx, size, warning):
    image = cv2.resize(load_hopper_portrait()[: 512 * size[1] // size[0]], size)
    k = (900, 0, cx, 0, 900, 239.5, 0, 0, 1)
    pipeline_settings = Settings(gallery=tmp_path / "gallery.db")
    pipeline, uncalibrated_pipeline = (FacePipeline(pipeline_settings) for _ in range(2))
    for stamp in 1, 1.03:
        (face,) = pipeline.process(image, stamp, create_camera_info(k))
        (uncalibrated_face,) = uncalibrated_pipeline.process(image, stamp)
    assert (face.distance == uncalibrated_face.distance) == bool(warning)
    assert len(caplog.records) == bool(warning) and warning in caplog.text
