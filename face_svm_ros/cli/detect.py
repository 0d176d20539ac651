"""`face-svm detect`."""

import itertools
import logging
import os
from pathlib import Path
from typing import Any

import click

from face_svm_ros.cli.options import (
    add_settings_options,
    jobs_option,
    load_settings,
    output_option,
    signals_option,
)
from face_svm_ros.cli.output_files import check_output_paths, open_line_writer
from face_svm_ros.cli.progress import show_progress
from face_svm_ros.errors import InputError
from face_svm_ros.media.paths import OPENCV_IMAGE_SUFFIXES, VIDEO_CODECS, list_images

logger = logging.getLogger(__name__)


@click.command("detect")
@click.argument("paths", nargs=-1, required=True, type=Path, metavar="PATH...")
@output_option
@signals_option
@click.option(
    "--draw",
    "draw_path",
    type=Path,
    help="Save annotated copies in this directory, or for a single image under this name.",
)
@jobs_option
@add_settings_options
def detect_faces(
    paths: tuple[Path, ...],
    output_path: Path | None,
    with_signals: bool,
    draw_path: Path | None,
    process_count: int | None,
    **options: Any,
) -> None:
    """Detect faces in image files. Directories are searched recursively.

    Prints one JSON line per image, in order. An unreadable file gets a line with an "error"; the
    other files are still processed, and the exit code is 1.
    """
    from face_svm_ros.cli.batch_detection import DetectionTask, run_detection_tasks
    from face_svm_ros.media.json_lines import format_json_line

    settings = load_settings(**options)
    files = _collect_image_files(paths)
    annotated_paths = _get_annotated_paths(files, draw_path) if draw_path else []
    check_output_paths(
        [output_path, *annotated_paths], [*files, options["params"], settings.get_gallery_path()]
    )

    tasks = list(itertools.starmap(DetectionTask, itertools.zip_longest(files, annotated_paths)))
    failure_count = 0
    with open_line_writer(output_path) as write_line:
        results = run_detection_tasks(tasks, settings, process_count, with_signals)
        pairs = zip(show_progress(results, len(files), "image"), files, strict=True)
        for index, (result, file) in enumerate(pairs):
            faces, error, signals = result
            write_line(format_json_line(str(file), index, 0.0, faces, error, signals=signals))
            if error:
                logger.warning("%s", error)
                failure_count += 1
    if failure_count:
        raise InputError(f"{failure_count} of {len(files)} images could not be read")


def _collect_image_files(paths: tuple[Path, ...]) -> list[Path]:
    files: list[Path] = []
    for path in paths:
        if path.suffix.lower() in VIDEO_CODECS or path.is_char_device():
            raise InputError(f"{path} is a video or a camera; use `face-svm track`")
        try:
            files += list_images(path, recursive=True) if path.is_dir() else [path]
        except InputError as error:
            logger.warning("%s", error)
    if not files:
        raise InputError("no images were found")
    return files


def _get_annotated_paths(files: list[Path], draw_path: Path) -> list[Path]:
    """Return an output path per file. The directory tree is mirrored to avoid name collisions."""
    if draw_path.suffix.lower() in OPENCV_IMAGE_SUFFIXES and not draw_path.is_dir():
        if len(files) > 1:
            raise InputError(f"--draw needs a directory for {len(files)} images, not {draw_path}")
        return [draw_path]
    files = [Path(os.path.abspath(file)) for file in files]
    root = os.path.commonpath([file.parent for file in files])
    paths = [draw_path / file.relative_to(root) for file in files]
    return [
        path if path.suffix.lower() in (".jpg", ".jpeg", ".png") else Path(f"{path}.jpg")
        for path in paths
    ]
