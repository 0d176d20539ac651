"""A contact sheet of the masked frames that are most likely to show a missed face."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

import cv2
import numpy as np

from face_svm_ros.anonymization.masks import MaskedImage
from face_svm_ros.media.drawing import draw_box
from face_svm_ros.vision.tile import Pixels

_MAX_THUMBNAILS, _COLUMN_COUNT = 24, 4
_CELL_WIDTH, _CELL_HEIGHT = 480, 360
_MAX_CAPTION_LENGTH = 48
_SUSPECT_COLOR, _CAPTION_COLOR = (0, 160, 255), (230, 230, 230)
_BACKGROUND_LEVEL = 64


class Thumbnail(NamedTuple):
    risk: float
    pixels: Pixels


class ThumbnailSelector:
    """Retains the images with the highest risk, and at most one of each group."""

    def __init__(self) -> None:
        self._thumbnails: dict[Hashable, Thumbnail] = {}

    def add_image(self, image: MaskedImage, caption: str, group: Hashable) -> None:
        risk, thumbnails = image.suspect.score if image.suspect else 0.0, self._thumbnails
        evicted = group
        if group not in thumbnails and len(thumbnails) == _MAX_THUMBNAILS:
            evicted = min(thumbnails, key=lambda key: thumbnails[key].risk)
        if evicted not in thumbnails or risk > thumbnails[evicted].risk:
            thumbnails.pop(evicted, None)
            thumbnails[group] = Thumbnail(risk, _render_thumbnail(image, caption))

    def add_frame(self, image: MaskedImage, stream: str, index: int, time_s: float) -> None:
        """Group a stream's frames by second, because consecutive frames are nearly identical."""
        self.add_image(image, f"{stream} frame {index}, {time_s:.1f} s", (stream, int(time_s)))

    def list_thumbnails(self) -> list[Thumbnail]:
        return list(self._thumbnails.values())


def render_contact_sheet(thumbnails: Iterable[Thumbnail]) -> Pixels | None:
    """Return a grid by descending risk, or None if `thumbnails` is empty."""
    ranked = sorted(thumbnails, key=lambda thumbnail: -thumbnail.risk)[:_MAX_THUMBNAILS]
    if not ranked:
        return None
    cells = [thumbnail.pixels for thumbnail in ranked]
    column_count = min(len(cells), _COLUMN_COUNT)
    cells += [np.full_like(cells[0], _BACKGROUND_LEVEL)] * (-len(cells) % column_count)
    starts = range(0, len(cells), column_count)
    return np.vstack([np.hstack(cells[start : start + column_count]) for start in starts])


def _render_thumbnail(image: MaskedImage, caption: str) -> Pixels:
    height, width = image.mask.shape
    scale = min(_CELL_WIDTH / width, _CELL_HEIGHT / height)
    size = max(int(scale * width), 1), max(int(scale * height), 1)
    resized = cv2.resize(image.render_image(), size, interpolation=cv2.INTER_AREA)
    cell = np.full((_CELL_HEIGHT, _CELL_WIDTH, 3), _BACKGROUND_LEVEL, np.uint8)
    cell[: size[1], : size[0]] = np.atleast_3d(resized)
    if image.suspect:
        x, y, box_width, box_height = (scale * value for value in image.suspect.head.to_box())
        draw_box(cell, (x, y, box_width, box_height), _SUSPECT_COLOR)
    cell_box = 0, 0, _CELL_WIDTH - 1, _CELL_HEIGHT - 1
    draw_box(cell, cell_box, _CAPTION_COLOR, caption[-_MAX_CAPTION_LENGTH:], below=True)
    return cell
