"""Grayscale image regions with their position and scale in the source image."""

import math
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from face_svm_ros.results import Box
from face_svm_ros.vision.head import Head, compute_cos_sin

Pixels = NDArray[Any]
"""A uint8 image of rows x columns, with a third axis for BGR color."""

MAX_CROP_FACE_HEIGHT = 96
"""A crop of a taller face is downscaled to this face height, in pixels."""

_MAX_SAMPLING_STRIDE = 1.7  # Bilinear sampling aliases at larger strides.


@dataclass(slots=True)
class Tile:
    pixels: Pixels
    x: float = 0.0  # The image position of the top-left corner.
    y: float = 0.0
    step: float = 1.0  # Image pixels per tile pixel.
    _half_resolution: "Tile | None" = field(default=None, init=False, repr=False, compare=False)

    @classmethod
    def from_image(cls, image: Pixels, box: Box, step: float) -> "Tile":
        """Crop a BGR or grayscale `image` to `box`, in grayscale and downscaled by `step`."""
        rows, columns = image.shape[:2]
        left = min(max(int(box[0]), 0), columns - 1)
        top = min(max(int(box[1]), 0), rows - 1)
        right = max(math.ceil(box[0] + box[2]), left + 1)
        bottom = max(math.ceil(box[1] + box[3]), top + 1)
        pixels = image[top:bottom, left:right]
        if pixels.ndim == 3:
            pixels = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)
        return cls(pixels, left, top).resample(step)

    @classmethod
    def from_head(cls, image: Pixels, head: Head, radius: float) -> "Tile":
        """Crop the square that extends `radius` image pixels each way from `head`'s center."""
        box = head.x - radius, head.y - radius, 2 * radius, 2 * radius
        return cls.from_image(image, box, max(1.0, head.height / MAX_CROP_FACE_HEIGHT))

    def crop(self, box: Box) -> "Tile":
        """Return a view of the part inside `box`, which is in image pixels."""
        x, y, width, height = box
        corner = (x - self.x) / self.step, (y - self.y) / self.step
        view = Tile.from_image(self.pixels, (*corner, width / self.step, height / self.step), 1.0)
        return Tile(
            view.pixels, self.x + view.x * self.step, self.y + view.y * self.step, self.step
        )

    def resample(self, step: float) -> "Tile":
        """Return the same area at `step` image pixels per tile pixel."""
        tile = self
        while step >= 2 * tile.step and min(tile.pixels.shape) > 1:
            tile = tile.downsample_by_two()
        if step == tile.step or min(tile.pixels.shape) * tile.step < step:
            return tile
        scale = tile.step / step
        return Tile(cv2.resize(tile.pixels, None, fx=scale, fy=scale), tile.x, tile.y, step)

    def downsample_by_two(self) -> "Tile":
        """Return the next pyramid octave, which is cached."""
        if self._half_resolution is None:
            rows, columns = self.pixels.shape
            even_sized = self.pixels[: rows & ~1, : columns & ~1]
            pixels = cv2.resize(even_sized, (columns // 2, rows // 2), interpolation=cv2.INTER_AREA)
            self._half_resolution = Tile(pixels, self.x, self.y, 2 * self.step)
        return self._half_resolution

    def extract_patch(self, head: Head, size: int, span: float, mirrored: bool = False) -> Pixels:
        """Warp the square of `span` head heights around `head` to `size` pixels, undoing roll."""
        stride = head.height * span / size
        tile = self
        while stride > _MAX_SAMPLING_STRIDE * tile.step and min(tile.pixels.shape) > 1:
            tile = tile.downsample_by_two()
        stride /= tile.step
        cos, sin = compute_cos_sin(head.roll)
        stride_x = -stride if mirrored else stride
        xx, xy, yx, yy = stride_x * cos, stride * sin, -stride_x * sin, stride * cos
        center = (size - 1) / 2
        x = (head.x - tile.x) / tile.step - 0.5 - center * (xx + xy)
        y = (head.y - tile.y) / tile.step - 0.5 - center * (yx + yy)
        return cv2.warpAffine(
            tile.pixels,
            np.array(((xx, xy, x), (yx, yy, y))),
            (size, size),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
