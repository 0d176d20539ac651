"""When the shipped detector runs its network, and detectors that have none."""

from dataclasses import replace

import numpy as np
import pytest

from face_svm_ros import InputError
from face_svm_ros.detection.classifier import CandidateClassifier
from face_svm_ros.detection.model import DetectorModel
from face_svm_ros.media.scenes import load_hopper_portrait
from face_svm_ros.pipeline import create_pose_stage
from face_svm_ros.results import NO_TRACK
from face_svm_ros.segmentation.regions import create_still_image_regions
from face_svm_ros.stage_data import Candidates, FrameInfo
from face_svm_ros.svm.model_files import find_model_path, load_model, read_arrays, save_model

FRAME = FrameInfo(0, 1 / 30, 512, 600)


@pytest.fixture
def model():
    return load_model(DetectorModel, find_model_path("", "detector"))


@pytest.fixture(scope="module")
def face(settings):
    regions = create_still_image_regions(load_hopper_portrait(), settings)
    candidates = create_pose_stage(settings).process(regions).candidates
    return max(candidates, key=lambda candidate: candidate.pose_score)


def compute_gradient_margin(model, candidate):
    features = model.window.compute_features([candidate.patch])
    return model.compute_outputs(features, [candidate])[0] - model.threshold


@pytest.mark.parametrize(
    ("track_id", "gradient_margin", "expected_run_count"),
    [(NO_TRACK, 5, 30), (NO_TRACK, 0, 30), (NO_TRACK, -3, 0), (1, 5, 0), (1, 0, 4), (1, -3, 0)],
)
def test_network_runs_on_new_candidates_and_periodically_on_weak_tracks(
    model, face, track_id, gradient_margin, expected_run_count
):
    face = replace(face, pose_score=1.0)  # Too low for the score cache.
    model.threshold += compute_gradient_margin(model, face) - gradient_margin
    patches, classify_patch = [], model.verifier.classify_patch
    model.verifier.classify_patch = lambda patch: patches.append(patch) or classify_patch(patch)
    classifier = CandidateClassifier(model)
    for _ in range(30):
        classifier.classify_frame(Candidates(FRAME, [replace(face, track_id=track_id)]))
    assert len(patches) == expected_run_count


def test_network_separates_a_face_from_its_upside_down_copy(model, face):
    upside_down = np.ascontiguousarray(face.patch[::-1])
    assert (
        model.verifier.classify_patch(face.patch) > 0 > model.verifier.classify_patch(upside_down)
    )


def test_detector_without_a_network_loads_and_scores_on_gradients_alone(model, face, tmp_path):
    save_model(replace(model, verifier=None, ensemble=[model.svm]), tmp_path / "detector.npz")
    loaded = load_model(DetectorModel, tmp_path / "detector.npz")
    (observation,) = CandidateClassifier(loaded).classify_frame(Candidates(FRAME, [face]))
    expected_logit = model.logit_scale * compute_gradient_margin(model, face)
    assert observation.logit == pytest.approx(expected_logit, abs=1e-4)


def test_corrupt_network_is_reported_with_its_file(tmp_path):
    arrays = read_arrays(find_model_path("", "detector"))
    arrays["verifier.onnx_graph"] = arrays["verifier.onnx_graph"][:1000]
    np.savez(tmp_path / "detector.npz", **arrays)
    with pytest.raises(InputError, match=r"detector\.npz: OpenCV cannot run the verifier network"):
        load_model(DetectorModel, tmp_path / "detector.npz")
