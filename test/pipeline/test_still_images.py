"""The shipped models on still images. The bounds are slightly looser than the measured values."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from accuracy import find_best_match
from public_datasets import TEST_SUBJECTS

from face_svm_ros import FacePipeline
from face_svm_ros.errors import InputError
from face_svm_ros.media.images import read_image
from face_svm_ros.media.scenes import load_collins_portrait, load_hopper_portrait


@pytest.fixture(scope="module")
def pipeline(settings):
    return FacePipeline(settings)


def test_recall_and_pose_error_on_held_out_subjects_at_every_yaw(public, pipeline):
    rows = []
    for portrait in public.pointing_portraits:
        if portrait.name in TEST_SUBJECTS and portrait.series == 1 and abs(portrait.pitch) <= 30:
            face = find_best_match(pipeline.detect(read_image(portrait.path)), portrait.box, 0.2)
            angles = (face.yaw_deg, face.pitch_deg) if face else (np.nan, np.nan)
            rows.append((portrait.yaw, portrait.pitch, *angles))
    labels, estimates = np.hsplit(np.array(rows), 2)
    is_detected, is_profile = ~np.isnan(estimates[:, 0]), np.abs(labels[:, 0]) > 60
    assert is_detected.mean() >= 0.97
    assert is_detected[is_profile].mean() >= 0.93
    errors = np.abs(estimates - labels)
    # The labels are the directions of the markers that the subjects aimed at, which overstate large
    # pitches. A bound of 9 degrees would require the model to have the same bias.
    assert (np.nanmean(errors, axis=0) < 10).all()
    assert np.nanmean(errors[np.abs(labels[:, 1]) <= 15, 1]) < 7.5
    assert abs(np.nanmean(estimates[labels[:, 1] == 0, 1])) < 4  # The bias at zero pitch.


@pytest.mark.parametrize("gains", [(1, 1, 1), (1.2, 0.8, 0.4), (0.4, 0.9, 1.2), (0.15, 0.15, 0.15)])
@pytest.mark.parametrize("load_portrait", [load_hopper_portrait, load_collins_portrait])
def test_box_is_stable_under_color_cast_low_light_and_grayscale(pipeline, load_portrait, gains):
    (expected,) = pipeline.detect(load_portrait())
    color = cv2.multiply(load_portrait(), (*gains, 0))
    for image in color, cv2.cvtColor(color, cv2.COLOR_BGR2GRAY):
        assert find_best_match(pipeline.detect(image), expected.box, 0.8)


@pytest.mark.parametrize("roll", [-40, -20, 20, 40])
def test_roll_is_positive_counterclockwise(pipeline, roll):
    image = load_hopper_portrait()
    (upright,) = pipeline.detect(image)
    rotation = cv2.getRotationMatrix2D((265, 220), roll, 1)
    (face,) = pipeline.detect(cv2.warpAffine(image, rotation, (512, 600)))
    assert face.roll_deg - upright.roll_deg == pytest.approx(roll, abs=4)


@pytest.mark.parametrize("roll", [90, 180, 270])
def test_camera_roll_enables_detection_in_rotated_images(settings, roll):
    image = np.rot90(load_collins_portrait(), roll // 90)
    pipeline = FacePipeline(replace(settings, camera_roll=roll))
    for index in range(3):
        (face,) = pipeline.process(image, index / 30)
        assert (face.roll_deg - roll + 180) % 360 - 180 == pytest.approx(0, abs=8)


@pytest.mark.parametrize("shape", [(1, 1), (1, 700), (700, 1, 3), (37, 41, 3), (480, 640)])
def test_uniform_image_of_any_size_has_no_detections(settings, shape):
    pipeline = FacePipeline(settings)
    for index in range(12):
        image = np.full(shape, 20 * index, np.uint8)
        assert pipeline.detect(image) == pipeline.process(image, index / 30) == []


@pytest.mark.parametrize(
    ("image", "stamp", "message"),
    [
        (None, 0, "NumPy array"),
        (np.zeros((0, 4), np.uint8), 0, "not empty"),
        (np.zeros((9, 9), np.float32), 0, "uint8"),
        (np.zeros((9, 9, 4), np.uint8), 0, "BGR"),
        (np.zeros((9, 9), np.uint8), None, "number of seconds"),
    ],
)
def test_invalid_input_is_rejected_without_ending_the_track(settings, image, stamp, message):
    pipeline = FacePipeline(settings)
    (first,) = pipeline.process(load_hopper_portrait(), 0)
    with pytest.raises(InputError, match=message):
        pipeline.process(image, stamp)
    assert [face.track for face in pipeline.process(load_hopper_portrait(), 0.03)] == [first.track]


@pytest.mark.parametrize("roll", [-90, 90])
@pytest.mark.parametrize("load_portrait", [load_hopper_portrait, load_collins_portrait])
def test_sideways_face_is_detected_with_its_roll(pipeline, load_portrait, roll):
    (upright,) = pipeline.detect(load_portrait())
    (face,) = pipeline.detect(np.rot90(load_portrait(), roll // 90))
    assert (face.roll_deg - upright.roll_deg - roll + 180) % 360 - 180 == pytest.approx(0, abs=8)


def test_thorough_scan_detects_a_sideways_face_beside_an_upright_one(settings):
    upright = cv2.resize(load_collins_portrait(), (288, 288))
    image = np.hstack([upright, np.rot90(upright)])
    faces = FacePipeline(replace(settings, thorough_scan=True)).detect(image)
    assert sorted(round(face.roll_deg / 90) for face in faces) == [0, 1]
