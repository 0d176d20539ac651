"""The state machine that decides whether a track still shows the same face.

Along an unbroken track the identity persists, and only repeated mismatches end it. Across a
discontinuity it needs a positive match. When an identity ends, the track starts a new segment.
"""

from collections import deque

from face_svm_ros.recognition.appearance import MAX_GAP_S
from face_svm_ros.recognition.classifiers import GallerySnapshot
from face_svm_ros.recognition.embedder import FaceEmbedding
from face_svm_ros.recognition.segment import Segment, Verification, VerificationOutcome
from face_svm_ros.recognition.thresholds import Thresholds

_MAX_MISMATCH_COUNT = 3
_MAX_SUSPENDED_SEGMENTS = 3
_MATCH_TIMEOUT_S = 0.4  # After a discontinuity, while the embeddings have low quality.


class TrackIdentity:
    def __init__(self, thresholds: Thresholds) -> None:
        self.segment = Segment()
        # The last segments that had a person id, newest first. A match resumes one.
        self.suspended_segments: deque[Segment] = deque(maxlen=_MAX_SUSPENDED_SEGMENTS)
        self.may_match_suspended = False  # The last embedding did not rule out all of them.
        self.mismatch_count = 0
        # The last embedding followed a discontinuity, and did not end the segment. That limits the
        # rate of embeddings, which a match after a gap must not: the next jump may be a new face.
        self.was_reverifying = False
        self._thresholds = thresholds
        self._unverified_s: float | None = None  # Time since a discontinuity; None after a match.

    @property
    def needs_verification(self) -> bool:
        return self._unverified_s is not None or self.mismatch_count > 0

    def start_frame(self, elapsed_s: float, has_discontinuity: bool) -> None:
        if self.segment.latest is not None and (has_discontinuity or self._unverified_s):
            self._unverified_s = (self._unverified_s or 0.0) + elapsed_s

    def end_frame(self) -> None:
        if (self._unverified_s or 0.0) > _MATCH_TIMEOUT_S:
            self._start_segment()

    def add_embedding(
        self, embedding: FaceEmbedding, gallery: GallerySnapshot
    ) -> VerificationOutcome:
        """Return the outcome of verifying `embedding` against the segment before this call."""
        is_reverifying = self._unverified_s is not None
        outcome = self._verify_embedding(self.segment, embedding, gallery, is_reverifying).outcome
        is_match = outcome is VerificationOutcome.MATCH
        is_mismatch = outcome is VerificationOutcome.MISMATCH
        self.mismatch_count = self.mismatch_count + 1 if is_mismatch else 0
        follows_gap = is_match and (self._unverified_s or 0.0) > MAX_GAP_S
        self.was_reverifying = is_reverifying and not follows_gap
        if is_match:
            self._unverified_s = None
        if self._unverified_s is not None and outcome is not VerificationOutcome.LOW_QUALITY:
            self._start_segment()
        elif self.mismatch_count >= _MAX_MISMATCH_COUNT:
            self.segment.discard_latest()
            self._start_segment()
        elif self.needs_verification:
            return outcome
        is_resumed = self._resume_segment(embedding, gallery)
        self.segment.add_embedding(embedding, is_resumed or is_match)
        return outcome

    def _resume_segment(self, embedding: FaceEmbedding, gallery: GallerySnapshot) -> bool:
        """Switch to a suspended segment that matches `embedding`, and return whether one does."""
        current, self.may_match_suspended = self.segment, False
        for segment in () if current.match.person else self.suspended_segments:
            # An assigned stranger id is replaced only by an enrolled person's id.
            if current.stranger_id and not segment.match.person:
                continue
            outcome, similarity = self._verify_embedding(
                segment, embedding, gallery, after_discontinuity=True
            )
            if outcome is VerificationOutcome.MATCH:
                if current.stranger_id and not segment.stranger_id:
                    segment.assign_stranger_id(current.stranger_id)
                self.suspended_segments.remove(segment)
                self.segment, self.may_match_suspended = segment, False
                return True
            is_low_quality = outcome is VerificationOutcome.LOW_QUALITY
            self.may_match_suspended |= is_low_quality or similarity > self._thresholds.reject
        return False

    def _verify_embedding(
        self,
        segment: Segment,
        embedding: FaceEmbedding,
        gallery: GallerySnapshot,
        after_discontinuity: bool,
    ) -> Verification:
        """For an identified segment, a gallery match overrides the segment's own outcome."""
        verification = segment.verify_embedding(embedding, self._thresholds, after_discontinuity)
        person = segment.match.person
        if person and (matched_person := gallery.match_embedding(embedding.gated_vector).person):
            is_match = matched_person == person
            outcome = VerificationOutcome.MATCH if is_match else VerificationOutcome.MISMATCH
            return verification._replace(outcome=outcome)
        return verification

    def _start_segment(self) -> None:
        if self.segment.person_id:
            self.suspended_segments.appendleft(self.segment)
        self.segment, self._unverified_s = Segment(), None
        self.mismatch_count, self.was_reverifying = 0, False
