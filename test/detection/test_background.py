"""Background learning and the suppression of static clutter."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from sklearn.datasets import load_sample_image

from face_svm_ros import FacePipeline
from face_svm_ros.detection.background import BackgroundModel, fit_background
from face_svm_ros.detection.observation import Observation
from face_svm_ros.detection.static_clutter import filter_image_background, sample_window_features
from face_svm_ros.media.images import read_image
from face_svm_ros.media.scenes import create_sprites, load_collins_portrait
from face_svm_ros.results import NO_TRACK
from face_svm_ros.segmentation.regions import create_full_scan_regions
from face_svm_ros.svm.model_files import SHIPPED_MODEL_DIRECTORY, load_model
from face_svm_ros.vision.head import Head
from face_svm_ros.vision.tile import Tile

LOW_MIN_SCORE = 0.001  # Low enough for ordinary images to cause false positives.


@pytest.fixture(scope="module")
def clutter_image():
    """A 1280x960 mosaic of four images without human faces.

    clutter.jpg holds three of scikit-image's samples: a coffee cup (Rachel Michetti, CC0), a cat
    (Stefan van der Walt, CC0) and a rocket (SpaceX, public domain).
    """
    coffee, cat, rocket = np.hsplit(read_image(Path(__file__).with_name("clutter.jpg")), 3)
    temple = cv2.resize(load_sample_image("china.jpg")[..., ::-1], (640, 480))
    return np.vstack([np.hstack([coffee, cat]), np.hstack([rocket, temple])])


@pytest.fixture(scope="module")
def model():
    return load_model(BackgroundModel, SHIPPED_MODEL_DIRECTORY / "background.npz")


def count_detections(pipeline, image, frame_count, first_index=0):
    """Return the number of detections in each frame of a static 10 Hz stream."""
    indices = range(first_index, first_index + frame_count)
    return [len(pipeline.process(image, index / 10)) for index in indices]


def test_classifier_separates_held_out_background_windows_from_faces(model, clutter_image):
    features = sample_window_features(model, create_full_scan_regions(clutter_image, 80))
    classifier = fit_background(model, features[::2])
    assert np.mean(classifier(features[1::2]) < 0) > 0.7
    assert np.mean(classifier(model.face_features) > 0) > 0.95


def test_windows_near_face_space_give_no_classifier(model):
    distances = model.compute_face_space_distances(model.face_features)
    assert fit_background(model, model.face_features[distances < model.distance_threshold]) is None


def test_clutter_is_suppressed_until_reset_and_a_new_face_is_still_detected(
    settings, clutter_image
):
    settings = replace(settings, min_score=LOW_MIN_SCORE, learn_background="streams")
    baseline_pipeline = FacePipeline(replace(settings, learn_background="never"))
    baseline_counts = count_detections(baseline_pipeline, clutter_image, 100)
    pipeline, reset_pipeline = FacePipeline(settings), FacePipeline(settings)
    counts = count_detections(pipeline, clutter_image, 100)
    assert counts == count_detections(reset_pipeline, clutter_image, 100)
    assert sum(counts[60:]) < 0.6 * sum(baseline_counts[60:])

    reset_pipeline._detector.detection.reset_background()
    # The gap in the stamps triggers a full scan.
    counts = count_detections(pipeline, clutter_image, 15, first_index=110)
    reset_counts = count_detections(reset_pipeline, clutter_image, 15, first_index=110)
    assert sum(counts) < sum(reset_counts)

    image = clutter_image.copy()
    create_sprites(100)[1].draw(image, 300, 700)
    for index in range(125, 136):
        faces = pipeline.process(image, index / 10)
    assert any(abs(face.box[0] - 260) < 30 and face.score > 0.9 for face in faces)


def test_moving_clutter_is_not_learned_and_learned_clutter_is_reported_when_it_moves(
    settings, clutter_image
):
    settings = replace(settings, min_score=LOW_MIN_SCORE)
    baseline_pipeline = FacePipeline(settings)
    pipeline = FacePipeline(replace(settings, learn_background="streams"))
    suppressed_counts = []
    for index, shift in enumerate([0, 1] * 30 + [0] * 50 + [1]):
        image, stamp = np.roll(clutter_image, shift, axis=1), 1 + index / 10
        baseline_count = len(baseline_pipeline.process(image, stamp))
        suppressed_counts.append(baseline_count - len(pipeline.process(image, stamp)))
    assert not any(suppressed_counts[:60])
    assert suppressed_counts[-2] > 0 and suppressed_counts[-1] == 0


def test_still_image_filter_drops_only_low_margin_observations_on_background(model, clutter_image):
    regions = create_full_scan_regions(clutter_image, 80)
    face = Tile.from_image(load_collins_portrait(), (0, 0, 512, 512), 1), Head(225, 118, 110, 90)
    clutter = regions[0].tile, Head(560, 80, 100, 80)  # The table beside the coffee cup.
    observations = [
        Observation(head, logit, model.window.extract_patch(tile, head), None, NO_TRACK, None)
        for (tile, head), logit in ((face, 0.5), (clutter, 1.0), (clutter, 9.0))
    ]
    kept = filter_image_background(model, regions, observations, threshold=0)
    assert [observation.logit for observation in kept] == [0.5, 9.0]
