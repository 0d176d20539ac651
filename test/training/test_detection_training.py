"""`face-svm train` on small tables of faces and backgrounds, with both recipes."""

import itertools
import sys
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from accuracy import find_best_match
from sklearn.datasets import load_sample_images

from face_svm_ros import FacePipeline
from face_svm_ros.cli.parameter_files import read_settings
from face_svm_ros.detection.model import DetectorModel
from face_svm_ros.media.images import read_image
from face_svm_ros.media.sources import open_source
from face_svm_ros.svm.model_files import find_model_path, load_model
from face_svm_ros.training.budgeted_svm import SvmTrainingConfig
from face_svm_ros.training.detection import detector

PAPER_SETTINGS_PATH = Path(__file__).parents[2] / "config" / "paper.yaml"
BACKGROUND_COUNT = 30
TEST_YAW_DEG = 30


def write_face_table(path, portraits):
    """Use semicolons and capitalized column names, as a spreadsheet may."""
    rows = [(face.path, *face.box, face.yaw, face.pitch) for face in portraits]
    lines = ["Image;X;Y;W;H;Yaw;Pitch", *(";".join(map(str, row)) for row in rows)]
    path.write_text("\n".join(lines))
    return path


def write_background_table(directory, images):
    for index, image in enumerate(images):
        cv2.imwrite(str(directory / f"{index}.jpg"), image)
    path = directory / "backgrounds.csv"
    path.write_text("image\n" + "".join(f"{index}.jpg\n" for index in range(len(images))))
    return path


def draw_random_shapes(seed):
    """Return a dead-leaves image: overlapping ellipses, with the edges of an indoor scene."""
    rng, image = np.random.default_rng(seed), np.zeros((300, 300), np.uint8)
    for size in np.geomspace(500, 8, 120):
        ellipse = tuple(rng.uniform(0, 300, 2)), (size, size * rng.random()), rng.uniform(0, 180)
        cv2.ellipse(image, ellipse, int(rng.integers(256)), cv2.FILLED)
    return cv2.GaussianBlur(image, (0, 0), rng.uniform(0.7, 2.5))


@pytest.fixture(scope="module")
def training_portraits(public):
    portraits = public.pointing_portraits
    return [face for face in portraits if face.name <= "p10" and abs(face.pitch) < 30]


@pytest.fixture(scope="module")
def background_table(tmp_path_factory):
    sources, images = load_sample_images().images, []
    for index in range(BACKGROUND_COUNT):
        rotated, offset = np.rot90(sources[index % 2], index // 2), index // 8 * 40
        images.append(rotated[offset : offset + 300, offset : offset + 300])
    images += map(draw_random_shapes, range(BACKGROUND_COUNT))
    return write_background_table(tmp_path_factory.mktemp("backgrounds"), images)


@pytest.fixture(scope="module")
def table_options(training_portraits, background_table, tmp_path_factory):
    face_table = write_face_table(tmp_path_factory.mktemp("faces") / "all.csv", training_portraits)
    return "--faces", face_table, "--boxes", face_table, "--backgrounds", background_table


@pytest.fixture
def small_face_table(training_portraits, tmp_path_factory):
    """For tests that do not measure accuracy."""
    return write_face_table(tmp_path_factory.mktemp("faces") / "few.csv", training_portraits[::10])


def detect_held_out_faces(public, pipeline):
    """Return the matching top detections in the test people's ten images at `TEST_YAW_DEG`."""
    matches = [
        find_best_match(pipeline.detect(read_image(portrait.path))[:1], portrait.box, 0.3)
        for portrait in public.pointing_portraits
        if portrait.name > "p10" and (portrait.yaw, portrait.pitch) == (TEST_YAW_DEG, 0)
    ]
    return [face for face in matches if face]


def compute_median_yaw(faces):
    return np.median([face.yaw_deg for face in faces])


def test_trained_models_separate_held_out_faces_from_backgrounds(
    run_train, public, settings, media_directory, table_options, tmp_path
):
    run_train(tmp_path, *table_options, "--effort", 0.01)
    assert {path.stem for path in tmp_path.iterdir()} == {"scan", "pose", "detector", "background"}
    pipeline = FacePipeline(replace(settings, models=tmp_path, min_face=70, min_score=0))
    faces = detect_held_out_faces(public, pipeline)
    assert len(faces) >= 8
    assert compute_median_yaw(faces) == pytest.approx(TEST_YAW_DEG, abs=15)

    # The calibrated threshold, a score of 0.5, lies between faces and false candidates.
    assert np.median([face.score for face in faces]) > 0.5
    background_scores = [
        face.score
        for clip in ("bottle.mp4", "car.mp4")
        for frame in itertools.islice(
            open_source(media_directory / "intel" / "no_faces" / clip), 0, 300, 50
        )
        for face in pipeline.detect(frame.image)
    ]
    assert sum(score >= 0.5 for score in background_scores) <= 1 < len(background_scores)


def test_detector_is_not_saved_if_calibration_fails(
    run_train, small_face_table, tmp_path, monkeypatch
):
    # Blank backgrounds give no false candidates for any SVM, so skip the slow fit.
    svms = itertools.repeat(load_model(DetectorModel, find_model_path("", "detector")).svm)
    monkeypatch.setattr(detector, "fit_budgeted_svms", lambda *_, **__: svms)
    blank_images = [np.full((60, 60), 8 * index, np.uint8) for index in range(BACKGROUND_COUNT)]
    blank_table = write_background_table(tmp_path, blank_images)
    options = "--faces", small_face_table, "--backgrounds", blank_table, "--only", "detector"
    output = run_train(tmp_path / "models", *options, "--effort", 0.001, expected_exit_code=1)
    assert "threshold cannot be set" in output
    assert not list((tmp_path / "models").iterdir())


def test_detector_is_trained_on_gradients_alone_without_pytorch(
    run_train, small_face_table, background_table, public, settings, tmp_path, monkeypatch
):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.setattr(detector, "_SCENE_EPOCH_COUNT", 1000)  # Three epochs at this effort.
    monkeypatch.setattr(detector, "_SVM_CONFIG", SvmTrainingConfig(32, 64, 1, component_count=256))
    options = "--faces", small_face_table, "--backgrounds", background_table, "--only", "detector"
    run_train(tmp_path, *options, "--effort", 0.003)
    model = load_model(DetectorModel, tmp_path / "detector.npz")
    assert model.verifier is None
    assert model.ensemble
    pipeline = FacePipeline(replace(settings, models=tmp_path, min_face=70))
    assert len(detect_held_out_faces(public, pipeline)) >= 8


def test_only_option_applies_to_paper_recipe(
    run_train, small_face_table, background_table, tmp_path
):
    tables = "--faces", small_face_table, "--backgrounds", background_table
    arguments = tmp_path, *tables, "--recipe", "paper", "--effort", 0.01, "--only"
    assert "has no scan" in run_train(*arguments, "scan", expected_exit_code=2)
    run_train(*arguments, "background")
    assert [path.name for path in tmp_path.iterdir()] == ["background_paper.npz"]


def test_seed_determines_scan_ranker(run_train, small_face_table, background_table, tmp_path):
    def train_ranker_weights(directory_name, seed):
        tables = "--faces", small_face_table, "--backgrounds", background_table
        options = "--effort", 0.002, "--only", "scan", "--seed", seed
        run_train(tmp_path / directory_name, *tables, *options)
        with np.load(tmp_path / directory_name / "scan.npz") as arrays:
            return arrays["ranker.weights"]

    weights = train_ranker_weights("first", 1)
    np.testing.assert_array_equal(weights, train_ranker_weights("same_seed", 1))
    assert not np.array_equal(weights, train_ranker_weights("other_seed", 2))


def test_invalid_row_is_reported_with_file_and_line(run_train, background_table, tmp_path):
    (tmp_path / "faces.csv").write_text("image,x,y,w,h,yaw,pitch\na.jpg,1,1,0,9,0,0\n")
    tables = "--faces", tmp_path / "faces.csv", "--backgrounds", background_table
    output = run_train(tmp_path / "models", *tables, expected_exit_code=1)
    assert "faces.csv, line 2: w and h must be above 0" in output


def test_shipped_and_trained_paper_models_detect_held_out_faces(
    run_train, public, settings, table_options, tmp_path
):
    run_train(tmp_path, *table_options, "--recipe", "paper", "--effort", 0.3)
    paper = replace(read_settings(PAPER_SETTINGS_PATH), gallery=settings.gallery, min_score=0)
    shipped_faces = detect_held_out_faces(public, FacePipeline(replace(paper, models="")))
    trained_faces = detect_held_out_faces(public, FacePipeline(replace(paper, models=tmp_path)))
    assert min(len(shipped_faces), len(trained_faces)) >= 7
    assert compute_median_yaw(shipped_faces) == pytest.approx(TEST_YAW_DEG, abs=15)
    # This recipe estimates yaw from an unaligned window, with a mean error of about 30 degrees
    # (Table 4 in docs/papers.md). A short training gives 47 with some library versions.
    assert compute_median_yaw(trained_faces) == pytest.approx(TEST_YAW_DEG, abs=20)
