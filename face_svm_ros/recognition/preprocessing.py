"""Converts a face crop and its five landmarks to the input tensor of an embedding network."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from face_svm_ros.svm.arrays import Floats
from face_svm_ros.vision.tile import Pixels, Tile

ARCFACE_SIZE = 112
ARCFACE_LANDMARKS = np.array(
    [(38.29, 51.70), (73.53, 51.50), (56.03, 71.74), (41.55, 92.37), (70.73, 92.20)]
)
"""The ArcFace template: eyes, nose tip and mouth corners in a 112x112 image."""

NOISE_FLOOR = 1.5  # Gray levels added to a contrast before dividing by it.
MAX_INPUT_MAGNITUDE = 4.0


def align_face(crop: Tile, landmarks: Floats, template: Floats, size: tuple[int, int]) -> Pixels:
    """Warp `crop` to `size` (width, height), so that `landmarks` (image pixels) fit `template`."""
    matrix = fit_similarity((landmarks - (crop.x, crop.y)) / crop.step - 0.5, template)
    return cv2.warpAffine(crop.pixels, matrix, size, borderMode=cv2.BORDER_REPLICATE)


def fit_similarity(points: Floats, template: Floats) -> Floats:
    """Return the least-squares similarity transform, 2 x 3: a regression in complex numbers."""
    source, target = points @ (1, 1j), template @ (1, 1j)
    centered = source - source.mean()
    factor = np.vdot(centered, target) / np.vdot(centered, centered)
    shift = target.mean() - factor * source.mean()
    return np.array(
        [[factor.real, -factor.imag, shift.real], [factor.imag, factor.real, shift.imag]]
    )


@dataclass(frozen=True)
class ContrastPreprocessor:
    """Produces two channels: the standardized face, and its local-contrast-normalized detail."""

    size: int  # Side of the input, in pixels.
    region: tuple[int, int, int]  # Left, top and side of the input in the ArcFace template.
    inner_face: tuple[slice, slice]  # Rows and columns that never contain background.
    detail_kernel: tuple[int, float]  # Size and sigma of the Gaussian that removes shading.
    contrast_kernel: tuple[int, float]  # Size and sigma of the Gaussian that averages contrast.

    def __call__(self, crop: Tile, landmarks: Floats) -> Floats:
        left, top, side = self.region
        template = (ARCFACE_LANDMARKS - (left, top)) * self.size / side
        return self.normalize_face(align_face(crop, landmarks, template, (self.size, self.size)))

    def normalize_face(self, face: Pixels) -> Floats:
        pixels = face.astype(np.float32)
        mean, deviation = (value.item() for value in cv2.meanStdDev(face[self.inner_face]))
        detail = pixels - _blur_image(pixels, *self.detail_kernel)
        contrast = _blur_image(abs(detail), *self.contrast_kernel)
        channels = [(pixels - mean) / (deviation + NOISE_FLOOR), detail / (contrast + NOISE_FLOOR)]
        return np.array(channels).clip(-MAX_INPUT_MAGNITUDE, MAX_INPUT_MAGNITUDE)


def _blur_image(image: Floats, kernel_size: int, sigma: float) -> Floats:
    return cv2.GaussianBlur(image, (kernel_size, kernel_size), sigma)


def _preprocess_arcface(crop: Tile, landmarks: Floats, scale: float, offset: float) -> Floats:
    face = align_face(crop, landmarks, ARCFACE_LANDMARKS, (ARCFACE_SIZE, ARCFACE_SIZE))
    return np.array([face.astype(np.float32) * scale + offset] * 3)


STUDENT_INPUT = ContrastPreprocessor(96, (8, 16, 96), np.s_[24:84, 24:72], (21, 3.5), (33, 6.0))
"""The input of the networks that `face-svm train --teacher` produces."""

ARCFACE_SCALINGS = {
    "arcface": (1 / 127.5, -1.0),
    "sface": (1.0, 0.0),  # As OpenCV's `FaceRecognizerSF` feeds SFace.
}
"""The scale and offset from gray levels to the input of a third-party embedding."""

PREPROCESSORS: dict[str, Callable[[Tile, Floats], Floats]] = {
    "own96": STUDENT_INPUT,
    # The networks that release 0.2.0 trained.
    "own": ContrastPreprocessor(64, (10, 20, 92), np.s_[14:56, 16:48], (13, 2.5), (17, 4.0)),
    **{
        name: partial(_preprocess_arcface, scale=scale, offset=offset)
        for name, (scale, offset) in ARCFACE_SCALINGS.items()
    },
}
"""Keyed by the name that model files store."""
