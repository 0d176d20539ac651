"""The public result types: faces, visitors and presence events."""

from dataclasses import dataclass
from enum import StrEnum

Box = tuple[float, float, float, float]
"""x, y, width and height in pixels, from the image's top-left corner."""

Point = tuple[float, float]

NO_TRACK = 0

EPOCH_SHIFT = 32
"""A track id is its detection stage's epoch shifted left by this many bits, plus a counter."""


class Identity(StrEnum):
    UNDECIDED = "undecided"  # `Face.reason` gives the cause.
    STRANGER = "stranger"
    KNOWN = "known"


class UndecidedReason(StrEnum):
    """In the order of the `REASON_` constants in Face.msg, which describes them."""

    PENDING = "pending"
    TOO_SMALL = "too_small"
    TURNED_AWAY = "turned_away"
    BLURRED = "blurred"
    COVERED = "covered"
    BADLY_LIT = "badly_lit"
    NEAR_MISS = "near_miss"
    DUPLICATE = "duplicate"
    NOT_LIVE = "not_live"


@dataclass(frozen=True, slots=True)
class Face:
    """One face in one image. All angles are zero for a face that points at the camera."""

    box: Box  # Hairline to chin and cheek to cheek; may extend outside the image.
    score: float  # 0 to 1
    yaw_deg: float  # > 0: the nose points to image right
    pitch_deg: float  # > 0: looks down
    roll_deg: float  # > 0: rotated counterclockwise in the image
    track: int | None = None  # None for still images.
    name: str | None = None  # None unless `identity` is KNOWN.
    identity: Identity = Identity.UNDECIDED
    confidence: float = 0.0  # Confidence in `identity`, 0 to 1.
    coasting: bool = False  # Not detected in this frame: `box` is a prediction.
    person: str | None = None  # An enrolled person's stable id, or a stranger's; None if undecided.
    landmarks: tuple[Point, ...] = ()  # Eyes, nose tip, mouth corners; image-left first in a pair.
    distance: float = 0.0  # Meters from the camera to the midpoint of the eyes.
    distance_stddev: float = 0.0  # 9% of `distance` if estimated from face size, 2% from depth.
    looking: bool = False  # The head points at the camera.
    candidate: str | None = None  # While undecided: the enrolled person whom the face resembles.
    reason: UndecidedReason | None = None  # None unless `identity` is UNDECIDED.


class EventKind(StrEnum):
    ARRIVED = "arrived"
    NAMED = "named"  # A person who was present as a stranger was identified.
    LEFT = "left"


@dataclass(frozen=True, slots=True)
class Visitor:
    """A person who is currently present."""

    person: str
    name: str | None  # None unless `identity` is KNOWN.
    track: int  # The person's most recent track.
    identity: Identity = Identity.UNDECIDED
    candidate: str | None = None


@dataclass(frozen=True, slots=True)
class Event:
    kind: EventKind
    person: str
    name: str | None
    track: int
    was: str | None = None  # For NAMED: the stranger id under which the person arrived.
    identity: Identity = Identity.UNDECIDED
    candidate: str | None = None


def get_track_number(track: int) -> int:
    """Return the track id without its epoch, as it is displayed to users."""
    return track % (1 << EPOCH_SHIFT)
