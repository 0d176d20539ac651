"""Reading of a ground-truth file, and assignment of its rows to frames."""

import bisect
import math
import os
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np

from face_svm_ros.errors import InputError
from face_svm_ros.evaluation.runs import Run
from face_svm_ros.media.labels import ANGLE_COLUMNS, BOX_COLUMNS
from face_svm_ros.media.paths import is_image
from face_svm_ros.media.tables import Table, read_table
from face_svm_ros.results import Box

KEY_COLUMNS = ("image", "frame", "stamp")  # in order of preference
UNKNOWN_NAME = "?"

STAMP_TOLERANCE_S = 0.0051  # so that a stamp rounded to 0.01 s still matches its frame
MAX_FACES_PER_FRAME = 4096
_MAX_COORDINATE = 1e6


@dataclass(frozen=True, slots=True)
class TrueFace:
    box: Box
    angles: tuple[float, float, float] = (math.nan,) * 3  # yaw, pitch, roll; NaN if not given
    name: str | None = None  # empty for a stranger; None if unknown
    track: str = ""
    is_draft: bool | None = None  # an uncorrected row; None if the table has no draft column


@dataclass(frozen=True)
class FrameAssignment:
    """The ground truth, assigned to the frames of one run."""

    faces_by_frame: dict[int, list[TrueFace]]  # has only the frame indices that have a row
    unmatched_lines: list[int]
    key_column: str


@dataclass(frozen=True)
class GroundTruth:
    table: Table
    faces: list[TrueFace | None]  # one per row; None marks a frame without faces

    def assign_to_frames(self, run: Run) -> FrameAssignment:
        key_column = self._select_key_column(run)
        frame_indices = _FRAME_RESOLVERS[key_column](self.table, run)
        faces_by_frame: dict[int, list[TrueFace]] = {}
        unmatched_lines = []
        for row, (index, face) in enumerate(zip(frame_indices, self.faces, strict=True)):
            if index is None:
                unmatched_lines.append(self.table.line_numbers[row])
                continue
            faces_by_frame.setdefault(index, []).extend([face] if face else [])
            if len(faces_by_frame[index]) > MAX_FACES_PER_FRAME:
                raise self.table.create_error(row, f"over {MAX_FACES_PER_FRAME} faces in one frame")
        if not faces_by_frame:
            first, last = run.results[0], run.results[-1]
            hint = {
                "image": f"the first image is {first.source}",
                "frame": f"the frames run from 0 to {last.index}",
                "stamp": f"the stamps run from {first.stamp:.3f} to {last.stamp:.3f} seconds",
            }[key_column]
            raise InputError(f"no {key_column} in {self.table.path} matches a frame: {hint}")
        return FrameAssignment(faces_by_frame, unmatched_lines, key_column)

    def _select_key_column(self, run: Run) -> str:
        is_usable = {
            "image": is_image(Path(run.results[0].source)),
            "frame": run.has_frame_indices,
            "stamp": True,
        }
        for column in KEY_COLUMNS:
            if is_usable[column] and any(self.table.get_strings(column)):
                return column
        if not run.has_frame_indices:
            raise InputError(
                f"{self.table.path} needs a stamp column: the bag has no images to count frames "
                "by. Or evaluate the original recording, and give this bag as --recorded"
            )
        raise InputError(f"{self.table.path} needs a frame or stamp column for this input")


def read_ground_truth(path: Path) -> GroundTruth:
    table = read_table(path, BOX_COLUMNS, (*KEY_COLUMNS, *ANGLE_COLUMNS, "name", "track", "draft"))
    if not any(column in table for column in KEY_COLUMNS):
        raise InputError(f"{path}: no column called frame, stamp or image")
    if not len(table):
        raise InputError(f"{path} has no rows")
    boxes = table.get_numbers(*BOX_COLUMNS, allow_blank=True)
    angles = table.get_numbers(*ANGLE_COLUMNS)
    empty_mask = np.isnan(boxes).all(axis=1)
    invalid_masks = {
        "give all of x, y, w and h, or none": np.isnan(boxes).any(axis=1) & ~empty_mask,
        "w and h must be above 0": (boxes[:, 2:] <= 0).any(axis=1),
        "the box is far outside any image": (np.abs(boxes) > _MAX_COORDINATE).any(axis=1),
        "angles must be in degrees, from -360 to 360": (np.abs(angles) > 360).any(axis=1),
    }
    for message, invalid_mask in invalid_masks.items():
        if invalid_mask.any():
            raise table.create_error(int(invalid_mask.argmax()), message)
    names = _propagate_track_names(table) if "name" in table else [None] * len(table)
    tracks = table.get_strings("track")
    draft_flags = [
        checksum == compute_draft_checksum(values) if "draft" in table else None
        for checksum, values in zip(
            table.get_strings("draft"), np.hstack([boxes, angles]), strict=True
        )
    ]
    columns = np.ravel(empty_mask), boxes.tolist(), angles.tolist(), names, tracks, draft_flags
    faces = [
        None if is_empty else TrueFace(tuple(box), tuple(pose), name, track, is_draft)
        for is_empty, box, pose, name, track, is_draft in zip(*columns, strict=True)
    ]
    return GroundTruth(table, faces)


def compute_draft_checksum(box_and_angles: Iterable[float]) -> str:
    """Return a draft row's `draft` cell. The prefix keeps a spreadsheet from parsing a number."""
    text = " ".join(f"{value:z.1f}" for value in box_and_angles)
    return f"x{zlib.crc32(text.encode()):08x}"


def _propagate_track_names(table: Table) -> list[str | None]:
    """Return the name column, with blanks filled in for each track that has exactly one name."""
    rows = list(zip(table.get_strings("track"), table.get_strings("name"), strict=True))
    blank_values = {"": "", UNKNOWN_NAME: None}
    names_by_track = defaultdict(set)
    for track, name in rows:
        if track and name not in blank_values:
            names_by_track[track].add(name)
    unique = {track: names.pop() for track, names in names_by_track.items() if len(names) == 1}
    return [
        unique.get(track, blank_values[name]) if name in blank_values else name
        for track, name in rows
    ]


def _resolve_by_frame(table: Table, run: Run) -> list[int | None]:
    return [
        int(frame) if frame.is_integer() and 0 <= frame < len(run.results) else None
        for frame in table.get_numbers("frame")[:, 0].tolist()
    ]


def _resolve_by_stamp(table: Table, run: Run) -> list[int | None]:
    sorted_results = sorted(run.results, key=lambda result: result.stamp)
    stamps = [result.stamp for result in sorted_results]

    def find_frame_index(stamp: float) -> int | None:
        if math.isnan(stamp):
            return None
        upper = bisect.bisect(stamps, stamp)
        nearest = min(stamps[max(upper - 1, 0) : upper + 1], key=lambda other: abs(other - stamp))
        position = bisect.bisect_left(stamps, nearest)
        is_duplicate = stamps[position + 1 : position + 2] == [nearest]
        if is_duplicate or abs(nearest - stamp) > STAMP_TOLERANCE_S:
            return None
        return sorted_results[position].index

    return list(map(find_frame_index, table.get_numbers("stamp")[:, 0].tolist()))


def _resolve_by_image(table: Table, run: Run) -> list[int | None]:
    """Match by trailing path components, so the table's paths may have any base directory."""
    root = os.path.commonpath([Path(result.source).parent for result in run.results])
    index_by_path: dict[tuple[str, ...], int] = {}
    indices_by_suffix: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for result in run.results:
        parts = Path(result.source).relative_to(root).parts
        index_by_path[parts] = result.index
        for start in range(1, len(parts)):
            indices_by_suffix[parts[start:]].append(result.index)
    root_name = Path(root).resolve().name

    def find_frame_index(cell: str) -> int | None:
        parts = PurePosixPath(cell.replace("\\", "/")).parts
        for start in range(len(parts)):
            # The check of `root_name` excludes equally named files in other directories.
            if parts[start:] in index_by_path and (start == 0 or parts[start - 1] == root_name):
                return index_by_path[parts[start:]]
        candidates = indices_by_suffix.get(parts, [])
        return candidates[0] if len(candidates) == 1 else None

    return list(map(find_frame_index, table.get_strings("image")))


# Each returns the frame index for every row, or None where no single frame matches.
_FRAME_RESOLVERS: dict[str, Callable[[Table, Run], list[int | None]]] = {
    "image": _resolve_by_image,
    "frame": _resolve_by_frame,
    "stamp": _resolve_by_stamp,
}
