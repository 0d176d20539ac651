"""The signals stage with the shipped models, on photographs and clips."""

import itertools
from dataclasses import replace

import cv2
import numpy as np
import pytest

from face_svm_ros import InputError, Settings
from face_svm_ros.face_signals import LANDMARK_COUNT, FaceSignals
from face_svm_ros.media.scenes import load_collins_portrait, load_hopper_portrait
from face_svm_ros.pipeline import FaceDetector
from face_svm_ros.recognition.face_crop import FaceCrop
from face_svm_ros.signals.measurement import MODEL_NAME
from face_svm_ros.signals.parts import NOSE_TIP, PUPILS
from face_svm_ros.signals.stage import SignalsStage
from face_svm_ros.stage_data import Detection, Detections, FrameInfo
from face_svm_ros.svm.model_files import find_model_path, read_arrays
from face_svm_ros.training.signals.augmentation import MIRRORED_LANDMARKS
from face_svm_ros.training.signals.staging import HandheldMotion, move_irises
from face_svm_ros.vision.tile import Tile

RATE_HZ = 15
IMAGE_SIZE = 512


@pytest.fixture(scope="module")
def stage():
    return SignalsStage(Settings())


@pytest.fixture(scope="module")
def detect_face():
    detector = FaceDetector(Settings(min_face=70))

    def detect_face(image):
        detection = detector.detect_faces(image).detections[0]
        return FaceCrop(detection.crop, detection.head)

    return detect_face


@pytest.fixture(scope="module")
def face(detect_face):
    """A smiling woman who looks into the lens."""
    return detect_face(load_collins_portrait())


def process_still(stage, face):
    frame = FrameInfo(0, 1 / RATE_HZ, IMAGE_SIZE, IMAGE_SIZE, reset=True, is_still_image=True)
    return stage.process(Detections(frame, [Detection(0, face.head, 1, crop=face.crop)], []))[0]


def process_stream(stage, faces, depths=(), reset=True, track_id=1, rate_hz=RATE_HZ):
    """The stamps are constant, as some cameras' are."""
    results = []
    for index, ((crop, head), depth) in enumerate(
        zip(faces, itertools.chain(depths, itertools.repeat(None)), strict=False)
    ):
        frame = FrameInfo(0, 1 / rate_hz, IMAGE_SIZE, IMAGE_SIZE, reset=reset and not index)
        results += stage.process(
            Detections(frame, [Detection(track_id, head, 1, crop=crop)], []), depth
        )
    return results


def get_points(signals):
    return np.array(signals.landmarks) @ (1, 1j)


def replace_pixels(face, pixels):
    return face._replace(crop=Tile(pixels, face.crop.x, face.crop.y, face.crop.step))


def avert_eyes(stage, face, shift):
    return face._replace(crop=move_irises(face.crop, get_points(process_still(stage, face)), shift))


@pytest.mark.smoke
def test_a_portrait_has_the_still_signals_only(stage, face, detect_face):
    signals = process_still(stage, face)
    assert len(signals.landmarks) == LANDMARK_COUNT
    assert (signals.smiling, signals.eyes_open, signals.eye_contact) == (True, True, True)
    assert {signals.blink_count, signals.speaking, signals.gesture, signals.live} == {None}
    assert process_still(stage, detect_face(load_hopper_portrait())).smiling is False


def test_landmarks_agree_with_recognitions_own(stage, face, pipeline):
    expected = np.array(pipeline.detect(load_collins_portrait())[0].landmarks) @ (1, 1j)
    points = get_points(process_still(stage, face))[[*PUPILS, NOSE_TIP, 48, 54]]
    # Those come from a mean face, so its mouth corners do not follow a smile.
    errors = [*(points - expected)[:3], (points - expected)[3:].mean()]
    assert np.abs(errors).max() < 0.04 * face.head.height


def test_landmarks_mirror_with_the_image(stage, face, detect_face):
    image = load_collins_portrait()
    mirrored = get_points(process_still(stage, detect_face(image[:, ::-1].copy())))
    restored = image.shape[1] - mirrored[MIRRORED_LANDMARKS].conjugate()
    assert abs(restored - get_points(process_still(stage, face))).mean() < 0.02 * face.head.height


@pytest.mark.parametrize("sign", [-1, 1])
def test_gaze_follows_the_irises_and_rotates_with_the_image(stage, face, sign):
    averted = avert_eyes(stage, face, 0.17 * sign)
    signals = process_still(stage, averted)
    assert signals.eye_contact is False
    assert 10 < sign * signals.gaze_yaw_deg < 40

    crop, head = averted
    x, y = (head.x - crop.x) / crop.step, (head.y - crop.y) / crop.step
    rotated_head = head._replace(
        x=y * crop.step, y=(crop.pixels.shape[1] - x) * crop.step, roll=head.roll + 90
    )
    rotated = FaceCrop(Tile(np.rot90(crop.pixels).copy(), step=crop.step), rotated_head)
    assert process_still(stage, rotated).gaze_pitch_deg == pytest.approx(
        -signals.gaze_yaw_deg, abs=2
    )


@pytest.mark.parametrize(("yaw", "pitch"), [(-30, 0), (30, 0), (0, -30), (0, 30)])
def test_gaze_points_at_the_marker_that_people_face(stage, detect_face, pointing, yaw, pitch):
    images = (pointing.load_image(name, 1, yaw, pitch) for name in pointing.TEST_NAMES)
    results = [process_still(stage, detect_face(image)) for image in images]
    angles = [(r.gaze_yaw_deg, r.gaze_pitch_deg) for r in results if r.eye_contact is not None]
    assert len(angles) >= 3
    assert np.median(angles, axis=0) == pytest.approx((yaw, pitch), abs=15)


def test_an_unclear_view_is_unknown(stage, face):
    blurred = cv2.GaussianBlur(face.crop.pixels, (0, 0), 7)
    assert process_still(stage, replace_pixels(face, blurred)) == FaceSignals()
    assert (
        process_still(stage, face._replace(head=face.head._replace(local_yaw=70))) == FaceSignals()
    )

    scale = 50 / face.head.height
    tile = face.crop.resample(1 / scale)
    small_head = face.head._make([*np.multiply(face.head[:4], scale), *face.head[4:]])
    small = process_still(
        stage, FaceCrop(Tile(tile.pixels, tile.x * scale, tile.y * scale), small_head)
    )
    assert small.smiling
    assert {small.eyes_open, small.eye_contact, small.gaze_yaw_deg} == {None}


def test_a_covered_part_is_unknown(stage, face):
    def cover_rows(index):
        row = round(
            (get_points(process_still(stage, face))[index].imag - face.crop.y) / face.crop.step
        )
        pixels = face.crop.pixels.copy()
        pixels[row - 10 : row + 10] = 150
        return process_still(stage, replace_pixels(face, pixels))

    without_eyes, without_mouth = cover_rows(PUPILS[0]), cover_rows(66)
    assert (without_eyes.eyes_open, without_eyes.smiling) == (None, True)
    assert (without_mouth.eyes_open, without_mouth.smiling) == (True, None)


@pytest.mark.parametrize("seed", range(3))
def test_a_waved_print_is_not_live(stage, face, seed):
    motion = HandheldMotion.sample(np.random.default_rng(seed), strength=0.8)
    faces = (motion.render_face(face, time_s, 96, 0.7) for time_s in np.arange(0, 7, 1 / RATE_HZ))
    results = process_stream(stage, faces)
    assert [live for live, _ in itertools.groupby(r.live for r in results)] == [None, False]
    assert results[-1].blink_count == 0


def test_a_fast_stream_measures_the_eyes_in_every_frame_and_follows_a_jump(stage, face):
    shifted_crop = Tile(face.crop.pixels, face.crop.x + 9, face.crop.y, face.crop.step)
    shifted = FaceCrop(shifted_crop, face.head.translate(9, 0))
    faces = face, avert_eyes(stage, face, 0.17), face, shifted
    results = process_stream(stage, faces, rate_hz=30)
    first, averted, _, moved = map(get_points, results)
    assert (averted - first)[PUPILS].real.min() > 1
    assert averted[NOSE_TIP] == first[NOSE_TIP]
    assert moved == pytest.approx(first + 9, abs=0.01)


def test_moving_eyes_make_only_their_own_track_live(stage, face):
    faces = [avert_eyes(stage, face, shift) for shift in (-0.15, 0.15) for _ in range(5)]
    assert process_stream(stage, faces)[-1].live
    process_still(stage, face)
    (coasting,) = process_stream(stage, [FaceCrop(None, face.head)], reset=False)
    assert replace(coasting, speaking=None) == FaceSignals(blink_count=0, live=True)
    assert process_stream(stage, [face], reset=False, track_id=2)[0].live is None
    assert process_stream(stage, faces)[-1].live
    assert process_stream(stage, [face], reset=True)[0].live is None


@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
@pytest.mark.parametrize("surface", ["face", "tilted", "rolled", "folded", "invalid"])
def test_only_a_nose_in_the_depth_image_is_live(stage, face, surface, dtype):
    rows, columns = 2 * np.indices((IMAGE_SIZE // 2,) * 2)
    nose = get_points(process_still(stage, face))[NOSE_TIP]
    offsets_m = (columns + 1j * rows - nose) * 0.185 / face.head.height
    across_m = (offsets_m * np.exp(0.3j)).real
    relief_m = {
        "face": 0.022 * (1 - np.exp(-np.square(abs(offsets_m) / 0.02))),
        "tilted": across_m,
        "rolled": across_m**2 / (2 * 0.05),
        "folded": 0.5 * abs(across_m),
        "invalid": 0 * across_m,
    }[surface]
    rng = np.random.default_rng(0)
    depths_m = (0.8 + relief_m + rng.normal(0, 0.002, (RATE_HZ, *rows.shape))) * (
        surface != "invalid"
    )
    depths = (depths_m * (1000 if dtype is np.uint16 else 1)).astype(dtype)
    assert process_stream(stage, [face] * RATE_HZ, depths)[-1].live is (surface == "face" or None)


@pytest.mark.parametrize(
    ("key", "message"),
    [("eyes.onnx_graph", "eyes network"), ("mouth.bias", "cannot use the model")],
)
def test_a_corrupt_model_is_an_input_error(tmp_path, key, message):
    arrays = read_arrays(find_model_path("", MODEL_NAME))
    np.savez(tmp_path / f"{MODEL_NAME}.npz", **arrays | {key: arrays[key][:-2]})
    with pytest.raises(InputError, match=message):
        SignalsStage(Settings(models=str(tmp_path)))
