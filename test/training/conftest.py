"""Fixtures that run `face-svm train` and create its inputs."""

import csv
import itertools

import pytest
from click.testing import CliRunner

from face_svm_ros import Settings
from face_svm_ros.cli import main
from face_svm_ros.media.labels import BOX_COLUMNS, LANDMARK_COLUMNS
from face_svm_ros.pipeline import FaceDetector
from face_svm_ros.recognition.alignment import project_landmarks
from face_svm_ros.recognition.face_crop import FaceCrop
from face_svm_ros.training.recognition.dataset import Split, assign_split


@pytest.fixture(scope="session")
def run_train():
    """A function that runs the command, checks its exit code and returns its output."""

    def run_train(*arguments, expected_exit_code=0):
        result = CliRunner().invoke(main, ["train", *map(str, arguments)], catch_exceptions=False)
        assert result.exit_code == expected_exit_code, result.output
        return result.output

    return run_train


@pytest.fixture(scope="session")
def embedding_directory(media_directory):
    """The directory of third-party ONNX embeddings."""
    directory = media_directory.parent / "embeddings"
    if not directory.is_dir():
        pytest.skip("there is no directory `embeddings` beside FACE_SVM_TEST_DATA")
    return directory


@pytest.fixture(scope="session")
def people_rows(empty_enroller, pointing):
    """p01 to p10, labeled by the shipped models, with names that put three in calibration."""
    detector, aligner = FaceDetector(Settings(min_face=80)), empty_enroller.model.embedder.aligner
    candidate_names, rows = map(str, itertools.count()), []
    for number in range(1, 11):
        split = Split.CALIBRATION if number <= 3 else Split.TRAINING
        name = next(name for name in candidate_names if assign_split(name) is split)
        for key in itertools.product([f"p{number:02}"], (1, 2), (-15, 0, 15), (-15, 0, 15)):
            for face in detector.detect_faces(pointing.load_image(*key)).detections[:1]:
                landmarks = project_landmarks(aligner(FaceCrop(face.crop, face.head)))
                row = {"image": pointing.get_path(*key), "name": name}
                row.update(zip(BOX_COLUMNS, face.head.to_box(), strict=True))
                row.update(zip(LANDMARK_COLUMNS, landmarks.flat, strict=True))
                rows.append(row)
    return rows


@pytest.fixture
def write_people_table(tmp_path):
    """A function that writes rows as a table for --people, and returns its path."""

    def write_people_table(rows):
        path = tmp_path / "people.csv"
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
        return path

    return write_people_table


@pytest.fixture
def small_people_table(people_rows, write_people_table):
    """Two images of each person."""
    return write_people_table(people_rows[::9])
