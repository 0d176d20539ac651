"""The evaluation of one set of settings: on one recording, and on all of them together."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from face_svm_ros.evaluation.curves import ErrorCurves, compute_error_curves, sum_error_curves
from face_svm_ros.evaluation.ground_truth import UNKNOWN_NAME, FrameAssignment, GroundTruth
from face_svm_ros.evaluation.matching import match_frames
from face_svm_ros.evaluation.metric_definitions import Metrics
from face_svm_ros.evaluation.metrics import ScoredFrames, compute_run_metrics
from face_svm_ros.evaluation.runs import Run
from face_svm_ros.evaluation.sightings import Sighting, find_sightings
from face_svm_ros.evaluation.sweeps import ParameterSweeps
from face_svm_ros.evaluation.visits import (
    VisitStatistics,
    collect_visit_statistics,
    compute_visit_metrics,
)

_MAX_ITEMS_PER_NOTE = 10


@dataclass
class Summary:
    """One run, on one recording."""

    run: Run
    sightings: list[Sighting]
    scored: ScoredFrames | None = None  # None without ground truth
    visits: VisitStatistics | None = None
    curves: ErrorCurves = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # what the metrics exclude
    unmatched_lines: list[int] = field(default_factory=list)

    @cached_property
    def metrics(self) -> Metrics:
        return _compute_metrics([self], self.scored)


class CombinedSummary:
    """The runs with the same settings on all recordings. Metrics pool their frames and visits."""

    def __init__(self, parts: Sequence[Summary]) -> None:
        self.parts, self.label, self.settings = parts, parts[0].run.label, parts[0].run.settings
        self.curves = sum_error_curves(part.curves for part in parts)
        self.sightings = [sighting for part in parts for sighting in part.sightings]
        self.scored, self.notes = parts[0].scored, parts[0].notes
        if len(parts) == 1:
            self.metrics = parts[0].metrics
            return
        if scored_parts := [part.scored for part in parts if part.scored]:
            self.scored = ScoredFrames(
                [match for scored in scored_parts for match in scored.matches],
                {name for scored in scored_parts for name in scored.enrolled_names},
            )
        self.metrics = _compute_metrics(parts, self.scored)
        self.notes = [f"{part.run.input_name}: {note}" for part in parts for note in part.notes]


def summarize_run(
    run: Run,
    ground_truth: GroundTruth | None,
    scope: str = "span",
    min_iou: float = 0.3,
    sweeps: ParameterSweeps | None = None,
) -> Summary:
    """`scope` is the value of `--score`: "span", "listed" or "all"."""
    sightings = find_sightings(run)
    if ground_truth is None:
        return Summary(run, sightings)
    assignment = ground_truth.assign_to_frames(run)
    faces_by_frame = assignment.faces_by_frame
    frame_indices = {
        "span": range(min(faces_by_frame), max(faces_by_frame) + 1),
        "listed": sorted(faces_by_frame),
        "all": range(len(run.results)),
    }[scope]
    frames = (
        (run.results[index], faces_by_frame.get(index, []))
        for index in frame_indices
        if run.results[index].faces is not None
    )
    scored = ScoredFrames(list(match_frames(frames, min_iou)), run.enrolled_names)
    return Summary(
        run,
        sightings,
        scored,
        collect_visit_statistics(run, scored),
        compute_error_curves(sweeps, scored, run.settings, min_iou) if sweeps else {},
        _create_notes(run, assignment, scored),
        assignment.unmatched_lines,
    )


def _compute_metrics(parts: Sequence[Summary], scored: ScoredFrames | None) -> Metrics:
    metrics = compute_run_metrics([part.run for part in parts])
    if scored is None:
        return metrics
    return {
        **metrics,
        **scored.compute_metrics(),
        **compute_visit_metrics([part.visits for part in parts if part.visits]),
        "unmatched_truth_rows": sum(len(part.unmatched_lines) for part in parts),
    }


def _create_notes(run: Run, assignment: FrameAssignment, scored: ScoredFrames) -> list[str]:
    notes = []
    if lines := assignment.unmatched_lines:
        notes.append(
            f"Truth rows whose {assignment.key_column} matches nothing in the input are not "
            f"scored: {len(lines)} (line {_join_truncated([str(line) for line in lines])})."
        )
    skipped_indices = [result.index for result in run.results if result.faces is None]
    if count := sum(len(assignment.faces_by_frame.get(index, ())) for index in skipped_indices):
        notes.append(f"True faces in unreadable or dropped frames are not scored: {count}.")
    if unlabeled_count := len(run.results) - len(skipped_indices) - len(scored.matches):
        notes.append(
            f"Frames that the truth does not cover are not scored: {unlabeled_count}. "
            "If they hold nobody, use --score all."
        )
    if scored.has_true_names and (count := sum(face.name is None for face in scored.true_faces)):
        notes.append(f"True faces named {UNKNOWN_NAME} are not scored for identification: {count}.")
    unenrolled_names = {
        face.name for face in scored.true_faces if face.name and not scored.find_enrolled_name(face)
    }
    if unenrolled_names:
        names = _join_truncated(sorted(unenrolled_names))
        notes.append(f"Not in the gallery, so scored as strangers: {names}.")
    return notes


def _join_truncated(items: list[str]) -> str:
    suffix = " and others" if len(items) > _MAX_ITEMS_PER_NOTE else ""
    return ", ".join(items[:_MAX_ITEMS_PER_NOTE]) + suffix
