"""Detects a second camera on an image topic, whose faces would inherit the first one's tracks."""

import math
from collections import deque
from collections.abc import Iterator, Sequence

import cv2

from face_svm_ros.errors import InputError
from face_svm_ros.media.frames import NANOSECONDS_PER_SECOND, Frame, UndecodableFrame
from face_svm_ros.svm.arrays import Floats, l2_normalize
from face_svm_ros.vision.tile import Pixels

_HANDOVER_TIMEOUT_S = 2.5  # After this long without a frame, another frame_id may take over.
_INTERLEAVING_TIMEOUT_S = 3.0  # Two source switches within this time mean two cameras.
_LOOKAHEAD_FRAMES = 6
_HISTORY_FRAMES = 30
# Image distance is one minus the correlation of two thumbnails.
_MIN_OTHER_CAMERA_DISTANCE = 0.03
_MAX_SAME_CAMERA_DISTANCE_RATIO = 0.125  # Relative to the distance between the two cameras.
_THUMBNAIL_SIZE = 32, 24
_MIN_THUMBNAIL_STDDEV = 2  # Gray levels. The correlation of a flatter image is noise.

_BufferedFrame = tuple[Frame | UndecodableFrame, Floats | None]  # With its thumbnail.


class CameraSelector:
    """Decides for each frame of a topic whether it comes from the selected camera.

    It uses whichever evidence the caller has. Every frame has a `frame_id`. A subscriber also
    has the publishers and, except on Cyclone DDS, their sequence numbers, but cannot wait for later
    frames. A bag has no publishers, but its later frames are available.
    """

    _frame_id: str | None
    _stamp: float
    _last_frame_publishers: frozenset[bytes]

    def __init__(self) -> None:
        self.is_interleaved = False  # As of the last frame: two cameras are alternating.
        self._publishers: frozenset[bytes] = frozenset()
        self._last_switch_s = self._interleaved_until_s = -math.inf
        self._clear_selection()

    def update_publishers(self, publishers: frozenset[bytes]) -> bool:
        """Return True, once, if all that were publishing at the last frame have gone."""
        self._publishers = publishers
        has_left = bool(self._last_frame_publishers) and publishers.isdisjoint(
            self._last_frame_publishers
        )
        if has_left:
            self._clear_selection()
        return has_left

    def check_frame(
        self,
        frame_id: str,
        time_s: float,
        sequence_number: int = 0,
        thumbnail: Floats | None = None,
        next_thumbnails: Sequence[Floats | None] = (),
    ) -> bool:
        """Return whether tracks must be reset, because the camera may have changed.

        Raise `InputError` if the frame is a second camera's and must be skipped. `time_s` is the
        time of arrival, and a `sequence_number` of 0 means unknown.
        """
        is_handover = self._check_frame_id(frame_id, time_s)
        if is_handover:
            self._clear_selection()
        self._frame_id, self._last_frame_s = frame_id, time_s
        self._last_frame_publishers = self._publishers
        if thumbnail is not None:
            self._check_thumbnail(thumbnail, next_thumbnails)
        return self._check_sequence_number(sequence_number, time_s) or is_handover

    def check_image(self, image: Pixels, stamp: float, time_s: float) -> bool:
        """Return whether tracks must be reset. This substitutes for missing sequence numbers.

        With several publishers, the source has switched if `stamp` decreases, or if `image`
        differs from the previous one and matches an earlier one.
        """
        has_switched = False
        if len(self._publishers) > 1:
            has_switched, self._stamp = stamp < self._stamp, stamp
            if (thumbnail := _compute_thumbnail(image)) is not None:
                distances = [1 - other @ thumbnail for other in self._recent_thumbnails]
                if distances and distances[-1] > _MIN_OTHER_CAMERA_DISTANCE:
                    has_switched |= min(distances) < _MAX_SAME_CAMERA_DISTANCE_RATIO * distances[-1]
                self._recent_thumbnails.append(thumbnail)
        return self._update_interleaving(bool(has_switched), time_s)

    def _clear_selection(self) -> None:
        self._stamp = -math.inf
        self._recent_thumbnails: deque[Floats] = deque(maxlen=_HISTORY_FRAMES)
        self._frame_id = None
        self._last_frame_s = -math.inf
        self._last_frame_publishers = frozenset()
        self._sequence_number = 0
        self._selected_thumbnail: Floats | None = None
        self._rejected_thumbnail: Floats | None = None

    def _check_frame_id(self, frame_id: str, time_s: float) -> bool:
        has_changed = self._frame_id not in (frame_id, None)
        if has_changed and abs(time_s - self._last_frame_s) < _HANDOVER_TIMEOUT_S:
            raise InputError(
                f"two cameras share this topic; using {self._frame_id!r} and not {frame_id!r}"
            )
        return has_changed

    def _check_sequence_number(self, sequence_number: int, time_s: float) -> bool:
        """The numbers do not identify a frame's publisher, so no frame can be skipped."""
        has_decreased = len(self._publishers) > 1 and 0 < sequence_number <= self._sequence_number
        self._sequence_number = sequence_number
        return self._update_interleaving(has_decreased, time_s)

    def _update_interleaving(self, has_switched: bool, time_s: float) -> bool:
        if has_switched:
            # A single switch is a camera that has restarted.
            if time_s - self._last_switch_s < _INTERLEAVING_TIMEOUT_S:
                self._interleaved_until_s = time_s + _INTERLEAVING_TIMEOUT_S
            self._last_switch_s = time_s
        self.is_interleaved = time_s < self._interleaved_until_s
        return has_switched or self.is_interleaved

    def _check_thumbnail(self, thumbnail: Floats, next_thumbnails: Sequence[Floats | None]) -> None:
        """Two cameras alternate between two images repeatedly. A cut or a flash does not."""
        selected = self._selected_thumbnail
        distance = 0.0 if selected is None else 1 - selected @ thumbnail
        if selected is not None and distance > _MIN_OTHER_CAMERA_DISTANCE:
            upcoming = [other for other in next_thumbnails if other is not None]
            min_correlation = 1 - _MAX_SAME_CAMERA_DISTANCE_RATIO * distance
            return_index = next(
                (i for i, other in enumerate(upcoming) if other @ selected > min_correlation),
                len(upcoming),
            )
            others = *upcoming[return_index:], self._rejected_thumbnail
            if any(other @ thumbnail > min_correlation for other in others if other is not None):
                # The second camera may take over once the first is absent from a full lookahead.
                may_return = (
                    return_index < len(upcoming) or len(next_thumbnails) < _LOOKAHEAD_FRAMES
                )
                self._rejected_thumbnail = thumbnail if may_return else None
                raise InputError("two cameras share this topic and a frame_id; using the first")
        self._selected_thumbnail = thumbnail


def select_camera_frames(
    frames: Iterator[Frame | UndecodableFrame],
) -> Iterator[Frame | UndecodableFrame]:
    """Yield a recording's frames, with a second camera's replaced by `UndecodableFrame`."""
    selector = CameraSelector()
    for (frame, thumbnail), lookahead in _iterate_with_lookahead(frames):
        if isinstance(frame, Frame):
            next_thumbnails = [
                other_thumbnail
                if isinstance(other, Frame) and other.frame_id == frame.frame_id
                else None
                for other, other_thumbnail in lookahead
            ]
            time_s = frame.recorded_ns / NANOSECONDS_PER_SECOND
            try:
                selector.check_frame(
                    frame.frame_id, time_s, thumbnail=thumbnail, next_thumbnails=next_thumbnails
                )
            except InputError as error:
                frame = UndecodableFrame(
                    frame.source, frame.index, frame.stamp_ns, frame.recorded_ns, str(error)
                )
        yield frame


def _iterate_with_lookahead(
    frames: Iterator[Frame | UndecodableFrame],
) -> Iterator[tuple[_BufferedFrame, deque[_BufferedFrame]]]:
    buffer: deque[_BufferedFrame] = deque()
    read_error = None
    try:
        for frame in frames:
            thumbnail = _compute_thumbnail(frame.image) if isinstance(frame, Frame) else None
            buffer.append((frame, thumbnail))
            if len(buffer) > _LOOKAHEAD_FRAMES:
                yield buffer.popleft(), buffer
    except InputError as error:  # Yield the buffered frames before raising it.
        read_error = error
    while buffer:
        yield buffer.popleft(), buffer
    if read_error:
        raise read_error


def _compute_thumbnail(image: Pixels) -> Floats | None:
    """Return a zero-mean unit vector, so that the dot product of two is their correlation."""
    resized = cv2.resize(image, _THUMBNAIL_SIZE)
    pixels = resized.reshape(math.prod(_THUMBNAIL_SIZE), -1)[:, -1].astype("f")
    return l2_normalize(pixels - pixels.mean()) if pixels.std() > _MIN_THUMBNAIL_STDDEV else None
