"""Shadings and glasses, rendered once at the student's input size for the augmentations."""

import cv2
import numpy as np
import torch
from torch import Tensor

from face_svm_ros.recognition.preprocessing import ARCFACE_LANDMARKS, STUDENT_INPUT
from face_svm_ros.training.distillation.sampling import create_grid, remap_images, sample_uniform
from face_svm_ros.training.distillation.student import INNER_FACE, INPUT_SIZE, create_blur_matrix

TEMPLATE_COUNT = 768
_EYE_CENTER = tuple((ARCFACE_LANDMARKS[:2].mean(axis=0) - STUDENT_INPUT.region[:2]).tolist())
_SUPERSAMPLING = 4


def create_face_grid(device: torch.device) -> tuple[Tensor, Tensor]:
    """Return each input pixel's x and y offset from the point between the eyes."""
    x, y = create_grid(INPUT_SIZE, INPUT_SIZE, device)
    return x - _EYE_CENTER[0], y - _EYE_CENTER[1]


def render_shadings() -> Tensor:
    """Return Lambertian shading with cast shadows on a generic face, for random lights."""
    depth = _render_depths()
    azimuth, elevation = sample_uniform(depth, -1.4, 1.4), sample_uniform(depth, -0.6, 1.1)
    light_x, light_y = azimuth.sin() * elevation.cos(), -elevation.sin()
    light_z = azimuth.cos() * elevation.cos()
    slope_y, slope_x = torch.gradient(depth, dim=(1, 2))
    diffuse = (light_z - slope_x * light_x - slope_y * light_y).clamp(min=0)
    diffuse = diffuse * (1 + slope_x**2 + slope_y**2).rsqrt()
    x, y = create_grid(INPUT_SIZE, INPUT_SIZE, depth.device)
    for distance in range(3, 36, 4):  # March toward the light.
        surface = remap_images(depth, x + distance * light_x, y + distance * light_y)
        diffuse = diffuse * torch.sigmoid(2 * (depth + distance * light_z - surface) + 3)
    blur = create_blur_matrix(INPUT_SIZE, 1.7)
    shading = blur @ diffuse @ blur.T + sample_uniform(depth, 0.05, 0.7)
    return shading / shading[INNER_FACE].mean((1, 2), keepdim=True)


def _render_depths() -> Tensor:
    """Return ellipsoids with a nose, eye sockets and lips, in pixels toward the camera."""
    batch = torch.empty(TEMPLATE_COUNT, 1, 1)
    x, y = create_face_grid(batch.device)
    x = x + sample_uniform(batch, -3.5, 3.5)

    def render_bump(center_x: float, center_y: float, sigma_x: float, sigma_y: float) -> Tensor:
        distance = ((x.abs() - center_x) / sigma_x) ** 2 + ((y - center_y) / sigma_y) ** 2
        return torch.exp(-distance / 2)

    nose = 10 * render_bump(0, 20, 5, 5) + 6 * render_bump(0, 9, 3.5, 9)
    relief = nose - 6 * render_bump(16, 0, 8, 5) + 2.3 * render_bump(0, 40, 11, 3.5)
    head = 39 * (1 - (x / 46) ** 2 - ((y - 7) / 71) ** 2).clamp(min=0.01).sqrt()
    return head + sample_uniform(batch, 0.6, 1.3) * relief


def render_glasses() -> Tensor:
    """Return the opacity of random frames and lenses: `TEMPLATE_COUNT` x 2 x size x size."""
    rng, templates = np.random.default_rng(0), []
    angles = np.linspace(0, 2 * np.pi, 40)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    for _ in range(TEMPLATE_COUNT):
        frame, lens = np.zeros((2, *[_SUPERSAMPLING * INPUT_SIZE] * 2), np.uint8)
        radii = rng.uniform((12, 7), (16, 13))
        outline = np.sign(circle) * abs(circle) ** rng.uniform(0.45, 1) * radii + (19, 0)
        bridge, temple = [(0, -3), (19 - radii[0], -3)], [(19 + radii[0], -3), (44, -3)]
        center = rng.normal((0, 1.7), (1.1, 1.7)) + _EYE_CENTER
        thickness = int(_SUPERSAMPLING * rng.uniform(0.7, 3.5))
        for side in -1, 1:
            lines = [
                (_SUPERSAMPLING * (np.array(line) * (side, 1) + center)).astype(np.int32)
                for line in (outline, bridge, temple)
            ]
            cv2.fillPoly(lens, lines[:1], (255,))
            cv2.polylines(frame, lines, False, (255,), thickness)
        size = INPUT_SIZE, INPUT_SIZE
        templates.append([cv2.resize(p, size, interpolation=cv2.INTER_AREA) for p in (frame, lens)])
    return torch.from_numpy(np.array(templates, np.float32) / 255)
