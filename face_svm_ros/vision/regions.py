"""Scan regions and their pyramid scales, and the face crop for recognition."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from face_svm_ros.results import Box
from face_svm_ros.vision.head import Head
from face_svm_ros.vision.tile import Pixels, Tile
from face_svm_ros.vision.window import MEAN_ASPECT_RATIO

TILE_FACE_HEIGHT = 40
"""The minimum face height that a tile is scanned for, in tile pixels. The maximum is twice this."""

LEVEL_SCALES = tuple(2 ** ((level + 0.4) / 3) for level in range(3))
"""The face height of each pyramid level in an octave, as a multiple of `TILE_FACE_HEIGHT`.

Each level also detects faces that are 1/8 smaller or larger.
"""

FACE_CROP_RADIUS = 0.9
"""Half the side of the crop for recognition, in head heights."""


@dataclass(frozen=True, slots=True)
class SweepRegion:
    """A tile to scan for faces within one octave of sizes."""

    tile: Tile
    area: Box  # Where face centers may lie, in image pixels. The rest of the tile is margin.
    levels: tuple[int, ...] = (0, 1, 2)  # Indices into `LEVEL_SCALES`.


def crop_face(image: Pixels, head: Head) -> Tile:
    """Return the crop that recognition takes as input."""
    return Tile.from_head(image, head, FACE_CROP_RADIUS * head.height)


def iterate_windows(region: SweepRegion, stride: float) -> Iterator[Head]:
    """Yield upright sliding windows at each level of `region`, `stride` head heights apart."""
    x, y, width, height = region.area
    for level in region.levels:
        size = region.tile.step * LEVEL_SCALES[level] * TILE_FACE_HEIGHT
        x_offsets, y_offsets = (
            np.arange(size * stride / 2, length, size * stride) for length in (width, height)
        )
        for dy, dx in itertools.product(y_offsets.tolist(), x_offsets.tolist()):
            yield Head(x + dx, y + dy, size, MEAN_ASPECT_RATIO * size)
