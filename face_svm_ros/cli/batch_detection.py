"""Face detection in many image files, with a process pool."""

import functools
from collections.abc import Iterator
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import NamedTuple

from face_svm_ros.cli.process_pools import (
    KILLED_WORKER_ERROR,
    count_available_cores,
    create_process_pool,
)
from face_svm_ros.errors import InputError
from face_svm_ros.face_signals import FaceSignals
from face_svm_ros.media.drawing import draw_faces
from face_svm_ros.media.images import read_image, write_image
from face_svm_ros.pipeline import FacePipeline
from face_svm_ros.results import Face
from face_svm_ros.settings import Settings


class DetectionTask(NamedTuple):
    image_path: Path
    annotated_path: Path | None = None  # where to save an annotated copy


class DetectionResult(NamedTuple):
    faces: list[Face]
    error: str = ""
    signals: list[FaceSignals] | None = None


def run_detection_tasks(
    tasks: list[DetectionTask],
    settings: Settings,
    process_count: int | None = None,
    with_signals: bool = False,
) -> Iterator[DetectionResult]:
    """Yield a result per task, in order. An unreadable image gives a result with an `error`."""
    process_count = min(process_count or count_available_cores(), len(tasks))
    if process_count == 1:
        yield from map(
            functools.partial(_run_task, FacePipeline(settings, signals=with_signals)), tasks
        )
        return
    pool = create_process_pool(process_count)
    try:
        yield from pool.map(functools.partial(_run_task_in_worker, settings, with_signals), tasks)
    except BrokenProcessPool as error:
        raise InputError(KILLED_WORKER_ERROR) from error
    finally:
        pool.shutdown(cancel_futures=True)


def _run_task(pipeline: FacePipeline, task: DetectionTask) -> DetectionResult:
    try:
        image = read_image(task.image_path)
        faces = pipeline.detect(image)
    except InputError as error:
        return DetectionResult([], str(error))
    if task.annotated_path:
        write_image(task.annotated_path, draw_faces(image, faces, pipeline.signals))
    return DetectionResult(faces, signals=pipeline.signals)


_get_worker_pipeline = functools.cache(FacePipeline)


def _run_task_in_worker(
    settings: Settings, with_signals: bool, task: DetectionTask
) -> DetectionResult:
    return _run_task(_get_worker_pipeline(settings, signals=with_signals), task)
