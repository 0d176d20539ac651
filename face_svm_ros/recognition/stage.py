"""The recognition stage.

quality gate -> align -> embed -> mean over the track -> each person's SVC -> two thresholds
"""

import heapq
import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import partial

from face_svm_ros.recognition import scheduler
from face_svm_ros.recognition.appearance import AppearanceMonitor
from face_svm_ros.recognition.attributes import FaceAttributeFilter
from face_svm_ros.recognition.classifiers import (
    NOBODY_ENROLLED,
    UNDECIDED,
    GallerySnapshot,
    MatchResult,
)
from face_svm_ros.recognition.embedder import FaceEmbedding
from face_svm_ros.recognition.face_crop import FaceCrop
from face_svm_ros.recognition.model import IdentityModel
from face_svm_ros.recognition.person_ids import PersonIdAssigner
from face_svm_ros.recognition.quality import MATCH_LIMITS, QualityIssue
from face_svm_ros.recognition.reasons import explain_match
from face_svm_ros.recognition.segment import Segment, VerificationOutcome
from face_svm_ros.recognition.settings import RecognitionSettings
from face_svm_ros.recognition.track_identity import TrackIdentity
from face_svm_ros.results import Face, Identity, UndecidedReason
from face_svm_ros.stage_data import Detection, Detections, FrameInfo, PersonObservation
from face_svm_ros.vision.frame_clock import FrameClock
from face_svm_ros.vision.spatial_index import SpatialIndex

# A track is matched after this many embeddings, or after as many as fit in `_MAX_DECISION_S`.
_MIN_EMBEDDING_COUNT = 3
_MAX_DECISION_S = 1.0
_CROSSING_IOU = 0.2
_MOTION_BLUR_QUALITY = 0.7
_NOT_LIVE = UNDECIDED._replace(reason=UndecidedReason.NOT_LIVE)

LiveTrackSelector = Callable[[dict[int, Segment]], Collection[int]]
"""Takes each track's segment by track id, and returns the ids of the tracks that are live."""


@dataclass
class RecognitionTrack:
    identity: TrackIdentity
    appearance: AppearanceMonitor = field(default_factory=AppearanceMonitor)
    attributes: FaceAttributeFilter = field(default_factory=FaceAttributeFilter)
    embedding_age_s: float = 0.0
    verified_embedding: FaceEmbedding | None = None  # From this frame, if it matched the segment.

    @property
    def is_settled(self) -> bool:
        """Whether the identity is decided, and an embedding is only a periodic check."""
        segment = self.identity.segment
        is_decided = segment.match.identity is not Identity.UNDECIDED
        return is_decided and not (segment.is_match_pending or self.identity.needs_verification)

    def is_reacquired(self, face: Detection) -> bool:
        """Return whether a scan redetected the face, without a crop to verify its identity."""
        return face.crop is None and not face.coasting and self.identity.segment.latest is not None

    def get_match(self, face: Detection) -> MatchResult:
        segment = self.identity.segment
        if self.is_reacquired(face):
            return UNDECIDED
        return explain_match(segment.match, face.head, segment.image_issue)


class RecognitionStage:
    """Identifies detected faces. Not thread-safe."""

    def __init__(
        self, settings: RecognitionSettings, model: IdentityModel, clock: FrameClock
    ) -> None:
        self.settings, self.model, self._clock = settings, model, clock
        self.tracks: dict[int, RecognitionTrack] = {}
        self._person_ids = PersonIdAssigner(model.thresholds, clock)
        self._gallery: GallerySnapshot | None = None  # The snapshot of the tracks' matches.
        self._deferred_embeddings: list[Callable[[], None]] = []

    def process_still(self, detections: Detections, gallery: GallerySnapshot) -> list[Face]:
        """Identify the faces of a still image, without changing the state of the stream."""
        faces = detections.detections
        filters = [FaceAttributeFilter() for _ in faces]
        matches = [self._match_still(*pair, gallery) for pair in zip(faces, filters, strict=True)]
        if self.settings.require_live:
            matches = [_NOT_LIVE] * len(faces)
        rows = zip(faces, filters, _finalize_matches(faces, matches, gallery), strict=True)
        return [self._create_face(*row, None, detections.frame) for row in rows]

    def process_frame(
        self,
        detections: Detections,
        gallery: GallerySnapshot,
        select_live_tracks: LiveTrackSelector | None = None,
    ) -> tuple[list[Face], list[PersonObservation]]:
        """Return the identified faces of a stream's next frame, and the visible people.

        With `select_live_tracks`, the other tracks are undecided, and are not visible people.
        """
        self.compute_deferred_embeddings()
        faces, frame = detections.detections, detections.frame
        min_count = min(math.ceil(_MAX_DECISION_S / self._clock.interval_s), _MIN_EMBEDDING_COUNT)
        tracks = self._update_tracks(detections)
        if gallery is not self._gallery:
            self._rematch_tracks(gallery, min_count)
        matches = self._match_tracks(detections, gallery, min_count)
        if select_live_tracks:
            segments = {key: track.identity.segment for key, track in self.tracks.items()}
            live_ids, pairs = select_live_tracks(segments), zip(faces, matches, strict=True)
            matches = [match if face.track_id in live_ids else _NOT_LIVE for face, match in pairs]
        rows = list(zip(faces, tracks, _finalize_matches(faces, matches, gallery), strict=True))
        cache_ttl_s = self.settings.leave_after + self.settings.remember_strangers
        self._person_ids.advance_time(self._clock.elapsed_s, self._clock.observed_s, cache_ttl_s)
        visible = [
            (face.track_id, track.identity, match)
            for face, track, match in rows
            if not (face.coasting or track.is_reacquired(face) or match is _NOT_LIVE)
        ]
        observations = self._person_ids.assign_ids(visible, min_count)
        results = []
        for face, track, match in rows:
            stranger_id = None if track.is_reacquired(face) else track.identity.segment.stranger_id
            results.append(self._create_face(face, track.attributes, match, stranger_id, frame))
        return results, observations

    def compute_deferred_embeddings(self) -> None:
        """Embed the last frame's settled tracks, whose results did not wait for that."""
        while self._deferred_embeddings:
            self._deferred_embeddings.pop(0)()

    def _match_still(
        self, face: Detection, attributes: FaceAttributeFilter, gallery: GallerySnapshot
    ) -> MatchResult:
        if face.crop is None or MATCH_LIMITS.find_issue(face.head):
            return UNDECIDED
        crop = FaceCrop(face.crop, face.head)
        if not gallery.people:
            attributes.set_landmarks(face.head, self.model.embedder.compute_landmarks(crop))
            return UNDECIDED
        embedding = self.model.compute_embedding(crop)
        attributes.set_landmarks(face.head, embedding.landmarks)
        match = gallery.match_embedding(embedding.gated_vector)
        if match.identity is Identity.STRANGER and not embedding.is_rejectable:
            match = UNDECIDED
        return explain_match(match, face.head, embedding.issue)

    def _update_tracks(self, detections: Detections) -> list[RecognitionTrack]:
        faces, frame = detections.detections, detections.frame
        previous = {} if frame.reset else self.tracks
        index, thresholds = SpatialIndex(faces), self.model.thresholds
        self.tracks = {
            face.track_id: previous.get(face.track_id)
            or RecognitionTrack(TrackIdentity(thresholds))
            for face in faces
        }
        for face in faces:
            track = self.tracks[face.track_id]
            others = (other for other in index.query_overlapping(face.head) if other is not face)
            is_crossing = any(face.head.compute_iou(other.head) > _CROSSING_IOU for other in others)
            track.appearance.update(face, frame.elapsed, is_crossing)
            track.identity.start_frame(frame.elapsed, track.appearance.has_discontinuity)
            track.embedding_age_s += frame.elapsed
            track.verified_embedding = None
        return [self.tracks[face.track_id] for face in faces]

    def _rematch_tracks(self, gallery: GallerySnapshot, min_count: int) -> None:
        self._gallery = gallery
        for track in self.tracks.values():
            for segment in (track.identity.segment, *track.identity.suspended_segments):
                segment.revalidate_match(gallery)
                segment.update_match(gallery, min_count)

    def _match_tracks(
        self, detections: Detections, gallery: GallerySnapshot, min_count: int
    ) -> list[MatchResult]:
        """Embed the faces with the highest priority, and return every track's match."""
        tracks = [self.tracks[face.track_id] for face in detections.detections]
        queue = []
        for face, track in zip(detections.detections, tracks, strict=True):
            state = track.identity, face.head, track.appearance.is_stable, track.embedding_age_s
            if face.crop and (priority := scheduler.compute_priority(*state, min_count)) >= 1:
                queue.append((priority, FaceCrop(face.crop, face.head), track))
        budget = scheduler.compute_budget(detections.frame.elapsed)
        for _, crop, track in heapq.nlargest(budget, queue, key=lambda entry: entry[0]):
            embed_track = partial(self._embed_track, track, crop, gallery, min_count)
            if track.is_settled:
                self._deferred_embeddings.append(embed_track)
            else:
                embed_track()
        for track in tracks:
            segment = track.identity.segment
            track.identity.end_frame()
            if track.identity.segment is not segment:
                track.appearance.set_verified(False)
        return [
            track.get_match(face) for face, track in zip(detections.detections, tracks, strict=True)
        ]

    def _embed_track(
        self, track: RecognitionTrack, crop: FaceCrop, gallery: GallerySnapshot, min_count: int
    ) -> None:
        embedding, identity = self.model.compute_embedding(crop), track.identity
        if track.appearance.has_motion_blur:  # The network's quality barely responds to it.
            quality = _MOTION_BLUR_QUALITY * embedding.quality
            embedding = embedding._replace(quality=quality, issue=QualityIssue.BLURRED)
        track.embedding_age_s, segment = 0.0, identity.segment
        track.attributes.set_landmarks(crop.head, embedding.landmarks)
        outcome = identity.add_embedding(embedding, gallery)
        if outcome is VerificationOutcome.MISMATCH or identity.segment is not segment:
            track.appearance.set_verified(False)
        elif outcome is VerificationOutcome.MATCH:
            track.appearance.set_verified(True)
            track.verified_embedding = embedding
        identity.segment.update_match(gallery, min_count)
        self._person_ids.cache_stranger(identity)

    def _create_face(
        self,
        detection: Detection,
        attributes: FaceAttributeFilter,
        match: MatchResult,
        stranger_id: str | None,
        frame: FrameInfo,
    ) -> Face:
        identity, person, confidence, candidate, reason = match
        stranger_id = stranger_id if identity is Identity.STRANGER else None
        yaw, pitch, roll = detection.head.to_euler_angles()
        return Face(
            detection.head.to_box(),
            detection.score,
            yaw,
            pitch,
            roll,
            track=None if frame.is_still_image else detection.track_id,
            name=person.name if person else None,
            identity=identity,
            confidence=confidence,
            coasting=detection.coasting,
            person=person.person_id if person else stranger_id,
            landmarks=attributes.predict_landmarks(detection.head),
            looking=attributes.update_looking(yaw, pitch, frame.elapsed, self.settings.look_angle),
            candidate=candidate.name if candidate else None,
            reason=reason,
        )


def _finalize_matches(
    faces: Sequence[Detection], matches: list[MatchResult], gallery: GallerySnapshot
) -> list[MatchResult]:
    """Return the matches to report, each undecided one with a reason.

    Each person keeps one match: the most confident, preferring faces that are not coasting. They
    are then no other face's candidate.
    """
    if gallery.is_empty:
        return [match if match is _NOT_LIVE else NOBODY_ENROLLED for match in matches]
    order = sorted(range(len(faces)), key=lambda i: (not faces[i].coasting, matches[i].confidence))
    best_indices = {matches[index].person: index for index in order}
    results = []
    for index, (face, match) in enumerate(zip(faces, matches, strict=True)):
        person = match.person or match.candidate
        if person and best_indices.get(person, index) != index:
            match = UNDECIDED._replace(reason=UndecidedReason.DUPLICATE)
        results.append(match if match.reason else explain_match(match, face.head, None))
    return results
