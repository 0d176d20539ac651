"""Divides an image into the tiles that the pose stage scans."""

from collections.abc import Iterator

import numpy as np

from face_svm_ros.errors import InputError
from face_svm_ros.results import Box
from face_svm_ros.segmentation.settings import SegmentationSettings
from face_svm_ros.stage_data import FrameInfo, Regions
from face_svm_ros.vision.frame_clock import NOMINAL_INTERVAL_S
from face_svm_ros.vision.regions import LEVEL_SCALES, TILE_FACE_HEIGHT, SweepRegion
from face_svm_ros.vision.tile import Pixels, Tile

MAX_SCANNED_PIXELS = 130_000_000
_REGION_MARGIN = 0.8  # In head heights: fits the windows of a face centered on the area's edge.


def validate_image(image: Pixels) -> None:
    if not isinstance(image, np.ndarray):
        raise InputError(f"an image must be a NumPy array, got {type(image).__name__}")
    if (
        image.dtype != np.uint8
        or image.size == 0
        or image.ndim < 2
        or image.shape[2:] not in {(), (3,)}
    ):
        raise InputError(
            "an image must be uint8, rows x columns (gray) or rows x columns x 3 (BGR), and not "
            f"empty; got {image.dtype} of shape {image.shape}"
        )


def iterate_octave_steps(width: int, height: int, min_face: int) -> Iterator[float]:
    """Yield the `Tile.step` of each pyramid octave whose faces fit in the image."""
    step = min_face / TILE_FACE_HEIGHT
    if width * height > MAX_SCANNED_PIXELS * step**2:
        raise InputError(f"a min_face of {min_face} is too small for {width}x{height} pixels")
    while TILE_FACE_HEIGHT * step <= 1.2 * min(width, height):
        yield step
        step *= 2


def create_sweep_region(
    image: Pixels, area: Box, step: float, levels: tuple[int, ...]
) -> SweepRegion:
    x, y, width, height = area
    margin = _REGION_MARGIN * TILE_FACE_HEIGHT * LEVEL_SCALES[max(levels)] * step
    box = x - margin, y - margin, width + 2 * margin, height + 2 * margin
    return SweepRegion(Tile.from_image(image, box, step), area, levels)


def create_full_scan_regions(image: Pixels, min_face: int) -> list[SweepRegion]:
    """Return one region per octave, each covering the whole image."""
    height, width = image.shape[:2]
    area = 0.0, 0.0, float(width), float(height)
    full_resolution = Tile.from_image(image, area, 1.0)
    steps = iterate_octave_steps(width, height, min_face)
    return [SweepRegion(full_resolution.resample(step), area) for step in steps]


def create_still_image_regions(image: Pixels, settings: SegmentationSettings) -> Regions:
    validate_image(image)
    height, width = image.shape[:2]
    frame = FrameInfo(
        0.0, NOMINAL_INTERVAL_S, width, height, reset=True, is_still_image=True, is_full_scan=True
    )
    return Regions(frame, create_full_scan_regions(image, settings.min_face), [])
