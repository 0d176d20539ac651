"""Saving, loading and locating model files."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from face_svm_ros.detection.model import DetectorModel
from face_svm_ros.errors import InputError
from face_svm_ros.pose.cascade import PoseModel
from face_svm_ros.pose.scan import ScanModel
from face_svm_ros.svm.model_files import (
    SHIPPED_MODEL_DIRECTORY,
    find_model_path,
    load_model,
    save_model,
)

SCAN_MODEL_PATH = SHIPPED_MODEL_DIRECTORY / "scan.npz"


@pytest.mark.parametrize(
    ("model_class", "file_name"), [(PoseModel, "pose.npz"), (DetectorModel, "detector.npz")]
)
def test_load_and_save_preserve_all_arrays(tmp_path, model_class, file_name):
    shipped_path = SHIPPED_MODEL_DIRECTORY / file_name
    save_model(load_model(model_class, shipped_path), tmp_path / file_name)
    with np.load(shipped_path) as shipped, np.load(tmp_path / file_name) as saved:
        assert shipped.files == saved.files
        for key in set(shipped.files) - {"format_version"}:
            np.testing.assert_array_equal(saved[key], shipped[key])


def test_shipped_models_total_at_most_15_mb():
    assert 0 < sum(path.stat().st_size for path in SHIPPED_MODEL_DIRECTORY.iterdir()) <= 15e6


@settings(derandomize=True, max_examples=30, deadline=None, database=None)
@given(st.floats(0, 0.999), st.booleans())
def test_corrupt_file_loads_intact_or_raises_error_with_its_path(
    tmp_path_factory, relative_offset, is_truncated
):
    contents = bytearray(SCAN_MODEL_PATH.read_bytes())
    offset = int(relative_offset * len(contents))
    contents[offset] ^= 0xFF
    path = tmp_path_factory.mktemp("corrupt") / "scan.npz"
    path.write_bytes(contents[:offset] if is_truncated else contents)
    try:
        model = load_model(ScanModel, path)
    except InputError as error:
        assert str(path) in str(error)
    else:
        expected = load_model(ScanModel, SCAN_MODEL_PATH)
        np.testing.assert_array_equal(model.ranker.projection, expected.ranker.projection)


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"format_version": 4}, "format_version is 4"),
        ({"ranker.bias": np.zeros(3)}, "inconsistent shapes"),
        ({"ranker.bias": np.array([print], object)}, "pickle"),
    ],
)
def test_invalid_model_is_rejected(tmp_path, overrides, expected_message):
    with np.load(SCAN_MODEL_PATH) as arrays:
        np.savez(tmp_path / "scan.npz", **{**arrays, **overrides})
    with pytest.raises(InputError, match=expected_message):
        load_model(ScanModel, tmp_path / "scan.npz")


def test_directory_without_models_is_rejected(tmp_path):
    with pytest.raises(InputError, match="not a directory that contains models"):
        find_model_path(tmp_path, "scan")
