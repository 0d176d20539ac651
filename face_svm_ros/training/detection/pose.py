"""Trains the coarse and the fine pose regressor."""

import logging
import math
from collections.abc import Callable, Iterator

import numpy as np

from face_svm_ros.pose.cascade import (
    THOROUGH_SCAN,
    PoseModel,
    Proposal,
    generate_proposals,
    regress_proposals,
)
from face_svm_ros.pose.regressor import PoseRegressor, RegressionTarget, encode_target
from face_svm_ros.pose.scan import ScanModel, iterate_levels
from face_svm_ros.segmentation.regions import create_full_scan_regions
from face_svm_ros.svm.arrays import Features, Floats
from face_svm_ros.training.budgeted_svm import SvmTrainingConfig, fit_budgeted_svms
from face_svm_ros.training.detection.dataset import FaceExample, Sampler, Scene
from face_svm_ros.training.detection.sampling import (
    jitter_head,
    sample_lost_track_negatives,
    sample_scan_head,
    sample_truncated_copies,
)
from face_svm_ros.vision.head import Head
from face_svm_ros.vision.window import Window

log = logging.getLogger(__name__)

PATCH_WINDOW = Window(size=76, span=1.75, cell_size=3, center_size=50)
_COARSE_WINDOW = Window(size=42, span=1.6)
_FINE_WINDOW = Window(size=62, span=1.5, cell_size=4, center_size=50)

# Targets are divided by these scales, so a smaller one has more weight in the shared kernel.
_COARSE_SCALES = RegressionTarget(
    dx=0.3, dy=0.3, log_scale=0.4, log_aspect=1.0, roll=40, local_pitch=60, local_yaw=60
)
_FINE_SCALES = RegressionTarget(
    dx=0.15, dy=0.15, log_scale=0.2, log_aspect=0.4, roll=12, local_pitch=12, local_yaw=16
)
_COARSE_CONFIG = SvmTrainingConfig(64, 384, epoch_count=8, component_count=800, noise_sigma=0.35)
_FINE_CONFIG = SvmTrainingConfig(
    112, 1024, epoch_count=9, component_count=1000, noise_sigma=0.35, metric_decay=4e-4
)
_POSE_COLUMNS = slice(RegressionTarget._fields.index("log_aspect"), None)  # Unknown from a box.
_WINDOWS_PER_FACE = 3
_MAX_PROPOSALS_PER_SCENE = 50


def train_pose(sampler: Sampler, scan_model: ScanModel, effort: float) -> PoseModel:
    coarse = _train_coarse_regressor(sampler, scan_model, effort)
    fine = _train_fine_regressor(sampler, scan_model, coarse, effort)
    return PoseModel(coarse, fine, PATCH_WINDOW)


def mine_false_proposals(
    sampler: Sampler, scan_model: ScanModel, epoch_count: float, description: str
) -> Iterator[tuple[Scene, list[Proposal]]]:
    """Yield each sampled scene, and the scan's proposals on its background."""
    for scene, min_face in sampler.sample_scenes(epoch_count, description):
        levels = iterate_levels(create_full_scan_regions(scene.pixels, min_face))
        proposals = generate_proposals(scan_model, levels, THOROUGH_SCAN)[:_MAX_PROPOSALS_PER_SCENE]
        yield scene, [proposal for proposal in proposals if scene.is_background(proposal.head)]


def _train_coarse_regressor(
    sampler: Sampler, scan_model: ScanModel, effort: float
) -> PoseRegressor:
    rng = sampler.rng

    def sample_head(face: FaceExample) -> Head:
        head = sample_scan_head(face, rng, shift_sigma=0.1, log_scale_sigma=0.15)
        return head._replace(local_yaw=rng.choice((-1.0, 1.0)))

    faces = sampler.sample_faces(round(80_000 * effort), "coarse: faces", severity=0.8)
    positives = _collect_positives(faces, _COARSE_WINDOW, sample_head)
    negative_blocks = [
        _compute_features(_COARSE_WINDOW, proposals + sample_truncated_copies(proposals, rng))
        for _, proposals in mine_false_proposals(sampler, scan_model, effort, "coarse: backgrounds")
    ]
    return _fit_regressor(
        _COARSE_WINDOW, _COARSE_SCALES, positives, negative_blocks, _COARSE_CONFIG, rng
    )


def _train_fine_regressor(
    sampler: Sampler, scan_model: ScanModel, coarse: PoseRegressor, effort: float
) -> PoseRegressor:
    rng = sampler.rng

    def sample_head(face: FaceExample) -> Head:
        magnitude = rng.uniform(0.3, 1.5)
        return jitter_head(face.head, rng, 0.06 * magnitude, 0.08 * magnitude, 8 * magnitude)

    face_count = round(150_000 * effort)
    faces = sampler.sample_faces(face_count, "fine: faces", severity=0.7, requires_pose=True)
    positives = _collect_positives(faces, _FINE_WINDOW, sample_head)
    negative_blocks = []
    scenes = mine_false_proposals(sampler, scan_model, 1.5 * effort, "fine: backgrounds")
    for scene, proposals in scenes:
        accepted = regress_proposals(coarse, proposals, THOROUGH_SCAN.coarse)
        negatives = [proposal for proposal in accepted if scene.is_background(proposal.head)]
        negatives += sample_truncated_copies(negatives, rng)
        negatives += sample_lost_track_negatives(scene, rng, 6)
        negative_blocks.append(_compute_features(_FINE_WINDOW, negatives))
    return _fit_regressor(_FINE_WINDOW, _FINE_SCALES, positives, negative_blocks, _FINE_CONFIG, rng)


def _compute_features(window: Window, proposals: list[Proposal]) -> Features:
    patches = [window.extract_patch(tile, head) for tile, head, _ in proposals]
    return window.compute_features(patches)


def _collect_positives(
    faces: Iterator[FaceExample], window: Window, sample_head: Callable[[FaceExample], Head]
) -> tuple[list[Features], Floats]:
    """Return a block of features for each face, and the regression targets of all their rows."""
    feature_blocks, target_blocks = [], []
    for face in faces:
        heads = [sample_head(face) for _ in range(_WINDOWS_PER_FACE)]
        patches = [window.extract_patch(face.tile, head) for head in heads]
        feature_blocks.append(window.compute_features(patches))
        targets = np.array([encode_target(head, face.head) for head in heads])
        if not face.has_precise_pose:
            targets[:, _POSE_COLUMNS] = math.nan
        target_blocks.append(targets)
    return feature_blocks, np.concatenate(target_blocks)


def _fit_regressor(
    window: Window,
    output_scales: RegressionTarget,
    positives: tuple[list[Features], Floats],
    negative_blocks: list[Features],
    config: SvmTrainingConfig,
    rng: np.random.Generator,
) -> PoseRegressor:
    positive_blocks, regression_targets = positives
    positive_count = len(regression_targets)
    features = np.concatenate([block for block in positive_blocks + negative_blocks if len(block)])
    log.info("%d windows, of which %d are positives", len(features), positive_count)
    targets = np.full((len(features), 1 + len(output_scales)), math.nan)
    targets[:, 0] = -1
    targets[:positive_count, 0] = 1
    targets[:positive_count, 1:] = regression_targets / output_scales
    svm = next(fit_budgeted_svms(features, targets, 1, config, rng))
    return PoseRegressor(window, svm, np.array(output_scales))
