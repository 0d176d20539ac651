"""Video files, decoded and encoded with PyAV."""

import logging
import math
import struct
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from face_svm_ros.errors import InputError
from face_svm_ros.media.frames import NANOSECONDS_PER_SECOND, Frame, FrameSource, sanitize_fps
from face_svm_ros.media.images import check_size
from face_svm_ros.media.paths import VIDEO_CODECS
from face_svm_ros.media.private_files import write_private_file
from face_svm_ros.vision.tile import Pixels

logger = logging.getLogger(__name__)
logging.getLogger("libav").setLevel(logging.ERROR)  # PyAV 12 and older log a warning per frame

_BITS_PER_PIXEL = 0.4
_MIN_BIT_RATE = 1e6
_HAS_FRAME_ROTATION = hasattr(av.VideoFrame, "rotation")
# The PyAV versions that have this option reject non-UTF-8 metadata by default.
_OPEN_OPTIONS: dict[str, Any] = (
    {"metadata_errors": "replace"} if "metadata_errors" in (av.open.__doc__ or "") else {}
)


class VideoSource(FrameSource):
    """A video file. Stamps start at 0; frames are upright, deinterlaced and square-pixeled."""

    def __init__(self, name: str) -> None:
        self.name, self._corruption_error = name, ""
        # Reused by the first read, because opening a container decodes several frames.
        self._initial_container = container = self._open_container()
        stream = container.streams.video[0]
        check_size(max(stream.codec_context.width, 1), max(stream.codec_context.height, 1))
        others = (other for other in container.streams if other.index != stream.index)
        self.other_stream_types: list[str] = [other.type for other in others]
        self.fps = sanitize_fps(float(stream.average_rate or stream.guessed_rate or 0))
        duration_s = (container.duration or 0) / av.time_base
        self.frame_count = stream.frames or round(duration_s * self.fps) or None

    @property
    def corruption_error(self) -> str:
        return self._corruption_error

    def read_frames(self) -> Iterator[Frame]:
        decoded_count, corrupt_count, stamp_ns, start_s = 0, 0, -1, None
        rotation_deg = 0.0
        interval_ns = round(NANOSECONDS_PER_SECOND / self.fps)
        with self._initial_container or self._open_container() as container:
            self._initial_container = None
            stream, convert_to_bgr = container.streams.video[0], create_bgr_converter()
            for frame in _decode_stream(container, stream):
                if frame is None:
                    corrupt_count += 1
                    continue
                start_s = frame.time or 0.0 if start_s is None else start_s
                reported_ns = -1
                if frame.time is not None:
                    reported_ns = round((frame.time - start_s) * NANOSECONDS_PER_SECOND)
                # Raw streams have no timestamps, and some decoders drop those of the last frames.
                extrapolated_ns = stamp_ns + interval_ns if decoded_count else 0
                stamp_ns = reported_ns if reported_ns > stamp_ns else extrapolated_ns
                if _HAS_FRAME_ROTATION:
                    rotation_deg = frame.rotation
                elif not decoded_count:
                    rotation_deg = _read_side_data_rotation(frame, stream)
                image = _apply_display_transform(convert_to_bgr(frame), frame, stream, rotation_deg)
                yield Frame(self.name, decoded_count, stamp_ns, stamp_ns, image)
                decoded_count += 1
        if not decoded_count:
            raise InputError(f"{self.name} is corrupt, or uses a codec that FFmpeg cannot decode")
        end_index = max(decoded_count, stamp_ns / NANOSECONDS_PER_SECOND * self.fps)
        if corrupt_count or (self.frame_count and end_index < 0.9 * self.frame_count - 5):
            self._corruption_error = (
                f"{self.name} is truncated or corrupt: {decoded_count} of {self.frame_count} frames"
            )
            logger.warning("%s", self._corruption_error)

    def _open_container(self) -> Any:
        format_error = InputError(f"{self.name} is not a video, image or bag that can be read")
        try:
            # With a relative path, FFmpeg would parse the text before a colon as a protocol.
            container = av.open(str(Path(self.name).absolute()), **_OPEN_OPTIONS)
        except av.error.FFmpegError as error:
            raise (error if isinstance(error, PermissionError) else format_error) from error
        if not container.streams.video or not container.streams.video[0].codec_context:
            container.close()
            raise format_error
        return container


def _decode_stream(container: Any, stream: Any) -> Iterator[Any]:
    """Yield each `av.VideoFrame`, and None for each corrupt packet."""
    try:
        for packet in container.demux(stream):
            try:
                yield from packet.decode()
            except av.error.FFmpegError:
                yield None
    except av.error.FFmpegError:
        yield None


def create_bgr_converter() -> Callable[[Any], Pixels]:
    """Share one reformatter: `VideoFrame.to_ndarray` would initialize a new one for each frame."""
    reformatter = VideoReformatter()
    return lambda frame: reformatter.reformat(frame, format="bgr24").to_ndarray()


def _read_side_data_rotation(frame: Any, stream: Any) -> float:
    """Return the counterclockwise degrees, for PyAV versions without `VideoFrame.rotation`.

    PyAV 11 has the display matrix only on the frame, and PyAV 12 has the angle on the stream.
    """
    if (side_data := frame.side_data.get("DISPLAYMATRIX")) is not None:
        a, b, _, c, d = struct.unpack_from("5i", bytes(side_data))
        return -math.degrees(math.atan2(b * math.hypot(a, c), a * math.hypot(b, d)))
    return getattr(stream, "side_data", {}).get("DISPLAYMATRIX", 0.0)


def _apply_display_transform(image: Pixels, frame: Any, stream: Any, degrees: float) -> Pixels:
    """Deinterlace `image`, resize it to square pixels, and rotate it by `degrees`."""
    aspect = float(stream.sample_aspect_ratio or stream.codec_context.sample_aspect_ratio or 1)
    size = round(frame.width * max(aspect, 1)), round(frame.height / min(aspect, 1))
    check_size(*size)
    if frame.interlaced_frame:  # keep one field, to avoid combing artifacts on moving faces
        image = image[::2]
    if image.shape[1::-1] != size:
        image = cv2.resize(image, size)
    return np.ascontiguousarray(np.rot90(image, round(degrees / 90)) if degrees else image)


class VideoWriter:
    """Writes a video at the size of its first frame, and preserves each frame's timestamp."""

    def __init__(self, path: Path, fps: float) -> None:
        if path.suffix.lower() not in VIDEO_CODECS:
            raise InputError(
                f"{path}: give a directory, or a video ending in {', '.join(VIDEO_CODECS)}"
            )
        path.parent.mkdir(parents=True, exist_ok=True)
        self._path, self._frame_rate = path, Fraction(fps).limit_denominator(1001)
        # AVI stores an index entry for every tick, so its time base must be the frame interval.
        is_avi = path.suffix.lower() == ".avi"
        self._time_base = 1 / self._frame_rate if is_avi else Fraction(1, 1000)
        self._container: Any = None
        self._start_ns, self._last_pts = 0, -1

    def write(self, frame: Frame, image: Pixels) -> None:
        if self._container is None:
            self._open_container(image)
            self._start_ns = frame.recorded_ns
        video_frame = av.VideoFrame.from_ndarray(image, "bgr24")
        elapsed_s = Fraction(frame.recorded_ns - self._start_ns, NANOSECONDS_PER_SECOND)
        self._last_pts = max(round(elapsed_s / self._time_base), self._last_pts + 1)
        video_frame.pts = self._last_pts
        video_frame.time_base = self._time_base
        self._encode_frame(video_frame)

    def close(self) -> None:
        if self._container is not None:
            self._encode_frame(None)

    def _open_container(self, image: Pixels) -> None:
        codec = VIDEO_CODECS[self._path.suffix.lower()]
        write_private_file(self._path, b"")  # FFmpeg keeps the mode of an existing file
        self._container = av.open(str(self._path.absolute()), "w")
        self._stream = self._container.add_stream(codec, self._frame_rate)
        encoder = self._stream.codec_context
        # 4:2:0 chroma subsampling needs even dimensions.
        encoder.height, encoder.width = (length + length % 2 for length in image.shape[:2])
        encoder.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        encoder.time_base = self._time_base
        bits_per_pixel = _BITS_PER_PIXEL * (4 if codec == "mjpeg" else 1)
        bit_rate = bits_per_pixel * encoder.width * encoder.height * self._frame_rate
        encoder.bit_rate = math.ceil(max(bit_rate, _MIN_BIT_RATE))

    def _encode_frame(self, video_frame: Any) -> None:
        """Encode and mux `video_frame`. None flushes the encoder and closes the file."""
        try:
            self._container.mux(self._stream.encode(video_frame))
            if video_frame is None:
                self._container.close()
        except av.error.FFmpegError as error:
            self._container = None
            raise InputError(f"{self._path} is incomplete: {error.strerror}") from error
