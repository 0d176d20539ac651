"""Frames, per-frame results, and the interface of a frame source."""

import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from face_svm_ros.errors import InputError
from face_svm_ros.results import Event, Face
from face_svm_ros.vision.depth import DepthImage
from face_svm_ros.vision.tile import Pixels

logger = logging.getLogger(__name__)

NANOSECONDS_PER_SECOND = 10**9
DEFAULT_FPS = 30.0

_MAX_PLAYBACK_GAP_S = 1.0


@dataclass(frozen=True, slots=True)
class FrameMetadata:
    source: str  # the image file, or the name of the video, camera or bag
    index: int  # zero-based; undecodable frames are counted too
    stamp_ns: int  # as given by the source: may be zero, constant or decreasing
    recorded_ns: int  # a bag's receive time; for other sources, equal to stamp_ns

    @property
    def stamp(self) -> float:
        """The timestamp in seconds."""
        return self.stamp_ns / NANOSECONDS_PER_SECOND


@dataclass(frozen=True, slots=True)
class Frame(FrameMetadata):
    image: Pixels  # BGR or grayscale
    frame_id: str = "camera_optical_frame"
    camera_info: Any = None  # the latest `sensor_msgs/CameraInfo` in a bag
    depth: DepthImage | None = None  # from a bag's depth topic, registered to `image`


@dataclass(frozen=True, slots=True)
class UndecodableFrame(FrameMetadata):
    """A placeholder that keeps the index and timestamp of a frame that cannot be used."""

    error: str


@dataclass(frozen=True, slots=True)
class FrameResult(FrameMetadata):
    """The pipeline's output for one frame, without the image."""

    faces: list[Face] | None  # None if the frame was undecodable, or dropped by a live run
    cpu_seconds: float | None = None
    events: Sequence[Event] = ()

    @classmethod
    def from_frame(
        cls,
        frame: FrameMetadata,
        faces: list[Face] | None,
        cpu_seconds: float | None = None,
        events: Sequence[Event] = (),
    ) -> Self:
        metadata = frame.source, frame.index, frame.stamp_ns, frame.recorded_ns
        return cls(*metadata, faces, cpu_seconds, events)


class FrameSource(ABC):
    """A stream of frames. It can be iterated repeatedly, and decodes frames on demand."""

    name: str
    files: Sequence[Path] = ()  # the input files
    frame_count: int | None = None  # None if unknown; an estimate for videos
    fps: float = DEFAULT_FPS
    is_live: bool = False  # a camera: unbounded, and cannot be replayed

    @property
    def corruption_error(self) -> str:
        """Why the source was only partially read. Empty if no corruption was found."""
        return ""

    @abstractmethod
    def read_frames(self) -> Iterator[Frame | UndecodableFrame]:
        """Yield every frame in order."""

    def __iter__(self) -> Iterator[Frame]:
        """Yield the decodable frames, and log the others."""
        for frame in self.read_frames_with_warnings():
            if isinstance(frame, Frame):
                yield frame

    def read_frames_with_warnings(self) -> Iterator[Frame | UndecodableFrame]:
        """Like `read_frames`, but log one warning per series of identical consecutive errors.

        Raise `InputError` at the end if no frame was decodable.
        """
        previous_error, has_decoded = "", False
        for frame in self.read_frames():
            error = frame.error if isinstance(frame, UndecodableFrame) else ""
            if error and error != previous_error:
                logger.warning("frame %d skipped: %s", frame.index, error)
            previous_error, has_decoded = error, has_decoded or not error
            yield frame
        if not has_decoded:
            cause = previous_error or "it is empty"
            raise InputError(f"no frame of {self.name} can be read: {cause}")


def sanitize_fps(reported_fps: float) -> float:
    """Replace an implausible rate: sources with an unknown rate report 0 or their time base."""
    return reported_fps if 0.1 <= reported_fps < 1000 else DEFAULT_FPS


def throttle_to_recorded_rate(
    frames: Iterator[Frame | UndecodableFrame],
) -> Iterator[Frame | UndecodableFrame]:
    """Yield `frames` no faster than they were recorded, with long gaps shortened."""
    deadline, previous_ns = 0.0, 0
    for frame in frames:
        now = time.monotonic()
        gap_s = (frame.recorded_ns - previous_ns) / NANOSECONDS_PER_SECOND
        deadline = max(deadline + min(gap_s, _MAX_PLAYBACK_GAP_S), now)
        previous_ns = frame.recorded_ns
        time.sleep(deadline - now)
        yield frame
