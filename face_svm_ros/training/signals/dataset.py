"""Reads the table of faces with landmarks and expressions, and crops them with the pipeline."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from face_svm_ros.errors import InputError
from face_svm_ros.face_signals import LANDMARK_COUNT
from face_svm_ros.media.tables import read_table
from face_svm_ros.recognition.face_crop import FaceCrop
from face_svm_ros.signals.parts import PUPILS, Points
from face_svm_ros.svm.arrays import Floats
from face_svm_ros.training.recognition.dataset import FaceLoader, read_labels

POINT_COLUMNS = tuple(f"{axis}{index}" for index in range(LANDMARK_COUNT) for axis in "xy")
FLAG_COLUMNS = "smiling", "eyes_open", "eyes_visible", "mouth_visible"
DIRECTION_COLUMNS = "yaw", "pitch", "gaze_yaw", "gaze_pitch"


class TrainingFace(NamedTuple):
    """NaN marks a missing label."""

    face: FaceCrop
    landmarks: Points  # In image pixels.
    flags: dict[str, float]  # 1 or -1, by `FLAG_COLUMNS`.
    head_direction: complex  # In the image's axes.
    gaze_direction: complex
    weight: float


def load_training_faces(
    tables: Sequence[Path], image_directory: Path | None, loader: FaceLoader
) -> list[TrainingFace]:
    faces = [face for path in tables for face in _load_table(path, image_directory, loader)]
    if not sum(face.weight for face in faces):
        raise InputError(f"{tables[0]}: no face with a positive weight was found in its images")
    return faces


def _load_table(path: Path, image_directory: Path | None, loader: FaceLoader) -> list[TrainingFace]:
    required_columns = POINT_COLUMNS[: 2 * PUPILS[0]]
    optional_columns = *POINT_COLUMNS[2 * PUPILS[0] :], *FLAG_COLUMNS, *DIRECTION_COLUMNS
    table = read_table(path, ("image", *required_columns), optional_columns)
    landmarks = table.get_numbers(*POINT_COLUMNS).view(complex)
    flags = table.get_numbers(*FLAG_COLUMNS)
    for row, column in np.argwhere(np.isfinite(flags) & (flags != 0) & (flags != 1)).tolist():
        raise table.create_error(row, f"{FLAG_COLUMNS[column]} must be 0, 1 or empty")
    directions = _convert_to_directions(table.get_numbers(*DIRECTION_COLUMNS).reshape(-1, 2, 2))
    labels = read_labels(path, image_directory)
    row_by_label_id = {id(label): row for row, label in enumerate(labels)}
    faces = []
    for face, label in loader.load_faces(labels, "signals: faces"):
        row = row_by_label_id[id(label)]
        signs = dict(zip(FLAG_COLUMNS, (2 * flags[row] - 1).tolist(), strict=True))
        head_direction, gaze_direction = directions[row].tolist()
        faces.append(
            TrainingFace(face, landmarks[row], signs, head_direction, gaze_direction, label.weight)
        )
    return faces


def _convert_to_directions(angles_deg: Floats) -> Points:
    """The last axis of `angles_deg` is yaw and pitch."""
    yaw, pitch = np.moveaxis(np.radians(angles_deg), -1, 0)
    return np.sin(yaw) * np.cos(pitch) + 1j * np.sin(pitch)
