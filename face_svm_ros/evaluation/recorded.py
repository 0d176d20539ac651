"""Runs that are read from bags. This module needs `rosbags`, which a colcon install may lack."""

from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from face_svm_ros.errors import InputError
from face_svm_ros.evaluation.runs import Run, read_enrolled_names
from face_svm_ros.media.bag_reader import BagReader
from face_svm_ros.media.bag_source import BagSource
from face_svm_ros.media.bag_types import EVENT, FACE_ARRAY, get_stamp_ns
from face_svm_ros.media.frames import FrameMetadata, FrameResult, FrameSource
from face_svm_ros.messages.faces import event_from_message, faces_from_message
from face_svm_ros.results import Face
from face_svm_ros.settings import Settings


def open_bag_frames(path: Path, topic: str | None) -> FrameSource | None:
    """Open the bag's camera topic. Return None if the bag has faces but no camera."""
    bag = BagReader(path)
    has_only_faces = not topic and bag.list_topics(FACE_ARRAY) and not bag.list_camera_topics()
    return None if has_only_faces else BagSource(bag, topic)


def read_recorded_run(
    input_name: str,
    path: Path,
    topic: str | None,
    frames: Iterable[FrameMetadata] | None,
    settings: Settings,
) -> Run:
    """Read the bag's `FaceArray` messages, and join them by stamp to `frames` if given."""
    bag = BagReader(path)
    topic = bag.select_topic(bag.list_topics(FACE_ARRAY), topic, "faces", "--faces-topic")
    results = []
    for index, record in enumerate(bag.read_records([topic])):
        message = record.deserialize()
        faces = faces_from_message(message)
        results.append(FrameResult(str(path), index, get_stamp_ns(message), record.time_ns, faces))
    # A recorded name was enrolled at recording time, even if the gallery no longer has it.
    recorded_names = {face.name for result in results for face in result.faces or () if face.name}
    if frames is not None:
        results = _join_by_stamp(results, frames)
    if all(result.faces is None for result in results):
        raise InputError(f"no message on {topic} of {path} has the stamp of one of the frames")
    enrolled_names = read_enrolled_names(settings) | recorded_names
    run = Run(
        "recorded",
        input_name,
        results,
        enrolled_names,
        settings,
        has_frame_indices=frames is not None,
    )
    if (event_topic := f"{topic.rpartition('/')[0]}/events") in bag.list_topics(EVENT):
        events = defaultdict(list)
        for message in (record.deserialize() for record in bag.read_records([event_topic])):
            events[get_stamp_ns(message)].append(event_from_message(message))
        run.results = [
            replace(result, events=events.pop(result.stamp_ns, ())) for result in results
        ]
        run.has_events = True
    run.corruption_error = "; ".join(bag.corruption_errors.values())
    return run


def _join_by_stamp(
    recorded: list[FrameResult], frames: Iterable[FrameMetadata]
) -> list[FrameResult]:
    """Return one result per frame. Frames that share a stamp take its messages in order."""
    queues: dict[int, deque[list[Face] | None]] = defaultdict(deque)
    for result in recorded:
        queues[result.stamp_ns].append(result.faces)
    results = []
    for frame in frames:
        queue = queues.get(frame.stamp_ns)
        results.append(FrameResult.from_frame(frame, queue.popleft() if queue else None))
    return results
