"""The keys in model files are fixed by `stored_as`, independently of the field names."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from face_svm_ros.detection.background import BackgroundModel
from face_svm_ros.detection.model import DetectorModel
from face_svm_ros.paper.recognition import PaperEmbedder, load_paper_model
from face_svm_ros.pose.cascade import PoseModel
from face_svm_ros.pose.scan import ScanModel
from face_svm_ros.recognition.model import load_identity_model
from face_svm_ros.svm.model_files import (
    SHIPPED_MODEL_DIRECTORY,
    load_model,
    read_arrays,
    save_model,
    stored_as,
)

RELEASED_MODEL_DIRECTORY = Path(__file__).parents[1] / "recognition" / "released"


@dataclass
class Layer:
    size: int = stored_as("n", default=3)


@dataclass
class Network:
    input_layer: Layer = stored_as("input")
    hidden_layers: list[Layer] = stored_as("hidden", default_factory=list)


def assert_saved_arrays_equal(model, expected, tmp_path):
    save_model(model, tmp_path / "model.npz")
    saved = read_arrays(tmp_path / "model.npz")
    assert saved.keys() == expected.keys()
    for key in expected.keys() - {"format_version"}:
        np.testing.assert_array_equal(saved[key], expected[key], err_msg=key)


def test_nested_and_list_fields_round_trip_under_their_declared_keys(tmp_path):
    model, path = Network(Layer(), [Layer(4), Layer(5)]), tmp_path / "model.npz"
    save_model(model, path)
    assert list(read_arrays(path)) == ["format_version", "input.n", "hidden.0.n", "hidden.1.n"]
    assert load_model(Network, path) == model


def test_field_without_a_declared_key_is_rejected(tmp_path):
    @dataclass
    class Undeclared:
        size: int

    with pytest.raises(TypeError, match=r"Undeclared\.size must be declared with stored_as"):
        save_model(Undeclared(3), tmp_path / "model.npz")


@pytest.mark.parametrize(
    ("model_class", "name"),
    [
        (ScanModel, "scan"),
        (PoseModel, "pose"),
        (PoseModel, "pose_paper"),
        (DetectorModel, "detector"),
        (BackgroundModel, "background"),
        (BackgroundModel, "background_paper"),
        (PaperEmbedder, "identity_paper"),
    ],
)
def test_saving_a_shipped_model_reproduces_its_keys_and_values(tmp_path, model_class, name):
    path = SHIPPED_MODEL_DIRECTORY / f"{name}.npz"
    assert_saved_arrays_equal(load_model(model_class, path), read_arrays(path), tmp_path)


def test_saving_the_shipped_identity_model_reproduces_its_keys_and_values(tmp_path):
    expected = read_arrays(SHIPPED_MODEL_DIRECTORY / "identity.npz")
    assert_saved_arrays_equal(load_identity_model(""), expected, tmp_path)


def test_format_1_detector_is_saved_with_the_current_keys(tmp_path):
    path = SHIPPED_MODEL_DIRECTORY / "detector_paper.npz"
    expected = {
        key.replace("support_weight", "pose_weight"): value
        for key, value in read_arrays(path).items()
    }
    assert_saved_arrays_equal(load_model(DetectorModel, path), expected, tmp_path)


def test_identity_model_fingerprints_are_stable():
    """Galleries cache embeddings under the fingerprint, so only retraining may change it."""
    assert load_identity_model("").fingerprint == "a12f50df8c2912a3"
    assert load_paper_model("").fingerprint == "27a225a3177692ad"
    assert load_identity_model(RELEASED_MODEL_DIRECTORY).fingerprint == "fbb2989fbcad90cc"
