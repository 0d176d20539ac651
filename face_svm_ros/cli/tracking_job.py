"""The work of `face-svm track` on one stream."""

from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path

from face_svm_ros.cli.batch import FrameMonitor
from face_svm_ros.cli.output_files import open_line_writer
from face_svm_ros.evaluation.draft import write_draft
from face_svm_ros.evaluation.runs import create_frame_result
from face_svm_ros.media.display import Display
from face_svm_ros.media.drawing import draw_faces
from face_svm_ros.media.frame_writers import open_frame_writer
from face_svm_ros.media.frames import FrameResult, UndecodableFrame, throttle_to_recorded_rate
from face_svm_ros.media.json_lines import format_json_line
from face_svm_ros.media.prefetch import prefetch_items
from face_svm_ros.media.sources import open_source
from face_svm_ros.pipeline import FacePipeline
from face_svm_ros.results import EventKind
from face_svm_ros.settings import Settings


@dataclass(frozen=True)
class TrackingOptions:
    input_name: str
    output_path: Path | None
    draw_path: Path | None
    bag_path: Path | None
    draft_path: Path | None
    topic: str | None
    depth_topic: str | None
    fps: float
    show: bool
    include_images: bool
    with_signals: bool


@dataclass
class TrackingTotals:
    frame_count: int = 0
    face_frame_count: int = 0  # frames with at least one face
    arrival_count: int = 0
    names: set[str] = field(default_factory=set)


class TrackingJob:
    """Opens its input on construction, so that all paths can be checked before `run`."""

    def __init__(self, options: TrackingOptions, settings: Settings) -> None:
        self._options, self._settings = options, settings
        source = open_source(options.input_name, options.topic, options.fps, options.depth_topic)
        self._source, self.input_files = source, source.files
        self.frame_count, self.is_live = source.frame_count, source.is_live

    def run(self, monitor_frames: FrameMonitor) -> TrackingTotals:
        options, source, totals = self._options, self._source, TrackingTotals()
        pipeline = FacePipeline(self._settings, signals=options.with_signals)
        frames = source.read_frames_with_warnings()
        if not source.is_live:
            frames = prefetch_items(frames)
            frames = throttle_to_recorded_rate(frames) if options.show else frames

        with ExitStack() as stack:
            display = stack.enter_context(closing(Display(source.name))) if options.show else None
            write_frame = bag_writer = None
            if options.draw_path:
                write_frame = stack.enter_context(open_frame_writer(options.draw_path, source.fps))
            write_line = stack.enter_context(open_line_writer(options.output_path))
            if options.bag_path:
                from face_svm_ros.messages.results_bag import ResultsBagWriter  # needs `rosbags`

                bag_writer = stack.enter_context(ResultsBagWriter(options.bag_path, self._settings))
            draft_results: list[FrameResult] = []
            if options.draft_path:
                stack.callback(write_draft, options.draft_path, draft_results, options.input_name)
            needs_image = write_frame or display or (bag_writer and options.include_images)

            for frame in monitor_frames(frames):
                totals.frame_count += 1
                metadata = frame.source, frame.index, frame.stamp
                if isinstance(frame, UndecodableFrame):
                    write_line(format_json_line(*metadata, faces=[], error=frame.error, events=[]))
                    continue
                faces = pipeline.process(frame.image, frame.stamp, frame.camera_info, frame.depth)
                events, signals = pipeline.events, pipeline.signals
                write_line(format_json_line(*metadata, faces, events=events, signals=signals))
                totals.face_frame_count += bool(faces)
                totals.arrival_count += sum(event.kind is EventKind.ARRIVED for event in events)
                totals.names.update(face.name for face in faces if face.name)
                if options.draft_path:
                    draft_results.append(create_frame_result(frame, faces))
                image = draw_faces(frame.image, faces, signals) if needs_image else frame.image
                if write_frame:
                    write_frame(frame, image)
                if bag_writer:
                    bag_writer.write_frame(
                        frame, faces, events, image if options.include_images else None, signals
                    )
                if display:
                    display.show(image)
                    if display.closed:
                        break
        return totals
