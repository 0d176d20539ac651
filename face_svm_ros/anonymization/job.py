"""Anonymization of one bag, video, photograph or directory of photographs."""

import tempfile
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from face_svm_ros.anonymization.anonymizer import Anonymizer
from face_svm_ros.anonymization.settings import AnonymizationSettings
from face_svm_ros.anonymization.summary import Summary
from face_svm_ros.errors import InputError
from face_svm_ros.media.frames import Frame
from face_svm_ros.media.images import read_image, write_image
from face_svm_ros.media.paths import (
    OPENCV_IMAGE_SUFFIXES,
    VIDEO_CODECS,
    is_bag,
    is_image,
    list_images,
)
from face_svm_ros.media.prefetch import prefetch_items

Monitor = Callable[[Iterable[Any]], Iterable[Any]]
"""Wraps the iteration over frames, messages or files, to show progress."""


@dataclass(frozen=True)
class AnonymizationJob:
    input_path: Path
    output_path: Path
    settings: AnonymizationSettings
    drop_patterns: tuple[str, ...] = ()
    copy_patterns: tuple[str, ...] = ()

    def write_output(self, monitor: Monitor = iter) -> Summary:
        """Write to a temporary name, so that `output_path` exists only if it is complete."""
        with tempfile.TemporaryDirectory(
            prefix=".face-svm-partial-", dir=self.output_path.parent
        ) as directory:
            partial_path = Path(directory, self.output_path.name)
            summary = self._anonymize_input(partial_path, monitor)
            partial_path.rename(self.output_path)
        return summary

    def _anonymize_input(self, partial_path: Path, monitor: Monitor) -> Summary:
        path, settings = self.input_path, self.settings
        if is_bag(path):
            from face_svm_ros.anonymization.bags import anonymize_bag  # `rosbags` is optional.
            from face_svm_ros.media.bag_writer import check_bag_path

            check_bag_path(self.output_path)
            patterns = self.drop_patterns, self.copy_patterns
            return anonymize_bag(path, partial_path, settings, *patterns, monitor)
        if path.is_dir():
            return _anonymize_directory(path, partial_path, settings, monitor)
        suffixes = OPENCV_IMAGE_SUFFIXES if is_image(path) else VIDEO_CODECS
        if partial_path.suffix.lower() not in suffixes:
            raise InputError(f"{self.output_path} must end in one of {', '.join(sorted(suffixes))}")
        if is_image(path):
            return _anonymize_photographs({partial_path: path}, settings, monitor)
        return _anonymize_video(path, partial_path, settings, monitor)


def get_output_name(input_path: Path) -> str:
    """Return the name of `input_path`, with another suffix if its format cannot be written."""
    path = input_path.parent if input_path.name == "metadata.yaml" else input_path
    name, suffix = path.absolute().resolve().name if path.is_dir() else path.name, path.suffix
    if is_bag(path):
        return name if suffix == ".mcap" or (path.is_dir() and not suffix) else f"{name}.mcap"
    if is_image(path):
        return name if suffix.lower() in OPENCV_IMAGE_SUFFIXES else f"{name}.jpg"
    return name if path.is_dir() or suffix.lower() in VIDEO_CODECS else f"{name}.mp4"


def _anonymize_video(
    input_path: Path, output_path: Path, settings: AnonymizationSettings, monitor: Monitor
) -> Summary:
    from face_svm_ros.media.video import VideoSource, VideoWriter  # PyAV is optional.

    source, summary = VideoSource(str(input_path)), Summary()
    if source.other_stream_types:
        summary.notes.append(f"omitted the other streams: {', '.join(source.other_stream_types)}")
    frames = ((frame, frame.image, frame.stamp) for frame in prefetch_items(source))
    with closing(VideoWriter(output_path, source.fps)) as writer:
        for frame, image in monitor(Anonymizer[Frame](settings).mask_stream(frames)):
            summary.count_image(image)
            summary.thumbnails.add_frame(image, input_path.name, frame.index, frame.stamp)
            writer.write(frame, image.render_image())
    return summary


def _anonymize_directory(
    directory: Path, output_directory: Path, settings: AnonymizationSettings, monitor: Monitor
) -> Summary:
    inputs_by_output: dict[Path, Path] = {}
    for file in list_images(directory, recursive=True):
        output_file = output_directory / file.parent.relative_to(directory) / get_output_name(file)
        if (other := inputs_by_output.setdefault(output_file, file)) != file:
            raise InputError(f"{other} and {file} would have the same output name; rename one")
    summary = _anonymize_photographs(inputs_by_output, settings, monitor)
    file_count = sum(not file.is_dir() for file in directory.rglob("*"))
    if other_count := file_count - len(inputs_by_output):
        summary.notes.append(f"omitted {other_count} files that are hidden or not photographs")
    return summary


def _anonymize_photographs(
    inputs_by_output: dict[Path, Path], settings: AnonymizationSettings, monitor: Monitor
) -> Summary:
    """Only the pixels are written, so the outputs have no EXIF data and no thumbnails."""
    anonymizer, summary = Anonymizer[None](settings), Summary()
    for output_file, file in monitor(inputs_by_output.items()):
        try:
            image = anonymizer.mask_photograph(read_image(file))
        except InputError as error:
            cause = str(error).removeprefix(f"{file}: ")
            summary.failed_files.append(f"{file}: {cause}")
            continue
        output_file.parent.mkdir(parents=True, exist_ok=True)
        write_image(output_file, image.render_image())
        summary.count_image(image)
        summary.thumbnails.add_image(image, str(file), file)
    if not summary.image_count:
        raise InputError(summary.failed_files[0])
    return summary
