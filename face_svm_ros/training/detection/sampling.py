"""Samples training windows with the localization errors that each stage gets at run time."""

import math

import cv2
import numpy as np

from face_svm_ros.pose.cascade import Proposal
from face_svm_ros.svm.arrays import Features, Floats
from face_svm_ros.training.detection.dataset import FaceExample, Scene
from face_svm_ros.vision.head import Head
from face_svm_ros.vision.tile import Tile

_YAW_SIGMA_DEG = 10


def jitter_head(
    head: Head,
    rng: np.random.Generator,
    shift_sigma: float,
    log_scale_sigma: float,
    roll_sigma: float,
) -> Head:
    """Add Gaussian errors. `shift_sigma` is in head heights, and `roll_sigma` in degrees."""
    dx, dy, scale_error, roll_error, yaw_error = rng.standard_normal(5).tolist()
    return head._replace(
        x=head.x + shift_sigma * head.height * dx,
        y=head.y + shift_sigma * head.height * dy,
        height=head.height * math.exp(log_scale_sigma * scale_error),
        roll=head.roll + roll_sigma * roll_error,
        local_yaw=head.local_yaw + _YAW_SIGMA_DEG * yaw_error,
    )


def add_jittered_copies(
    proposals: list[Proposal], rng: np.random.Generator, copy_count: int
) -> list[Proposal]:
    """Return `proposals`, followed by `copy_count` slightly misaligned copies of each."""
    return proposals + [
        proposal._replace(head=jitter_head(proposal.head, rng, 0.027, 0.045, 4))
        for proposal in proposals * copy_count
    ]


def sample_truncated_copies(proposals: list[Proposal], rng: np.random.Generator) -> list[Proposal]:
    """Return copies of some `proposals`, at an image border or in a tight crop.

    Many positives are truncated. Without such negatives, replicated borders would indicate a face.
    """
    copies = []
    for tile, head, score in (proposal for proposal in proposals if rng.random() < 0.25):
        margins = head.height * np.where(rng.random(4) < 0.45, rng.uniform(0.3, 0.7, 4), 2)
        if rng.random() < 0.5:
            margins = head.height * rng.permutation([rng.uniform(0, 0.3), 2, 2, 2])
        left, top, right, bottom = margins.tolist()
        box = head.x - left, head.y - top, left + right, top + bottom
        copies.append(Proposal(tile.crop(box), head, score))
    return copies


def sample_lost_track_negatives(
    scene: Scene, rng: np.random.Generator, attempt_count: int
) -> list[Proposal]:
    """Return background windows that the scan would reject, but onto which a track can drift.

    They are blank, dim or magnified, or next to a face, as a neck or a hand is.
    """
    negatives, (height, width) = [], scene.pixels.shape
    large_faces = [face for face in scene.heads if face.height > 40]
    for _ in range(attempt_count):
        size = 12 * (min(height, width) / 20 + 1) ** rng.random()
        x, y = rng.random(2) * (width, height)
        if large_faces and rng.random() < 0.7:
            face = large_faces[rng.integers(len(large_faces))]
            size = face.height * rng.uniform(0.5, 1.1)
            x, y = face[:2] + face.height * rng.normal((0, 0.5), 0.5)
        head = Head(float(x), float(y), size, size, rng.normal(0, 15), 0, rng.normal())
        if scene.is_background(head):
            tile = Tile.from_head(scene.pixels, head, 1.3 * size)
            if rng.random() < 0.3:
                contrast = 0.4 * rng.random() ** 2
                tile.pixels = cv2.convertScaleAbs(tile.pixels, None, contrast, rng.uniform(0, 150))
            negatives.append(Proposal(tile, head, 0.0))
    return negatives


def sample_scan_head(
    face: FaceExample, rng: np.random.Generator, shift_sigma: float, log_scale_sigma: float
) -> Head:
    """Simulate a window of the scan, which is upright in a camera that is sometimes rolled."""
    head = jitter_head(face.head, rng, shift_sigma, log_scale_sigma, 0)
    if face.has_pose and rng.random() < 0.35:
        return head._replace(roll=face.head.roll + rng.uniform(-52, 52))
    return head._replace(roll=rng.normal(0, 7))


def stack_samples(positives: Features, negatives: Features) -> tuple[Features, Floats]:
    """Return the rows of both, and a column of their labels: 1 and -1."""
    labels = np.repeat(np.array([1, -1], np.float32), (len(positives), len(negatives)))
    return np.concatenate([positives, negatives]), labels[:, None]
