"""Feature extraction for the SVMs: oriented-gradient histograms, and the papers' pixel features."""

from functools import cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from face_svm_ros.svm.arrays import Features
from face_svm_ros.svm.compiled import loops
from face_svm_ros.vision.tile import Pixels

CHANNEL_COUNT = 16
"""Twelve gradient orientations, bright ridges, dark ridges, gradient energy and intensity."""

_ORIENTATION_COUNT = 12
_NOISE_FLOOR = 3.0  # The gradient energy below which a cell counts as flat.
_COARSE_CELL_SIZE = 4
_MAX_CELL_SIZE = 7  # The votes of a larger cell overflow 16 bits.


def compute_cell_histograms(images: Pixels, cell_size: int) -> Features:
    """Return the histograms of a grayscale image, of shape (rows, columns, `CHANNEL_COUNT`).

    Leading axes are kept, for a batch of images. Each cell pools over two cell widths, and
    gradients need a border of one pixel, so `n` cells take `(n + 1) * cell_size + 2` pixels.
    """
    *batch_shape, height, width = images.shape
    rows, columns = (height - 2) // cell_size - 1, (width - 2) // cell_size - 1
    if min(rows, columns) < 1 or cell_size > _MAX_CELL_SIZE:
        raise ValueError(f"cannot divide an image of shape {images.shape} with {cell_size=}")
    batch = np.ascontiguousarray(images).reshape(-1, height, width)
    cells = np.empty((len(batch), rows, columns, CHANNEL_COUNT), np.uint8)
    loops.compute_histograms(batch, cell_size, *_build_vote_tables(), _NOISE_FLOOR, cells)
    return cells.reshape(*batch_shape, rows, columns, CHANNEL_COUNT)


def compute_two_scale_histograms(patches: Pixels, cell_size: int, center_size: int) -> Features:
    """Return a row for each patch that describes both the face's detail and the head's outline.

    It holds the histograms of the central `center_size` pixels, then those of the whole patch at
    half resolution.
    """
    count, size, _ = patches.shape
    center, half_size = slice((size - center_size) // 2, (size + center_size) // 2), size // 2
    downsampled = [
        cv2.resize(patch, (half_size, half_size), interpolation=cv2.INTER_AREA) for patch in patches
    ]
    fine = compute_cell_histograms(patches[:, center, center], cell_size)
    coarse = compute_cell_histograms(np.array(downsampled), _COARSE_CELL_SIZE)
    return np.concatenate((fine.reshape(count, -1), coarse.reshape(count, -1)), axis=1)


def compute_sobel_features(patch: Pixels) -> Features:
    """Return the features of Li et al.: the normalized Sobel gradient magnitude."""
    return compute_intensity_features(np.hypot(*cv2.spatialGradient(patch), dtype=np.float32))


def compute_intensity_features(patch: NDArray[Any]) -> Features:
    """Return the flattened pixels, normalized to a mean of 96 and a standard deviation of 32."""
    mean, stddev = (value.item() for value in cv2.meanStdDev(patch))
    gain = 32 / max(stddev, 1)
    return cv2.addWeighted(patch, gain, patch, 0, 96 - gain * mean, dtype=cv2.CV_8U).ravel()


def mirror_cells(cells: NDArray[Any]) -> NDArray[Any]:
    """Return the cell histograms of the horizontally flipped image. Leading axes are kept."""
    channels = np.arange(CHANNEL_COUNT)
    orientations = channels[:_ORIENTATION_COUNT]
    channels[:_ORIENTATION_COUNT] = (_ORIENTATION_COUNT // 2 - orientations) % _ORIENTATION_COUNT
    return cells[..., ::-1, channels]


def rotate_cells(cells: NDArray[Any], quarter_turns: int) -> NDArray[Any]:
    """Return the cells of the image rotated clockwise by `quarter_turns`. Leading axes are kept."""
    channels = np.arange(CHANNEL_COUNT)
    shift = quarter_turns * _ORIENTATION_COUNT // 4
    channels[:_ORIENTATION_COUNT] = np.roll(channels[:_ORIENTATION_COUNT], shift)
    return np.rot90(cells, -quarter_turns, axes=(-3, -2))[..., channels]


@cache
def _build_vote_tables() -> tuple[NDArray[Any], ...]:
    """Return the lookup tables from a pixel's gradient and Laplacian to its packed votes."""
    # Strong gradients are quantized coarsely, so that the table fits in the CPU cache.
    positive_levels = np.concatenate([np.arange(24), np.geomspace(24, 255, 28)])
    levels = np.concatenate([-positive_levels[:0:-1], positive_levels])
    level_indices = np.abs(np.arange(-255, 256)[:, None] - levels).argmin(axis=1).astype(np.int32)

    dy, dx = np.meshgrid(levels, levels, indexing="ij")
    magnitude = _compress_magnitude(np.hypot(dx, dy))
    orientation = np.arctan2(dy, dx) / (2 * np.pi) * _ORIENTATION_COUNT
    half_circle = _ORIENTATION_COUNT / 2
    bin_offset = orientation[..., None] - np.arange(_ORIENTATION_COUNT)
    bin_distance = np.abs((bin_offset + half_circle) % _ORIENTATION_COUNT - half_circle)
    gradient_votes = np.zeros((*magnitude.shape, CHANNEL_COUNT))
    bin_weights = np.maximum(1 - bin_distance, 0)
    gradient_votes[..., :_ORIENTATION_COUNT] = magnitude[..., None] * bin_weights
    gradient_votes[..., 14] = magnitude

    laplacian = np.arange(-1020, 1021)
    ridge_votes = np.zeros((len(laplacian), CHANNEL_COUNT))
    ridge_votes[:, 12] = _compress_magnitude(np.maximum(laplacian, 0)) / 2
    ridge_votes[:, 13] = ridge_votes[::-1, 12]

    offsets = 4 * np.stack([level_indices * len(levels), level_indices])
    return offsets, _pack_votes(gradient_votes), _pack_votes(ridge_votes[:, _ORIENTATION_COUNT:])


def _pack_votes(votes: NDArray[Any]) -> NDArray[Any]:
    """Round the votes, and pack four 16-bit values into each uint64."""
    return np.rint(votes + 1e-6).clip(0, 255).astype(np.uint16).view(np.uint64).ravel()


def _compress_magnitude(magnitude: NDArray[Any]) -> NDArray[Any]:
    """Apply a power law, so that one strong edge does not dominate its cell."""
    return 4 * magnitude**0.7
