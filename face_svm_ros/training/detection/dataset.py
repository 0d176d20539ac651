"""Loads label tables and their images as faces and scenes, and samples augmented copies."""

import math
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from face_svm_ros.errors import InputError
from face_svm_ros.media.images import read_image
from face_svm_ros.media.labels import BOX_COLUMNS, parse_heads
from face_svm_ros.media.tables import read_table
from face_svm_ros.svm.arrays import Floats
from face_svm_ros.training.detection.augmentation import Augmenter
from face_svm_ros.vision.head import Head
from face_svm_ros.vision.tile import Pixels, Tile

_CROP_RADIUS = 1.3  # Head heights.
_MAX_POSE_SPREAD_DEG = 9.0
_MIN_BOX_FACE_HEIGHT = 26  # Pixels, for a face without a pose label.
_MAX_SCENE_PIXEL_COUNT = 400_000
_VALIDATION_FRACTION = 0.08
_MAX_SCENES_PER_EPOCH = 7000  # More scenes then add variety, and no training time.


@dataclass
class FaceExample:
    tile: Tile
    head: Head
    has_pose: bool  # The angles are labeled, so the head is known to be upright in its window.
    has_precise_pose: bool  # They are accurate enough to be regression targets.
    is_tight_crop: bool  # The image ends at the face on every side.
    weight: float = 1.0  # Relative sampling frequency when training the detector.


@dataclass
class Scene:
    """An image in which everything but `heads` is background."""

    pixels: Pixels
    heads: list[Head]

    def is_background(self, head: Head) -> bool:
        return all(head.compute_iou(face) < 0.2 for face in self.heads)

    def compute_background_mask(self, xs: Floats, ys: Floats, height: float) -> NDArray[np.bool_]:
        """Approximate `is_background` for many windows of one `height`, given their centers."""
        mask = np.ones(len(xs), bool)
        for face in self.heads:
            if 0.4 < face.height / height < 2.5:
                radius = 0.55 * max(height, face.height)
                mask &= (np.abs(xs - face.x) > radius) | (np.abs(ys - face.y) > radius)
        return mask


@dataclass
class DatasetSplit:
    faces: list[FaceExample] = field(default_factory=list)
    scenes: list[Scene] = field(default_factory=list)


class _PoseLabel(NamedTuple):
    head: Head
    is_precise: bool
    weight: float


class Sampler:
    """Draws augmented faces and scenes from a split."""

    def __init__(self, split: DatasetSplit, rng: np.random.Generator) -> None:
        self.split, self.rng = split, rng
        backgrounds = [scene.pixels for scene in split.scenes if not scene.heads]
        self._augmenter = Augmenter(backgrounds or [np.full((8, 8), 128, np.uint8)], rng)

    def sample_faces(
        self,
        count: int,
        description: str,
        severity: float = 1.0,
        requires_pose: bool = False,
        oversample_hard: bool = False,
    ) -> Iterator[FaceExample]:
        """`oversample_hard` applies the faces' weights, doubled for profiles or imprecise poses."""
        examples = [face for face in self.split.faces if face.has_pose or not requires_pose]
        weights = np.array([_compute_pose_weight(face) for face in examples])
        if oversample_hard:
            weights *= [face.weight * (2 if _is_hard_example(face) else 1) for face in examples]
        # Systematic sampling, so that no face is omitted by chance.
        positions = (np.arange(count) + self.rng.random()) * weights.sum() / count
        indices = self.rng.permutation(np.searchsorted(np.cumsum(weights), positions))
        for index in tqdm(indices, desc=description, disable=None):
            face = examples[min(index, len(examples) - 1)]
            tile = face.tile
            if face.is_tight_crop and self.rng.random() < 0.8:
                tile = self._augmenter.pad_with_background(tile, face.head, _CROP_RADIUS)
            tile, head = self._augmenter.augment_face(tile, face.head, severity)
            yield FaceExample(tile, head, face.has_pose, face.has_precise_pose, face.is_tight_crop)

    def sample_scenes(self, epoch_count: float, description: str) -> Iterator[tuple[Scene, int]]:
        """Yield each scene about `epoch_count` times, augmented, with a `min_face` for its scan."""
        rng, scenes = self.rng, self.split.scenes
        count = math.ceil(epoch_count * min(len(scenes), _MAX_SCENES_PER_EPOCH))
        indices = np.resize(rng.permutation(len(scenes)), count)
        for index in tqdm(indices, desc=description, disable=None):
            pixels, heads = scenes[index].pixels, scenes[index].heads
            height, width = pixels.shape
            if not heads and rng.random() < 0.4:
                warp = cv2.getRotationMatrix2D((width / 2, height / 2), rng.normal(0, 50), 1.2)
                pixels = cv2.warpAffine(
                    pixels, warp, (width, height), None, cv2.INTER_LINEAR, cv2.BORDER_REFLECT
                )
            if rng.random() < 0.5:
                pixels = cv2.flip(pixels, 1)
                heads = [head._replace(x=width - head.x) for head in heads]
            min_face = max(math.sqrt(pixels.size) / 14 * rng.uniform(0.85, 1.3), 16)
            if rng.random() < 0.2:
                pixels = self._augmenter.apply_defocus(pixels, min_face)
            if rng.random() < 0.4:
                pixels = self._augmenter.randomize_exposure(pixels)
            yield Scene(pixels, heads), round(min_face)


def _compute_pose_weight(face: FaceExample) -> float:
    """Oversample large angles, which are rarer in photographs than in front of a robot."""
    yaw, pitch = abs(face.head.local_yaw), abs(face.head.local_pitch - 5)
    weight = 1 + (yaw > 40) + 1.5 * (yaw > 62) + 1.5 * (pitch > 18) + 1.5 * (pitch > 30)
    return weight * (0.5 if face.is_tight_crop else 1)


def _is_hard_example(face: FaceExample) -> bool:
    return not face.has_precise_pose or abs(face.head.local_yaw) > 45


def load_splits(
    image_directory: Path | None,
    face_tables: Sequence[Path],
    box_tables: Sequence[Path],
    background_tables: Sequence[Path],
    excluded_names: Collection[str] = (),
) -> tuple[DatasetSplit, DatasetSplit]:
    """Return the training and the validation split, which share no image."""
    pose_labels = _read_pose_labels(face_tables, image_directory, excluded_names)
    box_labels = _read_box_labels(box_tables, background_tables, image_directory)
    training, validation = DatasetSplit(), DatasetSplit()
    for path in tqdm(sorted({*pose_labels, *box_labels}), desc="reading images", disable=None):
        is_held_out = zlib.crc32(path.name.encode()) % 1000 < 1000 * _VALIDATION_FRACTION
        split = validation if is_held_out else training
        _add_image(split, read_image(path), pose_labels.get(path, []), box_labels.get(path))
    for split in training, validation:
        if not any(face.has_precise_pose for face in split.faces) or not split.scenes:
            raise InputError(
                "too few images: training and validation each need faces with angles, and "
                f"backgrounds or fully boxed images; {_VALIDATION_FRACTION:.0%} of images are for "
                "validation"
            )
    return training, validation


def _read_pose_labels(
    table_paths: Sequence[Path], image_directory: Path | None, excluded_names: Collection[str]
) -> dict[Path, list[_PoseLabel]]:
    labels = defaultdict(list)
    for table_path in table_paths:
        optional_columns = "roll", "pose_spread", "name", "weight"
        table = read_table(table_path, ("image", *BOX_COLUMNS, "yaw", "pitch"), optional_columns)
        spreads = np.nan_to_num(table.get_numbers("pose_spread")[:, 0])
        weights = np.nan_to_num(table.get_numbers("weight")[:, 0], nan=1)
        if (weights <= 0).any():
            raise table.create_error(int(weights.argmin()), "weight must be above 0")
        paths, heads = table.resolve_paths("image", image_directory), parse_heads(table)
        rows = zip(paths, heads, table.get_strings("name"), spreads, weights, strict=True)
        for path, head, name, spread, weight in rows:
            if head and name not in excluded_names:
                labels[path].append(_PoseLabel(head, spread <= _MAX_POSE_SPREAD_DEG, weight))
    return labels


def _read_box_labels(
    box_tables: Sequence[Path], background_tables: Sequence[Path], image_directory: Path | None
) -> dict[Path, list[Head]]:
    """Return all heads of each exhaustively labeled image. A background has none."""
    heads: dict[Path, list[Head]] = defaultdict(list)
    for table_path in box_tables:
        table = read_table(table_path, ("image", *BOX_COLUMNS))
        paths = table.resolve_paths("image", image_directory)
        for path, box in zip(paths, table.get_numbers(*BOX_COLUMNS), strict=True):
            heads[path] += [Head.from_box(box.tolist())] if min(box[2:]) > 0 else []
    for table_path in background_tables:
        for path in read_table(table_path, ("image",)).resolve_paths("image", image_directory):
            heads.setdefault(path, [])
    return heads


def _add_image(
    split: DatasetSplit, image: Pixels, pose_labels: list[_PoseLabel], box_heads: list[Head] | None
) -> None:
    """`box_heads` is None if the image may have unlabeled faces, and so cannot be a scene."""
    height, width = image.shape[:2]
    gray = Tile.from_image(image, (0, 0, width, height), 1.0)

    def add_face(head: Head, has_pose: bool, is_precise: bool, weight: float = 1.0) -> None:
        tile = Tile.from_head(gray.pixels, head, _CROP_RADIUS * head.height)
        tile.pixels = tile.pixels.copy()  # A view would keep the whole image in memory.
        is_tight_crop = max(height, width) < 1.35 * head.height
        split.faces.append(FaceExample(tile, head, has_pose, is_precise, is_tight_crop, weight))

    for head, is_precise, weight in pose_labels:
        add_face(head, True, is_precise, weight)
    if box_heads is None:
        return
    pose_heads = [label.head for label in pose_labels]
    for head in box_heads:
        if head.height >= _MIN_BOX_FACE_HEIGHT and not any(map(head.overlaps_mostly, pose_heads)):
            add_face(head, False, False)
    reduced = gray.resample(max(1.0, math.sqrt(gray.pixels.size / _MAX_SCENE_PIXEL_COUNT)))
    heads = [
        Head._make([*np.divide(head[:4], reduced.step).tolist(), *head[4:]])
        for head in box_heads + pose_heads
    ]
    split.scenes.append(Scene(reduced.pixels, heads))
