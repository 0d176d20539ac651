"""Histograms of oriented gradients."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from face_svm_ros.vision.features import compute_cell_histograms, mirror_cells, rotate_cells


@settings(derandomize=True, max_examples=30, deadline=None, database=None)
@given(st.integers(0, 2**32 - 1), st.integers(2, 7), st.integers(2, 9), st.integers(2, 9))
def test_mirrored_image_has_mirrored_features(seed, cell_size, row_count, column_count):
    shape = row_count * cell_size + 2, column_count * cell_size + 2
    noise = np.random.default_rng(seed).integers(0, 256, shape, np.uint8)
    image = cv2.GaussianBlur(noise, (0, 0), 1)
    actual = compute_cell_histograms(image[:, ::-1], cell_size).astype(int)
    expected = mirror_cells(compute_cell_histograms(image, cell_size))
    assert np.abs(actual - expected).max() <= 1


def test_edge_maximizes_the_bin_of_its_gradient_direction():
    image = np.zeros((18, 18), np.uint8)
    image[9:] = 200
    assert compute_cell_histograms(image, 4)[1, 1, :12].argmax() == 3  # The gradient points down.
    assert compute_cell_histograms(image.T, 4)[1, 1, :12].argmax() == 0


@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
def test_rotated_cells_match_the_cells_of_the_rotated_image(quarter_turns):
    image = np.random.default_rng(quarter_turns).integers(0, 256, (42, 58), np.uint8)
    expected = compute_cell_histograms(np.rot90(image, -quarter_turns), 4)
    actual = rotate_cells(compute_cell_histograms(image, 4), quarter_turns)
    np.testing.assert_allclose(actual.astype(int), expected.astype(int), atol=1)
