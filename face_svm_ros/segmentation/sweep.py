"""Schedules the sweep: a scan of the whole image for new faces, spread over several frames."""

import itertools
import math
from dataclasses import dataclass

import cv2
import numpy as np

from face_svm_ros.results import Box
from face_svm_ros.segmentation.cues import (
    compute_motion_mask,
    compute_skin_mask,
    create_thumbnail,
    mask_out_person,
)
from face_svm_ros.segmentation.regions import create_sweep_region, iterate_octave_steps
from face_svm_ros.segmentation.settings import SegmentationSettings
from face_svm_ros.vision.head import Head
from face_svm_ros.vision.regions import LEVEL_SCALES, TILE_FACE_HEIGHT, SweepRegion
from face_svm_ros.vision.tile import Pixels

_THUMBNAIL_FACE_HEIGHT = 5  # The height of the smallest face, in thumbnail pixels.
_MIN_MOTION_AREA = 0.12  # As a fraction of a face's area.
_REFRESH_SWEEP_COUNT = 8  # After this many sweeps, a block is scanned even without motion.


@dataclass(eq=False)
class _Block:
    """The unit of scheduling: a rectangle of the thumbnail, at some levels of one octave."""

    step: float
    levels: tuple[int, ...]
    rows: slice
    columns: slice
    reference: Pixels  # Its thumbnail pixels at the last scan.
    last_scan_frame: int = 0
    next_refresh_frame: int = 0  # From this frame on, all of it is due regardless of motion.


class SweepScheduler:
    """Visits every block once in `sweep_frames` frames, with about equal cost per frame.

    It is constructed from a frame that got a full scan.
    """

    def __init__(self, image: Pixels, settings: SegmentationSettings) -> None:
        self.settings = settings
        self._frame_index = 0
        gray, _ = self._create_thumbnails(image)
        height, width = image.shape[:2]
        self._strides = width / gray.shape[1], height / gray.shape[0]
        steps = list(iterate_octave_steps(width, height, settings.min_face))
        self._blocks = _partition_into_blocks(gray, steps, settings.sweep_frames)
        self._schedule: list[list[_Block]] = [[] for _ in range(settings.sweep_frames)]
        for index, block in enumerate(self._blocks):
            min(self._schedule, key=lambda slot: sum(map(_estimate_cost, slot))).append(block)
            block.next_refresh_frame = (index % _REFRESH_SWEEP_COUNT) * settings.sweep_frames

    def select_regions(self, image: Pixels, tracked_heads: list[Head]) -> list[SweepRegion]:
        """Advance by one frame, and return the regions of `image` to scan."""
        self._frame_index += 1
        gray, color = self._create_thumbnails(image)
        skin = compute_skin_mask(color) if color is not None and self.settings.skin_only else None
        refresh_interval = _REFRESH_SWEEP_COUNT * len(self._schedule)
        due: list[tuple[_Block, Box]] = []
        for block in self._schedule[self._frame_index % len(self._schedule)]:
            if self._frame_index >= block.next_refresh_frame or not self.settings.use_motion:
                block.next_refresh_frame = self._frame_index + refresh_interval
                due.append((block, (0, 0, block.reference.shape[1], block.reference.shape[0])))
            elif motion_box := self._find_motion(block, gray, tracked_heads, skin):
                due.append((block, motion_box))
        if not due and color is not None and self.settings.use_skin:
            due = self._find_moving_skin(gray, compute_skin_mask(color), tracked_heads)
        for block, _ in due:
            block.reference = gray[block.rows, block.columns]
            block.last_scan_frame = self._frame_index
        return [self._create_region(block, box, image) for block, box in due]

    def _create_thumbnails(self, image: Pixels) -> tuple[Pixels, Pixels | None]:
        """Return a grayscale thumbnail and, if `image` is BGR, a color one."""
        thumbnail = create_thumbnail(image, self.settings.min_face / _THUMBNAIL_FACE_HEIGHT)
        if thumbnail.ndim == 2:
            return thumbnail, None
        return cv2.cvtColor(thumbnail, cv2.COLOR_BGR2GRAY), thumbnail

    def _find_motion(
        self, block: _Block, gray: Pixels, tracked_heads: list[Head], skin: Pixels | None = None
    ) -> Box | None:
        """Return the box in `block` that bounds motion outside `tracked_heads` and on `skin`."""
        mask = compute_motion_mask(block.reference, gray[block.rows, block.columns])
        if skin is not None:
            mask &= skin[block.rows, block.columns]
        stride_x, stride_y = self._strides
        face_height = block.step * TILE_FACE_HEIGHT / stride_y
        for x, y, height, *_ in tracked_heads:
            center = x / stride_x - block.columns.start, y / stride_y - block.rows.start
            # The chest is still scanned, since a child may be held in front of it.
            mask_out_person(mask, *center, height / stride_y, include_chest=False)
        if cv2.countNonZero(mask) < min(_MIN_MOTION_AREA * face_height**2, mask.size / 4):
            return None
        x, y, width, height = cv2.boundingRect(mask)
        margin = 0.4 * face_height  # The center of a disoccluded face can lie outside the motion.
        left, top = max(x - margin, 0), max(y - margin, 0)
        right, bottom = min(x + width + margin, mask.shape[1]), min(y + height + margin, len(mask))
        return left, top, right - left, bottom - top

    def _find_moving_skin(
        self, gray: Pixels, skin: Pixels, tracked_heads: list[Head]
    ) -> list[tuple[_Block, Box]]:
        """Return at most one block with moving untracked skin, to scan early in an idle frame."""
        stride_x, stride_y = self._strides
        for x, y, height, *_ in tracked_heads:
            center = x / stride_x, y / stride_y
            mask_out_person(skin, *center, 1.25 * height / stride_y, include_chest=True)
        eligible = [
            block
            for block in self._blocks
            if 2 * (self._frame_index - block.last_scan_frame) >= len(self._schedule)
        ]
        eligible.sort(key=lambda block: -cv2.countNonZero(skin[block.rows, block.columns]))
        for block in eligible[:3]:
            has_moving_skin = self._find_motion(block, gray, [], skin)
            if has_moving_skin and (motion_box := self._find_motion(block, gray, tracked_heads)):
                return [(block, motion_box)]
        return []

    def _create_region(self, block: _Block, box: Box, image: Pixels) -> SweepRegion:
        """`box` is in thumbnail pixels, relative to `block`."""
        x, y, width, height = box
        stride_x, stride_y = self._strides
        x, y = x + block.columns.start, y + block.rows.start
        area = x * stride_x, y * stride_y, width * stride_x, height * stride_y
        return create_sweep_region(image, area, block.step, block.levels)


def _compute_window_density(step: float, levels: tuple[int, ...]) -> float:
    """Return a value proportional to the number of scan windows per unit of image area."""
    return sum((step * LEVEL_SCALES[level]) ** -2 for level in levels)


def _estimate_cost(block: _Block) -> float:
    return block.reference.size * _compute_window_density(block.step, block.levels)


def _partition_into_blocks(gray: Pixels, steps: list[float], frame_count: int) -> list[_Block]:
    """Return roughly square blocks that each cost about 1 / `frame_count`, by descending cost.

    The finest octave is most of the cost. It is split by level first, which gives larger blocks
    and so less overhead for margins.
    """
    all_levels = tuple(range(len(LEVEL_SCALES)))
    layers: list[tuple[float, tuple[int, ...]]]
    layers = [(step, (level,)) for step in steps[:1] for level in all_levels]
    layers += [(step, all_levels) for step in steps[1:]]
    total_density = sum(itertools.starmap(_compute_window_density, layers))
    height, width = gray.shape
    blocks = []
    for step, levels in layers:
        density = _compute_window_density(step, levels)
        block_count = max(round(frame_count * density / total_density), 1)
        row_count = min(max(int(math.sqrt(block_count)), 1), height)
        column_count = min(math.ceil(block_count / row_count), width)
        grid = itertools.product(_split_range(height, row_count), _split_range(width, column_count))
        for rows, columns in grid:
            blocks.append(_Block(step, levels, rows, columns, gray[rows, columns]))
    return sorted(blocks, key=_estimate_cost, reverse=True)


def _split_range(length: int, slice_count: int) -> list[slice]:
    edges = np.linspace(0, length, slice_count + 1).round().astype(int).tolist()
    return list(itertools.starmap(slice, itertools.pairwise(edges)))
