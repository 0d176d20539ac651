"""The HTML report: one self-contained page without scripts."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2

from face_svm_ros import __version__
from face_svm_ros.evaluation import charts
from face_svm_ros.evaluation.diagnosis import find_limitations, suggest_parameter_values
from face_svm_ros.evaluation.formatting import (
    Rows,
    build_metric_tables,
    build_paper_table,
    build_parameter_table,
    build_people_table,
    build_recording_table,
    build_sighting_table,
    build_yaw_table,
)
from face_svm_ros.evaluation.headline import describe_draft_rows, list_key_figures
from face_svm_ros.evaluation.summary import CombinedSummary, Summary
from face_svm_ros.evaluation.worst_frames import WorstFrame, attach_thumbnails, select_worst_frames
from face_svm_ros.media.frames import FrameSource

_MAX_SIGHTINGS = 200


@dataclass(frozen=True)
class RunDetails:
    """The part of the report for one run on one recording. Its worker process renders it."""

    timeline: bytes | None
    angles_over_time: bytes | None
    sighting_table: Rows
    worst_frames: list[WorstFrame]


def create_run_details(summaries: list[Summary], source: FrameSource | None) -> list[RunDetails]:
    """Without `source`, the worst frames have no images."""
    details = [
        RunDetails(
            charts.plot_timeline(summary),
            charts.plot_angles_over_time(summary),
            build_sighting_table(summary, _MAX_SIGHTINGS),
            select_worst_frames(summary),
        )
        for summary in summaries
    ]
    if source:
        attach_thumbnails([frame for item in details for frame in item.worst_frames], source)
    return details


def render_report(
    title: str,
    summaries: list[CombinedSummary],
    details_by_recording: Sequence[Sequence[RunDetails]],
    alerts: list[str],
    show_paper_table: bool = False,
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    details_by_run = zip(*details_by_recording, strict=True)
    return environment.get_template("report.html").render(
        title=title,
        version=__version__,
        alerts=list(filter(None, [*alerts, describe_draft_rows(summaries)])),
        parameter_table=build_parameter_table(summaries),
        metric_tables=build_metric_tables(summaries),
        paper_table=build_paper_table(summaries) if show_paper_table else [],
        precision_recall=charts.plot_precision_recall(summaries),
        sections=[_build_section(*pair) for pair in zip(summaries, details_by_run, strict=True)],
    )


def _build_section(summary: CombinedSummary, details: Sequence[RunDetails]) -> dict[str, Any]:
    confusion = summary.scored.compute_confusion_counts() if summary.scored else {}
    return {
        "label": summary.label,
        "notes": summary.notes,
        "key_figures": list_key_figures(summary),
        "limitations": find_limitations(summary),
        "curves": [
            (parameter, charts.plot_error_rates(summary, parameter), suggestion)
            for parameter, suggestion in suggest_parameter_values(summary).items()
        ],
        "recording_table": build_recording_table(summary),
        "angle_scatter": charts.plot_angle_scatter(summary),
        "yaw_table": build_yaw_table(summary),
        "people_table": build_people_table(summary),
        "confusion": confusion,
        "names": [*sorted({name for pair in confusion for name in pair if name}), None],
        "recordings": [(part.run, item) for part, item in zip(summary.parts, details, strict=True)],
    }
