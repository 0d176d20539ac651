"""Encoding of H.264 and H.265 streams that have one packet per message."""

from fractions import Fraction
from typing import Any

import av
import numpy as np

from face_svm_ros.errors import InputError
from face_svm_ros.vision.tile import Pixels

_ENCODERS = {"h264": "x264", "hevc": "x265"}
_KEY_FRAME_INTERVAL = 15
_NEUTRAL_CHROMA = 128


class PacketEncoder:
    """Writes Annex B without B-frames, and with parameter sets before each key frame."""

    def __init__(self, codec: str, shape: tuple[int, ...]) -> None:
        self._codec, self._shape, self._frame_count = codec, shape, 0
        name = _ENCODERS[codec]
        if f"lib{name}" not in av.codecs_available:
            raise InputError(f"{codec} cannot be encoded: this FFmpeg lacks lib{name}")
        self._context: Any = av.CodecContext.create(f"lib{name}", "w")
        context: Any = self._context
        height, width = shape[:2]
        context.height, context.width = height, width
        context.pix_fmt = "yuv444p" if height % 2 or width % 2 else "yuv420p"
        context.time_base, context.gop_size = Fraction(1, 30), _KEY_FRAME_INTERVAL
        context.thread_count = 1
        context.options = {"preset": "veryfast", "tune": "zerolatency", "crf": "18"} | (
            {"x265-params": "repeat-headers=1:open-gop=0:log-level=none"} if codec == "hevc" else {}
        )

    def accepts_image(self, codec: str, image: Pixels) -> bool:
        return (codec, image.shape) == (self._codec, self._shape)

    def encode_image(self, image: Pixels) -> tuple[Pixels, bool]:
        """Return the packet, and whether it is a key frame. Grayscale is stored as the luma."""
        if image.ndim == 2:
            chroma = np.full((len(image) // 2, image.shape[1]), _NEUTRAL_CHROMA, np.uint8)
            frame = av.VideoFrame.from_ndarray(np.vstack((image, chroma)), "yuv420p")
        else:
            frame = av.VideoFrame.from_ndarray(image, "bgr24")
        frame.pts, self._frame_count = self._frame_count, self._frame_count + 1
        try:
            (packet,) = self._context.encode(frame)
        except av.error.FFmpegError as error:
            raise InputError(f"{self._codec} cannot be encoded: {error.strerror}") from error
        return np.frombuffer(bytes(packet), np.uint8), packet.is_keyframe
