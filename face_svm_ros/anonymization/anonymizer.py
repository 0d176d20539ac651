"""Selection of the pixels to mask in photographs and streams.

search every frame -> extend the detections in time -> exempt the kept person -> mask
"""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from face_svm_ros.anonymization.extension import Extension, SearchedFrame, advance_extensions
from face_svm_ros.anonymization.masks import MaskedImage, create_masked_image
from face_svm_ros.anonymization.search import FaceSearch
from face_svm_ros.anonymization.settings import AnonymizationSettings
from face_svm_ros.errors import InputError
from face_svm_ros.gallery.names import find_equivalent_name, normalize_name
from face_svm_ros.pipeline import FacePipeline
from face_svm_ros.results import Face
from face_svm_ros.vision.head import Head
from face_svm_ros.vision.tile import Pixels

DEFAULT_LOOK_AHEAD_S = 0.5

# The lower bound limits the buffer's length whatever the stamps are. The upper bound makes an
# extension span several frames of a slow camera.
_MIN_INTERVAL_S, _MAX_INTERVAL_S = 1 / 60, 0.25
_LARGE_FACE_HEIGHT = 128  # In pixels; `mask_min_score` applies in full from here up.


@dataclass
class _BufferedFrame[Payload]:
    payload: Payload
    image: Pixels
    elapsed_s: float  # Since the previous frame.
    searched: SearchedFrame
    extensions: list[Extension]
    kept_faces: list[Face]


class Anonymizer[Payload]:
    """Handles one stream. It delays each frame, with the caller's payload, by `look_ahead_s`."""

    def __init__(
        self, settings: AnonymizationSettings, look_ahead_s: float = DEFAULT_LOOK_AHEAD_S
    ) -> None:
        self._search, self._min_score = FaceSearch(settings), settings.mask_min_score
        self._look_ahead_s = look_ahead_s
        self._pipeline: FacePipeline | None = None
        self._kept_name = ""
        if settings.keep:
            self._pipeline = FacePipeline(settings.create_pipeline_settings())
            self._kept_name = _resolve_name(settings, self._pipeline)
        self._buffer: deque[_BufferedFrame[Payload]] = deque()
        self._previous: SearchedFrame | None = None
        self._previous_size, self._previous_stamp = (0, 0), 0.0
        self._forward_extensions: list[Extension] = []

    def mask_photograph(self, image: Pixels) -> MaskedImage:
        """Mask `image` without using or changing the stream's state.

        No adjacent frame can supply a missed face, so small faces get a lower score threshold. It
        is proportional to their area, as is the cost of masking a false positive.
        """
        candidates = self._search.search_photograph(image)
        faces = [
            face
            for face in candidates
            if face.score >= self._min_score * min(face.head.height / _LARGE_FACE_HEIGHT, 1) ** 2
        ]
        kept_faces = self._select_kept(self._pipeline.detect(image) if self._pipeline else [])
        return create_masked_image(image, candidates, faces, _get_heads(kept_faces))

    def mask_stream(
        self, frames: Iterable[tuple[Payload, Pixels, float]]
    ) -> Iterator[tuple[Payload, MaskedImage]]:
        """Yield one result for each of `frames`, which hold the arguments of `add_frame`."""
        for frame in frames:
            yield from self.add_frame(*frame)
        yield from self.flush_frames()

    def add_frame(
        self, payload: Payload, image: Pixels, stamp: float
    ) -> list[tuple[Payload, MaskedImage]]:
        """Return the frames, in order, whose masks are now final. `stamp` is in seconds."""
        elapsed_s = min(max(stamp - self._previous_stamp, _MIN_INTERVAL_S), _MAX_INTERVAL_S)
        searched = SearchedFrame(
            image, self._search.search_frame(image, elapsed_s), self._min_score
        )
        kept_faces = self._identify_kept(image, stamp)
        results, extensions = [], []
        if self._previous and image.shape[:2] == self._previous_size:
            extensions = advance_extensions(
                self._forward_extensions, self._previous, searched, elapsed_s
            )
            self._extend_backward(searched, elapsed_s)
        else:
            results = self.flush_frames()
        self._forward_extensions = extensions + searched.start_extensions()
        self._previous, self._previous_size, self._previous_stamp = searched, image.shape[:2], stamp
        self._buffer.append(
            _BufferedFrame(payload, image, elapsed_s, searched, extensions, kept_faces)
        )
        while self._buffer and self._get_buffered_duration() >= self._look_ahead_s:
            results.append(self._pop_frame())
        return results

    def flush_frames(self) -> list[tuple[Payload, MaskedImage]]:
        """Return the delayed frames. The stream may continue."""
        return [self._pop_frame() for _ in range(len(self._buffer))]

    def _get_buffered_duration(self) -> float:
        return sum(frame.elapsed_s for frame in list(self._buffer)[1:])

    def _extend_backward(self, source: SearchedFrame, elapsed_s: float) -> None:
        extensions = source.start_extensions()
        for frame in reversed(self._buffer):
            extensions = advance_extensions(extensions, source, frame.searched, elapsed_s)
            frame.extensions += extensions
            source, elapsed_s = frame.searched, frame.elapsed_s

    def _identify_kept(self, image: Pixels, stamp: float) -> list[Face]:
        """A track loses its name a few frames after its face changes, so mask those frames too."""
        faces = self._pipeline.process(image, stamp) if self._pipeline else []
        other_tracks = {face.track for face in faces if face.name != self._kept_name}
        for frame in self._buffer:
            frame.kept_faces = [face for face in frame.kept_faces if face.track not in other_tracks]
        return self._select_kept(faces)

    def _select_kept(self, faces: list[Face]) -> list[Face]:
        return [face for face in faces if face.name == self._kept_name and not face.coasting]

    def _pop_frame(self) -> tuple[Payload, MaskedImage]:
        frame = self._buffer.popleft()
        return frame.payload, create_masked_image(
            frame.image,
            frame.searched.candidates,
            frame.searched.faces,
            _get_heads(frame.kept_faces),
            frame.extensions,
        )


def _resolve_name(settings: AnonymizationSettings, pipeline: FacePipeline) -> str:
    names = [person.name for person in pipeline.gallery.people()]
    if name := find_equivalent_name(names, normalize_name(settings.keep)):
        return name
    gallery_path = settings.create_pipeline_settings().get_gallery_path()
    raise InputError(f"cannot keep {settings.keep!r}: that name is not enrolled in {gallery_path}")


def _get_heads(faces: list[Face]) -> list[Head]:
    return [Head.from_box(face.box, face.yaw_deg, face.pitch_deg, face.roll_deg) for face in faces]
