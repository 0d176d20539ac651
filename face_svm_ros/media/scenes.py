"""Synthetic scenes for the demo and the head simulator, made of two public-domain portraits."""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from face_svm_ros.media.frames import NANOSECONDS_PER_SECOND, Frame, FrameSource
from face_svm_ros.media.images import read_image
from face_svm_ros.vision.tile import Pixels

Animation = Callable[[float], Pixels]
"""Maps a time in seconds to an image."""

ENROLLED_NAME = "Grace Hopper"

_MAX_FRAMES_PER_RENDER = 4  # limits the decoding work after a jump in time


@cache
def load_hopper_portrait() -> Pixels:
    """Load Grace Hopper's portrait by James S. Davis (US Navy) from Matplotlib's sample data."""
    from matplotlib.cbook import get_sample_data

    return read_image(str(get_sample_data("grace_hopper.jpg", asfileobj=False)))


@cache
def load_collins_portrait() -> Pixels:
    """Load astronaut Eileen Collins's portrait by NASA, which is in the public domain.

    The file is a lossless copy of the 512x512 `astronaut` sample image of scikit-image.
    """
    return read_image(Path(__file__).with_name("eileen_collins.png"))


class PortraitSprite:
    """A head-and-shoulders crop of a portrait, for compositing into a scene."""

    def __init__(
        self,
        portrait: Pixels,
        eye_center: tuple[int, int],
        source_face_height: int,
        face_height: int,
    ) -> None:
        """`eye_center` and `source_face_height` are measured in `portrait`, in pixels."""
        eye_x, eye_y = eye_center
        left, right = max(eye_x - source_face_height, 0), eye_x + source_face_height
        top = max(eye_y - round(0.85 * source_face_height), 0)
        crop = portrait[top : eye_y + round(1.5 * source_face_height), left:right]
        scale = face_height / source_face_height
        self.image = cv2.resize(crop, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        self.eye_center = (eye_x - left) * scale - 0.5, (eye_y - top) * scale - 0.5

    def draw(
        self, canvas: Pixels, x: float, y: float, roll: float = 0.0, scale: float = 1.0
    ) -> None:
        """Draw in place with the eye center at (`x`, `y`), rotated by `roll` degrees."""
        transform = cv2.getRotationMatrix2D(self.eye_center, roll, scale)
        transform[:, 2] += np.subtract((x, y), self.eye_center)
        size = canvas.shape[1], canvas.shape[0]
        cv2.warpAffine(self.image, transform, size, canvas, borderMode=cv2.BORDER_TRANSPARENT)


def create_sprites(face_height: int) -> tuple[PortraitSprite, PortraitSprite]:
    """Return the sprites of Hopper and Collins, with faces `face_height` pixels tall."""
    return (
        PortraitSprite(load_hopper_portrait(), (265, 190), 215, face_height),
        PortraitSprite(load_collins_portrait(), (225, 102), 110, face_height),
    )


def create_wall_image(width: int, height: int) -> Pixels:
    """Return a gradient background with vertical lines, which make camera rotation visible."""
    gradient = np.linspace((228, 222, 214), (168, 160, 150), height).astype(np.uint8)
    image = np.repeat(gradient[:, None], width, axis=1)
    image[:, 40::80] -= 30
    return image


class TwoPortraitSource(FrameSource):
    """A six-second loop in which both portraits translate, rotate and change scale."""

    name, frame_count = "the demo's scene", 180

    def read_frames(self) -> Iterator[Frame]:
        (hopper, collins), background = create_sprites(100), create_wall_image(640, 480)
        for index in range(self.frame_count):
            phase = math.tau * index / self.frame_count
            slow, fast = math.sin(phase), math.sin(2 * phase)
            image = background.copy()
            hopper.draw(image, 170 + 30 * fast, 200 + 50 * slow, 18 * slow, 1 + 0.15 * fast)
            collins.draw(image, 470 + 25 * slow, 210 - 60 * fast, -14 * fast, 1 - 0.15 * slow)
            stamp_ns = round(index * NANOSECONDS_PER_SECOND / self.fps)
            yield Frame(self.name, index, stamp_ns, stamp_ns, image)


def create_panorama_animation() -> Animation:
    """Return a 180-degree panorama in which Hopper oscillates, and Collins is small and static."""
    (hopper, collins), background = create_sprites(90), create_wall_image(1200, 640)
    collins.draw(background, 960, 280, scale=0.7)

    def render_frame(time: float) -> Pixels:
        image = background.copy()
        hopper.draw(image, 560 - 200 * math.sin(0.6 * time), 300 + 50 * math.sin(0.9 * time))
        return image

    return render_frame


def create_looped_animation(source: FrameSource) -> Animation:
    """Return an animation that loops `source` at its own frame rate."""
    frames = itertools.chain.from_iterable(itertools.repeat(source))
    image, current_index = next(frames).image, 0

    def render_frame(time: float) -> Pixels:
        nonlocal image, current_index
        target_index = 0 if source.frame_count == 1 else int(time * source.fps)
        for _ in range(min(target_index - current_index, _MAX_FRAMES_PER_RENDER)):
            image = next(frames).image
        current_index = target_index
        return image

    return render_frame
