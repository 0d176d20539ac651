"""The optimizer of the convolution weights."""

from collections import defaultdict
from collections.abc import Iterable
from typing import cast

import torch
from torch import Tensor
from torch.nn.functional import normalize

_MOMENTUM = 0.93
_NEWTON_SCHULZ = 3.4445, -4.775, 2.0315  # Coefficients of the quintic iteration (Jordan 2024).
_ITERATION_COUNT = 5


class NormalizedMuon:
    """Orthogonalized momentum for weights that batch normalization follows.

    Each filter keeps unit norm, so the learning rate is an angle and no weight decay is needed.
    `torch.optim.Muon` takes only 2-D parameters, and updates them one at a time.
    """

    def __init__(self, weights: Iterable[Tensor]) -> None:
        by_shape = defaultdict(list)
        for weight in weights:
            by_shape[weight.shape].append(weight)
        self._groups = list(by_shape.values())
        self._momenta = [torch.zeros_like(torch.stack(group).flatten(2)) for group in self._groups]

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        for group, momentum in zip(self._groups, self._momenta, strict=True):
            gradient = torch.stack([cast(Tensor, weight.grad) for weight in group]).flatten(2)
            update = gradient.lerp(momentum.lerp_(gradient, 1 - _MOMENTUM), _MOMENTUM)
            filters = normalize(torch.stack(group).flatten(2), dim=2)
            filters = normalize(filters - learning_rate * _orthogonalize(update), dim=2)
            torch._foreach_copy_(group, list(filters.view(len(group), *group[0].shape)))


def _orthogonalize(matrices: Tensor) -> Tensor:
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    matrices = matrices.bfloat16() if matrices.is_cuda else matrices
    linear, cubic, quintic = _NEWTON_SCHULZ
    for _ in range(_ITERATION_COUNT):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=linear)
    return matrices
