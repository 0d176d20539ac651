"""`open_source`, and the frame sources for image files and live cameras."""

import itertools
import logging
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path

import cv2

from face_svm_ros.errors import InputError, report_missing_libraries
from face_svm_ros.media.frames import (
    DEFAULT_FPS,
    NANOSECONDS_PER_SECOND,
    Frame,
    FrameSource,
    UndecodableFrame,
    sanitize_fps,
)
from face_svm_ros.media.gain import AutoGain
from face_svm_ros.media.images import check_size, read_image
from face_svm_ros.media.paths import is_bag, is_image, list_images

logger = logging.getLogger(__name__)


def open_source(
    spec: str | os.PathLike[str],
    topic: str | None = None,
    fps: float = DEFAULT_FPS,
    depth: str | None = None,
) -> FrameSource:
    """Open a video, bag, image, directory of frames, stream URL, or camera (0 or /dev/video0).

    For a bag, `topic` selects the camera and `depth` its depth topic. `fps` is the frame rate of a
    directory of frames.
    """
    name, path = os.fspath(spec), Path(spec)
    if is_bag(path):
        # Imported lazily because the nodes must start without `rosbags`.
        with report_missing_libraries():
            from face_svm_ros.media.bag_reader import BagReader
            from face_svm_ros.media.bag_source import BagSource

        return BagSource(BagReader(path), topic, depth)
    if topic or depth:
        raise InputError(f"{name} is not a bag, so it has no topic {topic or depth}")
    if path.is_dir():
        return ImageSequenceSource(name, list_images(path), fps)
    if path.is_file() and is_image(path):
        return ImageSequenceSource(name, [path], fps)
    if path.is_file():
        with report_missing_libraries():
            from face_svm_ros.media.video import VideoSource

        return VideoSource(name)
    if path.is_char_device() or re.fullmatch(r"\d{1,3}|\w+://.+", name):
        return CameraSource(name)
    raise InputError(f"{name}: no such file or directory")


class ImageSequenceSource(FrameSource):
    """Image files, read as the consecutive frames of one stream."""

    def __init__(self, name: str, files: list[Path], fps: float) -> None:
        if not fps > 0:
            raise InputError(f"the frame rate must be above 0, got {fps}")
        self.name, self.files, self.fps, self.frame_count = name, files, fps, len(files)

    def read_frames(self) -> Iterator[Frame | UndecodableFrame]:
        gain = AutoGain()
        for index, file in enumerate(self.files):
            stamp_ns = round(index * NANOSECONDS_PER_SECOND / self.fps)
            try:
                yield Frame(str(file), index, stamp_ns, stamp_ns, read_image(file, gain))
            except InputError as error:
                yield UndecodableFrame(str(file), index, stamp_ns, stamp_ns, str(error))


class CameraSource(FrameSource):
    """A webcam or a stream URL. Frames are stamped with the system clock."""

    is_live = True

    def __init__(self, address: str) -> None:
        self._address = address
        # The name appears in results and logs, so strip the URL's credentials and query.
        self.name = re.sub(r"(?<=://).*@|\?.*", "", address)
        capture = self._open_capture()
        self.fps = sanitize_fps(capture.get(cv2.CAP_PROP_FPS))
        # Reused by the first read, because opening a camera is slow.
        self._initial_capture: cv2.VideoCapture | None = capture

    def read_frames(self) -> Iterator[Frame]:
        capture, self._initial_capture = self._initial_capture or self._open_capture(), None
        try:
            for index in itertools.count():
                success, image = capture.read()
                if not success:
                    logger.warning("camera %s stopped after %d frames", self.name, index)
                    return
                now_ns = time.time_ns()
                yield Frame(self.name, index, now_ns, now_ns, image)
        finally:
            capture.release()

    def _open_capture(self) -> cv2.VideoCapture:
        address = self._address
        capture = (
            cv2.VideoCapture(int(address)) if address.isdecimal() else cv2.VideoCapture(address)
        )
        if not capture.isOpened():
            raise InputError(
                f"cannot open camera {self.name}: it is missing, in use, or access is denied"
            )
        size_properties = cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT
        check_size(*(max(1, int(capture.get(property_id))) for property_id in size_properties))
        return capture
