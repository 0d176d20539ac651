"""Random tensors and image resampling for the augmentations. Images are count x height x width."""

import torch
from torch import Tensor
from torch.nn import functional


def sample_uniform(images: Tensor, low: float = 0.0, high: float = 1.0) -> Tensor:
    """Return one value for each of `images`, in a shape that broadcasts against them."""
    return low + (high - low) * torch.rand(_get_scalar_shape(images), device=images.device)


def sample_normal(images: Tensor, sigma: float | Tensor) -> Tensor:
    return sigma * torch.randn(_get_scalar_shape(images), device=images.device)


def sample_mask(images: Tensor, probability: float) -> Tensor:
    return (sample_uniform(images) < probability).float()


def sample_indices(images: Tensor, stop: int) -> Tensor:
    return torch.randint(stop, (len(images),), device=images.device)


def sample_field(images: Tensor, cell_count: int) -> Tensor:
    """Return smooth noise of about unit variance for each of `images`."""
    cells = torch.arange(cell_count, device=images.device)

    def create_upsampler(length: int) -> Tensor:
        positions = torch.linspace(0, cell_count - 1, length, device=images.device)
        return functional.normalize(torch.exp(-((positions[:, None] - cells) ** 2) / 0.9))

    noise = torch.randn(len(images), cell_count, cell_count, device=images.device)
    field = create_upsampler(images.shape[-2]) @ noise @ create_upsampler(images.shape[-1]).T
    return field.view(len(images), *[1] * (images.ndim - 3), *images.shape[-2:])


def create_grid(height: int, width: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the x and the y coordinate of each pixel."""
    y, x = (torch.arange(float(length), device=device) for length in (height, width))
    return x.expand(height, width), y[:, None].expand(height, width)


def remap_images(images: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """Sample `images` bilinearly at pixel coordinates `x` and `y`, replicating the border."""
    height, width = images.shape[1:]
    grid = torch.stack([2 * x / (width - 1) - 1, 2 * y / (height - 1) - 1], -1)
    output = functional.grid_sample(
        images[:, None], grid, padding_mode="border", align_corners=True
    )
    return output[:, 0]


def _get_scalar_shape(images: Tensor) -> tuple[int, ...]:
    return len(images), *[1] * (images.ndim - 1)
