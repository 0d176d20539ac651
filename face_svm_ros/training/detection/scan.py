"""Trains the scan's linear SVMs and its ranker, with hard negative mining."""

import logging
import math
from collections.abc import Iterator

import numpy as np
from sklearn.linear_model import SGDClassifier

from face_svm_ros.pose.scan import (
    CELL_SIZE,
    SCAN_FACE_HEIGHT,
    WINDOW_CELLS,
    LinearTemplates,
    PyramidLevel,
    ScanModel,
    iterate_levels,
)
from face_svm_ros.segmentation.regions import create_full_scan_regions
from face_svm_ros.svm.arrays import Features, Floats
from face_svm_ros.svm.kernel_svm import KernelSvm
from face_svm_ros.training.budgeted_svm import SvmTrainingConfig, fit_budgeted_svms
from face_svm_ros.training.detection.dataset import Sampler, Scene
from face_svm_ros.training.detection.sampling import sample_scan_head, stack_samples
from face_svm_ros.vision.features import CHANNEL_COUNT, compute_cell_histograms, mirror_cells

log = logging.getLogger(__name__)

_FALSE_POSITIVE_RATE = 0.045  # Of the linear SVMs together, on random background windows.
_FIXED_POINT_SCALE = 200_000  # The integer that represents a linear SVM's output of 1.


def train_scan(sampler: Sampler, effort: float) -> ScanModel:
    rng = sampler.rng
    positives, poses = _sample_face_windows(sampler, round(70_000 * effort))
    random_negatives = _sample_background_windows(sampler, 0.15 * effort)
    templates = _fit_templates(positives, poses, random_negatives, random_negatives, rng)
    hard_negatives = _mine_hard_negatives(sampler, 0.2 * effort, templates, None)
    templates = _fit_templates(
        positives, poses, np.concatenate([random_negatives, hard_negatives]), random_negatives, rng
    )
    recall = (_compute_max_scores(templates, positives) > 0).mean()
    log.info("the linear SVMs accept %.3f of face windows", recall)

    ranker = None
    for mining_epoch_count, epoch_count in (0.3, 3), (0.6, 4), (0.8, 10):
        mined = _mine_hard_negatives(sampler, mining_epoch_count * effort, templates, ranker)
        hard_negatives = np.concatenate([hard_negatives, mined])
        features, labels = stack_samples(_flatten_cells(positives), _flatten_cells(hard_negatives))
        config = SvmTrainingConfig(
            32, 128, epoch_count, component_count=640, learning_rate_factor=1.5, noise_sigma=0.2
        )
        ranker = next(fit_budgeted_svms(features, labels, 1, config, rng, description="ranker"))
    assert ranker is not None
    return ScanModel(templates, ranker)


def _sample_face_windows(sampler: Sampler, face_count: int) -> tuple[Features, Floats]:
    """Return windows with the scan grid's misalignment, and the roll and local yaw in each."""
    rng = sampler.rng
    # An extra ring of cells gives the same normalization as in a whole image.
    patch_size = (WINDOW_CELLS + 3) * CELL_SIZE + 2
    windows, poses = [], []
    for face in sampler.sample_faces(face_count, "scan: faces", severity=0.7):
        for _ in range(3):
            head = sample_scan_head(face, rng, shift_sigma=0.055, log_scale_sigma=0.075)
            # A pyramid level is resampled from a tile with up to twice its resolution.
            source_height = SCAN_FACE_HEIGHT * math.exp(rng.uniform(0, 0.7))
            tile = face.tile.resample(face.head.height / source_height)
            is_mirrored = rng.random() < 0.5
            patch = tile.extract_patch(head, patch_size, patch_size / SCAN_FACE_HEIGHT, is_mirrored)
            windows.append(compute_cell_histograms(patch, CELL_SIZE)[1:-1, 1:-1])
            sign = (-1 if is_mirrored else 1) if face.has_pose else math.nan
            poses.append((sign * (face.head.roll - head.roll), sign * face.head.local_yaw))
    return np.array(windows), np.array(poses)


def _iterate_scene_levels(
    sampler: Sampler, epoch_count: float
) -> Iterator[tuple[Scene, PyramidLevel]]:
    for scene, min_face in sampler.sample_scenes(epoch_count, "scan: backgrounds"):
        for level in iterate_levels(create_full_scan_regions(scene.pixels, min_face)):
            yield scene, level


def _select_background_windows(
    scene: Scene, level: PyramidLevel, rows: Floats, columns: Floats
) -> Features:
    """Return those of the windows at `rows` and `columns` that are not on a face."""
    xs, ys = level.compute_centers(rows, columns)
    is_background = scene.compute_background_mask(xs, ys, SCAN_FACE_HEIGHT * level.step)
    return level.get_windows()[rows[is_background], columns[is_background]]


def _sample_background_windows(sampler: Sampler, epoch_count: float) -> Features:
    blocks = []
    for scene, level in _iterate_scene_levels(sampler, epoch_count):
        is_selected = sampler.rng.random(level.get_windows().shape[:2]) < 0.006
        blocks.append(_select_background_windows(scene, level, *np.nonzero(is_selected)))
    return np.concatenate(blocks)


def _mine_hard_negatives(
    sampler: Sampler, epoch_count: float, templates: LinearTemplates, ranker: KernelSvm | None
) -> Features:
    """Sample background that `templates` accept, preferring windows inside `ranker`'s margin."""
    blocks = []
    for scene, level in _iterate_scene_levels(sampler, epoch_count):
        rows, columns = templates.find_accepted_windows(level.cells)
        windows = _select_background_windows(scene, level, rows, columns)
        probabilities = np.full(len(windows), 0.12)
        if ranker is not None and len(windows):
            probabilities = np.interp(ranker(_flatten_cells(windows))[:, 0], (-1.3, 0), (0.01, 1))
        blocks.append(windows[sampler.rng.random(len(windows)) < probabilities])
    return np.concatenate(blocks)


def _flatten_cells(windows: Features) -> Features:
    return windows.reshape(len(windows), -1)


def _flatten_inner_cells(windows: Features) -> Features:
    """Return the linear SVMs' features, which exclude the outer ring of cells."""
    return _flatten_cells(windows[:, 1:-1, 1:-1])


def _compute_max_scores(templates: LinearTemplates, windows: Features) -> Floats:
    features = _flatten_inner_cells(windows).astype(np.float32)
    return (features @ templates.weights.T.astype(np.float32) + templates.bias).max(axis=1)


def _fit_templates(
    positives: Features,
    poses: Floats,
    negatives: Features,
    calibration_negatives: Features,
    rng: np.random.Generator,
) -> LinearTemplates:
    """Fit four pose bins and their mirror images, and set the bias for `_FALSE_POSITIVE_RATE`."""
    roll, yaw = poses.T
    bin_masks = (
        (np.abs(roll) < 18) & (yaw > -5) & (yaw < 35),
        (np.abs(roll) < 22) & (yaw > 30) & (yaw < 65),
        (np.abs(roll) < 30) & (yaw > 55),
        (roll > 18) & (np.abs(yaw) < 50),
    )
    negative_features = _flatten_inner_cells(negatives)
    mean = negative_features.mean(axis=0, dtype=np.float32)
    weights, biases = [], []
    for bin_mask in bin_masks:
        bin_positives = (positives[bin_mask] if bin_mask.any() else positives)[:30_000]
        features, labels = stack_samples(_flatten_inner_cells(bin_positives), negative_features)
        svm = SGDClassifier(
            alpha=3e-4,
            class_weight="balanced",
            average=True,
            max_iter=6,
            tol=None,
            random_state=int(rng.integers(2**31)),
        ).fit((features - mean) / np.float32(100), labels[:, 0])
        template = svm.coef_[0].reshape(WINDOW_CELLS - 2, WINDOW_CELLS - 2, CHANNEL_COUNT) / 100
        weights += [template.ravel(), mirror_cells(template).ravel()]
        biases += [svm.intercept_[0] - template.ravel() @ mean] * 2
    scale = min(_FIXED_POINT_SCALE, 16_000 / np.abs(weights).max())
    templates = LinearTemplates(
        np.rint(scale * np.array(weights)), np.rint(scale * np.array(biases))
    )
    scores = _compute_max_scores(templates, calibration_negatives)
    templates.bias -= round(np.quantile(scores, 1 - _FALSE_POSITIVE_RATE))
    return templates
