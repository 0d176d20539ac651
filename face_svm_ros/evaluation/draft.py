"""Export of the pipeline's results as a ground-truth file, for manual correction."""

import csv
from collections.abc import Iterator
from pathlib import Path

from face_svm_ros.evaluation.ground_truth import UNKNOWN_NAME, compute_draft_checksum
from face_svm_ros.evaluation.runs import group_by_track
from face_svm_ros.evaluation.track_identities import TrackPerson, assign_people
from face_svm_ros.media.frames import FrameResult
from face_svm_ros.media.labels import ANGLE_COLUMNS, BOX_COLUMNS
from face_svm_ros.media.tables import escape_formula
from face_svm_ros.results import Face, Identity, get_track_number

_FRAME_COLUMNS = ("frame", "stamp", "image")
_FACE_COLUMNS = (*BOX_COLUMNS, *ANGLE_COLUMNS, "track", "name", "coasting", "draft")


def write_draft(path: Path, results: list[FrameResult], input_name: str) -> None:
    """Write one row per face, and one row without a box for each frame that has no face."""
    labels_by_track = {
        track: _generate_labels(track, [face for _, face in observations])
        for track, observations in group_by_track(results).items()
    }
    # Excel needs the byte-order mark to read the file as UTF-8.
    with path.open("x", encoding="utf-8-sig", errors="replace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow((*_FRAME_COLUMNS, *_FACE_COLUMNS))
        for result in results:
            source = Path(result.source)
            image = escape_formula(source.name) if source.parent == Path(input_name) else ""
            rows = [
                _format_face_cells(face, *next(labels_by_track[face.track]))
                for face in result.faces or ()
                if face.track is not None
            ]
            for cells in rows or [[""] * len(_FACE_COLUMNS)]:
                writer.writerow([result.index, f"{result.stamp:.6f}", image, *cells])


def _generate_labels(track: int, faces: list[Face]) -> Iterator[tuple[str, str]]:
    """Yield each face's `track` and `name` cells.

    Each person on the track gets a label of their own, since the reader extends a name to all rows
    with the same label.
    """
    numbers: dict[TrackPerson, int] = {}
    for face, person in zip(faces, assign_people(faces), strict=True):
        number = numbers.setdefault(person, len(numbers) + 1)
        label = str(get_track_number(track)) + (f"_{number}" if number > 1 else "")
        is_stranger = person.person_id or face.identity is Identity.STRANGER
        yield label, person.name or ("" if is_stranger else UNKNOWN_NAME)


def _format_face_cells(face: Face, track_label: str, name: str) -> list[str]:
    cells = [f"{value:.1f}" for value in (*face.box, face.yaw_deg, face.pitch_deg, face.roll_deg)]
    checksum = compute_draft_checksum(map(float, cells))
    return [*cells, track_label, escape_formula(name), "1" * face.coasting, checksum]
