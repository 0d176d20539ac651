"""Processing of several recordings in parallel, with one progress bar and isolated failures."""

import logging
import multiprocessing
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import click

from face_svm_ros.cli.process_pools import (
    KILLED_WORKER_ERROR,
    count_available_cores,
    create_process_pool,
)
from face_svm_ros.cli.progress import create_progress_bar, iterate_until_interrupted
from face_svm_ros.errors import InputError, describe_os_error, report_missing_libraries

logger = logging.getLogger(__name__)

FrameMonitor = Callable[[Iterable[Any]], Iterator[Any]]
"""Yields its items and advances the progress bar. After Ctrl-C it raises `click.Abort`."""

_POLL_INTERVAL_S = 0.2


@dataclass(frozen=True)
class RecordingTask[Result]:
    name: str  # the recording's, for errors and warnings
    function: Callable[[FrameMonitor], Result]  # it and its result must be picklable
    frame_count: int | None = None  # the items that it will monitor, in all passes; an estimate
    is_live: bool = False  # Ctrl-C ends the frames normally; only for a single task


@dataclass(frozen=True)
class BatchResult[Result]:
    results: dict[str, Result]  # by task name, in the order of the tasks
    errors: dict[str, str]  # the messages of the failed tasks, which are already logged

    def raise_for_errors(self) -> None:
        if self.errors:
            total_count = len(self.results) + len(self.errors)
            names = ", ".join(self.errors)
            raise InputError(f"{len(self.errors)} of {total_count} recordings failed: {names}")


def run_recording_tasks[Result](
    tasks: Sequence[RecordingTask[Result]], process_count: int | None = None
) -> BatchResult[Result]:
    """Run `tasks` in `process_count` processes, by default one per core.

    A task that raises an exception, or whose process dies, does not affect the others. A single
    task runs in this process, and its exception propagates.
    """
    for name, count in Counter(task.name for task in tasks).items():
        if count > 1:
            raise InputError(f"{name} is given {count} times")
    with create_progress_bar(sum(task.frame_count or 0 for task in tasks) or None) as bar:
        if len(tasks) != 1:
            return _run_in_workers(tasks, process_count or count_available_cores(), bar)
        (task,) = tasks
        result = task.function(partial(_monitor_frames, bar.update, task.is_live))
        return BatchResult({task.name: result}, {})


class _SharedState:
    """Shared memory without locks, which a killed worker might hold."""

    def __init__(self, task_count: int) -> None:
        self.frame_counts = multiprocessing.RawArray("q", task_count)
        self.is_stopping = multiprocessing.RawValue("b")


_worker_state: _SharedState  # defined only in a worker


def _run_in_workers[Result](
    tasks: Sequence[RecordingTask[Result]], process_count: int, bar: Any
) -> BatchResult[Result]:
    state = _SharedState(len(tasks))
    # The longest is last and starts first, so that the cores finish at about the same time.
    pending = sorted(enumerate(tasks), key=lambda item: item[1].frame_count or 0)
    # Each pool has one process, because a process that dies fails every task of its pool.
    idle_pools: list[ProcessPoolExecutor] = []
    running: dict[Future[Result], tuple[str, ProcessPoolExecutor]] = {}
    results, errors = {}, {}
    with ExitStack() as pools, ExitStack() as stack:
        stack.callback(setattr, state.is_stopping, "value", True)
        for _ in iterate_until_interrupted(iter(lambda: bool(pending or running), False), False):
            while pending and len(running) < process_count:
                if not idle_pools:
                    pool = create_process_pool(1, partial(_set_worker_state, state))
                    idle_pools.append(pools.enter_context(pool))
                (index, task), pool = pending.pop(), idle_pools.pop()
                running[pool.submit(_run_task_in_worker, index, task)] = task.name, pool
            for future in wait(running, _POLL_INTERVAL_S, FIRST_COMPLETED).done:
                name, pool = running.pop(future)
                if not isinstance(error := future.exception(), BrokenProcessPool):
                    idle_pools.append(pool)
                if error is None:
                    results[name] = future.result()
                else:
                    bar.clear()
                    errors[name] = _log_failure(name, error)
            bar.update(sum(state.frame_counts) - bar.n)
    return BatchResult(
        {task.name: results[task.name] for task in tasks if task.name in results},
        {task.name: errors[task.name] for task in tasks if task.name in errors},
    )


def _log_failure(name: str, error: BaseException) -> str:
    """Log `error`, with a traceback if it is unexpected. Return a message that includes `name`."""
    if isinstance(error, click.Abort):
        raise error
    traceback_source = None
    if isinstance(error, BrokenProcessPool):
        message = KILLED_WORKER_ERROR
    elif isinstance(error, OSError):
        message = describe_os_error(error)
    elif isinstance(error, InputError):
        message = str(error)
    else:
        message, traceback_source = repr(error), error
    message = message if message.startswith((f"{name}:", f"{name} ")) else f"{name}: {message}"
    logger.error("%s", message, exc_info=traceback_source)
    return message


def _monitor_frames[Item](
    count_frame: Callable[[], object], is_live: bool, frames: Iterable[Item]
) -> Iterator[Item]:
    for frame in iterate_until_interrupted(frames, is_live):
        yield frame
        count_frame()


def _set_worker_state(state: _SharedState) -> None:
    global _worker_state
    _worker_state = state


def _run_task_in_worker[Result](index: int, task: RecordingTask[Result]) -> Result:
    def count_frame() -> None:
        _worker_state.frame_counts[index] += 1
        if _worker_state.is_stopping.value:
            raise click.Abort

    log_format = f"%(levelname)s: {task.name.replace('%', '%%')}: %(message)s"
    logging.basicConfig(format=log_format, force=True)
    with report_missing_libraries():
        return task.function(partial(_monitor_frames, count_frame, False))
