"""Preparation of a command's recordings: per-recording paths, and tasks for `batch`."""

import logging
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Protocol

import click

from face_svm_ros.cli.batch import FrameMonitor, RecordingTask

NAME_PLACEHOLDER = "{name}"


class RecordingJob[Result](Protocol):
    """The work on one recording, which is open."""

    input_files: Sequence[Path]
    frame_count: int | None
    is_live: bool

    def run(self, monitor_frames: FrameMonitor) -> Result: ...


def expand_paths(
    option: str, patterns: Sequence[Path | None], input_names: Sequence[str]
) -> list[Path | None]:
    """Return a path per input. `patterns` has one per input, or a single one with `{name}`.

    `{name}` is the input's name without its suffix. If two inputs have the same, it starts with
    their directories below the common one.
    """
    paths = list(filter(None, patterns))
    if not paths:
        return [None] * len(input_names)
    if len(paths) == 1 and NAME_PLACEHOLDER in str(paths[0]):
        paths *= len(input_names)
    if len(paths) != len(input_names):
        raise click.UsageError(
            f"{option} needs a path for each INPUT ({len(input_names)}), got {len(paths)}; "
            f"{NAME_PLACEHOLDER} in a path stands for each input's name"
        )
    return [
        Path(str(path).replace(NAME_PLACEHOLDER, name))
        for path, name in zip(paths, _get_short_names(input_names), strict=True)
    ]


def create_tasks[Result](
    input_names: Sequence[str], job_factories: Sequence[Callable[[], RecordingJob[Result]]]
) -> tuple[list[RecordingTask[Result]], list[Path]]:
    """Return a task per input, and all the input paths. The factories must be picklable."""
    input_paths = list(map(Path, input_names))
    if len(input_names) == 1:
        job = job_factories[0]()
        task = RecordingTask(input_names[0], job.run, job.frame_count, job.is_live)
        return [task], [*input_paths, *job.input_files]
    tasks = []
    for name, create_job in zip(input_names, job_factories, strict=True):
        frame_count = None
        if inspected := _open_quietly(create_job):
            if inspected.is_live:
                raise click.UsageError("a camera or stream cannot be combined with other inputs")
            frame_count = inspected.frame_count
            input_paths += inspected.input_files
        tasks.append(RecordingTask(name, partial(_create_and_run_job, create_job), frame_count))
    return tasks, input_paths


def _open_quietly[Job](create_job: Callable[[], Job]) -> Job | None:
    """Suppress warnings and errors, since the worker opens the recording again and reports them."""
    logging.disable(logging.WARNING)
    try:
        with suppress(Exception):
            return create_job()
        return None
    finally:
        logging.disable(logging.NOTSET)


def _create_and_run_job[Result](
    create_job: Callable[[], RecordingJob[Result]], monitor_frames: FrameMonitor
) -> Result:
    return create_job().run(monitor_frames)


def _get_short_names(input_names: Sequence[str]) -> list[str]:
    paths = [Path(os.path.abspath(name)) for name in input_names]
    stems = [path.name if path.is_dir() else path.stem for path in paths]
    if len(set(stems)) == len(stems):
        return stems
    root = os.path.commonpath([path.parent for path in paths])
    return [
        "_".join((*path.parent.relative_to(root).parts, stem))
        for path, stem in zip(paths, stems, strict=True)
    ]
