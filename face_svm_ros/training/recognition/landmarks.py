"""Trains the SVRs that align a face."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from tqdm import tqdm

from face_svm_ros.recognition.alignment import (
    AffineCamera,
    Aligner,
    compute_features,
    compute_offsets,
    fit_camera,
    initialize_camera,
    project_landmarks,
    refine_camera,
)
from face_svm_ros.recognition.face_crop import FaceCrop
from face_svm_ros.svm.kernel_svm import KernelSvm
from face_svm_ros.training.budgeted_svm import SvmTrainingConfig, fit_budgeted_svms
from face_svm_ros.training.recognition.dataset import LabeledFace
from face_svm_ros.training.recognition.degradation import degrade_face

_COARSE_SCALE, _FINE_SCALE = 0.12, 0.05  # About the standard deviation of each step's targets.
_SAMPLES_PER_FACE = 2.0  # For each step.
_DEGRADED_FRACTION = 0.4


def train_aligner(
    faces: Sequence[LabeledFace], rng: np.random.Generator, effort: float = 1.0
) -> Aligner:
    examples = [(face, label.landmarks) for face, label in faces if label.landmarks is not None]

    def train_regressor(
        description: str,
        sample_camera: Callable[[FaceCrop], AffineCamera],
        output_scale: float,
        config: SvmTrainingConfig,
    ) -> KernelSvm:
        sample_count = math.ceil(_SAMPLES_PER_FACE * len(examples))
        indices = np.resize(rng.permutation(len(examples)), sample_count)
        feature_blocks, target_blocks = [], []
        for index in tqdm(indices, desc=f"{description}: windows", disable=None):
            face, landmarks = examples[index]
            face = degrade_face(face, rng) if rng.random() < _DEGRADED_FRACTION else face
            camera = sample_camera(face)
            feature_blocks.append(compute_features(face.crop, camera))
            target_blocks.append(compute_offsets(camera, landmarks) / output_scale)
        features, targets = np.vstack(feature_blocks), np.vstack(target_blocks)
        return next(fit_budgeted_svms(features, targets, 0, config, rng, description=description))

    def sample_initial_camera(face: FaceCrop) -> AffineCamera:
        """Jitter well beyond the detector's errors, so that a retrained detector also works."""
        head = face.head
        dx, dy, log_scale, roll = rng.normal(0, (0.035, 0.035, 0.06, 3.5))
        return initialize_camera(
            head._replace(
                x=head.x + dx * head.height,
                y=head.y + dy * head.height,
                height=head.height * math.exp(log_scale),
                roll=head.roll + roll,
            )
        )

    config = SvmTrainingConfig(64, 256, epoch_count=7 * effort, component_count=384)
    coarse = train_regressor("coarse landmarks", sample_initial_camera, _COARSE_SCALE, config)

    def sample_coarse_camera(face: FaceCrop) -> AffineCamera:
        camera = refine_camera(coarse, _COARSE_SCALE, face.crop, sample_initial_camera(face))
        jitter = rng.normal(0, rng.uniform(0, 0.05), (5, 2)) + rng.normal(0, 0.02, 2)
        return fit_camera(project_landmarks(camera) + jitter @ camera[:2])

    config = SvmTrainingConfig(96, 384, epoch_count=10 * effort)
    fine = train_regressor("fine landmarks", sample_coarse_camera, _FINE_SCALE, config)
    return Aligner(coarse, fine, _COARSE_SCALE, _FINE_SCALE)
