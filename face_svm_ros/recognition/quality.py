"""The quality gate: which faces are usable for identification, and which for enrollment."""

from enum import Enum
from typing import NamedTuple

import cv2
import numpy as np

from face_svm_ros.vision.head import Head
from face_svm_ros.vision.tile import Pixels

MIN_MATCH_QUALITY = 0.6
"""Below this, a face is not matched: impostors score high in low-quality images."""

_MAX_ALIGNED_YAW = 58.0  # Degrees.
_MIN_SHARPNESS = 0.49
_MIN_CONTRAST = 0.7  # Gray levels.
_MAX_CLIPPED_FRACTION = 0.4


class QualityIssue(Enum):
    """A defect of a face, or an enrollment hint. `Enroll.action` has a constant for each."""

    LOOK_AT_CAMERA = "look at the camera"
    TURN_SLOWLY = "turn your head a little, slowly"
    HIDDEN = "the face is hidden"
    TOO_SMALL = "the face is too small"
    TURNED_AWAY = "the face is turned away"
    BADLY_LIT = "the face is too dark or too bright"
    BLURRED = "the face is too blurred"
    COVERED = "the eyes, nose or mouth are covered"
    SOMEONE_ELSE = "the face is unlike the one first seen"


class PoseLimits(NamedTuple):
    min_height: float  # Pixels.
    max_yaw: float  # Degrees, of `Head.local_yaw`.
    max_pitch: float  # Degrees, of `Head.local_pitch`.

    def find_issue(self, head: Head) -> QualityIssue | None:
        if head.height < self.min_height:
            return QualityIssue.TOO_SMALL
        if abs(head.local_yaw) > self.max_yaw or abs(head.local_pitch) > self.max_pitch:
            return QualityIssue.TURNED_AWAY
        return None


MATCH_LIMITS = PoseLimits(min_height=36, max_yaw=52, max_pitch=38)
ENROLLMENT_LIMITS = PoseLimits(min_height=48, max_yaw=40, max_pitch=30)
REJECTION_LIMITS = PoseLimits(min_height=48, max_yaw=30, max_pitch=24)
"""Beyond these, enrolled people can score below the reject threshold too."""


def find_image_issue(frontal_face: Pixels) -> QualityIssue | None:
    """Check the exposure and sharpness of `frontalize_face(..., FRONTAL_GRID)`.

    Sharpness is the ratio of fine to coarse detail, which does not depend on exposure.
    """
    inner = cv2.resize(frontal_face[20:110, 14:90], None, fx=0.5, fy=0.5).astype(np.float32)
    blurred = cv2.GaussianBlur(inner, (7, 7), 1)
    fine = cv2.norm(inner, blurred, cv2.NORM_L1)
    coarse = cv2.norm(blurred, cv2.GaussianBlur(blurred, (13, 13), 2), cv2.NORM_L1)
    clipped_count = np.count_nonzero((inner < 5) | (inner > 252))
    if coarse < _MIN_CONTRAST * inner.size or clipped_count > _MAX_CLIPPED_FRACTION * inner.size:
        return QualityIssue.BADLY_LIT
    return QualityIssue.BLURRED if fine < _MIN_SHARPNESS * coarse else None


def estimate_quality(issue: QualityIssue | None) -> float:
    """Return the quality for an embedder that does not estimate it itself."""
    return 0.5 if issue else 1.0


def is_profile(head: Head) -> bool:
    """Return whether the head is turned too far for the landmark SVRs and the occlusion SVC."""
    return abs(head.local_yaw) > _MAX_ALIGNED_YAW
