"""Synthetic identities. With photographs alone, a long run would memorize their embeddings."""

import torch
from torch import Tensor, nn

from face_svm_ros.training.distillation.sampling import (
    create_grid,
    remap_images,
    sample_field,
    sample_mask,
    sample_normal,
    sample_uniform,
)
from face_svm_ros.training.distillation.student import create_blur_matrix

SOURCE_COUNT = 3
_LOW_PASS_SIGMA = 6.0  # Pixels. Lower frequencies are blended uniformly, which hides the seams.
_EXCLUDED_LOGIT = -30.0


class IdentitySynthesizer(nn.Module):
    """Blends up to three faces of similar pose and warps the result into a new person."""

    def __init__(self, height: int, width: int) -> None:
        super().__init__()
        self.row_blur = nn.Buffer(create_blur_matrix(height, _LOW_PASS_SIGMA))
        self.column_blur = nn.Buffer(create_blur_matrix(width, _LOW_PASS_SIGMA))

    def forward(self, sources: Tensor) -> Tensor:
        """Map count x `SOURCE_COUNT` x height x width gray levels to count x height x width."""
        sources = sources.float()
        weights = self._sample_weights(sources[:, 0])
        low = self.row_blur @ sources @ self.column_blur.T
        # Averaging reduces contrast, so the detail is amplified where the sources are mixed.
        detail = (weights * (sources - low)).sum(1) * weights.square().sum(1) ** -0.25
        faces = (weights.mean((2, 3), keepdim=True) * low).sum(1) + detail
        x, y = create_grid(faces.shape[1], faces.shape[2], faces.device)
        amplitude = sample_uniform(faces, 0.15, 1.2)
        dx, dy = amplitude * sample_field(faces, 7), amplitude * sample_field(faces, 7)
        warped = remap_images(faces, x + dx - dx.flip(2), y + dy + dy.flip(2))
        return warped.clamp(0, 255).round()

    @staticmethod
    def _sample_weights(faces: Tensor) -> Tensor:
        """Return each source's share of each pixel. Like a face, the shares are symmetric."""
        sharpness = sample_uniform(faces, 0.2, 2.8)
        fields = [sample_field(faces, 6) for _ in range(SOURCE_COUNT)]
        logits = [sharpness * (f + f.flip(2)) + sample_normal(faces, 0.6) for f in fields]
        logits[0] = logits[0] - _EXCLUDED_LOGIT * sample_mask(faces, 0.2)  # One source.
        logits[2] = logits[2] + _EXCLUDED_LOGIT * sample_mask(faces, 0.5)  # Two sources.
        return torch.stack(logits, 1).softmax(1)
