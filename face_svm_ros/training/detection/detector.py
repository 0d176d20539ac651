"""Trains the detector: an SVC on gradients for each pose bin and, with PyTorch, the verifier."""

import logging
import math
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from face_svm_ros.detection.model import (
    DOWN_TILT_DEG,
    POSE_BINS,
    PROFILE_YAW_DEG,
    DetectorModel,
    compute_tilt,
)
from face_svm_ros.detection.verifier import Verifier, resize_patch
from face_svm_ros.pose.cascade import PoseModel
from face_svm_ros.pose.scan import ScanModel
from face_svm_ros.stage_data import Candidate
from face_svm_ros.training.budgeted_svm import SvmTrainingConfig, fit_budgeted_svms
from face_svm_ros.training.detection.calibration import add_verifier, calibrate_threshold
from face_svm_ros.training.detection.candidates import (
    generate_negatives,
    generate_positives,
    generate_validation_negatives,
)
from face_svm_ros.training.detection.dataset import Sampler
from face_svm_ros.vision.head import Head
from face_svm_ros.vision.tile import Pixels

log = logging.getLogger(__name__)

_BIN_OVERLAP_DEG = 10.0  # Between adjacent pose bins.
_POSE_SCORE_WEIGHT = 0.7
_ENSEMBLE_SIZE = 4  # Without a verifier. The mean of independent fits beats one larger fit.
_SVM_CONFIG = SvmTrainingConfig(
    64, 384, epoch_count=6, component_count=1600, noise_sigma=0.6, metric_decay=2e-3
)


# These are multiplied by the effort.
_FACE_COUNT = 180_000
_SCENE_EPOCH_COUNT = 3.0
_MINING_EPOCH_COUNT = 0.4  # Before each round of the network's training but the first.
_STEPS_PER_ROUND = 4400

_ROUND_COUNT = 3
_MIN_MINED_OUTPUT = -0.8  # A mined negative with a lower network output is too easy to keep.

type _LabeledBatch = tuple[list[Candidate], int]  # The label is 1 or -1.
type _NetworkSample = tuple[Pixels, int, float]  # The arguments of `VerifierTrainer.add_sample`.


def train_detector(
    sampler: Sampler,
    validation_sampler: Sampler,
    scan_model: ScanModel,
    pose_model: PoseModel,
    effort: float,
) -> DetectorModel:
    has_torch = find_spec("torch") is not None
    network_samples: list[_NetworkSample] = []

    def generate_batches() -> Iterator[_LabeledBatch]:
        positives = generate_positives(sampler, pose_model, round(_FACE_COUNT * effort))
        negatives = generate_negatives(sampler, scan_model, pose_model, _SCENE_EPOCH_COUNT * effort)
        for label, batches in (1, positives), (-1, negatives):
            for batch in filter(None, batches):
                if has_torch:
                    network_samples.extend(
                        (resize_patch(item.patch), label, item.pose_score) for item in batch
                    )
                yield batch, label

    if not has_torch:
        log.warning("PyTorch is not installed, so the detector will use gradients alone")
    fit_count = 1 if has_torch else _ENSEMBLE_SIZE
    model = _fit_gradient_svcs(generate_batches(), pose_model, fit_count, sampler.rng)
    negatives = list(generate_validation_negatives(validation_sampler, scan_model, pose_model))
    calibrate_threshold(model, negatives)
    if has_torch:
        verifier = _train_verifier(network_samples, sampler, scan_model, pose_model, effort)
        add_verifier(model, verifier, negatives)
    else:  # The first threshold determines which outputs are averaged over the ensemble.
        calibrate_threshold(model, negatives)
    return model


def compute_bin_membership(heads: Sequence[Head]) -> NDArray[np.bool_]:
    """Return a mask of heads by `POSE_BINS`. A head near a boundary is in both bins."""
    yaw_offsets = np.array([abs(head.local_yaw) for head in heads]) - PROFILE_YAW_DEG
    tilt_offsets = np.array([compute_tilt(head) for head in heads]) - DOWN_TILT_DEG
    yaw_masks = [sign * yaw_offsets > -_BIN_OVERLAP_DEG / 2 for sign in (-1, 1)]
    tilt_masks = [sign * tilt_offsets > -_BIN_OVERLAP_DEG / 2 for sign in (-1, 1)]
    return np.column_stack([yaw & tilt for yaw in yaw_masks for tilt in tilt_masks])


def _fit_gradient_svcs(
    batches: Iterator[_LabeledBatch],
    pose_model: PoseModel,
    fit_count: int,
    rng: np.random.Generator,
) -> DetectorModel:
    feature_buffer = bytearray()  # It grows in place, while concatenation would need a copy.
    target_blocks = []
    for candidates, label in batches:
        patches = [candidate.patch for candidate in candidates]
        feature_buffer.extend(pose_model.patch.compute_features(patches).data)
        # A face counts only in its own pose bins, but a negative counts in all of them.
        is_counted = compute_bin_membership([candidate.head for candidate in candidates])
        target_blocks.append(np.where(is_counted | (label < 0), label, np.nan))
    targets = np.concatenate(target_blocks)
    log.info("%d candidates, of which %d are negatives", len(targets), np.sum(targets[:, 0] < 0))
    features = np.frombuffer(feature_buffer, np.uint8).reshape(len(targets), -1)
    svms = fit_budgeted_svms(
        features, targets, len(POSE_BINS), _SVM_CONFIG, rng, description="pose bin SVCs"
    )
    svm, *ensemble = islice(svms, fit_count)
    return DetectorModel(pose_model.patch, svm, _POSE_SCORE_WEIGHT, 0.0, 1.0, ensemble)


def _train_verifier(
    samples: list[_NetworkSample],
    sampler: Sampler,
    scan_model: ScanModel,
    pose_model: PoseModel,
    effort: float,
) -> Verifier:
    """Train in rounds, and between them add the negatives that the network still accepts."""
    from face_svm_ros.training.detection.verifier import VerifierTrainer

    step_count = math.ceil(_STEPS_PER_ROUND * effort)
    trainer = VerifierTrainer(_ROUND_COUNT * step_count, sampler.rng)
    for sample in samples:
        trainer.add_sample(*sample)
    trainer.run_steps(step_count)
    for _ in range(_ROUND_COUNT - 1):
        mined = generate_negatives(sampler, scan_model, pose_model, _MINING_EPOCH_COUNT * effort)
        for candidates in filter(None, mined):
            patches = [resize_patch(candidate.patch) for candidate in candidates]
            for patch, output in zip(patches, trainer.classify_patches(patches), strict=True):
                if output > _MIN_MINED_OUTPUT:
                    trainer.add_sample(patch, -1, float(output))
        trainer.run_steps(step_count)
    return trainer.create_verifier()
