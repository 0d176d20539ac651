"""Decoding of H.264 and H.265 streams that have one packet per message."""

from collections import deque
from typing import Any, NamedTuple

import av
import av.logging

from face_svm_ros.media.h264 import FrameGapDetector
from face_svm_ros.media.images import MAX_PIXELS, decode_raw, is_single_channel_8_bit
from face_svm_ros.media.video import create_bgr_converter
from face_svm_ros.vision.tile import Pixels

_MAX_PENDING_PACKETS = 32  # twice the longest series of B-frames
# FFmpeg 6, as in Ubuntu 24.04, logs this for H.265 and then outputs the frame as valid.
_MISSING_REFERENCE_ERROR = "Could not find ref"
_YUV420_FORMATS = "yuv420p", "yuvj420p", "nv12"


class _PendingPacket(NamedTuple):
    message: Any
    loss_count: int  # the number of losses before this packet


class PacketDecoder:
    """It can join a stream at any packet. With B-frames, images follow their packets by a few."""

    def __init__(self, codec: str) -> None:
        self.codec = codec
        self._context: Any = av.CodecContext.create(codec, "r")
        self._context.options = {"max_pixels": str(MAX_PIXELS)}
        self._convert_to_bgr = create_bgr_converter()
        self._gap_detector = FrameGapDetector() if codec == "h264" else None
        self._pending: dict[int, _PendingPacket] = {}  # by packet index, which is used as the pts
        self._packet_index = 0
        self._recent_pts: deque[int] = deque(maxlen=3)
        self._loss_count = 0
        self._key_frame_loss_count = -1  # A frame is valid if no loss followed its key frame.

    def mark_packet_lost(self) -> None:
        self._loss_count += 1

    def decode(self, message: Any) -> list[tuple[Any, Pixels | None]]:
        """Return the messages that are now complete, in display order, each with its image.

        The image is None if it depends on a missing or corrupt packet.
        """
        data = bytes(message.data)
        if not data:  # an empty packet would flush and end the stream
            return [(message, None)]
        has_frame_gap = self._gap_detector and self._gap_detector.detect_gap(data)
        if self._detect_pts_gap(message) or has_frame_gap:
            self.mark_packet_lost()
        packet = av.Packet(data)
        packet.pts = self._packet_index = self._packet_index + 1
        error_count, _ = av.logging.get_last_error()
        try:
            frames = self._context.decode(packet)
        except av.error.FFmpegError:
            self.mark_packet_lost()
            return [(message, None)]
        new_error_count, last_error = av.logging.get_last_error()
        if new_error_count > error_count and _MISSING_REFERENCE_ERROR in str(last_error):
            self.mark_packet_lost()
        self._pending[self._packet_index] = _PendingPacket(message, self._loss_count)
        max_pending = _MAX_PENDING_PACKETS if self._context.has_b_frames else 0
        return self._match_frames(frames) + self._discard_up_to(self._packet_index - max_pending)

    def flush(self) -> list[tuple[Any, Pixels | None]]:
        """End the stream, and return the remaining messages as `decode` does."""
        try:
            frames = self._context.decode(None)
        except av.error.FFmpegError:
            frames = []
        return self._match_frames(frames) + self._discard_up_to(self._packet_index)

    def _detect_pts_gap(self, message: Any) -> bool:
        """ffmpeg_image_transport's `pts` counts frames. Other publishers use a time, or 0."""
        self._recent_pts.append(getattr(message, "pts", 0))
        if len(self._recent_pts) < 3 or self._context.has_b_frames:
            return False
        first, second, third = self._recent_pts
        return second - first == 1 and third - second > 1

    def _match_frames(self, frames: list[Any]) -> list[tuple[Any, Pixels | None]]:
        results: list[tuple[Any, Pixels | None]] = []
        for frame in frames:
            # Without reordering, a frame whose fields span two packets belongs to the second.
            index = frame.pts if self._context.has_b_frames else self._packet_index
            if (packet := self._pending.pop(index, None)) is None:
                continue
            if frame.key_frame:
                self._key_frame_loss_count = packet.loss_count
                results += self._discard_up_to(index)
            if frame.is_corrupt:
                self._key_frame_loss_count = -1
            is_valid = packet.loss_count == self._key_frame_loss_count
            image = self._convert_frame(frame, packet.message) if is_valid else None
            results.append((packet.message, image))
        return results

    def _discard_up_to(self, last_index: int) -> list[tuple[Any, Pixels | None]]:
        indices = [index for index in self._pending if index <= last_index]
        return [(self._pending.pop(index).message, None) for index in indices]

    def _convert_frame(self, frame: Any, message: Any) -> Pixels:
        """ffmpeg_image_transport's `encoding` is "codec;FFmpeg format;ROS encoding;...".

        It stores a mono or Bayer image as the luma plane of a 4:2:0 frame, with zeros as chroma.
        """
        fields = getattr(message, "encoding", "").split(";")
        encoding = fields[2] if len(fields) > 2 else ""
        if is_single_channel_8_bit(encoding) and frame.format.name in _YUV420_FORMATS:
            luma = frame.planes[0]
            return decode_raw(bytearray(luma), frame.width, frame.height, luma.line_size, encoding)
        return self._convert_to_bgr(frame)
