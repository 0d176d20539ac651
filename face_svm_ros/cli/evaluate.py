"""`face-svm evaluate`."""

import math
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from face_svm_ros.cli.options import (
    EXISTING_FILE,
    NEW_FILE,
    add_settings_options,
    fps_option,
    jobs_option,
    load_settings,
    topic_option,
)
from face_svm_ros.cli.output_files import check_output_paths
from face_svm_ros.evaluation.metric_definitions import METRICS, Threshold

if TYPE_CHECKING:
    from face_svm_ros.evaluation.result import EvaluationResult

THRESHOLD_EXIT_CODE = 3  # 1 means invalid input, and 2 invalid usage
_JOB_OPTIONS = "topic", "fps", "is_still_images", "scope", "min_iou", "faces_topic"


def _parse_thresholds(
    _: click.Context, option: click.Parameter, arguments: list[str]
) -> list[Threshold]:
    thresholds = []
    for argument in arguments:
        name, _separator, value = argument.partition("=")
        if name not in METRICS:
            raise click.BadParameter(f"unknown metric {name!r}; choose from: {', '.join(METRICS)}")
        if not value:
            raise click.BadParameter(f"give a bound, as in {name}=1")
        if not math.isfinite(bound := click.FLOAT(value, option)):
            raise click.BadParameter(f"{value} is not a finite number")
        thresholds.append(Threshold(name, bound, is_minimum=option.name == "min_thresholds"))
    return thresholds


@click.command("evaluate")
@click.argument("input_names", nargs=-1, required=True, metavar="INPUT...")
@topic_option
@fps_option
@click.option(
    "--stills", "is_still_images", is_flag=True, help="INPUT is a directory of unrelated images."
)
@click.option(
    "--truth",
    "truth_patterns",
    type=click.Path(dir_okay=False, path_type=Path),
    multiple=True,
    help="The ground truth, as a CSV table. Repeat it for each INPUT, or use {name} in the path.",
)
@click.option(
    "--score",
    "scope",
    type=click.Choice(["span", "listed", "all"]),
    help="Which frames to score: from the first labeled frame to the last, only those with a row, "
    "or all. A scored frame without a row has no faces.  [default: span, or listed with --stills]",
)
@click.option(
    "--min-iou",
    type=click.FloatRange(0, 1, min_open=True),
    default=0.3,
    show_default=True,
    help="The minimum IoU for a detection to match a true face.",
)
@click.option(
    "--recorded",
    "recorded_patterns",
    type=click.Path(path_type=Path),
    multiple=True,
    metavar="BAG",
    help="Score the faces that a live run recorded in this bag, which may be INPUT itself.",
)
@click.option(
    "--faces-topic", metavar="TOPIC", help="The recorded faces' topic, if the bag has several."
)
@click.option(
    "--compare",
    "compare_paths",
    type=EXISTING_FILE,
    multiple=True,
    help="Run again with this parameter file, and show the runs side by side.",
)
@click.option(
    "--json",
    "json_path",
    type=NEW_FILE,
    help="Write the results as JSON. With -, print them instead of the table.",
)
@click.option("--html", "html_path", type=NEW_FILE, help="Write a self-contained HTML report.")
@click.option("--no-images", is_flag=True, help="Leave the camera images out of the HTML report.")
@click.option(
    "--curves/--no-curves",
    "include_curves",
    default=None,
    help="Also measure the errors at other values of min_score and match_margin, which takes "
    "longer.  [default: with --truth and --html]",
)
@click.option(
    "--table-4",
    "show_paper_table",
    is_flag=True,
    help="Show the columns of Table 4 in Li et al.  [default: with the paper's recipe]",
)
@click.option(
    "--min",
    "min_thresholds",
    multiple=True,
    metavar="METRIC=VALUE",
    callback=_parse_thresholds,
    help=f"Exit with {THRESHOLD_EXIT_CODE} if the metric is lower, as in --min recall=0.9.",
)
@click.option(
    "--max",
    "max_thresholds",
    multiple=True,
    metavar="METRIC=VALUE",
    callback=_parse_thresholds,
    help=f"Exit with {THRESHOLD_EXIT_CODE} if the metric is higher, as in --max strangers_named=0.",
)
@jobs_option
@add_settings_options
def evaluate_recordings(
    input_names: tuple[str, ...],
    truth_patterns: tuple[Path, ...],
    recorded_patterns: tuple[Path, ...],
    params: Path | None,
    compare_paths: tuple[Path, ...],
    json_path: Path | None,
    html_path: Path | None,
    no_images: bool,
    include_curves: bool | None,
    show_paper_table: bool,
    min_thresholds: list[Threshold],
    max_thresholds: list[Threshold],
    process_count: int | None,
    **options: Any,
) -> None:
    """Process every frame of bags, videos or directories, and report metrics.

    With --truth, it scores detection, pose, identification and tracking. Without, it lists who was
    visible and when. Several inputs are processed in parallel, and combined in one report.
    """
    from face_svm_ros.cli.batch import run_recording_tasks
    from face_svm_ros.cli.recordings import create_tasks, expand_paths
    from face_svm_ros.evaluation.job import EvaluationJob, EvaluationOptions
    from face_svm_ros.evaluation.result import EvaluationResult

    if include_curves and not truth_patterns:
        raise click.UsageError("--curves needs --truth")
    truth_paths = expand_paths("--truth", truth_patterns, input_names)
    recorded_paths = expand_paths("--recorded", recorded_patterns, input_names)
    for path in filter(None, (*truth_paths, *recorded_paths)):
        if not path.exists():
            raise click.UsageError(f"{path} does not exist")
    shared_options: dict[str, Any] = {name: options.pop(name) for name in _JOB_OPTIONS} | {
        "include_curves": bool(html_path) if include_curves is None else include_curves,
        "include_details": bool(html_path),
        "include_images": not no_images,
    }
    parameter_files = params, *compare_paths
    variants = [
        (str(file or "defaults"), load_settings(file, **options)) for file in parameter_files
    ]
    job_factories = [
        partial(EvaluationJob, EvaluationOptions(name, truth, bag, **shared_options), variants)
        for name, truth, bag in zip(input_names, truth_paths, recorded_paths, strict=True)
    ]
    tasks, inputs = create_tasks(input_names, job_factories)
    galleries = [settings.get_gallery_path() for _, settings in variants]
    check_output_paths(
        [json_path, html_path],
        [*inputs, *truth_paths, *recorded_paths, *parameter_files, *galleries],
    )
    batch = run_recording_tasks(tasks, process_count)
    if not batch.results:
        batch.raise_for_errors()
    thresholds = *min_thresholds, *max_thresholds
    result = EvaluationResult(batch.results, batch.errors, thresholds, show_paper_table)
    _write_outputs(result, json_path, html_path)
    batch.raise_for_errors()
    if result.violations:
        raise click.exceptions.Exit(THRESHOLD_EXIT_CODE)


def _write_outputs(
    result: "EvaluationResult", json_path: Path | None, html_path: Path | None
) -> None:
    from face_svm_ros.evaluation.headline import describe_draft_rows
    from face_svm_ros.media.private_files import write_private_file

    if json_path != Path("-"):
        click.echo(result.to_text())
    elif warning := describe_draft_rows(result.summaries):
        click.echo(f"Warning: {warning}", err=True)
    if json_path:
        with click.open_file(json_path, "w") as json_file:
            print(result.to_json(), file=json_file)
    if html_path:
        write_private_file(html_path, result.to_html().encode(errors="replace"))
    for violation in result.violations:
        click.echo(f"Threshold missed: {violation}", err=True)
