"""Formatting of summaries as table rows and terminal text."""

import textwrap
from dataclasses import asdict

from face_svm_ros.evaluation.diagnosis import find_limitations, suggest_parameter_values
from face_svm_ros.evaluation.headline import describe_draft_rows, list_key_figures
from face_svm_ros.evaluation.metric_definitions import (
    METRIC_GROUPS,
    METRICS,
    PAPER_GROUP,
    TABLE_4_COLUMNS,
)
from face_svm_ros.evaluation.sightings import sum_seconds_by_name
from face_svm_ros.evaluation.summary import CombinedSummary, Summary
from face_svm_ros.results import get_track_number

Rows = list[list[str]]

_MAX_TERMINAL_SIGHTINGS = 40
_TERMINAL_WIDTH = 100
_SCORED_RECORDING_METRICS = (
    "frames",
    "recall",
    "false_alarms",
    "names_missing",
    "names_wrong",
    "strangers_named",
)
_RECORDING_METRICS = "frames", "frames_with_faces", "tracks"


def build_metric_tables(summaries: list[CombinedSummary]) -> dict[str, Rows]:
    """Return a table per group. A row has a metric's name, value in each run, and description."""
    tables = {
        group: [
            [name, *(_format_metric(summary, name) for summary in summaries), metric.description]
            for name, metric in metrics.items()
            if any(summary.metrics.get(name) is not None for summary in summaries)
        ]
        for group, metrics in METRIC_GROUPS.items()
        if group != PAPER_GROUP
    }
    return {group: rows for group, rows in tables.items() if rows}


def build_paper_table(summaries: list[CombinedSummary]) -> Rows:
    """Return the columns of Table 4 in Li, Gong and Liddell, with a row per scored run."""
    rows = [
        [summary.label, *(_format_metric(summary, name) for name in TABLE_4_COLUMNS.values())]
        for summary in summaries
        if summary.scored
    ]
    return [["seq", *TABLE_4_COLUMNS], *rows] if rows else []


def build_yaw_table(summary: CombinedSummary) -> Rows:
    names = ("true_faces", "recall", "yaw_error", "pitch_error", "roll_error")
    rows = [
        [
            f"{yaw_bin['from']} to {yaw_bin['to']}",
            *(METRICS[name].format_value(yaw_bin[name]) for name in names),
        ]
        for yaw_bin in (summary.scored.compute_metrics_by_yaw() if summary.scored else ())
    ]
    return [["true yaw", *names], *rows] if rows else []


def build_sighting_table(summary: Summary, max_row_count: int) -> Rows:
    rows = [
        [
            sighting.name or "(no name)",
            f"#{get_track_number(sighting.track)}",
            *(f"{seconds:.2f}" for seconds in (sighting.start, sighting.end, sighting.seconds)),
        ]
        for sighting in summary.sightings[:max_row_count]
    ]
    if (omitted_count := len(summary.sightings) - max_row_count) > 0:
        rows.append([f"({omitted_count} more in --json)", "", "", "", ""])
    return [["name", "track", "from, s", "to, s", "seconds"], *rows] if rows else []


def build_people_table(summary: CombinedSummary) -> Rows:
    totals = sum_seconds_by_name(summary.sightings)
    rows = [[name, f"{seconds:.2f}"] for name, seconds in totals.items()]
    return [["person", "total seconds"], *rows] if rows else []


def build_parameter_table(summaries: list[CombinedSummary]) -> Rows:
    """Return the parameters whose values differ between the runs."""
    parameters = [asdict(summary.settings) for summary in summaries]
    rows = [
        [name, *(_format_parameter(values[name]) for values in parameters)]
        for name in parameters[0]
        if len({values[name] for values in parameters}) > 1
    ]
    return [["parameter", *(summary.label for summary in summaries)], *rows] if rows else []


def build_recording_table(summary: CombinedSummary) -> Rows:
    """Return a row per recording, if there are several."""
    names = _SCORED_RECORDING_METRICS if summary.scored else _RECORDING_METRICS
    names_with_values = [name for name in names if summary.metrics.get(name) is not None]
    rows = [
        [part.run.input_name, *(_format_metric(part, name) for name in names_with_values)]
        for part in summary.parts
    ]
    return [["recording", *names_with_values], *rows] if len(rows) > 1 else []


def format_summaries(summaries: list[CombinedSummary], show_paper_table: bool = False) -> str:
    """Return the terminal output: each run's conclusions, and then the runs side by side."""

    def add_label(summary: CombinedSummary, text: str) -> str:
        return f"{summary.label}:\n{text}" if text and len(summaries) > 1 else text

    blocks = []
    if warning := describe_draft_rows(summaries):
        blocks.append(_wrap_text(warning, "Warning: "))
    if len(summaries) > 1:
        table = build_parameter_table(summaries)
        blocks.append(_align_columns(table) if table else "The runs have the same parameters.")
    blocks += [add_label(summary, _format_conclusions(summary)) for summary in summaries]
    rows = [["", *(summary.label for summary in summaries), ""]]
    rows += [row for table in build_metric_tables(summaries).values() for row in table]
    blocks.append(_align_columns(rows, left_align_last=True))
    if show_paper_table and (paper_table := build_paper_table(summaries)):
        blocks.append(f"As Table 4 of Li, Gong and Liddell:\n{_align_columns(paper_table)}")
    blocks += [add_label(summary, _format_details(summary)) for summary in summaries]
    lines = "\n\n".join(filter(None, blocks)).split("\n")
    return "\n".join(map(replace_control_characters, lines))


def replace_control_characters(text: str) -> str:
    """Make text from an input file safe for a terminal and for XML."""
    return "".join("?" if char < " " or "\x7f" <= char <= "\x9f" else char for char in text)


def _format_metric(summary: Summary | CombinedSummary, name: str) -> str:
    return METRICS[name].format_value(summary.metrics.get(name))


def _format_parameter(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value) or '""'


def _format_conclusions(summary: CombinedSummary) -> str:
    lines = [_wrap_text(figure.sentence) for figure in list_key_figures(summary)]
    lines += [_wrap_text(note, "Note: ") for note in summary.notes]
    items = [f"{item.finding} {item.remedy}" for item in find_limitations(summary)]
    if items := items + list(suggest_parameter_values(summary).values()):
        lines += ["", "What limited the result:", *(_wrap_text(item, "- ") for item in items)]
    return "\n".join(lines)


def _format_details(summary: CombinedSummary) -> str:
    tables = [build_recording_table(summary), build_yaw_table(summary)]
    if not summary.scored:
        if len(summary.parts) == 1:
            tables.append(build_sighting_table(summary.parts[0], _MAX_TERMINAL_SIGHTINGS))
        tables.append(build_people_table(summary))
    return "\n\n".join(_align_columns(table) for table in tables if table)


def _wrap_text(text: str, prefix: str = "") -> str:
    return textwrap.fill(
        prefix + text,
        _TERMINAL_WIDTH,
        subsequent_indent="  ",
        break_long_words=False,
        break_on_hyphens=False,
    )


def _align_columns(rows: Rows, left_align_last: bool = False) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    left_aligned = {0, len(widths) - 1} if left_align_last else {0}
    return "\n".join(
        "  ".join(
            cell.ljust(width) if index in left_aligned else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    )
