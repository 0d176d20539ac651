"""Landmarks, distance and `looking`."""

import math

import numpy as np
import pytest

from face_svm_ros import InputError
from face_svm_ros.media.scenes import create_sprites, create_wall_image, load_hopper_portrait
from face_svm_ros.recognition.attributes import FaceAttributeFilter


def test_landmarks_follow_a_face_that_moves_and_rolls(pipeline, stream):
    sprite, _ = create_sprites(110)
    for step in range(40):
        image, x, roll = create_wall_image(480, 360), 150 + 4 * step, 0.6 * step
        sprite.draw(image, x, 150, roll)
        (face,) = stream.process_frame(image) if step % 13 else pipeline.detect(image)
        left_eye, right_eye, nose, *mouth = np.array(face.landmarks)
        # The sprite's eye center is approximate.
        assert math.dist((left_eye + right_eye) / 2, (x, 150)) < 7
        (dx, dy), nose_to_mouth = right_eye - left_eye, np.mean(mouth, axis=0) - nose
        assert math.degrees(math.atan2(-dy, dx)) == pytest.approx(roll, abs=7)
        assert 30 < dx < 48 and nose_to_mouth[1] > 10


def test_looking_is_stable_during_speech_and_follows_head_turns():
    attributes, rng = FaceAttributeFilter(), np.random.default_rng(0)
    speech_yaws = 16 + 7 * np.sin(np.arange(690) / 6) + rng.normal(0, 1.5, 690)
    assert np.sum(np.diff(speech_yaws <= 20)) > 20, "an unfiltered threshold would flicker"
    assert all(attributes.update_looking(yaw, 0, 1 / 30, 20) for yaw in [10, *speech_yaws])
    assert [attributes.update_looking(50, 0, 1 / 30, 20) for _ in range(10)][-1] is False
    assert [attributes.update_looking(0, 5, 1 / 30, 20) for _ in range(10)][-1] is True


def test_valid_depth_replaces_the_distance_from_face_size(pipeline):
    (estimated,) = pipeline.process(load_hopper_portrait(), 0)
    assert estimated.distance_stddev == pytest.approx(0.09 * estimated.distance, rel=0.15)
    x, y, width, height = map(round, estimated.box)
    depth = np.full((600, 512), 3000, np.uint16)
    depth[y : y + height, x : x + width] = 250
    depth[::2] = 0
    (measured,) = pipeline.process(load_hopper_portrait(), 0.03, depth=depth)
    assert measured.distance == pytest.approx(0.25, rel=0.05)
    assert measured.distance_stddev == pytest.approx(0.02 * measured.distance)
    for unusable_depth in np.where(depth == 3000, 3.0, np.inf), np.full((600, 512), 3.0):
        (face,) = pipeline.process(load_hopper_portrait(), 0.06, depth=unusable_depth)
        assert face.distance == pytest.approx(estimated.distance, rel=0.05)
    with pytest.raises(InputError, match="uint16 millimeters or float meters"):
        pipeline.process(load_hopper_portrait(), 0.09, depth=load_hopper_portrait())
