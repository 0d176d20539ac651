"""The report's charts as SVG. Text is left to the browser to render, so any script is shown.

Each function returns None if there is nothing to plot.
"""

import io
import itertools
import warnings
from collections import defaultdict
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import StrMethodFormatter

from face_svm_ros.evaluation.formatting import replace_control_characters
from face_svm_ros.evaluation.metrics import get_angles
from face_svm_ros.evaluation.runs import Run, group_by_track
from face_svm_ros.evaluation.summary import CombinedSummary, Summary
from face_svm_ros.media.frames import FrameResult
from face_svm_ros.media.labels import ANGLE_COLUMNS
from face_svm_ros.results import Face, get_track_number

_STATE_COLORS = {
    "stranger": "#e6ab02",
    "undecided": "#6baed6",
    "coasting": "#bdbdbd",
    "error": "#d62728",
}
_PALETTE = "#1b9e77", "#7570b3", "#e7298a", "#8c564b", "#17becf", "#66a61e", "#1f3a93", "#000000"
_MAX_TRACK_ROWS = 40
_WIDTH_INCHES = 10
_LEGEND_ABOVE: dict[str, Any] = {"loc": "lower right", "bbox_to_anchor": (1, 1), "frameon": False}
_ERROR_RATE_LABELS = {
    "min_score": ("missed, of true faces", "false, of detections"),
    "match_margin": ("not named, of enrolled people's faces", "named wrongly, of all faces"),
}

_TimelineRows = dict[str, dict[str, list[FrameResult]]]  # by row label, then by state


@matplotlib.rc_context({"text.parse_math": False})
def plot_timeline(summary: Summary) -> bytes | None:
    """Plot a row per track, colored by predicted identity, and a row per type of error."""
    run, rows = summary.run, _build_timeline_rows(summary)
    if run.is_still_images or not rows:
        return None

    people = dict.fromkeys(
        state for states in rows.values() for state in states if state not in _STATE_COLORS
    )
    colors = dict(zip(people, itertools.cycle(_PALETTE))) | _STATE_COLORS
    figure = Figure((_WIDTH_INCHES, 1.2 + 0.28 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for row_index, states in enumerate(rows.values()):
        for state, results in states.items():
            spans, color = _find_contiguous_spans(run, results), colors[state]
            axes.broken_barh(spans, (row_index - 0.35, 0.7), color=color, linewidth=0.3)
    axes.set_yticks(range(len(rows)), list(rows))
    axes.set_ylim(len(rows) - 0.5, -0.5)
    _configure_time_axis(axes, run)
    legend_states = [*list(people)[: len(_PALETTE)], *_STATE_COLORS]
    handles = [Patch(color=colors[state]) for state in legend_states]
    labels = [replace_control_characters(state.strip())[:24] for state in legend_states]
    axes.legend(handles, labels, ncols=7, **_LEGEND_ABOVE)
    return _render_svg(figure)


def plot_angles_over_time(summary: Summary) -> bytes | None:
    run = summary.run
    estimated_points = [
        (run.get_elapsed_seconds(result), *get_angles(face))
        for result in run.results
        for face in result.faces or ()
    ]
    true_points = [
        (run.get_elapsed_seconds(match.result), *true_face.angles)
        for match in (summary.scored.matches if summary.scored else ())
        for true_face in match.true_faces
    ]
    if run.is_still_images or not estimated_points:
        return None
    figure = Figure((_WIDTH_INCHES, 4.6), layout="constrained")
    panels = figure.subplots(3, sharex=True)
    series = ("ground truth", true_points, "#999", 5), ("estimated", estimated_points, "C0", 2)
    for label, points, color, size in series:
        times, *angles = np.reshape(points, (-1, 4)).T
        for axes, name, values in zip(panels, ANGLE_COLUMNS, angles, strict=True):
            if not np.isnan(values).all():
                axes.plot(times, values, ".", color=color, ms=size, label=label, rasterized=True)
            axes.set_ylabel(f"{name}, degrees")
    panels[0].legend(ncols=2, **_LEGEND_ABOVE)
    _configure_time_axis(panels[-1], run)
    return _render_svg(figure)


def plot_angle_scatter(summary: CombinedSummary) -> bytes | None:
    """Plot estimated against true yaw, pitch and roll."""
    pairs = summary.scored.true_positives if summary.scored else []
    true_angles = np.reshape([true_face.angles for true_face, _ in pairs], (-1, 3))
    estimated_angles = np.reshape([get_angles(face) for _, face in pairs], (-1, 3))
    if np.isnan(true_angles).all():
        return None
    figure = Figure((_WIDTH_INCHES, 3.3), layout="constrained")
    for axes, name, true_values, estimates in zip(
        figure.subplots(1, 3), ANGLE_COLUMNS, true_angles.T, estimated_angles.T, strict=True
    ):
        limit = 1.1 * np.nanmax(np.abs([*true_values, *estimates, 10]))
        axes.axline((0, 0), slope=1, color="#999", linewidth=1)
        axes.plot(true_values, estimates, ".", ms=3, alpha=0.6, rasterized=True)
        axes.set(xlim=(-limit, limit), ylim=(-limit, limit), aspect="equal")
        axes.set(xlabel=f"true {name}, degrees", ylabel=f"estimated {name}")
    return _render_svg(figure)


@matplotlib.rc_context({"text.parse_math": False})
def plot_precision_recall(summaries: list[CombinedSummary]) -> bytes | None:
    curves = [
        (summary.label, summary.scored.compute_precision_recall_curve())
        for summary in summaries
        if summary.scored and summary.scored.true_positives
    ]
    if not curves:
        return None
    figure = Figure((5, 3.6), layout="constrained")
    axes = figure.subplots()
    lines = [
        axes.plot(
            [0, *recall], [precision[0], *precision], "o-", markevery=[-1], drawstyle="steps"
        )[0]
        for _, (recall, precision, _) in curves
    ]
    axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1.03), ylim=(0, 1.03))
    axes.grid(color="#eee")
    labels = [replace_control_characters(label) for label, _ in curves]
    axes.legend(lines, labels, loc="lower left", frameon=False)
    return _render_svg(figure)


def plot_error_rates(summary: CombinedSummary, parameter: str) -> bytes:
    """Plot both rates on an axis that is logarithmic above 1%, and mark the run's own value."""
    curve, current = summary.curves[parameter], getattr(summary.settings, parameter)
    rates = np.array([(counts.miss_rate, counts.false_rate) for counts in curve.values()], float)
    figure = Figure((5, 3.6), layout="constrained")
    axes = figure.subplots()
    styles = zip(_ERROR_RATE_LABELS[parameter], ("C0", "C3"), ("o-", "s--"), strict=True)
    for series, (label, color, style) in zip(100 * rates.T, styles, strict=True):
        axes.plot(list(curve), series, style, color=color, label=label, ms=4, clip_on=False)
    axes.axvline(current, color="#555", linewidth=1, zorder=1, label=f"current: {current:g}")
    axes.set_yscale("symlog", linthresh=1, linscale=0.5)
    axes.set_yticks([0, 1, 3, 10, 30, 100])
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}%"))
    axes.set(xlabel=parameter, ylim=(0, 100))
    axes.grid(color="#eee")
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), frameon=False)
    return _render_svg(figure)


def _build_timeline_rows(summary: Summary) -> _TimelineRows:
    tracks = group_by_track(summary.run.results)
    longest_tracks = set(sorted(tracks, key=lambda track: -len(tracks[track]))[:_MAX_TRACK_ROWS])
    rows: _TimelineRows = defaultdict(lambda: defaultdict(list))
    for track, observations in tracks.items():
        names = " / ".join(dict.fromkeys(face.name for _, face in observations if face.name))
        label = f"#{get_track_number(track)} {replace_control_characters(names)[:40]}".strip()
        row = rows[label if track in longest_tracks else "shorter tracks"]
        for result, face in observations:
            row[_get_state(face)].append(result)
    if scored := summary.scored:
        for match in scored.matches:
            errors = {
                "missed": match.false_negatives,
                "false positive": match.false_positives,
                "id switch": match.id_switch_count,
                "wrong name": scored.find_wrong_names(match),
            }
            for error_type in filter(errors.get, errors):
                rows[error_type]["error"].append(match.result)
    return rows


def _get_state(face: Face) -> str:
    """Return a key of `_STATE_COLORS`, or the name with a leading space to avoid collisions."""
    if face.coasting:
        return "coasting"
    return f" {face.name}" if face.name else face.identity.value


def _find_contiguous_spans(run: Run, results: list[FrameResult]) -> list[tuple[float, float]]:
    """Return (start, duration) in seconds for each series of consecutive frames."""
    spans = []
    for _, group in itertools.groupby(enumerate(results), lambda item: item[1].index - item[0]):
        times = [run.get_elapsed_seconds(result) for _, result in group]
        spans.append((times[0], times[-1] - times[0] + run.frame_interval))
    return spans


def _configure_time_axis(axes: Axes, run: Run) -> None:
    axes.set_xlim(0, max(run.get_elapsed_seconds(run.results[-1]) + run.frame_interval, 0.001))
    axes.set_xlabel("seconds from the start")


def _render_svg(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    with (
        matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "face-svm"}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure.savefig(buffer, format="svg", dpi=150, metadata={"Date": None})
    return buffer.getvalue()
