"""Builds the identity model for an embedding network, from tables of people."""

import logging
import shutil
import tempfile
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from face_svm_ros.errors import InputError
from face_svm_ros.recognition.embedder import AligningEmbedder, NetworkEmbedder
from face_svm_ros.recognition.model import NETWORK_FILE, IdentityModel, load_identity_model
from face_svm_ros.recognition.network import Network
from face_svm_ros.recognition.preprocessing import ARCFACE_SCALINGS
from face_svm_ros.recognition.projection import Whitening
from face_svm_ros.recognition.thresholds import Thresholds
from face_svm_ros.svm.arrays import l2_normalize
from face_svm_ros.svm.model_files import SHIPPED_MODEL_DIRECTORY, save_model
from face_svm_ros.training.recognition import embeddings
from face_svm_ros.training.recognition.calibration import calibrate_thresholds
from face_svm_ros.training.recognition.dataset import (
    FaceLoader,
    Label,
    LabeledFace,
    Split,
    group_indices,
)
from face_svm_ros.training.recognition.degradation import degrade_face
from face_svm_ros.training.recognition.landmarks import train_aligner
from face_svm_ros.training.recognition.occlusion import train_occlusion_svc
from face_svm_ros.training.recognition.projection import quantize_values

log = logging.getLogger(__name__)

_MAX_FACES_PER_PERSON = 40  # So that people with many images do not dominate.
_DEGRADED_FRACTION = 0.35
_TRAINING_FACE_COUNT = 12_000  # Enough for the whitening, the cohort and the occlusion SVC.
_COHORT_SIZE, _MIN_DENSITY_COHORT_SIZE = 4000, 500
_DENSITY_QUANTILE = 0.9  # Faces above this quantile of cohort density are weighted down.
_UNCALIBRATED = Thresholds(1.0, 0.0, 1.0, 0.0, 0.0, 0.0)


@dataclass
class IdentityTraining:
    """The landmark SVRs and the occlusion SVC come from `model_directory` unless retrained."""

    labels: Sequence[Label]
    same_camera_sets: Sequence[Sequence[Label]]  # Each has different people from one camera.
    model_directory: str = ""
    seed: int = 0
    effort: float = 1.0

    def __post_init__(self) -> None:
        self._rng, self._loader = np.random.default_rng(self.seed), FaceLoader(self.model_directory)
        embedder = load_identity_model(self.model_directory).embedder
        assert isinstance(embedder, AligningEmbedder)
        self.aligner, self._occlusion_classifier = embedder.aligner, embedder.occlusion_classifier
        people = group_indices(label.person for label in self.labels)
        indices = sorted(index for person in people for index in person[:_MAX_FACES_PER_PERSON])
        self.labels = [self.labels[index] for index in indices]

    def load_calibration_faces(self, splits: Collection[Split]) -> None:
        """Call this first: it raises an error for too few people before any slow work."""
        self._calibration_faces = self._load_faces(splits)
        counts = Counter(face.label.person for face in self._calibration_faces)
        if sum(count > 1 for count in counts.values()) < 3:
            raise InputError(
                "too few people for calibration: it needs three with a `name` and several frontal "
                "images each; 70% of names are for training and 15% for calibration"
            )

    def retrain_aligner(self) -> None:
        faces = self._load_faces({Split.TRAINING})
        faces = [face for face in faces if face.label.landmarks is not None]
        if not faces:
            raise InputError("no training row of --people has landmarks (eye1_x to mouth2_y)")
        self.aligner = train_aligner(faces, self._rng, self.effort)

    def recalibrate_shipped_network(self, output_directory: Path) -> None:
        """Only raise the thresholds, since the shipped ones are calibrated on far more people."""
        model = load_identity_model("")
        assert isinstance(model.embedder, NetworkEmbedder)
        model.embedder.aligner, shipped = self.aligner, model.thresholds
        measured = self._calibrate(model)
        accept, match = max(measured.accept, shipped.accept), max(measured.match, shipped.match)
        model.thresholds = replace(shipped, accept=accept, match=match)
        _save_identity_model(model, SHIPPED_MODEL_DIRECTORY / NETWORK_FILE, output_directory)

    def calibrate_network(self, source: Path, output_directory: Path) -> None:
        with tempfile.TemporaryDirectory() as directory:
            path = embeddings.import_network(source, Path(directory) / NETWORK_FILE)
            model = self._fit_model(path, source)
            model.thresholds = self._calibrate(model)
            _save_identity_model(model, path, output_directory)

    def _fit_model(self, path: Path, source: Path) -> IdentityModel:
        face_count = max(round(_TRAINING_FACE_COUNT * min(self.effort, 1)), 200)
        faces = self._load_faces({Split.TRAINING}, face_count)
        if (person_count := len({face.label.person for face in faces})) < 3:
            raise InputError(f"too few people for training: it needs 3, got {person_count}")
        preprocessor = embeddings.select_preprocessor(path, self.aligner, faces, source)
        self._retrain_occlusion_classifier(faces)
        is_degraded = self._rng.random(len(faces)) < _DEGRADED_FRACTION
        crops = [
            degrade_face(face, self._rng) if degraded else face
            for (face, _), degraded in zip(faces, is_degraded, strict=True)
        ]
        network = Network(path)
        outputs = embeddings.compute_outputs(network, preprocessor, self.aligner, crops, "identity")
        # Only center: whitening lowers the identification rate at the same-camera threshold.
        whitening = Whitening(
            l2_normalize(outputs).mean(axis=0), np.eye(outputs.shape[1], dtype=np.float32)
        )
        median_norm = float(np.median(np.linalg.norm(outputs[~is_degraded], axis=1)))
        median_norm = 0.0 if preprocessor in ARCFACE_SCALINGS else median_norm
        embedder = NetworkEmbedder(
            self.aligner,
            self._occlusion_classifier,
            preprocessor,
            network.hash,
            whitening,
            median_norm,
        )
        embedder.attach_network(network)
        vectors = np.array([whitening(output) for output in outputs])
        indices = self._rng.permutation(len(faces))[: min(_COHORT_SIZE, len(faces) * 3 // 4)]
        model = IdentityModel(embedder, quantize_values(vectors[indices], 24), 0.0, _UNCALIBRATED)
        if len(indices) >= _MIN_DENSITY_COHORT_SIZE:
            densities = list(map(model.compute_density, np.delete(vectors, indices, axis=0)))
            model.max_density = float(np.quantile(densities, _DENSITY_QUANTILE))
        return model

    def _calibrate(self, model: IdentityModel) -> Thresholds:
        face_sets = [
            list(self._loader.load_faces(_exclude_test_people(labels), "same-camera faces"))
            for labels in self.same_camera_sets
        ]
        effort = min(self.effort, 1)
        return calibrate_thresholds(model, self._calibration_faces, face_sets, self._rng, effort)

    def _retrain_occlusion_classifier(self, unoccluded_faces: Sequence[LabeledFace]) -> None:
        labels = [
            label for label in self.labels if label.is_occluded and label.split is Split.TRAINING
        ]
        if faces := list(self._loader.load_faces(labels, "identity: occluded faces")):
            effort = min(self.effort, 1)
            self._occlusion_classifier = train_occlusion_svc(
                faces, unoccluded_faces, self.aligner, self._rng, effort
            )

    def _load_faces(
        self, splits: Collection[Split], max_count: int | None = None
    ) -> list[LabeledFace]:
        """Return unoccluded faces, in the tables' order."""
        labels = [label for label in self.labels if label.split in splits and not label.is_occluded]
        labels = _sample_labels(labels, max_count, self._rng) if max_count else labels
        return list(self._loader.load_faces(labels, "identity: faces"))


def _save_identity_model(model: IdentityModel, network_path: Path, output_directory: Path) -> None:
    log.info("identity: %s", model.thresholds)
    output_directory.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(network_path, output_directory / NETWORK_FILE)
    save_model(model, output_directory / "identity.npz")


def _sample_labels(labels: Sequence[Label], count: int, rng: np.random.Generator) -> list[Label]:
    """Return up to `count`, in order: a third without a group, and the rest evenly from each."""
    groups, weights = group_indices(label.group for label in labels), np.empty(len(labels))
    for group in groups:
        weights[group] = (1 if labels[group[0]].group else len(groups) / 2) / len(group)
    priorities = rng.exponential(size=len(labels)) / weights
    return [labels[index] for index in sorted(np.argsort(priorities)[:count].tolist())]


def _exclude_test_people(labels: Sequence[Label]) -> list[Label]:
    """Without a `split` column, reserve the last third of the people, by name, for testing."""
    if any(label.has_explicit_split for label in labels):
        return [label for label in labels if label.split is Split.CALIBRATION]
    people = sorted({label.person for label in labels})
    calibration_people = set(people[: len(people) - len(people) // 3])
    return [label for label in labels if label.person in calibration_people]
