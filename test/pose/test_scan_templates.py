"""The scan's linear SVMs."""

import cv2
import numpy as np

from face_svm_ros.pose.scan import CELL_SIZE, PyramidLevel, ScanModel
from face_svm_ros.svm.model_files import SHIPPED_MODEL_DIRECTORY, load_model
from face_svm_ros.vision.features import compute_cell_histograms


def test_accepted_windows_match_matrix_product_reference():
    templates = load_model(ScanModel, SHIPPED_MODEL_DIRECTORY / "scan.npz").templates
    noise = np.random.default_rng(0).integers(0, 256, (120, 160), np.uint8)
    cells = compute_cell_histograms(cv2.GaussianBlur(noise, (0, 0), 1), CELL_SIZE)
    inner_cells = PyramidLevel(None, cells, 0, 0, 1).get_windows()[:, :, 1:-1, 1:-1]
    features = inner_cells.reshape(*inner_cells.shape[:2], -1).astype(int)
    scores = (features @ templates.weights.T + templates.bias).max(axis=2)
    threshold = int(np.quantile(scores, 0.95))
    templates.bias -= threshold
    expected = np.nonzero(scores > threshold)
    np.testing.assert_array_equal(templates.find_accepted_windows(cells), expected)
