"""Data augmentation that simulates a robot's camera: occlusion, lighting, blur and truncation."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from face_svm_ros.vision.head import Head
from face_svm_ros.vision.tile import Pixels, Tile

_GRAY_LEVELS = np.arange(256) / 255
_DEFOCUS_SIGMA_RANGE = 0.012, 0.085  # In face heights.


class Augmenter:
    def __init__(self, backgrounds: Sequence[Pixels], rng: np.random.Generator) -> None:
        self._backgrounds, self._rng = backgrounds, rng
        self._noise_pool = rng.standard_normal((1024, 1024), np.float32)

    def augment_face(self, tile: Tile, head: Head, severity: float = 1.0) -> tuple[Tile, Head]:
        """Return a rescaled, degraded copy. `severity` scales each degradation's probability."""
        rng = self._rng
        source_height = head.height / tile.step
        target_height = 36 * (max(min(1.25 * source_height, 90), 40) / 36) ** rng.random()
        tile = tile.resample(head.height / target_height)
        pixels = tile.pixels.copy()
        x, y = (head.x - tile.x) / tile.step, (head.y - tile.y) / tile.step
        head = Head(x, y, head.height / tile.step, head.width / tile.step, *head[4:])
        draws = rng.random(5) / severity
        if draws[0] < 0.2:
            self._draw_occluder(pixels, head)
        elif draws[0] < 0.26 and abs(head.local_yaw) < 70:
            self._draw_face_mask(pixels, head)
        if draws[1] < 0.25:
            pixels = self._apply_shading(pixels)
        if draws[2] < 0.35 and source_height > 50:
            pixels = self._apply_blur(pixels, head)
        if draws[3] < 0.6:
            pixels = self.randomize_exposure(pixels)
        if draws[4] < 0.2:
            return self._truncate_face(pixels, head), head
        return Tile(pixels), head

    def randomize_exposure(self, pixels: Pixels) -> Pixels:
        """Apply a random gain, gamma and sensor noise."""
        rng = self._rng
        gain = math.exp(-abs(rng.normal(0, 0.55))) * 1.15
        tone_curve = 255 * gain * _GRAY_LEVELS ** math.exp(rng.normal(0, 0.3))
        pixels = cv2.LUT(pixels, tone_curve.clip(0, 255).astype(np.uint8))
        if rng.random() < 0.5 and max(pixels.shape) <= len(self._noise_pool):
            noise = self._sample_crop(self._noise_pool, *pixels.shape)
            noise_sigma = rng.uniform(0.5, 5) * math.sqrt(gain)
            pixels = cv2.addWeighted(pixels, 1, noise, noise_sigma, 0, dtype=cv2.CV_8U)
        return pixels

    def apply_defocus(self, pixels: Pixels, face_height: float) -> Pixels:
        """At the strongest, only the outline and shading of a face of `face_height` remain."""
        sigma = face_height * math.exp(self._rng.uniform(*np.log(_DEFOCUS_SIGMA_RANGE)))
        return cv2.GaussianBlur(pixels, (0, 0), sigma)

    def pad_with_background(self, tile: Tile, head: Head, radius: float) -> Tile:
        """Blend a tight crop into a background, so that no model learns its border as a cue.

        The result extends `radius` head heights from the crop's center.
        """
        height, width = tile.pixels.shape
        pad = max(round(radius * head.height / tile.step - min(height, width) / 2), 1)
        padded = cv2.copyMakeBorder(tile.pixels, pad, pad, pad, pad, cv2.BORDER_REPLICATE)
        mask = np.zeros(padded.shape, np.float32)
        center = (head.x - tile.x) / tile.step + pad, (head.y - tile.y) / tile.step + pad
        size = head.height / tile.step * self._rng.uniform(1.1, 1.4)
        cv2.ellipse(mask, (center, (0.95 * size, 1.1 * size), 0), (1,), -1)
        mask[pad:-pad, pad:-pad] = 1
        alpha = cv2.blur(mask, (max(int(size / 8), 1),) * 2)
        blended = cv2.blendLinear(padded, self._sample_texture(*padded.shape), alpha, 1 - alpha)
        return Tile(blended, tile.x - pad * tile.step, tile.y - pad * tile.step, tile.step)

    def _sample_crop(self, source: Pixels, height: int, width: int) -> Pixels:
        top = int(self._rng.random() * max(source.shape[0] - height, 0))
        left = int(self._rng.random() * max(source.shape[1] - width, 0))
        return source[top : top + height, left : left + width]

    def _sample_texture(self, height: int, width: int) -> Pixels:
        source = self._backgrounds[int(self._rng.integers(len(self._backgrounds)))]
        scale = self._rng.uniform(0.25, 1.2)
        crop = self._sample_crop(source, int(height * scale) + 1, int(width * scale) + 1)
        return cv2.resize(crop, (width, height))

    def _draw_occluder(self, pixels: Pixels, head: Head) -> None:
        """Hide up to half of the face with a textured ellipse or rectangle, in place."""
        rng = self._rng
        angle, distance = rng.uniform(0, 2 * math.pi), rng.uniform(0.25, 0.65) * head.height
        center = head.x + 0.8 * distance * math.cos(angle), head.y + distance * math.sin(angle)
        size = distance * rng.uniform(0.8, 2.0), head.height * rng.uniform(0.4, 1.4)
        rotated_rectangle = center, size, math.degrees(angle)
        mask = np.zeros_like(pixels)
        if rng.random() < 0.5:
            cv2.ellipse(mask, rotated_rectangle, (1,), -1)
        else:
            cv2.fillConvexPoly(mask, cv2.boxPoints(rotated_rectangle).astype(np.int32), (1,))
        cv2.copyTo(self._sample_texture(*pixels.shape), mask, pixels)

    def _draw_face_mask(self, pixels: Pixels, head: Head) -> None:
        """Draw a plain or patterned cloth from the bridge of the nose to the chin, in place."""
        rng = self._rng
        nose_x = 0.35 * math.sin(math.radians(head.local_yaw)) * head.height / head.width
        top = rng.uniform(-0.03, 0.12) + 0.3 * math.sin(math.radians(head.local_pitch))
        xs = np.array([-0.5, nose_x, 0.5, 0.42, 0.2 + nose_x / 2, -0.2 + nose_x / 2, -0.42])
        ys = np.array([top + 0.1, top, top + 0.1, 0.35, 0.52, 0.52, 0.35])
        outline = xs * head.width + 1j * ys * head.height
        outline += 0.015 * head.height * (rng.standard_normal((len(ys), 2)) @ (1, 1j))
        outline = outline * np.exp(-1j * math.radians(head.roll)) + complex(head.x, head.y)
        mask = np.zeros_like(pixels)
        cv2.fillPoly(mask, [np.rint([outline.real, outline.imag]).T.astype(np.int32)], (1,))
        contrast = 0.6 * rng.random() ** 3 + 0.08
        brightness = rng.uniform(0, 50) if rng.random() < 0.3 else rng.uniform(90, 230)
        cloth = cv2.convertScaleAbs(self._sample_texture(*pixels.shape), None, contrast, brightness)
        cv2.copyTo(cloth, mask, pixels)

    def _apply_shading(self, pixels: Pixels) -> Pixels:
        illumination = self._rng.uniform(30, 255, (4, 4)).astype(np.uint8)
        return cv2.multiply(pixels, cv2.resize(illumination, pixels.shape[::-1]), scale=1 / 200)

    def _apply_blur(self, pixels: Pixels, head: Head) -> Pixels:
        """Simulate defocus, or horizontal or vertical motion."""
        rng = self._rng
        if rng.random() < 0.7:
            return self.apply_defocus(pixels, head.height)
        length = int(head.height * rng.uniform(0.04, 0.14)) | 1
        return cv2.blur(pixels, (length, 1) if rng.random() < 0.7 else (1, length))

    def _truncate_face(self, pixels: Pixels, head: Head) -> Tile:
        """Crop one side, as if the face were at the image border."""
        margins = [10 * head.height] * 4
        side = self._rng.integers(4)
        margins[side] = (head.height if side % 2 else head.width) * 0.55 * self._rng.random() ** 1.5
        left, top, right, bottom = margins
        box = head.x - left, head.y - top, left + right, top + bottom
        return Tile.from_image(pixels, box, 1.0)
