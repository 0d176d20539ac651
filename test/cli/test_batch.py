"""Parallel processing of several recordings, and read-ahead."""

import itertools
import os
import signal
import threading
from functools import partial
from pathlib import Path

import click
import pytest

from face_svm_ros.cli.batch import RecordingTask, run_recording_tasks
from face_svm_ros.cli.recordings import expand_paths
from face_svm_ros.errors import InputError
from face_svm_ros.media.prefetch import prefetch_items


def sum_frames(frame_count, monitor_frames):
    return sum(monitor_frames(range(frame_count)))


def raise_error(error, _):
    raise error


def kill_process(_):
    os.kill(os.getpid(), signal.SIGKILL)


def interrupt_parent(monitor_frames):
    try:
        for index in monitor_frames(itertools.count()):
            if index == 0:
                os.kill(os.getppid(), signal.SIGINT)
    finally:
        Path("closed").touch()


def test_failed_and_killed_tasks_do_not_affect_the_others():
    functions = {
        "a": partial(sum_frames, 4),
        "b": partial(raise_error, InputError("no camera")),
        "c": kill_process,
        "d": partial(raise_error, KeyError("bug")),
        "e": partial(sum_frames, 5),
    }
    batch = run_recording_tasks([RecordingTask(*item) for item in functions.items()], 2)
    assert list(batch.results.items()) == [("a", 6), ("e", 10)]
    assert list(batch.errors.values()) == [
        "b: no camera",
        "c: a worker was killed; if memory ran out, use fewer --jobs",
        "d: KeyError('bug')",
    ]
    with pytest.raises(InputError, match="3 of 5 recordings failed: b, c, d"):
        batch.raise_for_errors()


def test_sigint_stops_the_workers_cleanly():
    tasks = [RecordingTask("a", interrupt_parent, 2), RecordingTask("b", kill_process, 1)]
    with pytest.raises(click.Abort):
        run_recording_tasks(tasks, 1)
    assert Path("closed").exists()


def test_prefetch_raises_an_error_after_the_earlier_items():
    items = prefetch_items(1 / divisor for divisor in (1, 2, 0, 4))
    assert [next(items), next(items)] == [1, 0.5]
    with pytest.raises(ZeroDivisionError):
        next(items)


def test_prefetch_is_bounded_and_closes_the_source_on_its_own_thread():
    threads = []

    def generate_items():
        try:
            for index in itertools.count():
                threads.append(threading.current_thread())
                yield index
        finally:
            threads.append("closed" if threading.current_thread() is threads[0] else "elsewhere")

    items = prefetch_items(generate_items())
    assert list(itertools.islice(items, 20)) == list(range(20))
    items.close()
    assert threads[0] is not threading.current_thread()
    assert threads[-1] == "closed"
    assert len(threads) < 30


def test_name_placeholder_distinguishes_inputs_with_the_same_name():
    pattern = [Path("out/{name}.csv")]
    paths = expand_paths("--truth", pattern, ["a/run.mcap", "b/day.1.mp4"])
    assert paths == [Path("out/run.csv"), Path("out/day.1.csv")]
    paths = expand_paths("--truth", pattern, ["x/a/run.mcap", "x/b/run.mcap"])
    assert paths == [Path("out/a_run.csv"), Path("out/b_run.csv")]
