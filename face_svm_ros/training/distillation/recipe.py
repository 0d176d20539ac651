"""Makes `network.onnx` from tables of faces and a teacher."""

import logging
import math
from collections.abc import Sequence
from pathlib import Path

from face_svm_ros.errors import InputError
from face_svm_ros.recognition.alignment import Aligner
from face_svm_ros.recognition.network import Network
from face_svm_ros.recognition.preprocessing import ARCFACE_SCALINGS
from face_svm_ros.training.distillation.face_cache import load_aligned_faces
from face_svm_ros.training.recognition.dataset import FaceLoader, Label, Split
from face_svm_ros.training.recognition.embeddings import import_network, select_preprocessor

log = logging.getLogger(__name__)

_FACES_PER_EFFORT = 1_000_000
_TRIAL_FACE_COUNT = 200


def train_network(
    labels: Sequence[Label],
    loader: FaceLoader,
    aligner: Aligner,
    teacher: Path,
    initial_network: Path | None,
    output: Path,
    seed: int,
    effort: float,
) -> None:
    """Write the network to `output`, whose directory keeps the aligned faces and a checkpoint."""
    try:
        from face_svm_ros.training.distillation.schedule import run_schedule
        from face_svm_ros.training.distillation.trainer import Trainer
    except ImportError as error:
        raise InputError(
            f"training the network needs {error.name}: pip install '.[network]' in a clone"
        ) from error
    labels = [label for label in labels if label.split is Split.TRAINING and not label.is_occluded]
    trial_labels = labels[:: len(labels) // _TRIAL_FACE_COUNT + 1]
    trial_faces = list(loader.load_faces(trial_labels, "teacher: trial"))
    if not trial_faces:
        raise InputError("the tables hold no face for the network to learn from")
    imported_teacher = import_network(teacher, output.with_name("teacher.onnx"))
    preprocessor = select_preprocessor(imported_teacher, aligner, trial_faces, teacher)
    if preprocessor not in ARCFACE_SCALINGS:
        raise InputError(f"{teacher} cannot be a teacher: give it as --start-from")
    trainer = Trainer(imported_teacher, preprocessor, seed)
    if initial_network:
        Network(initial_network)  # It reports a file that is no ONNX.
        trainer.student.load_onnx(initial_network)
    faces = load_aligned_faces(labels, loader, aligner, output.parent)
    log.info("network: %d faces, training on %s", len(faces.images), trainer.device)
    step_count = math.ceil(effort * _FACES_PER_EFFORT / trainer.batch_size)
    checkpoint = output.with_name("checkpoint.pt")
    run_schedule(trainer, faces, step_count, checkpoint, is_pretrained=bool(initial_network))
    trainer.student.save_onnx(output)
    checkpoint.unlink()
