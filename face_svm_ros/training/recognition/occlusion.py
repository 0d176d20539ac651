"""Trains the SVC that detects occlusion of the eyes, nose or mouth."""

from collections.abc import Sequence

import cv2
import numpy as np
from tqdm import tqdm

from face_svm_ros.recognition.alignment import Aligner, compute_features, project_landmarks
from face_svm_ros.recognition.face_crop import FaceCrop
from face_svm_ros.svm.kernel_svm import KernelSvm
from face_svm_ros.training.budgeted_svm import SvmTrainingConfig, fit_budgeted_svms
from face_svm_ros.training.recognition.dataset import LabeledFace
from face_svm_ros.training.recognition.degradation import degrade_face
from face_svm_ros.vision.tile import Tile

_OCCLUDED_COUNT, _SYNTHETIC_COUNT, _UNOCCLUDED_COUNT = 7000, 3000, 16_000  # At an effort of 1.
_DEGRADED_FRACTION = 0.4
_BIAS_OFFSET = 0.4  # Subtracted, since a false positive costs more than a missed occlusion.
_SVM_CONFIG = SvmTrainingConfig(
    32, 128, epoch_count=8, component_count=400, noise_sigma=0.45, metric_decay=1.5e-3
)


def train_occlusion_svc(
    occluded_faces: Sequence[LabeledFace],
    unoccluded_faces: Sequence[LabeledFace],
    aligner: Aligner,
    rng: np.random.Generator,
    effort: float,
) -> KernelSvm:
    """Few data sets show hands, so synthetic occluders over the eyes or the mouth are added."""
    feature_blocks, labels = [], []
    for category, faces, count in (
        ("occluded", occluded_faces, _OCCLUDED_COUNT),
        ("synthetic", unoccluded_faces, _SYNTHETIC_COUNT),
        ("unoccluded", unoccluded_faces, _UNOCCLUDED_COUNT),
    ):
        indices = np.resize(rng.permutation(len(faces)), max(round(count * effort), 50))
        for index in tqdm(indices, desc=f"occlusion: {category} faces", disable=None):
            face = faces[index].face
            face = _draw_occluder(face, aligner, rng) if category == "synthetic" else face
            face = degrade_face(face, rng) if rng.random() < _DEGRADED_FRACTION else face
            feature_blocks.append(compute_features(face.crop, aligner(face)))
            labels += [-1 if category == "unoccluded" else 1] * 2  # The face and its mirror image.
    features, targets = np.vstack(feature_blocks), np.c_[labels]
    svm = next(fit_budgeted_svms(features, targets, 1, _SVM_CONFIG, rng, description="occlusion"))
    svm.bias -= _BIAS_OFFSET
    return svm


def _draw_occluder(face: FaceCrop, aligner: Aligner, rng: np.random.Generator) -> FaceCrop:
    """Cover both eyes or the lower face with an ellipse of the crop's own magnified texture."""
    crop, head = face
    landmarks = (project_landmarks(aligner(face)) - (crop.x, crop.y)) / crop.step
    face_height, (height, width) = head.height / crop.step, crop.pixels.shape
    if rng.random() < 0.3:
        covered_landmarks, min_size, max_size = landmarks[:2], (0.7, 0.25), (1.1, 0.4)
    else:
        covered_landmarks, min_size, max_size = landmarks[2:], (0.5, 0.4), (1.1, 0.6)
    center = covered_landmarks.mean(axis=0) + rng.normal(0, face_height / 30, 2)
    size = face_height * rng.uniform(min_size, max_size)
    mask = np.zeros(crop.pixels.shape, np.float32)
    cv2.ellipse(mask, (center.tolist(), size.tolist(), rng.normal(0, 12)), (1.0,), -1)
    source = rng.uniform(0, 1, 2) * (width, height)
    warp = cv2.getRotationMatrix2D(source.tolist(), rng.uniform(0, 360), rng.uniform(2, 5))
    warp[:, 2] = warp[:, 2] + center - source
    texture = cv2.warpAffine(crop.pixels, warp, (width, height), borderMode=cv2.BORDER_REFLECT)
    pixels = crop.pixels + cv2.blur(mask, (3, 3)) * (texture - crop.pixels.astype(np.float32))
    return FaceCrop(Tile(pixels.astype(np.uint8), crop.x, crop.y, crop.step), head)
