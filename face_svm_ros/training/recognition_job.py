"""Trains the recognition models in dependency order.

Slow imports are deferred, so that the command validates its options quickly.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

RECOGNITION_STAGES = "landmarks", "network", "identity"


@dataclass(frozen=True)
class RecognitionJob:
    """The fields are the options of `face-svm train`."""

    output_directory: Path
    people_tables: Sequence[Path]
    same_camera_tables: Sequence[Path]
    image_directory: Path | None
    teacher: Path | None
    initial_network: Path | None
    embedding: Path | None
    recipe: str
    effort: float
    seed: int

    def list_stages(self) -> list[str]:
        """Return the stages that the options imply."""
        is_requested = self.people_tables or self.teacher or self.embedding
        return ["network"] * bool(self.teacher) + ["identity"] * bool(is_requested)

    def find_conflict(self, stages: Collection[str]) -> str:
        """Return why the options are inconsistent, or an empty string."""
        is_paper = self.recipe == "paper"
        conflicts = {
            "recognition needs --people": {*RECOGNITION_STAGES} & {*stages}
            and not self.people_tables,
            "the network needs --teacher": ("network" in stages or self.initial_network)
            and not self.teacher,
            "give --teacher or --embedding, not both": self.teacher and self.embedding,
            "the paper's recipe has no embedding": is_paper and self.embedding,
        }
        return next((message for message, applies in conflicts.items() if applies), "")

    def train_stages(self, stages: Collection[str]) -> None:
        """Each stage uses the models in `output_directory`, or else the shipped ones."""
        from face_svm_ros.recognition.model import NETWORK_FILE
        from face_svm_ros.recognition.network import Network
        from face_svm_ros.svm.model_files import (
            SHIPPED_MODEL_DIRECTORY,
            save_model,
            select_model_directory,
        )
        from face_svm_ros.training.distillation.recipe import train_network
        from face_svm_ros.training.paper.recognition import train_paper_embedder
        from face_svm_ros.training.recognition.dataset import FaceLoader, Split, read_labels
        from face_svm_ros.training.recognition.recipes import IdentityTraining

        if not {*RECOGNITION_STAGES} & {*stages}:
            return
        model_directory = select_model_directory(self.output_directory)
        labels = [
            label
            for table in self.people_tables
            for label in read_labels(table, self.image_directory)
        ]
        if self.recipe == "paper":
            model = train_paper_embedder(labels, FaceLoader(model_directory), self.seed)
            save_model(model, self.output_directory / "identity_paper.npz")
            return
        # A new network stays in the cache until it is calibrated, so the directory remains usable.
        trained_path = self.output_directory / "cache" / NETWORK_FILE
        existing_path = self.output_directory / NETWORK_FILE
        network = trained_path if self.teacher else self.embedding
        if not network and existing_path.exists():
            shipped_hash = Network(SHIPPED_MODEL_DIRECTORY / NETWORK_FILE).hash
            is_shipped = Network(existing_path).hash == shipped_hash
            network = None if is_shipped else existing_path
        same_camera_sets = [
            read_labels(table, self.image_directory) for table in self.same_camera_tables
        ]
        training = IdentityTraining(
            labels, same_camera_sets, model_directory, self.seed, self.effort
        )
        needs_calibration = bool({"landmarks", "identity"} & {*stages})
        if needs_calibration:  # The user's people are not in the shipped network's training set.
            splits = {Split.CALIBRATION} if network else {Split.CALIBRATION, Split.TRAINING}
            training.load_calibration_faces(splits)
        if "landmarks" in stages:
            training.retrain_aligner()
        if self.teacher and "network" in stages:
            paths = self.teacher, self.initial_network, trained_path
            loader, aligner = FaceLoader(model_directory), training.aligner
            train_network(labels, loader, aligner, *paths, self.seed, self.effort)
        if needs_calibration and network:
            training.calibrate_network(network, self.output_directory)
        elif needs_calibration:
            training.recalibrate_shipped_network(self.output_directory)
