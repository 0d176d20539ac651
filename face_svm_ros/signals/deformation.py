"""Measures how much of the change between two patches a moving print cannot explain.

A print that is waved, tilted or bent changes a small patch by a smooth warp, and by its lighting
and blur. For a small change all three are linear in the patch's derivatives, so a least-squares
fit removes them.
"""

from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from face_svm_ros.signals.parts import normalize_patch
from face_svm_ros.svm.arrays import Floats
from face_svm_ros.vision.tile import Pixels

_SMOOTHING_SIGMA = 0.9  # Pixels. It reduces noise, and extends the range of the linearization.
_RIDGE = 1e-4
_MIN_ENERGY = 1e-8
_INTERIOR = np.s_[..., 1:-1, 1:-1]
_SIDE_MARGIN = 3  # Columns, whose content may lie outside the other patch.
_OUTER_ROW_FRACTION = 0.3  # At the top, and at the bottom.


class Deformation(NamedTuple):
    """Root mean squares of the unexplained change and the gradient, in normalized gray levels."""

    inner_residual: float  # In the patch's middle rows, where the lids, irises or lips are.
    weaker_half_residual: float  # In their left or right half. A real change has both.
    outer_residual: float  # In the other rows, where it measures noise, glare and occlusion.
    inner_gradient: float
    outer_gradient: float


class _PrintFit(NamedTuple):
    displacement: Floats  # The x and y of each pixel's warp.
    residual: Floats  # In the patch's interior, like the next.
    gradient_energy: Floats


def measure_deformation(first: Pixels, second: Pixels) -> Deformation:
    before, after = (
        cv2.GaussianBlur(normalize_patch(patch), (5, 5), _SMOOTHING_SIGMA)
        for patch in (first, second)
    )
    # The linearization's error would hide a small deformation, so align the patches and fit again.
    half_step = _fit_print_motion(before, after).displacement / 2
    fit = _fit_print_motion(_warp_patch(before, half_step), _warp_patch(after, -half_step))
    inner, outer = _split_rows(np.square(fit.residual[:, _SIDE_MARGIN:-_SIDE_MARGIN]))
    weaker_half = min(half.mean() for half in np.hsplit(inner, 2))
    gradients = (rows.mean() for rows in _split_rows(fit.gradient_energy))
    energies = np.array([inner.mean(), weaker_half, outer.mean(), *gradients])
    return Deformation(*np.sqrt(energies + _MIN_ENERGY).tolist())


def _fit_print_motion(before: Floats, after: Floats) -> _PrintFit:
    mean = (before + after) / 2
    dx, dy, *curvatures = (
        cv2.Sobel(mean, -1, x_order, y_order, scale=1 / 8)
        for x_order, y_order in ((1, 0), (0, 1), (2, 0), (1, 1), (0, 2))
    )
    warp = _create_warp_basis(*mean.shape)
    plane = warp[:3]
    basis = np.concatenate([dx * warp, dy * warp, mean * plane, plane, curvatures])[_INTERIOR]
    change = (after - before)[_INTERIOR]
    rows = basis.reshape(len(basis), -1)
    gram = rows @ rows.T + _RIDGE * change.size * np.eye(len(rows), dtype=np.float32)
    weights = np.linalg.solve(gram, rows @ change.ravel())
    return _PrintFit(
        np.tensordot(weights[: 2 * len(warp)].reshape(2, -1), warp, 1),
        change - (weights @ rows).reshape(change.shape),
        (dx * dx + dy * dy)[_INTERIOR],
    )


def _warp_patch(patch: Floats, displacement: Floats) -> Floats:
    x, y = np.indices(patch.shape, np.float32)[::-1] + displacement
    return cv2.remap(patch, x, y, cv2.INTER_CUBIC, None, cv2.BORDER_REPLICATE)


def _split_rows(image: Floats) -> tuple[Floats, Floats]:
    """Return the inner rows and the outer rows."""
    margin = round(_OUTER_ROW_FRACTION * len(image))
    return image[margin:-margin], np.concatenate([image[:margin], image[-margin:]])


@cache
def _create_warp_basis(height: int, width: int) -> Floats:
    """Return the images 1, x, y and x squared, with x and y from -1 to 1."""
    x, y = np.meshgrid(np.linspace(-1, 1, width), np.linspace(-1, 1, height))
    return np.array([np.ones_like(x), x, y, x * x], np.float32)
