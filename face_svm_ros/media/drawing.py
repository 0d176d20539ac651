"""Image annotation: each face's box, pose axes, landmarks, name, distance and signals."""

import functools
import importlib.util
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from face_svm_ros.face_signals import FaceSignals
from face_svm_ros.results import Box, Face, Identity, get_track_number
from face_svm_ros.vision.head import compute_cos_sin
from face_svm_ros.vision.tile import Pixels

Color = tuple[int, int, int]  # BGR
Font = ImageFont.FreeTypeFont | ImageFont.ImageFont

_IDENTITY_COLORS = {
    Identity.KNOWN: (110, 220, 60),
    Identity.STRANGER: (40, 175, 255),
    Identity.UNDECIDED: (250, 205, 110),
}
_COASTING_COLOR = (180, 180, 180)
_AXIS_COLORS = ((60, 60, 255), (60, 220, 60), (255, 110, 40))  # x red, y green, z blue, as in RViz
_GAZE_COLOR = (0, 255, 255)
_MAX_LABEL_LENGTH = 48  # characters
_MIN_HEIGHT_FOR_STATUS_LABEL = 50  # pixels; in a crowd, more labels would cover the faces
_MAX_COORDINATE = 1e6  # pixels; OpenCV rejects coordinates that overflow its integers


def draw_faces(
    image: Pixels, faces: Sequence[Face], signals: Sequence[FaceSignals] | None = None
) -> Pixels:
    """Return an annotated BGR copy of a BGR or grayscale `image`. `signals` has one per face."""
    canvas = cv2.cvtColor(image, cv2.COLOR_GRAY2BGR) if image.ndim == 2 else image.copy()
    for face, face_signals in zip(faces, signals or [FaceSignals()] * len(faces), strict=True):
        if np.isfinite((*face.box, face.yaw_deg, face.pitch_deg, face.roll_deg)).all():
            _draw_axes(canvas, face)
            color = _COASTING_COLOR if face.coasting else _IDENTITY_COLORS[face.identity]
            draw_box(canvas, face.box, color, _format_caption(face))
            if face.box[3] >= _MIN_HEIGHT_FOR_STATUS_LABEL:
                draw_box(canvas, face.box, color, _format_status(face, face_signals), below=True)
            _draw_landmarks(canvas, face, face_signals, color)
            _draw_gaze(canvas, face, face_signals)
    return canvas


def draw_box(canvas: Pixels, box: Box, color: Color, text: str = "", below: bool = False) -> None:
    """Draw `box` on a BGR `canvas` in place, with Unicode `text` above or below it."""
    x, y, width, height = box
    (left, top), (right, bottom) = _round_point(x, y), _round_point(x + width, y + height)
    line_width = _compute_line_width(canvas, height)
    cv2.rectangle(canvas, (left, top), (right, bottom), color, line_width)
    if text:
        label = _render_label(text, 7 * line_width, color)[: len(canvas), : canvas.shape[1]]
        label_height, label_width = label.shape[:2]
        row = min(max(bottom if below else top - label_height, 0), len(canvas) - label_height)
        column = min(max(left, 0), canvas.shape[1] - label_width)
        canvas[row : row + label_height, column : column + label_width] = label


def _format_caption(face: Face) -> str:
    name = face.name or ("unknown" if face.identity is Identity.STRANGER else "")
    return name if face.track is None else f"#{get_track_number(face.track)} {name}".strip()


def _format_status(face: Face, signals: FaceSignals) -> str:
    """List the distance and the states that hold, the most transient first."""
    states = {
        f"{face.distance:.1f} m": face.distance,
        str(signals.gesture): signals.gesture,
        "speaking": signals.speaking,
        "eyes closed": signals.eyes_open is False,
        "eye contact": signals.eye_contact,
        "looking": face.looking and face.distance and signals.landmarks is None,
        "smiling": signals.smiling,
        "live" if signals.live else "not live": signals.live is not None,
    }
    return ", ".join(text for text, is_shown in states.items() if is_shown)


def _draw_landmarks(canvas: Pixels, face: Face, signals: FaceSignals, color: Color) -> None:
    points, radius = face.landmarks, _compute_line_width(canvas, face.box[3])
    if signals.landmarks:
        points, radius = signals.landmarks, radius // 2
    for point in points if np.isfinite(points).all() else ():
        cv2.circle(canvas, _round_point(*point), radius, color, -1, cv2.LINE_AA)


def _draw_gaze(canvas: Pixels, face: Face, signals: FaceSignals) -> None:
    """Draw a ray from each pupil."""
    if not signals.landmarks or signals.gaze_yaw_deg is None or signals.gaze_pitch_deg is None:
        return
    _, sin_yaw = compute_cos_sin(signals.gaze_yaw_deg)
    cos_pitch, sin_pitch = compute_cos_sin(signals.gaze_pitch_deg)
    length, line_width = 0.6 * face.box[3], _compute_line_width(canvas, face.box[3]) // 2
    for x, y in signals.landmarks[-2:]:
        tip = _round_point(x + length * sin_yaw * cos_pitch, y + length * sin_pitch)
        cv2.line(canvas, _round_point(x, y), tip, _GAZE_COLOR, line_width, cv2.LINE_AA)


def _compute_line_width(canvas: Pixels, face_height: float) -> int:
    """Scale the width with the image, but cap it so that lines do not cover a small face."""
    return max(2, round(min(max(canvas.shape[:2]) / 500, face_height / 30)))


def _round_point(x: float, y: float) -> tuple[int, int]:
    limit = _MAX_COORDINATE
    return round(min(max(x, -limit), limit)), round(min(max(y, -limit), limit))


def _draw_axes(canvas: Pixels, face: Face) -> None:
    """Draw the head frame: x out of the face, y to the person's left, z toward the scalp."""
    angles = face.yaw_deg, face.pitch_deg, face.roll_deg
    (cos_yaw, sin_yaw), (cos_pitch, sin_pitch), (cos_roll, sin_roll) = map(compute_cos_sin, angles)
    projected_axes = (  # (right, up) in the image
        (sin_yaw * cos_pitch, -sin_pitch),
        (sin_yaw * sin_pitch * sin_roll + cos_yaw * cos_roll, cos_pitch * sin_roll),
        (sin_yaw * sin_pitch * cos_roll - cos_yaw * sin_roll, cos_pitch * cos_roll),
    )
    x, y, width, height = face.box
    x, y, length = x + width / 2, y + height / 2, 0.4 * height
    line_width = _compute_line_width(canvas, height)
    # In reverse, so that the x axis is drawn on top.
    for (right, up), color in reversed(list(zip(projected_axes, _AXIS_COLORS, strict=True))):
        tip = _round_point(x + length * right, y - length * up)
        cv2.line(canvas, _round_point(x, y), tip, color, line_width, cv2.LINE_AA)


@functools.lru_cache(maxsize=512)
def _render_label(text: str, font_size: int, color: Color) -> Pixels:
    text = " ".join(text.split())
    if len(text) > _MAX_LABEL_LENGTH:
        text = text[:_MAX_LABEL_LENGTH] + "..."
    font = _load_font("".join(sorted(char for char in set(text) if not char.isascii())), font_size)
    # Escape missing glyphs: unlike placeholder boxes, code points keep two names distinguishable.
    text = "".join(char if _has_glyph(font, char) else f"\\u{ord(char):04x}" for char in text)
    margin = font_size // 4
    size = int(font.getlength(text)) + 2 * margin, font_size + 2 * margin
    label = Image.new("RGB", size, color)
    baseline = margin, margin + 0.85 * font_size
    ImageDraw.Draw(label).text(baseline, text, (0, 0, 0), font, anchor="ls")
    return np.asarray(label)


def _has_glyph(font: Font, char: str) -> bool:
    unassigned = "\U0010ffff"
    return char.isascii() or bytes(font.getmask(char)) != bytes(font.getmask(unassigned))


@functools.lru_cache(maxsize=64)
def _load_font(characters: str, font_size: int) -> Font:
    """Return a font that covers all `characters`, or else the first font that loads."""
    fonts: list[Font] = []
    for file in _find_font_files(characters):
        try:
            fonts.append(ImageFont.truetype(file, font_size))
        except OSError:
            continue
        if all(_has_glyph(fonts[-1], char) for char in characters):
            return fonts[-1]
    return fonts[0] if fonts else ImageFont.load_default(font_size)


def _find_font_files(characters: str) -> Iterator[str]:
    yield "DejaVuSans.ttf"  # Pillow searches the system's font directories
    if (matplotlib := importlib.util.find_spec("matplotlib")) and matplotlib.origin:
        yield str(Path(matplotlib.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf")
    pattern = "sans:charset=" + " ".join(f"{ord(char):x}" for char in characters)
    try:
        yield subprocess.check_output(["fc-match", "--format=%{file}", pattern], text=True)
    except (OSError, subprocess.CalledProcessError):
        return
