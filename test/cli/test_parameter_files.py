from pathlib import Path

import pytest

from face_svm_ros import Settings
from face_svm_ros.cli.parameter_files import read_settings
from face_svm_ros.errors import InputError


@pytest.fixture
def parse_settings(tmp_path):
    def parse_settings(text):
        (tmp_path / "p.yaml").write_text(text)
        return read_settings(tmp_path / "p.yaml")

    return parse_settings


def test_default_file_equals_default_settings():
    assert read_settings(Path(__file__).parents[2] / "config/default.yaml") == Settings()


@pytest.mark.parametrize(
    "text",
    [
        "/**: {ros__parameters: {min_face: 60, min_score: 0.7, use_sim_time: true, max_rate: 9}}",
        "/**: {ros__parameters: {min_face: 60.0, min_score: 7e-1}}",
        "pipeline: {ros__parameters: {min_face: 60, min_score: 0.7}}",
        "pipeline: {ros__parameters: {min_face: 20}}\n"
        "/**: {ros__parameters: {min_face: 60, min_score: 0.7}}",
        "left:\n  segmentation: {ros__parameters: {min_face: 60}}\n"
        "  detection: {ros__parameters: {min_score: 0.7}}",
        "/**: {ros__parameters: {min_face: 20, min_score: 0.7}}\n"
        "/**/segmentation: {ros__parameters: {min_face: 60}}\n"
        "/usb_cam: {ros__parameters: {min_scores: 3, models: [a, b]}}",
    ],
)
def test_all_node_name_patterns_are_read(parse_settings, text):
    assert parse_settings(text) == Settings(min_face=60, min_score=0.7)


def test_ignored_parameters_and_nodes_are_logged(parse_settings, caplog):
    text = "/**: {ros__parameters: {smallest: 60}}\n/faces: {ros__parameters: {min_face: 60}}"
    assert parse_settings(text) == Settings()
    assert "smallest is not a face_svm_ros parameter" in caplog.text
    assert "/faces is not a face_svm_ros node" in caplog.text


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        ("", "no parameters"),
        ("min_face: 60", "ros__parameters"),
        ("/**: {ros_parameters: {min_face: 60}}", "ros__parameters"),
        ("/**: {ros__parameters: {min_fase: 60}}", "did you mean min_face"),
        ("/**: {ros__parameters: {min_score: 7}}", "min_score must be from 0 to 1"),
        ("/**: {ros__parameters: {min_face: large}}", "min_face must be of type int"),
        ("pose: {ros__parameters: {min_face: 60}}", "the pose node has no parameter min_face"),
        (
            "/left/pipeline: {ros__parameters: {min_face: 60}}\n"
            "/right/pipeline: {ros__parameters: {min_face: 30}}",
            "differs between /left/pipeline and /right/pipeline",
        ),
        ("/**: {ros__parameters: {min_face: 60}", "line 1: not valid YAML"),
        ("a: &a [1]\nb: [*a, *a]", "aliases"),
        pytest.param("[" * 200, "nested deeper", id="deep"),
        pytest.param("#" * 2**19, "at most", id="large"),
    ],
)
def test_invalid_parameter_file_is_rejected(parse_settings, text, expected_error):
    with pytest.raises(InputError, match=rf"p\.yaml.*{expected_error}"):
        parse_settings(text)
