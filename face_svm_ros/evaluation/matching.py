"""Per-frame assignment of detections to ground-truth faces, as in the CLEAR MOT metrics."""

import itertools
import unicodedata
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from face_svm_ros.evaluation.ground_truth import TrueFace
from face_svm_ros.media.frames import FrameResult
from face_svm_ros.results import Box, Face

MatchedPair = tuple[TrueFace, Face]
Boxes = Sequence[Box] | NDArray[np.float32]

_MIN_SAME_PERSON_IOU = 0.1  # links true boxes that have no track or name, from frame to frame


@dataclass(frozen=True, slots=True)
class FrameMatch:
    result: FrameResult
    true_positives: list[MatchedPair]
    false_negatives: list[TrueFace]
    false_positives: list[Face]
    id_switch_count: int

    @property
    def true_faces(self) -> list[TrueFace]:
        return [true_face for true_face, _ in self.true_positives] + self.false_negatives


def normalize_name(name: str | None) -> str:
    """Return a comparison key that ignores case, spacing, apostrophe style and Unicode form."""
    key = unicodedata.normalize("NFKC", name or "").casefold()
    return " ".join(key.replace("_", " ").replace("\N{RIGHT SINGLE QUOTATION MARK}", "'").split())


def compute_box_iou_matrix(first: Boxes, second: Boxes) -> NDArray[np.float64]:
    """Return the pairwise IoU of (x, y, w, h) boxes, with shape (len(first), len(second))."""
    a, b = np.reshape(first, (-1, 1, 4)), np.reshape(second, (1, -1, 4))
    top_left = np.maximum(a[..., :2], b[..., :2])
    bottom_right = np.minimum(a[..., :2] + a[..., 2:], b[..., :2] + b[..., 2:])
    intersection = np.clip(bottom_right - top_left, 0, None).prod(axis=-1)
    union = a[..., 2:].prod(axis=-1) + b[..., 2:].prod(axis=-1) - intersection
    return np.asarray(intersection / union)


def match_frames(
    frames: Iterable[tuple[FrameResult, list[TrueFace]]], min_iou: float
) -> Iterator[FrameMatch]:
    last_tracks: dict[Hashable, int | None] = {}  # by person id
    linker = _GroundTruthLinker()
    for result, true_faces in frames:
        faces, person_ids = result.faces or [], linker.assign_person_ids(true_faces)
        iou = compute_box_iou_matrix(
            [true_face.box for true_face in true_faces], [face.box for face in faces]
        )
        # A person keeps their track while it reaches min_iou, even if another has a higher IoU.
        continuity_bonus = [
            [face.track is not None and face.track == last_tracks.get(person_id) for face in faces]
            for person_id in person_ids
        ]
        pairs = _solve_assignment(iou + np.reshape(continuity_bonus, iou.shape), iou >= min_iou)
        id_switch_count = 0
        for row, column in pairs.items():
            track = faces[column].track
            id_switch_count += last_tracks.get(person_ids[row], track) != track
            last_tracks[person_ids[row]] = track
        columns = set(pairs.values())
        yield FrameMatch(
            result,
            true_positives=[(true_faces[row], faces[column]) for row, column in pairs.items()],
            false_negatives=[face for row, face in enumerate(true_faces) if row not in pairs],
            false_positives=[face for column, face in enumerate(faces) if column not in columns],
            id_switch_count=id_switch_count,
        )


def count_matches(true_boxes: Boxes, boxes: Boxes, min_iou: float) -> int:
    """Return the number of true positives that `match_frames` would find in one frame."""
    iou = compute_box_iou_matrix(true_boxes, boxes)
    return len(_solve_assignment(iou, iou >= min_iou))


def _solve_assignment(weights: NDArray[np.float64], allowed: NDArray[np.bool_]) -> dict[int, int]:
    """Return {row: column}: the most `allowed` pairs, and among those the highest total weight."""
    from scipy.optimize import linear_sum_assignment  # slow to import; needed only with --truth

    pair_bonus = 2 * min(weights.shape) + 1  # exceeds any sum of weights, which are at most 2
    rows, columns = linear_sum_assignment(np.where(allowed, weights + pair_bonus, 0), maximize=True)
    pairs = zip(rows.tolist(), columns.tolist(), strict=True)
    return {row: column for row, column in pairs if allowed[row, column]}


class _GroundTruthLinker:
    """Links true faces across frames: by track, else by name, else by IoU with the last frame."""

    def __init__(self) -> None:
        self._previous_boxes: list[Box] = []
        self._previous_ids: list[Hashable] = []
        self._new_ids = itertools.count()

    def assign_person_ids(self, true_faces: list[TrueFace]) -> list[Hashable]:
        boxes = [face.box for face in true_faces]
        names = [normalize_name(face.name) for face in true_faces]
        iou = compute_box_iou_matrix(boxes, self._previous_boxes)
        previous_rows = _solve_assignment(iou, iou >= _MIN_SAME_PERSON_IOU)
        person_ids: list[Hashable] = []
        for row, (face, name) in enumerate(zip(true_faces, names, strict=True)):
            if face.track:
                person_ids.append(("track", face.track))
            elif name not in ("", "unknown", "stranger") and names.count(name) == 1:
                person_ids.append(("name", name))
            elif row in previous_rows:
                person_ids.append(self._previous_ids[previous_rows[row]])
            else:
                person_ids.append(next(self._new_ids))
        self._previous_boxes, self._previous_ids = boxes, person_ids
        return person_ids
