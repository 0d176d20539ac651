"""Synthetic video with ground truth: Pointing'04 portraits composited over background images."""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from public_datasets import Portrait

from face_svm_ros import Face
from face_svm_ros.media.images import read_image
from face_svm_ros.vision.tile import Pixels

FPS = 30
_FACE_TO_BOX_HEIGHT_RATIO = 1.48  # Our face height over Pointing'04's box height, at zero pitch.


class PlacedFace(NamedTuple):
    """The ground truth of a face in a frame. Its center (`x`, `y`) and `height` are in pixels."""

    portrait: Portrait
    x: float
    y: float
    height: float
    roll: float = 0.0
    brightness: float = 1.0

    def find_match(self, faces: Iterable[Face]) -> Face | None:
        """Return the nearest of the `faces` that have approximately this position and size."""

        def compute_relative_distance(face: Face) -> float:
            x, y, width, height = face.box
            return math.dist((x + width / 2, y + height / 2), (self.x, self.y)) / self.height

        matches = (
            face
            for face in faces
            if compute_relative_distance(face) < 0.45
            and 0.6 < max(face.box[2:]) / self.height < 1.8
        )
        return min(matches, key=compute_relative_distance, default=None)


class _Sprite(NamedTuple):
    image: Pixels
    alpha: np.ndarray
    face_center: tuple[float, float]
    face_height: float


class SceneRenderer:
    """Composites portraits over backgrounds, and simulates sensor noise."""

    def __init__(
        self, portraits: Sequence[Portrait], backgrounds: Sequence[Pixels], seed: int = 0
    ) -> None:
        self.backgrounds = backgrounds
        self.rng = np.random.default_rng(seed)
        self.sessions = sorted({(portrait.name, portrait.series) for portrait in portraits})
        self._portraits = {
            (portrait.name, portrait.series, portrait.yaw, portrait.pitch): portrait
            for portrait in portraits
        }
        self._noise = np.rint(2.5 * self.rng.standard_normal(1920 * 1080 * 4)).astype(np.int8)

    def sample_background(self) -> Pixels:
        return self.backgrounds[self.rng.integers(len(self.backgrounds))]

    def get_portrait(self, index: int, yaw: float = 0, pitch: float = 0) -> Portrait:
        """Return a portrait at `yaw` and `pitch`, which are multiples of 15 degrees.

        `index` cycles through every subject's first capture session, then through their second.
        """
        cycle, session_index = divmod(2 * index, len(self.sessions))
        name, series = self.sessions[session_index + cycle % 2]
        return self._portraits[name, series, yaw, pitch]

    def compose_frame(self, background: Pixels, placed_faces: Iterable[PlacedFace]) -> Pixels:
        """Return a frame without noise. Later faces occlude earlier ones."""
        image = background.copy()
        for face in placed_faces:
            foreground, alpha, center, source_height = self._get_sprite(face.portrait)
            scale = face.height / source_height
            if scale < 0.7:  # Low-pass filter against aliasing.
                foreground = cv2.GaussianBlur(foreground, (0, 0), 0.35 / scale)
            transform = cv2.getRotationMatrix2D(center, face.roll, scale)
            radius = round(2.2 * face.height)
            left, right = max(int(face.x) - radius, 0), max(int(face.x) + radius, 0)
            top, bottom = max(int(face.y) - radius, 0), max(int(face.y) + radius, 0)
            region = image[top:bottom, left:right]
            if region.size:
                transform[:, 2] += face.x - left - center[0], face.y - top - center[1]
                size = region.shape[1::-1]
                foreground = cv2.warpAffine(foreground, transform, size)
                foreground = cv2.convertScaleAbs(foreground, None, face.brightness)
                alpha = cv2.warpAffine(alpha, transform, size)
                region[:] = cv2.blendLinear(foreground, region, alpha, 1 - alpha)
        return image

    def add_noise(self, image: Pixels) -> Pixels:
        if image.size >= len(self._noise):
            self._noise = np.tile(self._noise, 4)
        start = self.rng.integers(len(self._noise) - image.size)
        noise = self._noise[start : start + image.size].reshape(image.shape)
        return cv2.add(image, noise, dtype=cv2.CV_8U)

    def render_frame(self, background: Pixels, placed_faces: Iterable[PlacedFace]) -> Pixels:
        return self.add_noise(self.compose_frame(background, placed_faces))

    def _get_sprite(self, portrait: Portrait) -> _Sprite:
        frontal_portrait = self._portraits[portrait.name, portrait.series, 0, 0]
        return _load_sprite(portrait, _FACE_TO_BOX_HEIGHT_RATIO * frontal_portrait.box[3])


@lru_cache(256)
def _load_sprite(portrait: Portrait, height: float) -> _Sprite:
    """Read a portrait whose face is `height` pixels tall, and mask its head and shoulders."""
    image = read_image(portrait.path)
    left, top, box_width, box_height = portrait.box
    x, y = left + box_width / 2, top + box_height - height / 2
    head_x = x - 0.2 * height * math.sin(math.radians(portrait.yaw))
    mask = np.zeros(image.shape[:2], np.float32)
    cv2.ellipse(mask, ((head_x, y - 0.08 * height), (1.35 * height, 1.55 * height), 0), 1, -1)
    cv2.ellipse(mask, ((head_x, y + 1.3 * height), (2.2 * height, 1.7 * height), 0), 1, -1)
    mask[-5:] = mask[:5] = 0
    return _Sprite(image, cv2.blur(mask, (9, 9)), (x, y), height)


def draw_hand(image: Pixels, x: float, y: float, size: float) -> None:
    """Draw a palm and four fingers, about `size` pixels tall."""
    skin_color, outline_color = (110, 135, 185), (60, 75, 115)
    for finger_index in range(4):
        center = x + (finger_index - 1.5) * 0.16 * size, y - 0.25 * size
        ellipse = center, (0.17 * size, 0.7 * size), 0
        cv2.ellipse(image, ellipse, skin_color, -1)
        cv2.ellipse(image, ellipse, outline_color, 1)
    cv2.ellipse(image, ((x, y + 0.2 * size), (0.68 * size, 0.8 * size), 0), skin_color, -1)


def create_panorama(backgrounds: Sequence[Pixels]) -> Pixels:
    return np.hstack(backgrounds[:4])
