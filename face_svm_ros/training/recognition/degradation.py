"""Simulates low-quality cameras and harsh lighting, which raise impostors' similarity."""

import math
from typing import Any, NamedTuple

import cv2
import numpy as np

from face_svm_ros.recognition.face_crop import FaceCrop
from face_svm_ros.recognition.quality import MATCH_LIMITS
from face_svm_ros.svm.arrays import Floats
from face_svm_ros.vision.head import compute_cos_sin
from face_svm_ros.vision.tile import MAX_CROP_FACE_HEIGHT, Tile


class CameraDegradation(NamedTuple):
    """Degrades a face crop without moving the face. The defaults have no effect."""

    face_height: float = MAX_CROP_FACE_HEIGHT  # Pixels.
    shadow_strength: float = 0.0  # The fraction of light that one side of the face loses.
    shadow_direction: float = 0.0  # Of that side, in degrees.
    shadow_sharpness: float = 10.0  # The slope of the shadow's edge, per head height.
    blur_sigmas: tuple[float, float] = (0.01, 0.01)  # Pixels, in x and y.
    gain: float = 1.0
    gamma: float = 1.0
    noise_sigma: float = 0.0  # Gray levels.
    smoothing: float = 0.0  # Gray levels: the color sigma of a bilateral denoising filter.
    sharpening: float = 0.0  # The amount of an unsharp mask.
    jpeg_quality: int = 100

    @classmethod
    def sample(cls, rng: np.random.Generator) -> "CameraDegradation":
        """Return a random combination, with two or three effects on average."""
        effects = {
            "face_height": rng.uniform(MATCH_LIMITS.min_height, MAX_CROP_FACE_HEIGHT),
            "shadow_strength": rng.uniform(0.3, 0.9),
            "blur_sigmas": tuple(rng.uniform(0.6, 1.5) * np.exp(rng.normal(0, 0.3, 2))),
            "gain": math.exp(rng.uniform(-2.2, 0.7)),
            "gamma": math.exp(rng.normal(0, 0.45)),
            "noise_sigma": rng.uniform(1, 5),
            "smoothing": rng.uniform(5, 30),
            "sharpening": rng.uniform(0.5, 2.5),
            "jpeg_quality": int(rng.integers(20, 80)),
        }
        enabled: dict[str, Any] = {
            name: value for name, value in effects.items() if rng.random() < 0.3
        }
        return cls(
            shadow_direction=rng.uniform(0, 360), shadow_sharpness=3 * 10 ** rng.random(), **enabled
        )

    def apply(self, face: FaceCrop, rng: np.random.Generator) -> FaceCrop:
        crop, head = face
        crop = crop.resample(max(head.height / self.face_height, crop.step))
        intensity = crop.pixels * self._compute_illumination(FaceCrop(crop, head)) / 255
        sigma_x, sigma_y = self.blur_sigmas
        intensity = cv2.GaussianBlur(intensity, (0, 0), sigma_x, sigmaY=sigma_y)
        noise = rng.normal(0, self.noise_sigma, intensity.shape)
        levels = 255 * self.gain * intensity**self.gamma + noise
        if self.smoothing:
            levels = cv2.bilateralFilter(levels.astype(np.float32), 5, self.smoothing, 3)
        levels += self.sharpening * (levels - cv2.GaussianBlur(levels, (0, 0), 1))
        pixels = np.rint(levels).clip(0, 255).astype(np.uint8)
        if self.jpeg_quality < 100:
            encoded = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, self.jpeg_quality])[1]
            pixels = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE))
        return FaceCrop(Tile(pixels, crop.x, crop.y, crop.step), head)

    def _compute_illumination(self, face: FaceCrop) -> Floats:
        crop, head = face
        height, width = crop.pixels.shape
        dx = (crop.x + crop.step * np.arange(width, dtype=np.float32) - head.x) / head.height
        dy = (crop.y + crop.step * np.arange(height, dtype=np.float32) - head.y) / head.height
        cos, sin = compute_cos_sin(self.shadow_direction)
        edge_profile = np.tanh(self.shadow_sharpness * (cos * dx + sin * dy[:, None]))
        return 1 - self.shadow_strength * (1 + edge_profile) / 2


def degrade_face(face: FaceCrop, rng: np.random.Generator) -> FaceCrop:
    return CameraDegradation.sample(rng).apply(face, rng)
