"""Trains the signals stage's models in dependency order.

Slow imports are deferred, so that the command validates its options quickly.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

SIGNALS_STAGES = "signals", "signals_motion"


@dataclass(frozen=True)
class SignalsJob:
    """The fields are the options of `face-svm train`."""

    output_directory: Path
    landmark_tables: Sequence[Path]
    speech_tables: Sequence[Path]
    image_directory: Path | None
    effort: float
    seed: int

    def list_stages(self) -> list[str]:
        """Return the stages that the options imply."""
        tables = self.landmark_tables, self.speech_tables
        return [stage for stage, paths in zip(SIGNALS_STAGES, tables, strict=True) if paths]

    def find_conflict(self, stages: Collection[str]) -> str:
        """Return why the options are inconsistent, or an empty string."""
        conflicts = {
            "the signals need --landmarks": {*SIGNALS_STAGES} & {*stages}
            and not self.landmark_tables,
            "signals_motion needs --speech": "signals_motion" in stages and not self.speech_tables,
            "the signals' networks need PyTorch: pip install '.[network]'": "signals" in stages
            and not find_spec("torch"),
        }
        return next((message for message, applies in conflicts.items() if applies), "")

    def train_stages(self, stages: Collection[str]) -> None:
        """Each stage uses the models in `output_directory`, or else the shipped ones."""
        if not {*SIGNALS_STAGES} & {*stages}:
            return
        import numpy as np

        from face_svm_ros.pipeline import FaceDetector
        from face_svm_ros.settings import Settings
        from face_svm_ros.signals.measurement import MODEL_NAME, MeasurementModel
        from face_svm_ros.signals.parts import PARTS
        from face_svm_ros.signals.track_signals import MOTION_MODEL_NAME
        from face_svm_ros.svm.model_files import (
            find_model_path,
            load_model,
            save_model,
            select_model_directory,
        )
        from face_svm_ros.training.recognition.dataset import FaceLoader
        from face_svm_ros.training.signals.dataset import load_training_faces
        from face_svm_ros.training.signals.motion import create_recordings, train_motion_model
        from face_svm_ros.training.signals.recordings import read_speech_table

        directory = self.output_directory
        model_directory = select_model_directory(directory)
        videos = [
            video
            for table in self.speech_tables
            for video in read_speech_table(table, self.image_directory)
        ]
        loader = FaceLoader(model_directory)
        faces = load_training_faces(self.landmark_tables, self.image_directory, loader)
        if "signals" in stages:
            from face_svm_ros.training.signals.parts import train_part_model

            part_models = (
                train_part_model(part, faces, self.effort, np.random.default_rng(self.seed))
                for part in PARTS
            )
            model = MeasurementModel(*part_models)
            save_model(model, directory / f"{MODEL_NAME}.npz")
        else:
            model = load_model(MeasurementModel, find_model_path(model_directory, MODEL_NAME))
        if "signals_motion" in stages:
            detector = FaceDetector(Settings(models=model_directory))
            rng = np.random.default_rng(self.seed)
            recordings = create_recordings(videos, faces, detector, model, self.effort, rng)
            motion_model = train_motion_model(recordings, self.effort, rng)
            save_model(motion_model, directory / f"{MOTION_MODEL_NAME}.npz")
