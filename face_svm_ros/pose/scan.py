"""The multi-scale sliding-window scan: linear SVMs filter windows, and a kernel SVC ranks them."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from face_svm_ros.svm.arrays import Features, Floats
from face_svm_ros.svm.compiled import loops
from face_svm_ros.svm.kernel_svm import KernelSvm
from face_svm_ros.svm.model_files import stored_as
from face_svm_ros.vision.features import CHANNEL_COUNT, compute_cell_histograms, rotate_cells
from face_svm_ros.vision.head import Head
from face_svm_ros.vision.regions import LEVEL_SCALES, TILE_FACE_HEIGHT, SweepRegion
from face_svm_ros.vision.tile import Pixels, Tile
from face_svm_ros.vision.window import MEAN_ASPECT_RATIO

CELL_SIZE = 4  # In level pixels; also the scan's stride.
SCAN_FACE_HEIGHT = 20  # In level pixels.
WINDOW_CELLS = 7  # Cells per window side. The linear SVMs ignore the outer ring.

_WINDOW_RADIUS = (WINDOW_CELLS + 1) * CELL_SIZE // 2 + 1  # Pixels from the center to the edge.
MAX_RANKED_FRACTION = 0.12  # Of a level's windows; bounds the worst-case cost of an image.


@dataclass
class LinearTemplates:
    """One linear SVM per pose bin, quantized to integers."""

    weights: NDArray[np.int16] = stored_as("weights")  # (pose bins, features)
    bias: NDArray[np.int32] = stored_as("bias")

    def __post_init__(self) -> None:
        self.weights = np.ascontiguousarray(self.weights, np.int16)
        self.bias = np.ascontiguousarray(self.bias, np.int32)
        expected_shape = len(self.bias), (WINDOW_CELLS - 2) ** 2 * CHANNEL_COUNT
        if self.weights.shape != expected_shape:
            raise ValueError(
                f"template weights have shape {self.weights.shape}, expected {expected_shape}"
            )

    def find_accepted_windows(
        self, cells: Features, max_fraction: float = MAX_RANKED_FRACTION
    ) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Return the row and column indices of the best windows that a template scores above 0."""
        rows, columns = (length - WINDOW_CELLS + 1 for length in cells.shape[:2])
        scores = np.empty((rows, columns), np.int32)
        loops.compute_max_template_scores(
            cells.reshape(len(cells), -1), self.weights, self.bias, WINDOW_CELLS - 2, scores
        )
        (indices,) = (scores.ravel() > 0).nonzero()
        max_count = int(max_fraction * scores.size) + 16
        if len(indices) > max_count:
            indices = indices[np.argsort(scores.ravel()[indices], kind="stable")[-max_count:]]
        return np.divmod(indices, columns)


@dataclass
class ScanModel:
    templates: LinearTemplates = stored_as("templates")
    ranker: KernelSvm = stored_as("ranker")
    _models_by_roll: dict[int, "ScanModel"] = field(default_factory=dict, init=False, repr=False)

    def get_rotated_model(self, roll: int) -> "ScanModel":
        """Return the model for faces with `roll` degrees, a multiple of 90.

        A quarter turn only permutes the cells, so all rolls share one feature map.
        """
        if roll not in self._models_by_roll:
            weights = _rotate_weights(self.templates.weights, WINDOW_CELLS - 2, roll)
            projection = _rotate_weights(self.ranker.projection, WINDOW_CELLS, roll)
            self._models_by_roll[roll] = ScanModel(
                replace(self.templates, weights=weights),
                replace(self.ranker, projection=projection),
            )
        return self._models_by_roll[roll]


def _rotate_weights(weights: NDArray[np.int16], side: int, roll: int) -> NDArray[np.int16]:
    cells = weights.reshape(len(weights), side, side, CHANNEL_COUNT)
    return rotate_cells(cells, -roll // 90).reshape(weights.shape)


class PyramidLevel(NamedTuple):
    """The feature map of a region at one scale."""

    tile: Tile  # The region's.
    cells: Features
    x: float  # The image position of the first window's center.
    y: float
    step: float  # Image pixels per level pixel.

    def get_windows(self) -> Features:
        """Return a view of shape (rows, columns, WINDOW_CELLS, WINDOW_CELLS, CHANNEL_COUNT)."""
        rows, columns = (length - WINDOW_CELLS + 1 for length in self.cells.shape[:2])
        strides = self.cells.strides
        shape = rows, columns, WINDOW_CELLS, WINDOW_CELLS, CHANNEL_COUNT
        return np.ndarray(shape, np.uint8, self.cells, strides=strides[:2] + strides)

    def compute_centers(
        self, rows: NDArray[np.intp], columns: NDArray[np.intp]
    ) -> tuple[Floats, Floats]:
        """Return the image x and y of the centers of the windows at `rows` and `columns`."""
        stride = CELL_SIZE * self.step
        return self.x + columns * stride, self.y + rows * stride


def iterate_levels(regions: Iterable[SweepRegion]) -> Iterator[PyramidLevel]:
    for region in regions:
        x, y, width, height = region.area
        for level in region.levels:
            step = region.tile.step * LEVEL_SCALES[level] * TILE_FACE_HEIGHT / SCAN_FACE_HEIGHT
            tile = region.tile.resample(step)
            left, columns = _fit_window_grid(x - tile.x, width, tile.step)
            top, rows = _fit_window_grid(y - tile.y, height, tile.step)
            corner = left - _WINDOW_RADIUS, top - _WINDOW_RADIUS
            pixels = _crop_with_border(tile, *corner, columns, rows)
            first_center = tile.x + left * tile.step, tile.y + top * tile.step
            cells = compute_cell_histograms(pixels, CELL_SIZE)
            yield PyramidLevel(region.tile, cells, *first_center, tile.step)


def scan_level(
    model: ScanModel, level: PyramidLevel, roll: int, max_ranked_fraction: float, threshold: float
) -> list[tuple[Head, float]]:
    """Return the windows that the ranker scores above `threshold`, each with its score."""
    model = model.get_rotated_model(roll)
    rows, columns = model.templates.find_accepted_windows(level.cells, max_ranked_fraction)
    if not len(rows):
        return []
    outputs = model.ranker(level.get_windows()[rows, columns].reshape(len(rows), -1))[:, 0]
    (kept,) = (outputs > threshold).nonzero()
    if not len(kept):
        return []
    height = SCAN_FACE_HEIGHT * level.step
    xs, ys = level.compute_centers(rows[kept], columns[kept])
    return [
        (Head(x, y, height, MEAN_ASPECT_RATIO * height, roll), score)
        for x, y, score in zip(xs.tolist(), ys.tolist(), outputs[kept].tolist(), strict=True)
    ]


def _fit_window_grid(start: float, length: float, step: float) -> tuple[int, int]:
    """Center a row of windows on an interval; return the first center and the pixels needed."""
    stride_count = max(math.ceil(length / step / CELL_SIZE) - 1, 0)
    first_center = round((start + length / 2) / step - stride_count * CELL_SIZE / 2)
    return first_center, stride_count * CELL_SIZE + 2 * _WINDOW_RADIUS


def _crop_with_border(tile: Tile, left: int, top: int, columns: int, rows: int) -> Pixels:
    """Crop a rectangle in tile pixels, replicating the border where it extends outside `tile`."""
    height, width = tile.pixels.shape
    x, y = min(max(left, 0), width - 1), min(max(top, 0), height - 1)
    crop = tile.pixels[y : max(top + rows, y + 1), x : max(left + columns, x + 1)]
    if crop.shape == (rows, columns):
        return crop
    pad_top = min(max(y - top, 0), rows - crop.shape[0])
    pad_left = min(max(x - left, 0), columns - crop.shape[1])
    pad_bottom, pad_right = rows - pad_top - crop.shape[0], columns - pad_left - crop.shape[1]
    return cv2.copyMakeBorder(crop, pad_top, pad_bottom, pad_left, pad_right, cv2.BORDER_REPLICATE)
