"""Selection and rendering of the frames with the most severe errors."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np

from face_svm_ros.evaluation.matching import FrameMatch
from face_svm_ros.evaluation.metrics import (
    IdentificationOutcome,
    ScoredFrames,
    compute_angle_errors,
)
from face_svm_ros.evaluation.summary import Summary
from face_svm_ros.media.drawing import draw_box, draw_faces
from face_svm_ros.media.frames import Frame, FrameSource
from face_svm_ros.results import Box
from face_svm_ros.vision.tile import Pixels

_MAX_FRAME_COUNT = 6
_MIN_SEPARATION_S = 1.0  # so that one persistent error does not fill the report
_MIN_POSE_ERROR_DEG = 15.0
_THUMBNAIL_SIZE = 560  # pixels on the longer side
_GROUND_TRUTH_COLOR = (255, 255, 255)


@dataclass
class WorstFrame:
    match: FrameMatch
    errors: list[str]
    jpeg: bytes = b""


def select_worst_frames(summary: Summary) -> list[WorstFrame]:
    run, scored = summary.run, summary.scored
    if scored is None:
        return []
    candidates = [
        (errors, match) for match in scored.matches if (errors := list(_find_errors(scored, match)))
    ]
    candidates.sort(key=lambda candidate: -sum(severity for severity, _ in candidate[0]))
    selected: list[WorstFrame] = []
    for errors, match in candidates:
        if len(selected) == _MAX_FRAME_COUNT:
            break
        time = run.get_elapsed_seconds(match.result)
        gaps = (abs(time - run.get_elapsed_seconds(other.match.result)) for other in selected)
        if run.is_still_images or all(gap >= _MIN_SEPARATION_S for gap in gaps):
            selected.append(WorstFrame(match, [description for _, description in errors]))
    return selected


def attach_thumbnails(worst_frames: list[WorstFrame], source: FrameSource) -> None:
    """Set each `jpeg`. A run keeps no images, so `source` is decoded again as far as needed."""
    if not worst_frames:
        return
    last_index = max(worst_frame.match.result.index for worst_frame in worst_frames)
    for frame in source.read_frames():
        for worst_frame in worst_frames:
            if worst_frame.match.result.index == frame.index and isinstance(frame, Frame):
                worst_frame.jpeg = _render_thumbnail(frame.image, worst_frame.match)
        if frame.index >= last_index:
            break


def _find_errors(scored: ScoredFrames, match: FrameMatch) -> Iterator[tuple[float, str]]:
    """Yield (severity, description) for each error in the frame."""
    for true_face, face in scored.find_wrong_names(match):
        yield 10, f"{true_face.name or 'a stranger'} identified as {face.name}"
    for true_face, face in match.true_positives:
        outcome = scored.classify_outcome(true_face, face)
        if outcome is IdentificationOutcome.FALSE_REJECT:
            yield 3, f"{true_face.name} rejected as a stranger"
        elif outcome is IdentificationOutcome.UNDECIDED:
            yield 0.5, f"{true_face.name} undecided"
    if match.id_switch_count:
        yield 2 * match.id_switch_count, "track id changed"
    if match.false_negatives:
        yield len(match.false_negatives), f"{len(match.false_negatives)} missed"
    if match.false_positives:
        severity = sum(1 + face.score for face in match.false_positives)
        yield severity, f"{len(match.false_positives)} false positive"
    pose_error = float(np.nanmax(compute_angle_errors(match.true_positives), initial=0))
    if pose_error >= _MIN_POSE_ERROR_DEG:
        yield pose_error / 45, f"angle error of {pose_error:.0f} degrees"


def _render_thumbnail(image: Pixels, match: FrameMatch) -> bytes:
    scale = _THUMBNAIL_SIZE / max(image.shape)

    def scale_box(box: Box) -> Box:
        return box[0] * scale, box[1] * scale, box[2] * scale, box[3] * scale

    size = max(1, round(image.shape[1] * scale)), max(1, round(image.shape[0] * scale))
    interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    faces = [
        replace(face, box=scale_box(face.box), landmarks=(), distance=0.0)
        for face in match.result.faces or ()
    ]
    canvas = draw_faces(cv2.resize(image, size, interpolation=interpolation), faces)
    for true_face in match.true_faces:
        label = true_face.name or "truth"
        draw_box(canvas, scale_box(true_face.box), _GROUND_TRUTH_COLOR, label, below=True)
    return cv2.imencode(".jpg", canvas, (cv2.IMWRITE_JPEG_QUALITY, 85))[1].tobytes()
