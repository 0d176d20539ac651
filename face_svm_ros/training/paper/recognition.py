"""Trains Li et al.'s features for recognition: principal components of the detector's patch."""

from collections.abc import Sequence

import numpy as np

from face_svm_ros.errors import InputError
from face_svm_ros.paper.recognition import PaperEmbedder, compute_sobel_features
from face_svm_ros.recognition.quality import ENROLLMENT_LIMITS
from face_svm_ros.training.recognition.dataset import FaceLoader, Label, Split
from face_svm_ros.training.recognition.projection import fit_pca

_COMPONENT_COUNT = 30
_MAX_FACE_COUNT = 1596


def train_paper_embedder(labels: Sequence[Label], loader: FaceLoader, seed: int) -> PaperEmbedder:
    labels = [label for label in labels if label.split is Split.TRAINING]
    indices = np.random.default_rng(seed).permutation(len(labels))[:_MAX_FACE_COUNT]
    features = [
        compute_sobel_features(face)
        for face, _ in loader.load_faces([labels[index] for index in indices], "identity: faces")
        if not ENROLLMENT_LIMITS.find_issue(face.head)
    ]
    if len(features) <= _COMPONENT_COUNT:
        raise InputError(f"PCA needs over {_COMPONENT_COUNT} frontal faces, got {len(features)}")
    empty_cohort = np.empty((0, _COMPONENT_COUNT), np.int8)
    return PaperEmbedder(empty_cohort, fit_pca(np.array(features), _COMPONENT_COUNT))
