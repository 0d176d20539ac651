"""The data that each stage passes to the next. The ROS messages mirror these types."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from face_svm_ros.errors import InputError
from face_svm_ros.results import NO_TRACK, Visitor
from face_svm_ros.svm.arrays import Floats
from face_svm_ros.vision.head import Head
from face_svm_ros.vision.regions import LEVEL_SCALES, TILE_FACE_HEIGHT, SweepRegion
from face_svm_ros.vision.tile import Pixels, Tile

_MAX_PREDICTION_TIME_S = 0.2  # The constant-velocity model does not hold for longer.


@dataclass(frozen=True, slots=True)
class FrameInfo:
    stamp: float  # Seconds, as given by the source.
    elapsed: float  # Seconds since the previous frame; positive even if the stamps are invalid.
    width: int
    height: int
    reset: bool = False  # The first frame of a stream: every stage clears its state.
    is_still_image: bool = False  # Not part of a stream: no later frame will add evidence.
    is_full_scan: bool = False  # The whole frame is scanned, and its faces are reported at once.


@dataclass(frozen=True, slots=True)
class Track:
    """The state of a track after the previous frame, as segmentation needs it."""

    track_id: int
    head: Head
    velocity: tuple[float, float] = (0.0, 0.0)  # Of the center, in pixels per second.
    time_since_update: float = 0.0  # Seconds since the face was last detected.

    def predict_head(self, elapsed: float) -> Head:
        """Extrapolate `head` by `elapsed` seconds at constant velocity."""
        duration = min(elapsed, _MAX_PREDICTION_TIME_S)
        return self.head.translate(self.velocity[0] * duration, self.velocity[1] * duration)


@dataclass(frozen=True, slots=True)
class TrackRegion:
    track: Track  # Its `head` is the prediction for the current frame.
    crop: Tile

    def to_sweep_region(self) -> SweepRegion:
        """Return `crop` as a region to scan for a face of about the track's size."""
        crop, head_height = self.crop, self.track.head.height
        rows, columns = crop.pixels.shape
        inset = 0.3 * head_height
        width, height = columns * crop.step - 2 * inset, rows * crop.step - 2 * inset
        tile = crop.resample(head_height / (TILE_FACE_HEIGHT * LEVEL_SCALES[1]))
        return SweepRegion(tile, (crop.x + inset, crop.y + inset, max(width, 1), max(height, 1)))


@dataclass(frozen=True, slots=True)
class Regions:
    """The output of the segmentation stage."""

    frame: FrameInfo
    sweep_regions: list[SweepRegion]
    track_regions: list[TrackRegion]


@dataclass(frozen=True, slots=True)
class Candidate:
    head: Head
    patch: Pixels  # The upright window around the head, mirrored if `head.local_yaw` < 0.
    pose_score: float = 0.0  # The output of the pose stage's SVC: positive for a face.
    track_id: int = NO_TRACK  # The track whose region it was found in.
    crop: Tile | None = None  # The high-resolution crop for recognition; only with `track_id`.


@dataclass(frozen=True, slots=True)
class Candidates:
    """The output of the pose stage."""

    frame: FrameInfo
    candidates: list[Candidate]
    image_regions: Sequence[SweepRegion] = ()  # All of a still image, for background learning.


@dataclass(frozen=True, slots=True)
class Detection:
    track_id: int
    head: Head
    score: float  # 0 to 1
    coasting: bool = False  # Not detected in this frame: `head` is a prediction.
    crop: Tile | None = None  # None while coasting and in a track's first frame.


@dataclass(frozen=True, slots=True)
class Detections:
    """The output of the detection stage."""

    frame: FrameInfo
    detections: list[Detection]
    tracks: list[Track]  # Fed back to segmentation; includes tentative tracks.


class PersonObservation(NamedTuple):
    """A person who is visible in this frame, as recognition passes it to presence."""

    visitor: Visitor
    previous_person: str | None = None  # The stranger id that this face had before identification.


class VisitorEmbeddings(NamedTuple):
    """One camera's visitors, with the data to recognize them in another camera."""

    visitors: list[Visitor]
    embeddings: dict[str, Floats]  # By person id, for the visitors who have had a usable view.
    match_threshold: float  # Two embeddings with a higher dot product show the same person.


def validate_head(owner: str, head: Head, score: float) -> None:
    """Raise `InputError`, naming `owner`, unless all values are finite and the height positive."""
    if not math.isfinite(sum(head) + score) or head.height <= 0:
        raise InputError(f"{owner}'s head must be finite and not empty, got {head}")
