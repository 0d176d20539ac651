"""`face-svm train` for the signals, on photographs that the shipped models label."""

import csv

import numpy as np
import pytest

from face_svm_ros import InputError, Settings
from face_svm_ros.media.labels import BOX_COLUMNS
from face_svm_ros.pipeline import FaceDetector
from face_svm_ros.signals.parts import EYES, FACE, MOUTH
from face_svm_ros.signals.stage import SignalsStage
from face_svm_ros.training.recognition.dataset import FaceLoader
from face_svm_ros.training.signals import augmentation
from face_svm_ros.training.signals.dataset import POINT_COLUMNS, load_training_faces
from face_svm_ros.training.signals.recordings import read_speech_table


def write_table(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    return path


@pytest.fixture(scope="module")
def landmark_rows(pointing):
    detector, stage, rows = FaceDetector(Settings(min_face=80)), SignalsStage(Settings()), []
    for number in range(1, 11):
        key = f"p{number:02}", 1, 15 * (number % 3 - 1), 0
        detections = detector.detect_faces(pointing.load_image(*key))
        signals = stage.process(detections)[0]
        row = {"image": pointing.get_path(*key), "eyes_open": 1, "smiling": int(signals.smiling)}
        row |= {"gaze_yaw": signals.gaze_yaw_deg, "gaze_pitch": signals.gaze_pitch_deg}
        row |= zip(BOX_COLUMNS, detections.detections[0].head.to_box(), strict=True)
        rows.append(row | dict(zip(POINT_COLUMNS, np.ravel(signals.landmarks), strict=True)))
    return rows


@pytest.fixture
def landmark_table(landmark_rows, tmp_path):
    return write_table(tmp_path / "landmarks.csv", landmark_rows)


@pytest.mark.parametrize("part", [FACE, EYES, MOUTH], ids=lambda part: part.name)
def test_augmented_targets_match_their_patches(landmark_table, part):
    """The shipped model, which sees only the patch, must agree with the transformed labels."""
    faces, rng = load_training_faces([landmark_table], None, FaceLoader()), np.random.default_rng(0)
    model, errors = getattr(SignalsStage(Settings()).model, part.name), []
    for face in faces * 4:
        pixels, targets = augmentation.create_sample(face, part, rng.random() < 0.5, rng)
        expected = targets[len(part.output_names) :].view(complex)
        errors.append(abs(model.estimate_part(part, pixels).landmarks - expected).mean())
    assert np.nanmedian(errors) < (0.02 if part is FACE else 0.009)


def test_trained_networks_load_and_leave_the_shipped_motion_model(
    run_train, landmark_table, tmp_path
):
    pytest.importorskip("torch")
    run_train(tmp_path / "models", "--landmarks", landmark_table, "--effort", 0.001)
    assert [path.name for path in (tmp_path / "models").iterdir()] == ["signals.npz"]
    trained = SignalsStage(Settings(models=str(tmp_path / "models"))).model
    shipped = SignalsStage(Settings()).model
    assert np.isfinite(trained.face.weights).all()
    assert not np.array_equal(trained.face.weights, shipped.face.weights)


def test_the_motion_model_trains_on_the_shipped_networks(
    run_train, landmark_table, media_directory, tmp_path
):
    rows = [{"video": media_directory / "intel/people/d/night.mkv", "start": 0.5, "end": 1.5}]
    options = "--landmarks", landmark_table, "--speech", write_table(tmp_path / "speech.csv", rows)
    run_train(tmp_path / "models", *options, "--only", "signals_motion", "--effort", 0.01)
    assert [path.name for path in (tmp_path / "models").iterdir()] == ["signals_motion.npz"]
    SignalsStage(Settings(models=str(tmp_path / "models")))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"smiling": 2}, "line 2: smiling must be 0, 1 or empty"),
        ({"x3": ""}, "line 2: x3 is empty"),
        ({"weight": 0}, "no face"),
    ],
)
def test_a_bad_landmark_row_is_refused(landmark_rows, tmp_path, change, message):
    path = write_table(tmp_path / "landmarks.csv", [landmark_rows[0] | change])
    with pytest.raises(InputError, match=message):
        load_training_faces([path], None, FaceLoader())


@pytest.mark.parametrize(
    ("row", "message"),
    [("a.mp4,2,1", "line 2: start and end must be"), ("a.mp4,1,2", "a.mp4 does not exist")],
)
def test_a_bad_speech_row_is_refused(tmp_path, row, message):
    (tmp_path / "speech.csv").write_text(f"video,start,end\n{row}\n")
    with pytest.raises(InputError, match=message):
        read_speech_table(tmp_path / "speech.csv", None)


def test_speech_table_without_rows_is_refused(tmp_path):
    (tmp_path / "speech.csv").write_text("video,start,end\n")
    with pytest.raises(InputError, match="has no rows"):
        read_speech_table(tmp_path / "speech.csv", None)


def test_speech_needs_the_landmark_table(run_train, tmp_path):
    (tmp_path / "speech.csv").touch()
    assert "need --landmarks" in run_train(
        tmp_path, "--speech", tmp_path / "speech.csv", expected_exit_code=2
    )
