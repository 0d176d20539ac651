"""Output of annotated frames, to a video file or to a directory of images."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from face_svm_ros.errors import InputError
from face_svm_ros.media.frames import Frame
from face_svm_ros.media.images import write_image
from face_svm_ros.vision.tile import Pixels


class ImageSequenceWriter:
    """Writes one JPEG file per frame, named by the frame's index."""

    def __init__(self, directory: Path) -> None:
        if directory.is_dir() and any(directory.iterdir()):
            raise InputError(f"{directory} is not empty; give a new directory for the frames")
        directory.mkdir(parents=True, exist_ok=True)
        self._directory = directory

    def write(self, frame: Frame, image: Pixels) -> None:
        write_image(self._directory / f"{frame.index:06d}.jpg", image)


@contextmanager
def open_frame_writer(path: Path, fps: float) -> Iterator[Callable[[Frame, Pixels], None]]:
    """Yield `write(frame, image)` for a video, or for a directory if `path` has no suffix."""
    if not path.suffix:
        yield ImageSequenceWriter(path).write
        return
    from face_svm_ros.media.video import VideoWriter  # PyAV is slow to import

    with closing(VideoWriter(path, fps)) as writer:
        yield writer.write
