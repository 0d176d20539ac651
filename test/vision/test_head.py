"""Head geometry, patch extraction and the spatial index."""

import math

import numpy as np
import pytest
from head_strategy import HEADS
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from face_svm_ros.results import NO_TRACK
from face_svm_ros.stage_data import Detection
from face_svm_ros.vision.head import Head
from face_svm_ros.vision.spatial_index import SpatialIndex
from face_svm_ros.vision.tile import Tile

DETERMINISTIC = settings(derandomize=True, max_examples=60, deadline=None, database=None)


@DETERMINISTIC
@given(HEADS)
def test_euler_angles_describe_the_same_rotation_in_ros_order(head):
    actual = Rotation.from_euler("ZYX", head.to_euler_angles(), degrees=True)
    expected = Rotation.from_euler("XYZ", head[4:], degrees=True)
    assert (actual * expected.inv()).magnitude() < 1e-6


@DETERMINISTIC
@given(HEADS)
def test_center_and_angles_round_trip_through_box_and_euler_angles(head):
    restored = Head.from_box(head.to_box(), *head.to_euler_angles())
    assert (*restored[:2], *restored[4:]) == pytest.approx((*head[:2], *head[4:]), abs=1e-3)


@DETERMINISTIC
@given(HEADS, st.floats(1, 3))
def test_patch_is_centered_and_upright_at_any_tile_resolution(head, step):
    """A blob toward the top of the head must appear directly above the patch's center."""
    roll = math.radians(head.roll)
    head = head.translate(100, 100)
    x, y = head.x - 0.3 * head.height * math.sin(roll), head.y - 0.3 * head.height * math.cos(roll)
    ys, xs = np.mgrid[:500, :500] + 0.5
    image = (255 * np.exp(-((xs - x) ** 2 + (ys - y) ** 2) / 30)).astype(np.uint8)
    tile = Tile.from_image(image, (0, 0, 500, 500), step)
    patch = tile.extract_patch(head, 41, 1.0).astype(float)
    centroid = [(patch * axis).sum() / patch.sum() for axis in np.mgrid[:41, :41]]
    assert centroid == pytest.approx([20 - 0.3 * 41, 20], abs=0.5)


def test_spatial_index_returns_every_overlapping_head_and_prunes_most_others():
    rng = np.random.default_rng(0)
    heads = [Head(*rng.uniform(0, 900, 2), rng.uniform(5, 150), 1) for _ in range(150)]
    faces = [Detection(NO_TRACK, head, 1) for head in heads]
    index = SpatialIndex(faces)
    for face in faces:
        neighbors = index.query_overlapping(face.head)
        assert len(neighbors) < len(faces) / 2
        assert all(other in neighbors for other in faces if other.head.compute_iou(face.head) > 0)
