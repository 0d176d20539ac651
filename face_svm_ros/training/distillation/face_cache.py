"""Aligns the faces of label tables, and caches them so that a resumed run starts quickly."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from face_svm_ros.errors import InputError
from face_svm_ros.recognition.alignment import Aligner, project_landmarks
from face_svm_ros.recognition.preprocessing import ARCFACE_LANDMARKS, align_face, fit_similarity
from face_svm_ros.training.distillation.faces import FACE_HEIGHT, FACE_WIDTH, AlignedFaces
from face_svm_ros.training.recognition.dataset import FaceLoader, Label

_CHUNK_SIZE = 4000


def load_aligned_faces(
    labels: Sequence[Label], loader: FaceLoader, aligner: Aligner, cache_directory: Path
) -> AlignedFaces:
    """Return the faces of `labels` that the detector finds and that are not in profile."""
    used_labels, images, noses = [], [], []
    for start in range(0, len(labels), _CHUNK_SIZE):
        chunk = labels[start : start + _CHUNK_SIZE]
        key = json.dumps([(str(label.image), label.head) for label in chunk])
        path = cache_directory / f"faces_{hashlib.sha256(key.encode()).hexdigest()[:16]}.npz"
        if not path.exists():
            _write_chunk(path, chunk, loader, aligner)
        with np.load(path) as file:
            used_labels += [chunk[index] for index in file["indices"]]
            images += list(file["images"])
            noses += list(file["noses"])
    weights = np.array([label.weight for label in used_labels], np.float32)
    if not weights.any():
        raise InputError("the tables hold no face for the network to learn from")
    _, person_ids = np.unique([label.person for label in used_labels], return_inverse=True)
    return AlignedFaces(np.array(images), person_ids, weights, np.array(noses, np.float32))


def _write_chunk(path: Path, labels: Sequence[Label], loader: FaceLoader, aligner: Aligner) -> None:
    label_indices = {id(label): index for index, label in enumerate(labels)}
    indices, images, noses = [], [], []
    for face, label in loader.load_faces(labels, "network: aligning faces"):
        landmarks = project_landmarks(aligner(face))
        indices.append(label_indices[id(label)])
        images.append(
            align_face(face.crop, landmarks, ARCFACE_LANDMARKS, (FACE_WIDTH, FACE_HEIGHT))
        )
        noses.append(fit_similarity(landmarks, ARCFACE_LANDMARKS) @ (*landmarks[2], 1))
    temporary_path = path.with_suffix(".partial")
    with temporary_path.open("wb") as file:
        np.savez(file, indices=indices, images=images, noses=noses)
    temporary_path.replace(path)
