"""Reads tables of people, splits them by person, and crops their faces with the pipeline."""

import zlib
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from enum import Enum
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from face_svm_ros.media.images import read_image
from face_svm_ros.media.labels import (
    ANGLE_COLUMNS,
    BOX_COLUMNS,
    LANDMARK_COLUMNS,
    parse_heads,
)
from face_svm_ros.media.paths import list_images
from face_svm_ros.media.tables import read_table
from face_svm_ros.pipeline import FaceDetector
from face_svm_ros.recognition.face_crop import FaceCrop
from face_svm_ros.settings import Settings
from face_svm_ros.svm.arrays import Floats
from face_svm_ros.vision.head import Head
from face_svm_ros.vision.regions import crop_face
from face_svm_ros.vision.tile import Pixels, Tile

# Slightly wider than recognition's quality limits, so that the training data covers those.
_MAX_YAW_DEG, _MAX_PITCH_DEG = 58.0, 42.0
_MIN_FACE_HEIGHT = 40  # Pixels.

_MIN_SUBJECT_RATIO = 0.25  # Without a box: the minimum face height over the image's shorter side.


class Split(Enum):
    TEST = "test"  # Training never reads these people's images.
    CALIBRATION = "calibration"  # Used only to set the thresholds.
    TRAINING = "training"


def assign_split(person: str) -> Split:
    """Hash the name, so that a person's split is the same for every table and seed."""
    percentile = zlib.crc32(person.encode()) % 100
    if percentile < 15:
        return Split.TEST
    return Split.CALIBRATION if percentile < 30 else Split.TRAINING


class Label(NamedTuple):
    image: Path
    head: Head | None  # None: the image's largest face.
    person: str  # Each row without a `name` is a separate person.
    split: Split
    group: str = ""  # Of people with a similar appearance.
    session: str = ""  # The capture session, from the column `series`.
    landmarks: Floats | None = None
    weight: float = 1.0  # Relative sampling frequency when training the network.
    is_occluded: bool = False  # By a mask, dark glasses or a hand; from the column `covered`.
    has_explicit_split: bool = False  # `split` is from the table, and not from `assign_split`.


class LabeledFace(NamedTuple):
    face: FaceCrop  # Its head is the pose stage's estimate, and not `label.head`.
    label: Label


def read_labels(path: Path, image_directory: Path | None) -> list[Label]:
    """`path` is a table, or a directory that has a subdirectory of images for each person."""
    if path.is_dir():
        people = ((file, file.relative_to(path).parts[0]) for file in list_images(path, True))
        return [Label(file, None, name, assign_split(name)) for file, name in people]
    text_columns, number_columns = ("name", "split", "group", "series"), ("weight", "covered")
    geometry_columns = *BOX_COLUMNS, *ANGLE_COLUMNS, *LANDMARK_COLUMNS
    table = read_table(path, ("image",), (*geometry_columns, *text_columns, *number_columns))
    names, splits, groups, sessions = map(table.get_strings, text_columns)
    landmarks, heads = table.get_numbers(*LANDMARK_COLUMNS).reshape(-1, 5, 2), parse_heads(table)
    weights, occlusion_flags = table.get_numbers(*number_columns).T
    image_paths = table.resolve_paths("image", image_directory)
    split_names = [split.value for split in Split]
    labels = []
    for row, (image, head) in enumerate(zip(image_paths, heads, strict=True)):
        if splits[row].casefold() not in ("", *split_names):
            message = f"split must be one of {split_names}, got {splits[row]!r}"
            raise table.create_error(row, message)
        if weights[row] < 0:
            raise table.create_error(row, "weight must not be negative")
        person = names[row] or image.name + (f" at {head.x:.0f}, {head.y:.0f}" if head else "")
        labels.append(
            Label(
                image,
                head,
                person,
                split=Split(splits[row].casefold()) if splits[row] else assign_split(person),
                group=groups[row].casefold(),
                session=sessions[row],
                landmarks=landmarks[row] if np.isfinite(landmarks[row]).all() else None,
                weight=1.0 if np.isnan(weights[row]) else weights[row],
                is_occluded=bool(occlusion_flags[row] > 0),
                has_explicit_split=bool(splits[row]),
            )
        )
    return labels


class FaceLoader:
    """Localizes labeled faces as the pipeline does, with the models in `model_directory`."""

    def __init__(self, model_directory: str = "") -> None:
        self._settings = Settings(models=model_directory)
        self._detector = FaceDetector(self._settings)

    def load_faces(self, labels: Sequence[Label], description: str) -> Iterator[LabeledFace]:
        """Skip faces whose size or pose is outside the range that can be recognized."""
        path = None
        for label in tqdm(labels, desc=description, disable=None):
            if label.head and not _is_recognizable(label.head):
                continue
            if label.image != path:
                path, image = label.image, read_image(label.image)
            if label.head:
                head = self._refine_head(image, label.head)
            else:
                head = self._detect_largest_head(image)
            if head and _is_recognizable(head):
                yield LabeledFace(FaceCrop(crop_face(image, head), head), label)

    def _refine_head(self, image: Pixels, labeled_head: Head) -> Head | None:
        head, tile = labeled_head, Tile.from_head(image, labeled_head, 1.3 * labeled_head.height)
        for _ in range(3):
            (head,), _ = self._detector.pose.model.fine([tile], [head])
        return head if head.overlaps_mostly(labeled_head) else None

    def _detect_largest_head(self, image: Pixels) -> Head | None:
        min_face = int(np.clip(_MIN_SUBJECT_RATIO * min(image.shape[:2]), _MIN_FACE_HEIGHT, 1000))
        self._detector.configure(replace(self._settings, min_face=min_face))
        heads = [detection.head for detection in self._detector.detect_faces(image).detections]
        return max(heads, key=lambda head: head.height, default=None)


def _is_recognizable(head: Head) -> bool:
    is_frontal = abs(head.local_yaw) <= _MAX_YAW_DEG and abs(head.local_pitch) <= _MAX_PITCH_DEG
    return is_frontal and head.height >= _MIN_FACE_HEIGHT


def group_indices(keys: Iterable[Hashable]) -> list[list[int]]:
    """Return the indices of each distinct key, in order of first appearance."""
    indices_by_key = defaultdict(list)
    for index, key in enumerate(keys):
        indices_by_key[key].append(index)
    return list(indices_by_key.values())
