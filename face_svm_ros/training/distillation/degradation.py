"""Simulates what only the student sees: misalignment, occlusion, lighting and a poor camera."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from face_svm_ros.recognition.preprocessing import STUDENT_INPUT
from face_svm_ros.training.distillation.sampling import (
    create_grid,
    remap_images,
    sample_field,
    sample_indices,
    sample_mask,
    sample_normal,
    sample_uniform,
)
from face_svm_ros.training.distillation.student import INNER_FACE, INPUT_SIZE, create_blur_matrix
from face_svm_ros.training.distillation.templates import (
    TEMPLATE_COUNT,
    create_face_grid,
    render_glasses,
    render_shadings,
)

GROUP_SIZE = 8
"""This many consecutive faces share one light and one camera, as people in one room do."""

_RESOLUTIONS = (29, 32, 35, 39, 43, 48, 54, 60, 67, 75, 84, INPUT_SIZE)
_BLUR_SIGMAS = (0.01, 0.6, 0.95, 1.4, 2.1)
_MOTION_LENGTHS = (5, 7, 9, 11, 13, 17, 23)
_DCT_SIZE = 8


def crop_faces(faces: Tensor) -> Tensor:
    """Return the student's input region of faces in the ArcFace template."""
    left, top, side = STUDENT_INPUT.region
    return faces[:, top : top + side, left : left + side]


class Degrader(nn.Module):
    """Maps faces in the ArcFace template to degraded gray levels of the student's input size."""

    def __init__(self) -> None:
        super().__init__()
        self.shadings, self.glasses = nn.Buffer(render_shadings()), nn.Buffer(render_glasses())
        blurs = torch.stack(
            [create_blur_matrix(INPUT_SIZE, sigma) for sigma in _BLUR_SIGMAS]
            + [_create_motion_blur(length) for length in _MOTION_LENGTHS]
        )
        self.downsamplers = nn.Buffer(
            torch.stack([_create_resampler(size, INPUT_SIZE) @ blurs for size in _RESOLUTIONS])
        )
        self.upsamplers = nn.Buffer(
            torch.stack([_create_resampler(INPUT_SIZE, size) for size in _RESOLUTIONS])
        )
        frequencies, block_count = torch.arange(_DCT_SIZE), INPUT_SIZE // _DCT_SIZE
        basis = torch.cos(math.pi * frequencies[:, None] * (frequencies + 0.5) / _DCT_SIZE)
        self.dct = nn.Buffer(torch.block_diag(*[functional.normalize(basis)] * block_count))
        steps = 12 + 7.5 * (frequencies[:, None] + frequencies)
        self.jpeg_steps = nn.Buffer(steps.repeat(block_count, block_count))

    def forward(self, faces: Tensor) -> Tensor:
        faces = self._add_occlusions(self._add_glasses(self._misalign_faces(faces.float())))
        groups = self._crop_borders(faces).view(-1, GROUP_SIZE, INPUT_SIZE, INPUT_SIZE)
        groups = self._simulate_camera(self._simulate_exposure(self._apply_lighting(groups)))
        return groups.flatten(0, 1).clamp(0, 255).round()

    @staticmethod
    def _misalign_faces(faces: Tensor) -> Tensor:
        """Crop with a landmark error, and mirror half of the faces."""
        left, top, _ = STUDENT_INPUT.region
        center = (INPUT_SIZE - 1) / 2
        x, y = create_grid(INPUT_SIZE, INPUT_SIZE, faces.device)
        x, y = (x - center) * (1 - 2 * sample_mask(faces, 0.5)), y - center
        error = sample_uniform(faces, 0.3, 1.3)
        scale, angle, dx, dy, stretch, shear = (
            sample_normal(faces, sigma * error) for sigma in (0.035, 0.04, 1.4, 1.4, 0.02, 0.015)
        )
        return remap_images(
            faces,
            left + center + dx + (1 + scale + stretch) * x - angle * y,
            top + center + dy + (angle + shear) * x + (1 + scale) * y,
        )

    def _add_glasses(self, faces: Tensor) -> Tensor:
        glasses, is_worn = (
            self.glasses[sample_indices(faces, TEMPLATE_COUNT)],
            sample_mask(faces, 0.14),
        )
        frame, lens = glasses[:, 0] * is_worn, glasses[:, 1] * is_worn
        skin = faces[INNER_FACE].mean((1, 2), keepdim=True)
        glare = (sample_field(faces, 12) - sample_uniform(faces, 0.5, 3)).clamp(0, 1)
        tint = 0.9 * sample_uniform(faces) ** 5
        faces = faces + lens * (glare * skin * sample_uniform(faces, 0, 0.8) - tint * faces)
        return torch.lerp(faces, skin * (0.05 + 1.4 * sample_uniform(faces) ** 3), frame)

    @staticmethod
    def _add_occlusions(faces: Tensor) -> Tensor:
        """Cover some faces with a mask, a hat or a blob that stands for a hand."""
        x, y = create_face_grid(faces.device)
        texture = sample_field(faces, 12)
        mask = y - sample_uniform(faces, 6, 26) - x.abs() * sample_uniform(faces, 0.1, 0.4)
        hat = sample_uniform(faces, -25, -6) - y + x**2 * sample_uniform(faces, 0, 0.009)
        blob_y = (y - sample_uniform(faces, -9, 72)) * sample_uniform(faces, 0.5, 1.5)
        radius = torch.hypot(x - sample_uniform(faces, -46, 46), blob_y)
        blob = sample_uniform(faces, 9, 25) + 2 * texture - radius
        opacity = torch.zeros_like(faces)
        for shape, probability in (mask, 0.03), (hat, 0.06), (blob, 0.08):
            opacity = torch.maximum(opacity, shape.clamp(0, 1) * sample_mask(faces, probability))
        skin = faces[INNER_FACE].mean((1, 2), keepdim=True)
        fabric = skin * sample_uniform(faces, 0.1, 1.4) * torch.exp(0.15 * texture)
        return torch.lerp(faces, fabric, opacity)

    @staticmethod
    def _crop_borders(faces: Tensor) -> Tensor:
        """Replicate rows and columns, as alignment does for a face at the image border."""
        is_cropped = sample_mask(faces, 0.1)
        left, right, top, bottom = (
            (sample_uniform(faces, 0, 18) * sample_mask(faces, 0.4) * is_cropped).floor()
            for _ in range(4)
        )
        x, y = create_grid(INPUT_SIZE, INPUT_SIZE, faces.device)
        last = INPUT_SIZE - 1
        return remap_images(faces, x.clamp(left, last - right), y.clamp(top, last - bottom))

    def _apply_lighting(self, groups: Tensor) -> Tensor:
        shading = self.shadings[sample_indices(groups, TEMPLATE_COUNT)][:, None]
        gain = 1 + sample_mask(groups, 0.3) * (shading - 1)
        unevenness = sample_mask(groups, 0.35) * sample_uniform(groups, 0.05, 0.35)
        gain = gain * torch.exp(unevenness * sample_field(groups, 4))
        return 255 * (groups.clamp(min=0) * gain / 255) ** torch.exp(sample_normal(groups, 0.2))

    @staticmethod
    def _simulate_exposure(groups: Tensor) -> Tensor:
        """Make a tenth of the groups backlit, and another tenth overexposed."""
        x, y = create_face_grid(groups.device)
        relative = groups / (groups[INNER_FACE].mean((2, 3), keepdim=True) + 1)
        background = torch.sigmoid(12 * ((x / 43) ** 2 + ((y - 3) / 64) ** 2 - 1))
        halo = background * torch.sigmoid(2 * sample_field(groups, 3) + 1)
        flare = sample_uniform(groups, 0, 45) + sample_uniform(groups, 0, 230) * halo
        backlit = relative * sample_uniform(groups, 18, 70) + flare
        bright, knee = relative * sample_uniform(groups, 0.7, 1.25), sample_uniform(groups, 3, 12)
        overexposed = 262 * bright / (1 + bright.clamp(max=8) ** knee) ** (1 / knee)
        choice = sample_uniform(groups)
        groups = torch.where(choice < 0.1, backlit, torch.where(choice < 0.2, overexposed, groups))
        return groups.clamp(0, 255)

    def _simulate_camera(self, groups: Tensor) -> Tensor:
        """Blur, downsample, add noise, quantize as JPEG does, and upsample again."""
        is_small = sample_mask(groups, 0.42).flatten() > 0
        full_size = len(_RESOLUTIONS) - 1
        resolution = torch.where(is_small, sample_indices(groups, len(_RESOLUTIONS)), full_size)
        defocus = (4.3 * sample_uniform(groups).flatten() ** 3).long()
        motion = len(_BLUR_SIGMAS) + sample_indices(groups, len(_MOTION_LENGTHS))
        direction = sample_uniform(groups).flatten()  # A robot's head pans more than it tilts.
        row_blur = torch.where(direction < 0.025, motion, defocus)
        column_blur = torch.where(direction > 0.92, motion, defocus)
        rows = self.downsamplers[resolution, row_blur][:, None]
        sensor = rows @ groups @ self.downsamplers[resolution, column_blur][:, None].mT
        contrast = (groups[INNER_FACE].std((2, 3), keepdim=True) / 35).clamp(0.4, 1)
        sensor = sensor + torch.randn_like(sensor) * 9 * sample_uniform(groups) ** 3 * contrast
        steps = self.jpeg_steps * (0.02 + 0.9 * sample_uniform(groups) ** 4) * contrast
        coefficients = (self.dct @ sensor @ self.dct.T / steps).round() * steps
        upsampler = self.upsamplers[resolution][:, None]
        return upsampler @ (self.dct.T @ coefficients @ self.dct) @ upsampler.mT


def _create_motion_blur(length: int) -> Tensor:
    """Return the matrix of a box filter of odd `length`."""
    indices = torch.arange(INPUT_SIZE)
    return functional.normalize(((indices[:, None] - indices).abs() <= length // 2).float(), p=1)


def _create_resampler(target_size: int, source_size: int) -> Tensor:
    """Return the square matrix that interpolates the first `source_size` samples of a row to the
    first `target_size`. The remaining outputs repeat the last one.
    """
    indices, ratio = torch.arange(INPUT_SIZE), source_size / target_size
    positions = ((indices.clamp(max=target_size - 1) + 0.5) * ratio - 0.5).clamp(0, source_size - 1)
    weights = (1 - (positions[:, None] - indices).abs() / max(ratio, 1)).clamp(min=0)
    return weights / weights.sum(1, keepdim=True)
