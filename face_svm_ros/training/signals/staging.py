"""Stages what no public video shows: prints that are waved, tilted and bent, and moving eyes."""

import math
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from face_svm_ros.recognition.face_crop import FaceCrop
from face_svm_ros.signals.parts import PUPILS, Points
from face_svm_ros.svm.arrays import Floats
from face_svm_ros.training.signals.augmentation import apply_motion_blur
from face_svm_ros.vision.head import Head
from face_svm_ros.vision.landmarks import compute_head_transform
from face_svm_ros.vision.tile import Pixels, Tile

_HARMONIC_COUNT = 3
_FREQUENCY_RANGE_HZ = 0.15, 1.6
# The standard deviation of each motion at a strength of 1. Lengths are in head heights.
_MOTION_SIGMAS = {
    "x": 0.3,
    "y": 0.2,
    "log_scale": 0.07,
    "roll": 0.12,  # Radians, like both tilts.
    "tilt_x": 0.35,
    "tilt_y": 0.3,
    "curvature": 0.7,
    "bend_direction": 0.3,
    "glare_position": 0.7,
}
_CAMERA_DISTANCE = 3.0  # Head heights.
_IRIS_RADIUS = 0.2  # In eye widths.


@dataclass(frozen=True)
class HandheldMotion:
    """A random, smooth motion of a sheet of paper in front of a camera."""

    amplitudes: Floats  # (motions, harmonics), like the next two.
    frequencies_hz: Floats
    phases: Floats
    bend_direction: float  # Radians.
    exposure_s: float
    glare_level: float  # Gray levels.

    @classmethod
    def sample(cls, rng: np.random.Generator, strength: float) -> Self:
        shape = len(_MOTION_SIGMAS), _HARMONIC_COUNT
        log_low, log_high = map(math.log, _FREQUENCY_RANGE_HZ)
        frequencies_hz = np.exp(rng.uniform(log_low, log_high, shape))
        sigmas = strength * np.array([*_MOTION_SIGMAS.values()])[:, None]
        amplitudes = (
            sigmas * rng.uniform(0.4, 1.4, shape) / np.maximum(2 * frequencies_hz, 1) ** 0.5
        )
        phases, bend_direction = rng.uniform(0, math.tau, shape), rng.uniform(0, math.pi)
        glare_level = strength * max(rng.uniform(-80, 80), 0)
        return cls(
            amplitudes,
            frequencies_hz,
            phases,
            bend_direction,
            rng.uniform(0.005, 0.033),
            glare_level,
        )

    def get_position(self, time_s: float) -> complex:
        """Return the face's displacement in head heights."""
        state = self._get_state(time_s)
        return complex(state["x"], state["y"])

    def render_face(self, face: FaceCrop, time_s: float, height: float, radius: float) -> FaceCrop:
        """Show a print of `face` about `height` pixels tall, out to `radius` head heights.

        The result follows the face, so `get_position` only causes motion blur in it.
        """
        state = self._get_state(time_s)
        height *= math.exp(state["log_scale"])
        half_size, position = round(radius * height), self.get_position(time_s) * height
        center = complex(half_size + position.real % 1, half_size + position.imag % 1)
        coordinates = np.arange(2 * half_size, dtype=np.float32) + 0.5
        x, y = (coordinates - center.real) / height, (coordinates[:, None] - center.imag) / height
        points = (x + 1j * y) * np.complex64(np.exp(1j * state["roll"]))

        # Invert the perspective projection of a tilted sheet that is bent around one axis.
        tilt_x, tilt_y = np.clip([state["tilt_x"], state["tilt_y"]], -0.8, 0.8).tolist()
        axis = np.complex64(np.exp(1j * (self.bend_direction + state["bend_direction"])))
        across = (points / axis).real
        sag = state["curvature"] / 2 * across * across
        depth = points.real * math.tan(tilt_x) + points.imag * math.tan(tilt_y) + sag
        points = (
            points * (1 + depth / _CAMERA_DISTANCE) + axis * across * sag * state["curvature"] / 3
        )
        points.real = points.real / math.cos(tilt_x) + sag * math.tan(tilt_x)
        points.imag = points.imag / math.cos(tilt_y) + sag * math.tan(tilt_y)

        crop, head = face
        crop = crop.resample(max(crop.step, head.height / height / 1.5))
        origin = complex(head.x - crop.x, head.y - crop.y)
        pixels = _sample_pixels(
            crop.pixels, (origin + compute_head_transform(head) * points) / crop.step
        )
        shading = 1 - 0.25 * (state["curvature"] * across + tilt_y)
        glare = self.glare_level * np.exp(-np.square((across - state["glare_position"]) / 0.3))
        pixels = (pixels * shading + glare).clip(0, 255).astype(np.uint8)
        motion = self.get_position(time_s + self.exposure_s) * height - position
        head_size = height * math.cos(tilt_y), height * math.cos(tilt_x) * head.width / head.height
        angles = math.degrees(state["roll"]), head.local_pitch, head.local_yaw
        rendered_head = Head(center.real, center.imag, *head_size, *angles)
        return FaceCrop(Tile(apply_motion_blur(pixels, motion)), rendered_head)

    def _get_state(self, time_s: float) -> dict[str, float]:
        waves = self.amplitudes * np.sin(math.tau * self.frequencies_hz * time_s + self.phases)
        return dict(zip(_MOTION_SIGMAS, waves.sum(axis=1).tolist(), strict=True))


def move_irises(crop: Tile, landmarks: Points, shift: float) -> Tile:
    """Move both irises toward image right by `shift` eye widths, behind unchanged lids."""
    pixels = crop.pixels.copy()
    tile_points = (landmarks - complex(crop.x, crop.y)) / crop.step
    for first, pupil_index in zip((36, 42), PUPILS, strict=True):
        outline = tile_points[first : first + 6]
        corner, axis = outline[0], outline[3] - outline[0]
        mask = np.zeros(pixels.shape[:2], np.uint8)
        cv2.fillPoly(
            mask, [np.rint((outline - 0.5 - 0.5j).view(float)).reshape(-1, 2).astype(int)], (1,)
        )
        rows, columns = mask.nonzero()
        if not len(rows) or not axis:
            continue
        # In these coordinates, the eye's corners are 0 and 1.
        points, lids = (
            (columns + 0.5 + 1j * (rows + 0.5) - corner) / axis,
            (outline - corner) / axis,
        )
        iris = ((tile_points[pupil_index] - corner) / axis).real + np.array([-1, 1]) * _IRIS_RADIUS
        moved_iris = (iris + shift).clip(0.01, 0.99)
        x = np.interp(points.real, [0, *moved_iris, 1], [0, *(moved_iris - shift), 1])
        upper, lower = (
            np.interp([points.real, x], lid.real, lid.imag)
            for lid in (lids[:4], lids[[0, 5, 4, 3]])
        )
        fraction = ((points.imag - upper[0]) / np.maximum(lower[0] - upper[0], 1e-3)).clip(0, 1)
        y = points.imag + (1 - fraction) * (upper[1] - upper[0]) + fraction * (lower[1] - lower[0])
        pixels[rows, columns] = _sample_pixels(crop.pixels, (corner + axis * (x + 1j * y))[None])[0]
    return Tile(pixels, crop.x, crop.y, crop.step)


def _sample_pixels(pixels: Pixels, points: Points) -> Pixels:
    """Interpolate at the rows x columns of `points`, which are from the top-left corner."""
    x, y = ((part - 0.5).astype(np.float32) for part in (points.real, points.imag))
    return cv2.remap(pixels, x, y, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
