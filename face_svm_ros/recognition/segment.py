"""The embeddings of one face, over a part of a track without a discontinuity."""

import math
from collections import deque
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from face_svm_ros.recognition.classifiers import UNDECIDED, GallerySnapshot, MatchResult
from face_svm_ros.recognition.embedder import FaceEmbedding
from face_svm_ros.recognition.quality import MATCH_LIMITS, QualityIssue, is_profile
from face_svm_ros.recognition.thresholds import Thresholds
from face_svm_ros.results import Identity
from face_svm_ros.svm.arrays import Floats, l2_normalize
from face_svm_ros.vision.head import Head

WINDOW_LENGTH = 8
_MIN_EARLY_CONFIDENCE = 0.7  # Required for a match before the window is full.
_MAX_REFERENCE_COUNT = 24
_PROFILE_WEIGHT = 0.7
_POSE_STEP_DEG, _LOG_SIZE_STEP = 12.0, 0.15  # The spacing of the references.
# Below `_MIN_QUALITY`, a low similarity does not count as a mismatch. On an unbroken track, the
# quality must also be below `_MIN_RELATIVE_QUALITY` times that of the nearest reference.
_MIN_QUALITY, _MIN_RELATIVE_QUALITY = 0.8, 0.85


class VerificationOutcome(Enum):
    """Whether an embedding shows the same face as a segment."""

    MATCH = auto()
    INCONCLUSIVE = auto()  # Between the mismatch and match thresholds.
    MISMATCH = auto()
    LOW_QUALITY = auto()


class Verification(NamedTuple):
    outcome: VerificationOutcome
    similarity: float  # The highest with the segment's embeddings; infinite if it has none.


class _Reference(NamedTuple):
    vector: Floats
    head: Head
    quality: float
    issue: QualityIssue | None


class Segment:
    """A sliding window of embeddings for identification, and references for verification."""

    def __init__(self) -> None:
        self.match: MatchResult = UNDECIDED  # Its `identity` is the state.
        self.window: deque[Floats] = deque(maxlen=WINDOW_LENGTH)  # Poses in `MATCH_LIMITS`.
        self.latest: Floats | None = None  # The last embedding, L2-normalized, at any pose.
        self.is_match_pending = False  # More embeddings are likely to produce a match.
        self.image_issue: QualityIssue | None = None  # Of the window's last embedding.
        self._stranger_id: str | None = None
        # One for each pose and size. They are not updated, to prevent drift to another person.
        self._references: deque[_Reference] = deque(maxlen=_MAX_REFERENCE_COUNT)
        self._matched_mean: Floats | None = None  # The window mean of the most confident match.
        self._is_rejectable = False

    @property
    def stranger_id(self) -> str | None:
        return self._stranger_id

    @property
    def person_id(self) -> str | None:
        return self.match.person.person_id if self.match.person else self.stranger_id

    def assign_stranger_id(self, stranger_id: str) -> None:
        self._stranger_id = stranger_id

    def release_stranger_id(self) -> str | None:
        """Remove the stranger id, and return it."""
        stranger_id, self._stranger_id = self._stranger_id, None
        return stranger_id

    def compute_mean(self) -> Floats:
        """Return the window's mean. Scores are linear, so it has the window's mean score."""
        return np.mean(self.window, axis=0)

    def has_reference(self, head: Head) -> bool:
        return any(
            _compute_pose_distance(reference.head, head) < 1 for reference in self._references
        )

    def verify_embedding(
        self, embedding: FaceEmbedding, thresholds: Thresholds, after_discontinuity: bool = False
    ) -> Verification:
        """Compare `embedding` with the segment's own. An empty segment matches any embedding."""
        if self.latest is None:
            return Verification(VerificationOutcome.MATCH, math.inf)
        similarity = self._compute_similarity(embedding, include_latest=after_discontinuity)
        if similarity > thresholds.match:
            outcome = VerificationOutcome.MATCH
        elif self._is_low_quality(embedding, after_discontinuity):
            outcome = VerificationOutcome.LOW_QUALITY
        elif similarity < thresholds.mismatch:
            outcome = VerificationOutcome.MISMATCH
        else:
            outcome = VerificationOutcome.INCONCLUSIVE
        return Verification(outcome, similarity)

    def add_embedding(self, embedding: FaceEmbedding, is_match: bool) -> None:
        head, self.latest = embedding.face.head, l2_normalize(embedding.vector)
        qualities = [
            reference.quality
            for reference in self._references
            if _compute_pose_distance(reference.head, head) < 1
        ]
        has_higher_quality = max(qualities, default=0) < _MIN_RELATIVE_QUALITY * embedding.quality
        if not qualities or (is_match and has_higher_quality):
            self._references.append(
                _Reference(self.latest, head, embedding.quality, embedding.issue)
            )
        if not MATCH_LIMITS.find_issue(head):
            self.window.append(embedding.gated_vector)
            self._is_rejectable, self.image_issue = embedding.is_rejectable, embedding.issue

    def discard_latest(self) -> None:
        """Call when mismatches end the segment: the last embeddings may show the next face."""
        self.latest = self._references[0].vector

    def update_match(self, gallery: GallerySnapshot, min_count: int) -> None:
        """Match the window, once it has `min_count` embeddings. KNOWN is a final state."""
        if len(self.window) < min_count:
            return
        mean = self.compute_mean()
        match = gallery.match_embedding(mean)
        is_filling = len(self.window) < WINDOW_LENGTH
        if match.person and is_filling and match.confidence < _MIN_EARLY_CONFIDENCE:
            match = UNDECIDED._replace(candidate=match.person)
        if self.match.person:
            if match.person == self.match.person and match.confidence > self.match.confidence:
                self.match, self._matched_mean = match, mean
        elif match.person:
            self.match, self._matched_mean = match, mean
        elif match.identity is Identity.UNDECIDED or self._is_rejectable:
            self.match = match
        else:
            self.match = self.match._replace(candidate=None)
        needs_more = is_filling and match.identity is Identity.UNDECIDED
        may_match = needs_more or gallery.match_embedding(self.window[-1]).person is not None
        self.is_match_pending = may_match and not self.match.person

    def revalidate_match(self, gallery: GallerySnapshot) -> None:
        """After a gallery change, match the mean embedding of the current match again."""
        self.match = self.match._replace(candidate=None)
        if self.match.person and self._matched_mean is not None:
            match = gallery.match_embedding(self._matched_mean)
            self.match = match if match.person else UNDECIDED

    def _compute_similarity(self, embedding: FaceEmbedding, include_latest: bool) -> float:
        """Return the highest cosine similarity with the segment's own embeddings."""
        vectors = [reference.vector for reference in self._references]
        vectors += [self.latest] if include_latest and self.latest is not None else []
        similarity = float(np.dot(vectors, l2_normalize(embedding.vector)).max())
        # Different people's profiles are far more similar than their frontal faces.
        return similarity * (_PROFILE_WEIGHT if is_profile(embedding.face.head) else 1.0)

    def _is_low_quality(self, embedding: FaceEmbedding, after_discontinuity: bool) -> bool:
        if after_discontinuity:
            return embedding.quality < _MIN_QUALITY
        head = embedding.face.head
        nearest = min(self._references, key=lambda other: _compute_pose_distance(other.head, head))
        min_quality = min(_MIN_QUALITY, _MIN_RELATIVE_QUALITY * nearest.quality)
        has_new_issue = embedding.issue is not None and nearest.issue is None
        return embedding.quality < min_quality or has_new_issue


def _compute_pose_distance(first: Head, second: Head) -> float:
    """Return the change in pose or size, in units of the step between references."""
    rotation = math.hypot(
        first.local_yaw - second.local_yaw, first.local_pitch - second.local_pitch
    )
    log_size_ratio = abs(math.log(first.height / second.height))
    return max(rotation / _POSE_STEP_DEG, log_size_ratio / _LOG_SIZE_STEP)
