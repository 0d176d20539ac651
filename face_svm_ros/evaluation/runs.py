"""A run: the results for every frame of a recording, under one set of settings."""

import itertools
import statistics
import time
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

from face_svm_ros.evaluation.sweeps import ParameterSweeps
from face_svm_ros.gallery.storage import GalleryFile
from face_svm_ros.media.frames import NANOSECONDS_PER_SECOND, Frame, FrameResult, UndecodableFrame
from face_svm_ros.pipeline import FacePipeline
from face_svm_ros.results import Event, Face
from face_svm_ros.settings import Settings
from face_svm_ros.stage_data import Candidates, Detections


@dataclass
class Run:
    label: str
    input_name: str
    results: list[FrameResult]  # one per frame, so results[i].index == i
    enrolled_names: set[str]
    settings: Settings = field(default_factory=Settings)
    is_still_images: bool = False
    has_frame_indices: bool = True  # False if indices count messages, which omit dropped frames
    has_events: bool = False
    corruption_error: str = ""  # why a recorded run was only partially read

    def get_elapsed_seconds(self, result: FrameResult) -> float:
        """Return the time since the first frame by the recorder's clock: stamps may be invalid."""
        return (result.recorded_ns - self.results[0].recorded_ns) / NANOSECONDS_PER_SECOND

    @cached_property
    def frame_interval(self) -> float:
        """The median time between consecutive frames, in seconds."""
        times = map(self.get_elapsed_seconds, self.results)
        intervals = [later - earlier for earlier, later in itertools.pairwise(times)]
        return statistics.median(intervals) if intervals else 0.0


def group_by_track(results: Iterable[FrameResult]) -> dict[int, list[tuple[FrameResult, Face]]]:
    tracks: dict[int, list[tuple[FrameResult, Face]]] = {}
    for result in results:
        for face in result.faces or ():
            if face.track is not None:
                tracks.setdefault(face.track, []).append((result, face))
    return tracks


def create_frame_result(
    frame: Frame, faces: list[Face], cpu_seconds: float | None = None, events: Iterable[Event] = ()
) -> FrameResult:
    """Return a result without landmarks, which are not scored and would double its memory."""
    faces = [replace(face, landmarks=()) for face in faces]
    return FrameResult.from_frame(frame, faces, cpu_seconds, tuple(events))


class _InspectablePipeline(FacePipeline):
    def get_last_stage_data(self) -> tuple[Candidates, Detections] | None:
        return self._detector.last_stage_data


def run_pipeline(
    frames: Iterable[Frame | UndecodableFrame],
    settings: Settings,
    is_still_images: bool = False,
    sweeps: ParameterSweeps | None = None,
) -> list[FrameResult]:
    pipeline, results = _InspectablePipeline(settings), []
    for frame in frames:
        if isinstance(frame, UndecodableFrame):
            results.append(FrameResult.from_frame(frame, None))
            continue
        image, start_time = frame.image, time.thread_time()  # excludes the decoding thread
        faces = pipeline.detect(image) if is_still_images else pipeline.process(image, frame.stamp)
        cpu_seconds = time.thread_time() - start_time
        results.append(create_frame_result(frame, faces, cpu_seconds, pipeline.events))
        if sweeps and (stage_data := pipeline.get_last_stage_data()):
            sweeps.add_frame(frame, *stage_data)
    return results


def read_enrolled_names(settings: Settings) -> set[str]:
    return {person.name for person in GalleryFile(settings.get_gallery_path()).list_people()}
