"""Assigns a person id to each visible track: an enrolled person's, or a stranger's."""

from collections.abc import Sequence

from face_svm_ros.recognition.classifiers import MatchResult
from face_svm_ros.recognition.strangers import StrangerCache
from face_svm_ros.recognition.thresholds import Thresholds
from face_svm_ros.recognition.track_identity import TrackIdentity
from face_svm_ros.results import Identity, Visitor
from face_svm_ros.stage_data import PersonObservation
from face_svm_ros.vision.frame_clock import FrameClock

_DECISION_TIMEOUT_S = 1.5  # After this, an undecided face gets a new stranger id.
# For this long after a person disappears, an undecided face may be theirs. While any person is
# missing, the decision timeout is extended by the same duration.
_MAX_MISSING_S = 3.0


class PersonIdAssigner:
    def __init__(self, thresholds: Thresholds, clock: FrameClock) -> None:
        self._strangers, self._clock = StrangerCache(thresholds), clock
        self._absence_s: dict[str, float] = {}  # Time since each recent person was last visible.
        self._unassigned_s: dict[int, float] = {}  # Time for which each track has had no person id.

    def assign_ids(
        self, tracks: Sequence[tuple[int, TrackIdentity, MatchResult]], min_count: int
    ) -> list[PersonObservation]:
        """`tracks` are the ids, identities and reported matches of the visible faces.

        `min_count` is the number of embeddings that a decision needs.
        """
        observations: dict[str, PersonObservation] = {}
        unassigned = []
        for track_id, identity, match in tracks:
            segment = identity.segment
            if match.person:
                person_id, name, _ = match.person
                previous_id = segment.release_stranger_id()
                visitor = Visitor(person_id, name, track_id, Identity.KNOWN)
                observations[person_id] = PersonObservation(visitor, previous_id)
                if previous_id:
                    self._absence_s.pop(previous_id, None)
                    self._strangers.forget_stranger(previous_id)
            elif (stranger_id := segment.stranger_id) and stranger_id not in observations:
                observations[stranger_id] = _observe_unnamed(track_id, stranger_id, match)
            else:
                unassigned.append((track_id, identity, match))
        self._unassigned_s = {
            track_id: self._unassigned_s.get(track_id, 0.0) for track_id, *_ in unassigned
        }
        for track_id, identity, match in unassigned:
            if stranger_id := self._choose_stranger_id(track_id, identity, observations, min_count):
                identity.segment.assign_stranger_id(stranger_id)
                observations[stranger_id] = _observe_unnamed(track_id, stranger_id, match)
                self.cache_stranger(identity)
            else:
                identity.segment.release_stranger_id()
        self._absence_s |= dict.fromkeys(observations, 0.0)
        return list(observations.values())

    def cache_stranger(self, identity: TrackIdentity) -> None:
        """Update the cached embedding of the track's stranger id, if it has one."""
        segment = identity.segment
        if segment.stranger_id and segment.window:
            self._strangers.update_stranger(segment.stranger_id, segment.compute_mean())

    def advance_time(self, elapsed_s: float, observed_s: float, cache_ttl_s: float) -> None:
        """Call before each frame. `observed_s` is `elapsed_s` without any camera stall."""
        visible_ids = {key for key, absence_s in self._absence_s.items() if not absence_s}
        self._strangers.expire_strangers(visible_ids, elapsed_s, cache_ttl_s)
        max_absence_s = self._clock.extend_timeout(_MAX_MISSING_S)
        self._absence_s = {
            person_id: absence_s + observed_s
            for person_id, absence_s in self._absence_s.items()
            if absence_s < max_absence_s
        }
        for track_id in self._unassigned_s:
            self._unassigned_s[track_id] += observed_s

    def _choose_stranger_id(
        self,
        track_id: int,
        identity: TrackIdentity,
        observations: dict[str, PersonObservation],
        min_count: int,
    ) -> str | None:
        """Return a cached stranger's id, a new id, or None to wait for more embeddings."""
        segment = identity.segment
        if len(segment.window) >= min_count:
            mean = segment.compute_mean()
            stranger_id, is_new = self._strangers.find_stranger(mean, observations)
            if stranger_id:
                return stranger_id
            is_stranger = segment.match.identity is Identity.STRANGER
            if is_stranger and is_new and not identity.may_match_suspended:
                return self._strangers.create_id(track_id)
        is_anyone_missing = not self._absence_s.keys() <= observations.keys()
        timeout_s = _DECISION_TIMEOUT_S + _MAX_MISSING_S * is_anyone_missing
        has_timed_out = self._unassigned_s[track_id] > self._clock.extend_timeout(timeout_s)
        return self._strangers.create_id(track_id) if has_timed_out else None


def _observe_unnamed(track_id: int, stranger_id: str, match: MatchResult) -> PersonObservation:
    candidate = match.candidate.name if match.candidate else None
    return PersonObservation(Visitor(stranger_id, None, track_id, match.identity, candidate))
