"""Bounding-box and pose regression with SVRs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from face_svm_ros.svm.arrays import Floats
from face_svm_ros.svm.kernel_svm import KernelSvm
from face_svm_ros.svm.model_files import stored_as
from face_svm_ros.vision.head import Head, compute_cos_sin
from face_svm_ros.vision.tile import Tile
from face_svm_ros.vision.window import MEAN_ASPECT_RATIO, Window


@dataclass
class PoseRegressor:
    """An SVC that scores whether a proposal is near a face, and SVRs for its `RegressionTarget`."""

    window: Window = stored_as("window")
    svm: KernelSvm = stored_as("machine")  # Output 0 is the SVC; the others are the SVRs.
    output_scales: Floats = stored_as("units")  # From SVR outputs to `RegressionTarget` units.

    def __call__(
        self, tiles: Sequence[Tile], proposals: Sequence[Head]
    ) -> tuple[list[Head], list[float]]:
        """Return the refined heads, and the SVC's outputs for `proposals`."""
        if not proposals:
            return [], []
        patches = [self.window.extract_patch(*pair) for pair in zip(tiles, proposals, strict=True)]
        outputs = self.svm(self.window.compute_features(patches))
        targets = (outputs[:, 1:] * self.output_scales).tolist()
        return list(map(decode_target, proposals, targets)), outputs[:, 0].tolist()


class RegressionTarget(NamedTuple):
    """The SVRs' outputs, in order. Offsets are along the window's axes; angles are in degrees."""

    dx: float  # In head heights.
    dy: float
    log_scale: float  # The logarithm of the true height over the proposal's height.
    log_aspect: float  # The logarithm of the aspect ratio over `MEAN_ASPECT_RATIO`.
    roll: float  # Relative to the proposal's roll.
    local_pitch: float
    local_yaw: float


def encode_target(proposal: Head, truth: Head) -> RegressionTarget:
    """Return the regression target for the window at `proposal`."""
    mirror_sign = -1 if proposal.local_yaw < 0 else 1
    cos, sin = compute_cos_sin(proposal.roll)
    dx, dy = (truth.x - proposal.x) / proposal.height, (truth.y - proposal.y) / proposal.height
    return RegressionTarget(
        dx=mirror_sign * (dx * cos - dy * sin),
        dy=dx * sin + dy * cos,
        log_scale=math.log(truth.height / proposal.height),
        log_aspect=math.log(truth.width / truth.height / MEAN_ASPECT_RATIO),
        roll=mirror_sign * (truth.roll - proposal.roll),
        local_pitch=truth.local_pitch,
        local_yaw=mirror_sign * truth.local_yaw,
    )


def decode_target(proposal: Head, target: Sequence[float]) -> Head:
    """Invert `encode_target`. `target` has the field order of `RegressionTarget`."""
    dx, dy, log_scale, log_aspect, roll, local_pitch, local_yaw = target
    mirror_sign = -1 if proposal.local_yaw < 0 else 1
    cos, sin = compute_cos_sin(proposal.roll)
    height = proposal.height * math.exp(log_scale)
    return Head(
        proposal.x + proposal.height * (mirror_sign * dx * cos + dy * sin),
        proposal.y + proposal.height * (dy * cos - mirror_sign * dx * sin),
        height,
        height * MEAN_ASPECT_RATIO * math.exp(log_aspect),
        proposal.roll + mirror_sign * roll,
        local_pitch,
        mirror_sign * local_yaw,
    )
