"""The public result type of the signals stage."""

from dataclasses import dataclass
from enum import StrEnum

from face_svm_ros.results import Point

LANDMARK_COUNT = 70


class Gesture(StrEnum):
    NOD = "nod"
    SHAKE = "shake"


@dataclass(frozen=True, slots=True)
class FaceSignals:
    """The social signals of one face in one image. Each value is None while it is unknown.

    The gaze is relative to the line from the face to the camera, like the angles of `Face`, and
    has their axes and signs: both angles are zero for eyes that look into the lens, anywhere in
    the image.
    """

    # 70 points in pixels from the image's top-left corner, in REP-155's order: the 68 of iBUG
    # 300-W, and then the pupils of the person's right eye (image left) and left eye.
    landmarks: tuple[Point, ...] | None = None
    gaze_yaw_deg: float | None = None  # > 0: looks toward image right
    gaze_pitch_deg: float | None = None  # > 0: looks toward the bottom of the image
    eye_contact: bool | None = None  # The eyes look into the lens.
    eyes_open: bool | None = None
    smiling: bool | None = None

    # The remaining values need a stream, so they are None for a still image.
    blink_count: int | None = None  # Since the start of the track.
    speaking: bool | None = None
    gesture: Gesture | None = None  # Set in consecutive frames, for about 0.5 s or more.
    # True from the first evidence that a print cannot give. False after 5 s of a clear view
    # without any, until there is some.
    live: bool | None = None
