"""The key figures that open a report, each with a sentence that explains it."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from face_svm_ros.evaluation.metric_definitions import Metrics
from face_svm_ros.evaluation.sightings import sum_seconds_by_name
from face_svm_ros.evaluation.summary import CombinedSummary
from face_svm_ros.results import EventKind

_MAX_LISTED_NAMES = 8


class KeyFigure(NamedTuple):
    title: str
    value: str
    sentence: str
    is_problem: bool = False  # an error that the robot's visitors would notice


def list_key_figures(summary: CombinedSummary) -> list[KeyFigure]:
    if summary.scored:
        figures = [
            *_describe_detection(summary.metrics),
            *_describe_identification(summary.metrics),
            *_describe_pose(summary.metrics),
        ]
    else:
        figures = list(_describe_activity(summary))
    return [*figures, *_describe_cpu(summary)]


def describe_draft_rows(summaries: list[CombinedSummary]) -> str:
    """Return a warning if the ground truth has uncorrected rows of a draft."""
    metrics = max((summary.metrics for summary in summaries), key=lambda m: _get(m, "draft_rows"))
    if not metrics.get("draft_rows"):
        return ""
    return (
        f"{metrics['draft_rows']:,} of {metrics['true_faces']:,} true faces are uncorrected "
        "rows of a draft, so recall and pose error look better than they are. Correct each row, or "
        "clear its `draft` cell if it is right."
    )


def format_count(count: float, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)


def format_percentage(fraction: float) -> str:
    """Round down near 100%, so that only a perfect result shows as 100%."""
    if 0.995 <= fraction < 1:
        return f"{math.floor(1000 * fraction) / 10}%"
    return f"{fraction:.1%}" if 0 < fraction < 0.01 else f"{fraction:.0%}"


def _get(metrics: Metrics, name: str) -> float:
    return metrics.get(name) or 0


def _describe_detection(metrics: Metrics) -> Iterator[KeyFigure]:
    false_detections = format_count(_get(metrics, "false_alarms"), "false detection")
    frames = format_count(_get(metrics, "scored_frames"), "frame")
    if (recall := metrics.get("recall")) is not None:
        true_count = _get(metrics, "true_faces")
        sentence = (
            f"Found {round(recall * true_count):,} of {format_count(true_count, 'face')} "
            f"in {frames}, with {false_detections}."
        )
        yield KeyFigure("Faces found", format_percentage(recall), sentence)
    else:
        count = _get(metrics, "false_alarms")
        yield KeyFigure("False detections", f"{count:,}", f"{false_detections} in {frames}.")
    if (visitor_count := metrics.get("false_visitors")) is not None:
        sentence = f"Announced {format_count(visitor_count, 'arrival')} where there was no face."
        if not visitor_count:
            sentence = "Announced no arrival where there was no face."
        yield KeyFigure("False visitors", f"{visitor_count:,}", sentence, visitor_count > 0)


def _describe_identification(metrics: Metrics) -> Iterator[KeyFigure]:
    if (once := metrics.get("greeted_once")) is not None:
        visit_count = _get(metrics, "visits")
        sentence = (
            f"Of {format_count(visit_count, 'visit')} by enrolled people, greeted {once:,} once, "
            f"{metrics['greeted_twice']:,} more than once and {metrics['greeted_never']:,} never."
        )
        value = f"{once:,} of {visit_count:,}"
        yield KeyFigure("Visits greeted once", value, sentence, once < visit_count)
    elif enrolled_count := sum(
        _get(metrics, name) for name in ("names_right", "names_wrong", "names_missing")
    ):
        right_count = _get(metrics, "names_right")
        sentence = (
            f"Named {right_count:,} of {enrolled_count:,} faces of enrolled people correctly."
        )
        yield KeyFigure("Faces named", format_percentage(right_count / enrolled_count), sentence)
    if "names_wrong" in metrics:
        face_count = _get(metrics, "names_wrong") + _get(metrics, "strangers_named")
        greeting_count = metrics.get("greeted_wrongly")
        sentence = f"Gave a wrong name to {format_count(face_count, 'face')}"
        if greeting_count:
            sentence += f", and in {format_count(greeting_count, 'greeting')}"
        elif not face_count:
            sentence = "Gave nobody a wrong name"
        count = face_count if greeting_count is None else greeting_count
        title = "Wrong names" if greeting_count is None else "Greeted wrongly"
        yield KeyFigure(title, f"{count:,}", f"{sentence}.", count > 0)
    if (seconds := metrics.get("time_to_name")) is not None:
        sentence = f"Named a visitor after a median of {seconds:.2f} s."
        yield KeyFigure("Time to name", f"{seconds:.2f} s", sentence)


def _describe_pose(metrics: Metrics) -> Iterator[KeyFigure]:
    if (error := metrics.get("pose_error")) is not None:
        sentence = f"Head pose was off by a mean of {error:.1f} degrees"
        if metrics.get("draft_rows"):
            sentence += ", counting uncorrected draft rows"
        yield KeyFigure("Pose error", f"{error:.1f}°", f"{sentence}.")


def _describe_activity(summary: CombinedSummary) -> Iterator[KeyFigure]:
    """Describe what is known without ground truth."""
    count, total = _get(summary.metrics, "frames_with_faces"), _get(summary.metrics, "frames")
    sentence = f"Found a face in {count:,} of {format_count(total, 'frame')}."
    yield KeyFigure("Frames with a face", format_percentage(count / total), sentence)
    runs = [part.run for part in summary.parts if part.run.has_events]
    if runs:
        events = [event for run in runs for result in run.results for event in result.events]
        count = sum(event.kind is EventKind.ARRIVED for event in events)
        named_count = sum(event.kind is not EventKind.LEFT for event in events if event.name)
        sentence = (
            f"Announced {format_count(count, 'arrival')}, and greeted {named_count:,} by name."
        )
        yield KeyFigure("Arrivals", f"{count:,}", sentence)
    if seconds_by_name := sum_seconds_by_name(summary.sightings):
        names = sorted(seconds_by_name, key=lambda name: -seconds_by_name[name])
        items = [f"{name} for {seconds_by_name[name]:.1f} s" for name in names[:_MAX_LISTED_NAMES]]
        items += ["and others"] * (len(names) > _MAX_LISTED_NAMES)
        yield KeyFigure("People named", f"{len(names):,}", f"Saw {', '.join(items)}.")


def _describe_cpu(summary: CombinedSummary) -> Iterator[KeyFigure]:
    if (milliseconds := summary.metrics.get("ms_per_frame")) is None:
        return
    sentence = f"Used {milliseconds:.1f} ms of CPU per frame"
    runs = [part.run for part in summary.parts if not part.run.is_still_images]
    if duration_s := sum(run.frame_interval * len(run.results) for run in runs):
        fps = sum(len(run.results) for run in runs) / duration_s
        if fps > 0:
            load = format_percentage(milliseconds * fps / 1000)
            sentence += f", or {load} of one core at {fps:.3g} frames per second"
    yield KeyFigure("CPU per frame", f"{milliseconds:.1f} ms", f"{sentence}.")
