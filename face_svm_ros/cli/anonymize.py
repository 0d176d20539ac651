"""`face-svm anonymize`."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from face_svm_ros.anonymization.settings import AnonymizationSettings
from face_svm_ros.cli.options import NEW_FILE, jobs_option
from face_svm_ros.cli.output_files import check_output_paths
from face_svm_ros.errors import InputError
from face_svm_ros.media.paths import OPENCV_IMAGE_SUFFIXES, is_bag, is_image, list_images

if TYPE_CHECKING:
    from face_svm_ros.anonymization.summary import Summary

logger = logging.getLogger(__name__)


def _create_option(flag: str, name: str, metavar: str) -> Any:
    spec = AnonymizationSettings.get_specs()[name]
    return click.option(
        flag, name, default=spec.default, metavar=metavar, help=spec.doc, show_default=True
    )


@click.command("anonymize")
@click.argument(
    "input_paths",
    nargs=-1,
    required=True,
    type=click.Path(exists=True, path_type=Path),
    metavar="INPUT...",
)
@click.argument("output_path", type=Path, metavar="OUTPUT")
@_create_option("--keep", "keep", "NAME")
@click.option(
    "--drop",
    "drop_patterns",
    multiple=True,
    metavar="TOPIC",
    help="Omit this topic of a bag. Repeatable; * is a wildcard.",
)
@click.option(
    "--copy",
    "copy_patterns",
    multiple=True,
    metavar="TOPIC",
    help="Copy this refused topic unchanged, with any faces in it. Repeatable; * is a wildcard.",
)
@click.option(
    "--contact-sheet",
    "sheet_path",
    type=NEW_FILE,
    help="The image of the frames to review.  [default: OUTPUT.review.jpg]",
)
@_create_option("--min-face", "mask_min_face", "PX")
@_create_option("--min-score", "mask_min_score", "S")
@_create_option("--camera-roll", "camera_roll", "DEGREES")
@_create_option("--gallery", "gallery", "FILE")
@_create_option("--models", "models", "DIRECTORY")
@jobs_option
def anonymize_recordings(
    input_paths: tuple[Path, ...],
    output_path: Path,
    drop_patterns: tuple[str, ...],
    copy_patterns: tuple[str, ...],
    sheet_path: Path | None,
    process_count: int | None,
    **options: Any,
) -> None:
    """Mask every face in a bag, a video, a photograph or a directory of photographs.

    OUTPUT is new, and of the same kind. For several inputs it is a directory, in which each keeps
    its name. Detection can miss a face, so review the contact sheet before sharing the result.
    """
    from face_svm_ros.anonymization.contact_sheet import render_contact_sheet
    from face_svm_ros.anonymization.job import AnonymizationJob, get_output_name
    from face_svm_ros.cli.batch import RecordingTask, run_recording_tasks
    from face_svm_ros.media.images import write_image

    settings = AnonymizationSettings(**options)
    if settings.gallery and not Path(settings.gallery).expanduser().is_file():
        raise InputError(f"--gallery {settings.gallery}: no such file")
    outputs = [output_path]
    if len(input_paths) > 1:
        outputs = [output_path / get_output_name(path) for path in input_paths]
    sheet_path = sheet_path or Path(f"{output_path.resolve()}.review.jpg")
    _check_paths(input_paths, output_path, sheet_path)
    item_counts, topics = zip(*map(_inspect_input, input_paths), strict=True)
    _check_patterns((*drop_patterns, *copy_patterns), set().union(*topics))
    check_output_paths([sheet_path], input_paths, exclusive_outputs=outputs)

    jobs = {
        str(path): AnonymizationJob(path, output, settings, drop_patterns, copy_patterns)
        for path, output in zip(input_paths, outputs, strict=True)
    }
    tasks = [
        RecordingTask(name, job.write_output, item_count)
        for (name, job), item_count in zip(jobs.items(), item_counts, strict=True)
    ]
    batch = run_recording_tasks(tasks, process_count)
    for name, summary in batch.results.items():
        _print_summary(name, jobs[name].output_path, summary)
    summaries = batch.results.values()
    sheet = render_contact_sheet(
        thumbnail for summary in summaries for thumbnail in summary.thumbnails.list_thumbnails()
    )
    if sheet is not None:
        write_image(sheet_path, sheet)
        click.echo(f"Review {sheet_path}: the frames most likely to show a missed face.")
    batch.raise_for_errors()
    if failure_count := sum(len(summary.failed_files) for summary in summaries):
        raise InputError(f"{failure_count} photographs could not be anonymized, and are omitted")


def _check_paths(input_paths: tuple[Path, ...], output_path: Path, sheet_path: Path) -> None:
    if sheet_path.suffix.lower() not in OPENCV_IMAGE_SUFFIXES:
        raise InputError(f"--contact-sheet needs a name that ends in .jpg or .png: {sheet_path}")
    if sheet_path.resolve().is_relative_to(output_path.resolve()):
        raise InputError(f"--contact-sheet may show faces, so it must be outside {output_path}")
    for path in input_paths:
        if not (path.is_dir() or path.is_file()):
            raise InputError(f"{path} is not a file or directory; for a camera, use the node")
        for output in output_path, sheet_path:
            if path.is_dir() and output.resolve().is_relative_to(path.resolve()):
                raise InputError(f"{output} must be outside the input {path}")


def _inspect_input(path: Path) -> tuple[int | None, set[str]]:
    """Return the number of messages, frames or photographs, and the topics of a bag."""
    with suppress(InputError, OSError):  # The job reports it, and the other jobs continue.
        if is_bag(path):
            from face_svm_ros.media.bag_reader import BagReader

            topics = BagReader(path).topics
            return sum(info.message_count for info in topics.values()), set(topics)
        if path.is_dir() or is_image(path):
            return len(list_images(path, recursive=True)) if path.is_dir() else 1, set()
        from face_svm_ros.media.video import VideoSource

        return VideoSource(str(path)).frame_count, set()
    return None, set()


def _check_patterns(patterns: tuple[str, ...], topics: set[str]) -> None:
    """A misspelled --drop would leave its topic in the output."""
    from face_svm_ros.media.topics import matches_topic

    for pattern in patterns:
        if not any(matches_topic([pattern], topic) for topic in topics):
            names = ", ".join(sorted(topics)) or "none"
            raise InputError(f"{pattern} matches no topic; the inputs' topics: {names}")


def _print_summary(name: str, output_path: Path, summary: "Summary") -> None:
    for topic, count in summary.omitted_counts.items():
        cause = summary.omission_causes[topic]
        logger.warning("%s: omitted %d messages on %s: %s", name, count, topic, cause)
    for note in summary.notes:
        logger.warning("%s: %s", name, note)
    for error_message in summary.failed_files:
        logger.error("%s", error_message)
    masked_fraction = summary.masked_fraction_sum / max(summary.image_count, 1)
    click.echo(
        f"Wrote {output_path}: {summary.image_count} images, {masked_fraction:.0%} of their area "
        "masked."
    )
