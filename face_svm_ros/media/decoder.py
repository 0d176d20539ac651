"""Decoding of one topic's image messages, whether they come from rclpy or from a bag."""

import re
from typing import TYPE_CHECKING, Any

from face_svm_ros.errors import InputError, report_missing_libraries
from face_svm_ros.media.gain import AutoGain
from face_svm_ros.media.images import decode_compressed, decode_raw
from face_svm_ros.vision.tile import Pixels

if TYPE_CHECKING:
    from face_svm_ros.media.packet_decoder import PacketDecoder

FFMPEG_PACKET = "ffmpeg_image_transport_msgs/msg/FFMPEGPacket"
FOXGLOVE_VIDEO = "foxglove_msgs/msg/CompressedVideo"
VIDEO_TRANSPORTS = {"ffmpeg": FFMPEG_PACKET, "foxglove": FOXGLOVE_VIDEO}
"""The message type for each image_transport topic suffix."""

KEY_FRAME_ERROR = "a video packet is missing or corrupt; waiting for a key frame"

_CODEC_PATTERNS = {"h264": re.compile(r"[hx]\.?264"), "hevc": re.compile(r"[hx]\.?265|hevc")}


class ImageDecoder:
    """Holds the state that spans a topic's messages: the 16-bit gain and the video decoder."""

    def __init__(self, explicit_topic: str = "") -> None:
        """`explicit_topic` is the topic's name if the user chose it.

        On such a topic `16UC1` is read as infrared, unless the name contains "depth".
        """
        self._is_infrared = bool(explicit_topic) and "depth" not in explicit_topic.lower()
        self._gain = AutoGain()
        self.packet_decoder: PacketDecoder | None = None  # set while messages are video packets

    def decode(self, message: Any) -> Pixels:
        """Decode a self-contained message: an `Image`, a `CompressedImage` or a key frame."""
        self.packet_decoder = None
        if is_video(message):
            _, image = [*self.decode_packet(message), *self.flush_packets()][-1]
            if image is None:
                raise InputError(KEY_FRAME_ERROR)
            return image
        if not hasattr(message, "step"):
            image_format = self._resolve_encoding(getattr(message, "format", ""))
            return decode_compressed(message.data, image_format, self._gain)
        encoding = self._resolve_encoding(message.encoding)
        layout = message.width, message.height, message.step, encoding
        return decode_raw(message.data, *layout, message.is_bigendian, self._gain)

    def decode_packet(self, message: Any) -> list[tuple[Any, Pixels | None]]:
        """Pass the next message of a video to `PacketDecoder.decode`."""
        codec, results = detect_video_codec(message) or "", []
        if self.packet_decoder is None or self.packet_decoder.codec != codec:
            with report_missing_libraries():  # PyAV is optional, and slow to import
                from face_svm_ros.media.packet_decoder import PacketDecoder

            results = self.flush_packets()
            self.packet_decoder = PacketDecoder(codec)
        return results + self.packet_decoder.decode(message)

    def flush_packets(self) -> list[tuple[Any, Pixels | None]]:
        """End the video, if any, and return its remaining messages as `decode_packet` does."""
        packet_decoder, self.packet_decoder = self.packet_decoder, None
        return packet_decoder.flush() if packet_decoder else []

    def mark_packet_lost(self) -> None:
        """Reject video packets until the next key frame. It has no effect on other messages."""
        if self.packet_decoder:
            self.packet_decoder.mark_packet_lost()

    def _resolve_encoding(self, encoding: str) -> str:
        return encoding.replace("16UC1", "mono16") if self._is_infrared else encoding


def get_stamp_and_frame_id(message: Any) -> tuple[Any, str]:
    """Return both from the header, or from top-level fields for Foxglove's headerless types."""
    if hasattr(message, "header"):
        return message.header.stamp, message.header.frame_id
    return message.timestamp, message.frame_id


def is_video(message: Any) -> bool:
    return detect_video_codec(message) is not None


def detect_video_codec(message: Any) -> str | None:
    """Return "h264", "hevc" or None. Messages may name an encoder, such as `hevc_nvenc`."""
    if hasattr(message, "step"):
        return None
    name = (message.format if hasattr(message, "format") else message.encoding).lower()
    matches = (codec for codec, pattern in _CODEC_PATTERNS.items() if pattern.search(name))
    codec = next(matches, None)
    is_video_type = hasattr(message, "pts") or hasattr(message, "timestamp")
    if codec is None and is_video_type and "jpeg" not in name:
        raise InputError(f"video in messages must be H.264, H.265 or JPEG, got {name!r}")
    return codec
