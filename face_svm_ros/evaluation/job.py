"""The work of `face-svm evaluate` on one recording: produce each run, and score it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from face_svm_ros.errors import InputError
from face_svm_ros.evaluation.ground_truth import read_ground_truth
from face_svm_ros.evaluation.runs import Run, read_enrolled_names, run_pipeline
from face_svm_ros.evaluation.summary import Summary, summarize_run
from face_svm_ros.evaluation.sweeps import ParameterSweeps
from face_svm_ros.media.frames import Frame, FrameSource, UndecodableFrame
from face_svm_ros.media.paths import is_bag, list_images
from face_svm_ros.media.prefetch import prefetch_items
from face_svm_ros.media.sources import ImageSequenceSource, open_source
from face_svm_ros.settings import Settings

if TYPE_CHECKING:
    from face_svm_ros.evaluation.report import RunDetails


@dataclass(frozen=True)
class EvaluationOptions:
    input_name: str
    truth_path: Path | None
    recorded_path: Path | None
    topic: str | None
    fps: float
    is_still_images: bool
    scope: str | None
    min_iou: float
    faces_topic: str | None
    include_curves: bool
    include_details: bool  # the HTML report's charts and worst frames
    include_images: bool


@dataclass(frozen=True)
class RecordingResult:
    summaries: list[Summary]  # one per run
    details: list["RunDetails"]  # one per run, or none
    corruption_errors: set[str]


class EvaluationJob:
    """Opens its inputs on construction, so that all paths can be checked before `run`."""

    is_live = False

    def __init__(
        self, options: EvaluationOptions, variants: Sequence[tuple[str, Settings]]
    ) -> None:
        """`variants` has the (label, settings) of each run."""
        self._options, self._variants = options, variants
        self._ground_truth = read_ground_truth(options.truth_path) if options.truth_path else None
        self._source = source = _open_recording(options)
        if source is None and len(variants) > 1:
            raise InputError(
                f"{options.input_name} has no camera images to run {variants[1][0]} on"
            )
        self._recorded_path = options.recorded_path
        if source is None or options.faces_topic:
            self._recorded_path = options.recorded_path or Path(options.input_name)
        self.input_files = source.files if source else ()
        self.frame_count = (source.frame_count or 0) * len(variants) if source else None

    def run(self, monitor_frames: Callable[[Iterable[Any]], Iterable[Any]]) -> RecordingResult:
        options, source, summaries = self._options, self._source, []
        for index, (label, settings) in enumerate(self._variants):
            frames = None
            if source:
                frames = monitor_frames(prefetch_items(source.read_frames_with_warnings()))
            if self._recorded_path and index == 0:
                from face_svm_ros.evaluation.recorded import read_recorded_run  # needs `rosbags`

                run = read_recorded_run(
                    options.input_name, self._recorded_path, options.faces_topic, frames, settings
                )
                summaries.append(self._summarize_run(run))
            else:
                summaries.append(self._evaluate_settings(label, settings, frames or ()))
        errors = {summary.run.corruption_error for summary in summaries}
        errors.add(source.corruption_error if source else "")
        details = []
        if options.include_details:
            from face_svm_ros.evaluation.report import create_run_details  # imports Matplotlib

            details = create_run_details(summaries, source if options.include_images else None)
        return RecordingResult(summaries, details, errors - {""})

    def _evaluate_settings(
        self, label: str, settings: Settings, frames: Iterable[Frame | UndecodableFrame]
    ) -> Summary:
        options, settings = self._options, replace(settings, update_gallery=False)
        names, is_still_images = read_enrolled_names(settings), options.is_still_images
        sweeps = None
        if options.include_curves and self._ground_truth:
            sweeps = ParameterSweeps(settings, has_enrolled_people=bool(names))
        results = run_pipeline(frames, settings, is_still_images, sweeps)
        run = Run(label, options.input_name, results, names, settings, is_still_images)
        run.has_events = not is_still_images
        return self._summarize_run(run, sweeps)

    def _summarize_run(self, run: Run, sweeps: ParameterSweeps | None = None) -> Summary:
        options = self._options
        scope = options.scope or ("listed" if options.is_still_images else "span")
        return summarize_run(run, self._ground_truth, scope, options.min_iou, sweeps)


def _open_recording(options: EvaluationOptions) -> FrameSource | None:
    """Open the frames to evaluate. Return None for a bag that has faces but no camera."""
    name, path = options.input_name, Path(options.input_name)
    if options.is_still_images:
        if not path.is_dir():
            raise InputError(f"--stills needs a directory of images, not {name}")
        return ImageSequenceSource(name, list_images(path, recursive=True), options.fps)
    if is_bag(path):
        from face_svm_ros.evaluation.recorded import open_bag_frames  # needs `rosbags`

        return open_bag_frames(path, options.topic)
    source = open_source(name, options.topic, options.fps)
    if source.is_live:
        raise InputError(f"{source.name} is a camera; record it first, as with `face-svm bag`")
    return source
