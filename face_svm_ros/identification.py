"""Everything after detection: the gallery, wired to the recognition and presence stages."""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

from face_svm_ros.gallery.enroller import Enroller
from face_svm_ros.gallery.errors import EnrollmentError, EnrollmentErrorCode
from face_svm_ros.gallery.learner import SampleLearner
from face_svm_ros.gallery.live_enrollment import LiveEnrollment
from face_svm_ros.gallery.names import normalize_new_name
from face_svm_ros.liveness_gate import LivenessGate
from face_svm_ros.presence.stage import PresenceStage
from face_svm_ros.recognition.attributes import add_distance
from face_svm_ros.recognition.classifiers import GallerySnapshot
from face_svm_ros.recognition.settings import RecognitionSettings
from face_svm_ros.recognition.stage import RecognitionStage
from face_svm_ros.results import NO_TRACK, Event, Face, Visitor, get_track_number
from face_svm_ros.stage_data import Detections, FrameInfo, VisitorEmbeddings, validate_head
from face_svm_ros.vision.camera_info import CameraInfoCache
from face_svm_ros.vision.depth import DepthImage
from face_svm_ros.vision.frame_clock import FrameClock

_CAMERA_TIMEOUT_S = 5.0


class Identification(NamedTuple):
    faces: list[Face]
    events: list[Event]


class FaceIdentifier:
    """Not thread-safe, except for `enroller`, which any thread may use."""

    def __init__(
        self, settings: RecognitionSettings, enroller: Enroller, stage_class: type[RecognitionStage]
    ) -> None:
        self.enroller = enroller
        self.learner = SampleLearner(enroller)
        self.camera_info_cache = CameraInfoCache()
        self._clock = FrameClock()
        self._recognition = stage_class(settings, enroller.model, self._clock)
        self._presence = PresenceStage()
        self._enrollments: dict[int, LiveEnrollment] = {}
        self._gallery = enroller.classifiers.snapshot  # The source of the visitors' names.
        self._previous_stamp = math.nan
        # The stage compares snapshots by identity, so the copy with the margin must be reused.
        self._add_margin = lru_cache(maxsize=1)(GallerySnapshot.add_margin)
        self._liveness_gate: LivenessGate | None = None
        if settings.require_live:
            self._get_liveness_gate()  # Reports an invalid model at startup.

    @property
    def camera_timeout_s(self) -> float:
        """After this long without a frame, the camera has stopped and everyone has left."""
        timeout_s = max(self._recognition.settings.leave_after, _CAMERA_TIMEOUT_S)
        return self._clock.extend_timeout(timeout_s)

    def configure(self, settings: RecognitionSettings) -> None:
        self._recognition.settings = settings
        if not settings.require_live:
            self._liveness_gate = None

    def process(
        self,
        detections: Detections,
        depth: DepthImage | None = None,
        on_result: Callable[[Identification], None] | None = None,
    ) -> Identification:
        """`depth` is aligned to the image.

        `on_result` receives the result early, before the work that only affects later frames.
        """
        frame, classifiers = detections.frame, self.enroller.classifiers
        for detection in detections.detections:
            validate_head("a detection", detection.head, detection.score)
        if frame.is_still_image:
            classifiers.refresh_if_loaded()
            faces = self._recognition.process_still(detections, self._get_gallery())
            events: list[Event] = []
        else:
            classifiers.poll()
            faces, events = self._process_frame(detections, depth)
        camera = self.camera_info_cache.get_camera_model(
            frame.width, frame.height, self._recognition.settings
        )
        pairs = zip(faces, detections.detections, strict=True)
        faces = [add_distance(face, detection.head, camera, depth) for face, detection in pairs]
        result = Identification(faces, events)
        if on_result:
            on_result(result)
        if not frame.is_still_image:
            self._recognition.compute_deferred_embeddings()
            self._feed_enrollments(detections)
            if self._recognition.settings.update_gallery:
                self._feed_learner(faces)
        return result

    def get_visitors(self) -> list[Visitor]:
        return self._presence.get_visitors()

    def get_visitor_embeddings(self) -> VisitorEmbeddings:
        """Return the visitors, with the mean embeddings of those who are in view."""
        segments = [track.identity.segment for track in self._recognition.tracks.values()]
        embeddings = {
            segment.person_id: mean
            for segment in segments
            if segment.person_id and segment.window and (mean := segment.compute_mean()).any()
        }
        threshold = self.enroller.model.thresholds.match
        return VisitorEmbeddings(self.get_visitors(), embeddings, threshold)

    def end_visits(self) -> list[Event]:
        return self._presence.end_visits()

    def start_enrollment(
        self,
        name: str,
        track_id: int = NO_TRACK,
        sample_count: int = 10,
        timeout_s: float = 15.0,
        force: bool = False,
    ) -> LiveEnrollment:
        """Enroll a track, or the only face in view, from the frames that follow."""
        name = normalize_new_name(name)
        store = partial(self.enroller.add_embeddings, name, force=force, is_live=True)
        track_id = self._resolve_track_id(track_id)
        if track_id in self._enrollments and not self._enrollments[track_id].result.done():
            message = f"track {track_id} is already being enrolled"
            raise EnrollmentError(EnrollmentErrorCode.BUSY, message)
        identity = self._recognition.tracks[track_id].identity
        enrollment = LiveEnrollment(self.enroller.model, identity, store, sample_count, timeout_s)
        self._enrollments[track_id] = enrollment
        return enrollment

    def find_track_id(self, person_id: str) -> int:
        """Return the track that currently shows `person_id`, which may not be their last one."""
        for track_id, track in self._recognition.tracks.items():
            if track.identity.segment.person_id == person_id:
                return track_id
        raise EnrollmentError(EnrollmentErrorCode.NO_FACE, f"{person_id} is not in view")

    def cancel_enrollments(self) -> None:
        for enrollment in self._enrollments.values():
            enrollment.cancel()

    def _get_gallery(self) -> GallerySnapshot:
        snapshot = self.enroller.classifiers.snapshot
        return self._add_margin(snapshot, self._recognition.settings.match_margin)

    def _get_liveness_gate(self) -> LivenessGate:
        self._liveness_gate = self._liveness_gate or LivenessGate(self._recognition.settings)
        return self._liveness_gate

    def _process_frame(self, detections: Detections, depth: DepthImage | None) -> Identification:
        gallery, select_live = self._get_gallery(), None
        if self._recognition.settings.require_live:
            select_live = partial(self._get_liveness_gate().select_live_tracks, detections, depth)
        events = self._advance_clock(detections.frame) + self._apply_gallery(gallery)
        faces, observations = self._recognition.process_frame(detections, gallery, select_live)
        leave_after_s = self._clock.extend_timeout(self._recognition.settings.leave_after)
        events += self._presence.process(observations, self._clock.observed_s, leave_after_s)
        return Identification(faces, events)

    def _advance_clock(self, frame: FrameInfo) -> list[Event]:
        # After a reset, `elapsed` is only nominal, so use the gap between the stamps.
        gap_s, self._previous_stamp = frame.stamp - self._previous_stamp, frame.stamp
        elapsed_s = gap_s if frame.reset and 0 < gap_s < math.inf else frame.elapsed
        has_stopped = elapsed_s > self.camera_timeout_s
        self._clock.add_frame(elapsed_s)
        return self.end_visits() if has_stopped else []

    def _apply_gallery(self, gallery: GallerySnapshot) -> list[Event]:
        if gallery is self._gallery:
            return []
        keys, self._gallery = {person.key for person in self._gallery.people}, gallery
        return self._presence.update_names(
            {person.person_id: person.name for person in gallery.people if person.key in keys}
        )

    def _resolve_track_id(self, track_id: int) -> int:
        """Annotated images show only the low bits of an id, so those are accepted too."""
        track_ids = {get_track_number(full_id): full_id for full_id in self._recognition.tracks}
        if track_id == NO_TRACK and len(track_ids) > 1:
            message = f"{len(track_ids)} faces are in view, so specify the track to enroll"
            raise EnrollmentError(EnrollmentErrorCode.SEVERAL_FACES, message)
        if not track_ids:
            raise EnrollmentError(EnrollmentErrorCode.NO_FACE, "no face is in view")
        if track_id == NO_TRACK:
            return next(iter(track_ids.values()))
        if track_ids.get(track_id, track_id) not in self._recognition.tracks:
            message = f"track {track_id} is not in view; tracks in view: {list(track_ids)}"
            raise EnrollmentError(EnrollmentErrorCode.NO_FACE, message)
        return track_ids.get(track_id, track_id)

    def _feed_learner(self, faces: list[Face]) -> None:
        margin = self._recognition.settings.match_margin
        for face in faces:
            track = self._recognition.tracks[face.track or NO_TRACK]
            if view := track.verified_embedding:
                self.learner.add_view(track.identity.segment, view, bool(face.name), margin)

    def _feed_enrollments(self, detections: Detections) -> None:
        frame, faces = detections.frame, {face.track_id: face for face in detections.detections}
        for track_id, enrollment in list(self._enrollments.items()):
            if enrollment.result.done():
                del self._enrollments[track_id]
            elif track_id in faces and not frame.reset:
                enrollment.add_frame(faces[track_id], frame.elapsed)
            else:
                enrollment.mark_face_lost()
