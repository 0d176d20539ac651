"""The real and staged clips that the signals are measured on."""

import math
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np

from face_svm_ros.face_signals import Gesture
from face_svm_ros.media.sources import open_source
from face_svm_ros.recognition.face_crop import FaceCrop
from face_svm_ros.training.signals.staging import HandheldMotion
from face_svm_ros.vision.depth import DepthImage
from face_svm_ros.vision.tile import Pixels, Tile

_FRAME_SHAPE = 240, 320
_NOISE_SIGMA = 2.0  # Gray levels.
_H264_OPTIONS = {"preset": "ultrafast", "crf": "25", "threads": "1"}


class Clip(NamedTuple):
    images: Sequence[Pixels]
    times_s: Sequence[float]
    depth: DepthImage | None = None  # For every frame.

    def select_frames(self, step: int) -> "Clip":
        return Clip(self.images[::step], self.times_s[::step], self.depth)


def read_clip(path: Path) -> Clip:
    frames = list(open_source(path))
    return Clip([f.image for f in frames], [f.stamp - frames[0].stamp for f in frames])


def record_faces(
    faces: Iterable[FaceCrop],
    rate_hz: int,
    height: float,
    strength: float,
    rng: np.random.Generator,
) -> Clip:
    """Show one face in each frame, moved as a print is, with sensor noise and H.264 compression."""
    motion, times_s = HandheldMotion.sample(rng, strength), []
    noise = rng.normal(0, _NOISE_SIGMA, (2 * _FRAME_SHAPE[0], _FRAME_SHAPE[1])).round()
    encoder, decoder = av.CodecContext.create("libx264", "w"), av.CodecContext.create("h264", "r")
    (encoder.height, encoder.width), encoder.pix_fmt = _FRAME_SHAPE, "yuv420p"
    encoder.time_base, encoder.options = Fraction(1, rate_hz), _H264_OPTIONS
    packets = []
    for index, face in enumerate(faces):
        times_s.append(index / rate_hz)
        crop, head = motion.render_face(face, times_s[-1], height, radius=0.8)
        position = motion.get_position(times_s[-1]) * head.height / 2
        x = _FRAME_SHAPE[1] / 2 + position.real - head.x
        y = _FRAME_SHAPE[0] / 2 + position.imag - head.y
        translation = np.array([[1, 0, x], [0, 1, y]])
        image = cv2.warpAffine(crop.pixels, translation, _FRAME_SHAPE[::-1], borderValue=(110,))
        image = (image + noise[rng.integers(len(image)) :][: len(image)]).clip(0, 255)
        frame = av.VideoFrame.from_ndarray(image.astype(np.uint8), "gray")
        frame.pts = index
        packets += encoder.encode(frame)
    decoded = [
        f for packet in [*packets, *encoder.encode(None), None] for f in decoder.decode(packet)
    ]
    return Clip([frame.to_ndarray(format="gray") for frame in decoded], times_s)


def rotate_head(face: FaceCrop, yaw_deg: float, pitch_deg: float) -> FaceCrop:
    """Warp a frontal face as if it were painted on an ellipsoid with a nose, which then turns."""
    crop, head = face
    rows, columns = np.indices(crop.pixels.shape, np.float32)
    height = head.height / crop.step
    center_x, center_y = (head.x - crop.x) / crop.step, (head.y - crop.y) / crop.step
    source_x, source_y = columns, rows
    for _ in range(2):  # A fixed-point iteration, since the depth belongs to the source position.
        x, y = (source_x - center_x) / height, (source_y - center_y) / height
        skull = np.sqrt(np.maximum(1 - (x / 0.44) ** 2 - (y / 0.68) ** 2, 0))
        depth = height * (
            0.42 * skull + 0.1 * np.exp(-((x / 0.08) ** 2) - ((y - 0.04) / 0.12) ** 2)
        )
        source_x = columns - depth * math.sin(math.radians(yaw_deg))
        source_y = rows - depth * math.sin(math.radians(pitch_deg))
    pixels = cv2.remap(
        crop.pixels, source_x, source_y, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE
    )
    return FaceCrop(Tile(pixels, crop.x, crop.y, crop.step), head)


def stage_gesture(
    face: FaceCrop, gesture: Gesture, rate_hz: int, rng: np.random.Generator
) -> Iterator[FaceCrop]:
    """Yield 0.6 s of rest, two or three cycles of 1 to 2.5 Hz and 10 to 30 degrees, and rest."""
    frequency_hz, cycle_count = rng.uniform(1, 2.5), rng.integers(2, 4)
    amplitude_deg = rng.uniform(5, 10) * (1 if gesture is Gesture.NOD else 1.5)
    for time_s in np.arange(-0.6, cycle_count / frequency_hz + 0.4, 1 / rate_hz):
        angle = amplitude_deg * math.sin(math.tau * np.clip(time_s * frequency_hz, 0, cycle_count))
        yield rotate_head(face, *((0, angle) if gesture is Gesture.NOD else (angle, 0)))


def stage_smile(neutral: FaceCrop, smiling: FaceCrop, rate_hz: int) -> Iterator[FaceCrop]:
    """Yield 4 s in which one face morphs into the other and back, along their optical flow."""
    size, span = 180, 1.7
    first, second = (crop.extract_patch(head, size, span) for crop, head in (neutral, smiling))
    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM).calc(first, second, None)
    grid = np.indices((size, size), np.float32)[::-1].transpose(1, 2, 0)
    height = size / span
    head = neutral.head._replace(x=size / 2, y=size / 2, height=height, width=0.78 * height, roll=0)
    for time_s in np.arange(0, 4, 1 / rate_hz):
        weight = float(np.interp(time_s, [0.8, 1.3, 2.6, 3.3], [0, 1, 1, 0]))
        start = cv2.remap(first, grid - weight * flow, None, cv2.INTER_LINEAR)
        end = cv2.remap(second, grid + (1 - weight) * flow, None, cv2.INTER_LINEAR)
        yield FaceCrop(Tile(cv2.addWeighted(start, 1 - weight, end, weight, 0)), head)
