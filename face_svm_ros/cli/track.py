"""`face-svm track`."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from face_svm_ros.cli.options import (
    NEW_FILE,
    add_settings_options,
    depth_option,
    fps_option,
    jobs_option,
    load_settings,
    output_option,
    require_live_option,
    signals_option,
    topic_option,
)
from face_svm_ros.cli.output_files import check_output_paths, open_line_writer

if TYPE_CHECKING:
    from face_svm_ros.cli.tracking_job import TrackingTotals


@click.command("track")
@click.argument("input_names", nargs=-1, required=True, metavar="INPUT...")
@topic_option
@depth_option
@fps_option
@output_option
@signals_option
@require_live_option
@click.option(
    "--draw", "draw_path", type=Path, help="Save an annotated video, or a directory of frames."
)
@click.option("--show", is_flag=True, help="Show the result in a window. Q or Escape closes it.")
@click.option("--bag", "bag_path", type=Path, help="Write the nodes' messages to this new bag.")
@click.option("--no-images", is_flag=True, help="Leave the annotated images out of --bag.")
@click.option(
    "--draft-truth",
    "draft_path",
    type=NEW_FILE,
    help="Write the results as a new ground-truth file, to correct and pass to `evaluate`.",
)
@jobs_option
@add_settings_options
def track_faces(
    input_names: tuple[str, ...],
    topic: str | None,
    depth_topic: str | None,
    fps: float,
    output_path: Path | None,
    with_signals: bool,
    draw_path: Path | None,
    show: bool,
    bag_path: Path | None,
    no_images: bool,
    draft_path: Path | None,
    process_count: int | None,
    **options: Any,
) -> None:
    """Track faces in videos, bags, directories of frames, or a camera such as 0.

    Prints one JSON line per frame. Ctrl-C stops it and closes all outputs cleanly. Several inputs
    are processed in parallel; {name} in an output path stands for each one's name.
    """
    from face_svm_ros.cli.batch import run_recording_tasks
    from face_svm_ros.cli.recordings import NAME_PLACEHOLDER, create_tasks, expand_paths
    from face_svm_ros.cli.tracking_job import TrackingJob, TrackingOptions

    is_batch = len(input_names) > 1
    if show and is_batch:
        raise click.UsageError(f"--show needs a single INPUT, got {len(input_names)}")
    if no_images and draw_path:
        raise click.UsageError("--no-images cannot be combined with --draw, which saves images")
    settings = load_settings(**options)
    draw_paths = expand_paths("--draw", [draw_path], input_names)
    bag_paths = expand_paths("--bag", [bag_path], input_names)
    draft_paths = expand_paths("--draft-truth", [draft_path], input_names)
    with ExitStack() as stack:
        has_shared_output = is_batch and NAME_PLACEHOLDER not in str(output_path)
        if has_shared_output:
            directory = stack.enter_context(tempfile.TemporaryDirectory(prefix="face-svm-"))
            part_paths = [Path(directory, f"{index}.jsonl") for index in range(len(input_names))]
            line_paths: list[Path | None] = [*part_paths]
            outputs = [output_path]
        else:
            outputs = line_paths = expand_paths("--output", [output_path], input_names)
        job_options = (
            TrackingOptions(*paths, topic, depth_topic, fps, show, not no_images, with_signals)
            for paths in zip(
                input_names, line_paths, draw_paths, bag_paths, draft_paths, strict=True
            )
        )
        tasks, inputs = create_tasks(
            input_names, [partial(TrackingJob, item, settings) for item in job_options]
        )
        check_output_paths(
            [*outputs, *draw_paths],
            [*inputs, options["params"], settings.get_gallery_path()],
            exclusive_outputs=[*bag_paths, *draft_paths],
        )
        if has_shared_output:
            stack.enter_context(_concatenate_on_exit(part_paths, output_path))
        batch = run_recording_tasks(tasks, process_count)
    if is_batch:
        for name, totals in batch.results.items():
            click.echo(_describe_totals(name, totals), err=True)
    batch.raise_for_errors()


@contextmanager
def _concatenate_on_exit(part_paths: list[Path], output_path: Path | None) -> Iterator[None]:
    """Open the output now, and copy the parts' complete lines to it even after an error."""
    with open_line_writer(output_path) as write_line:
        try:
            yield
        finally:
            for path in filter(Path.exists, part_paths):
                with path.open() as file:
                    for line in file:
                        if line.endswith("\n"):
                            write_line(line[:-1])


def _describe_totals(input_name: str, totals: "TrackingTotals") -> str:
    return (
        f"{input_name}: faces in {totals.face_frame_count} of {totals.frame_count} frames; "
        f"arrivals: {totals.arrival_count}; named: {', '.join(sorted(totals.names)) or 'nobody'}"
    )
