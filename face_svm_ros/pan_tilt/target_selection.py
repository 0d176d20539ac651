"""Selects the face that the head follows."""

import math
from typing import NamedTuple

from face_svm_ros.face_signals import FaceSignals
from face_svm_ros.pan_tilt.settings import PanTiltSettings
from face_svm_ros.results import get_track_number
from face_svm_ros.vision.transforms import Vector

# Another face is nearer only below this ratio of distances, which are accurate to about 10%.
_NEARER_DISTANCE_RATIO = 0.85


class ObservedFace(NamedTuple):
    track_id: int
    position: Vector  # Meters, in the camera's optical frame.
    name: str = ""
    looking: bool = False
    coasting: bool = False
    person: str = ""
    signals: FaceSignals = FaceSignals()

    @property
    def distance(self) -> float:
        return math.hypot(*self.position)


class TargetSelector:
    """Keeps one target until it is lost, or another face has been better for `switch_time`."""

    def __init__(self, settings: PanTiltSettings) -> None:
        self.settings = settings
        self._target_track_id: int | None = None
        self._preferred_stamp = -math.inf  # When the target was last the preferred face.
        self._bystander_track_ids: set[int] = set()  # Visible together with the target.
        self._criteria: tuple[object, ...] = ()
        self._stranger_track_id: int | None = None  # Of a stranger who was requested by person id.

    def select_target(self, faces: list[ObservedFace], stamp: float) -> ObservedFace | None:
        criteria = self.settings.follow, self.settings.person, self.settings.track
        if criteria != self._criteria or stamp < self._preferred_stamp:
            self._criteria, self._preferred_stamp = criteria, -math.inf
            self._target_track_id = self._stranger_track_id = None
        eligible = self._filter_eligible_faces(faces)
        detected = [face for face in eligible if not face.coasting]
        nearest = min(detected, key=lambda face: face.distance, default=None)
        target = next((face for face in faces if face.track_id == self._target_track_id), None)
        if target and not self.settings.is_target_automatic and target not in eligible:
            target = None  # The track lost its identity, so it may now be another person.
        is_holding = stamp - self._preferred_stamp < self.settings.switch_time

        if target:
            has_nearer = nearest and nearest.distance < _NEARER_DISTANCE_RATIO * target.distance
            if target in eligible and not has_nearer:
                self._preferred_stamp, is_holding = stamp, True
            if is_holding:
                self._bystander_track_ids = {face.track_id for face in faces} - {target.track_id}
                return target
        # A new track may be the lost target, so only bystanders must wait for `switch_time`.
        if nearest is None or (is_holding and nearest.track_id in self._bystander_track_ids):
            return None
        self._target_track_id, self._preferred_stamp = nearest.track_id, stamp
        self._bystander_track_ids = {face.track_id for face in faces} - {nearest.track_id}
        return nearest

    def _filter_eligible_faces(self, faces: list[ObservedFace]) -> list[ObservedFace]:
        mode, person = self.settings.follow, self.settings.person
        if mode == "speaking":  # The last speaker remains the target during a pause.
            speakers = [face for face in faces if face.signals.speaking]
            return speakers or [face for face in faces if face.track_id == self._target_track_id]
        if mode == "nearest":
            return _prefer_live_faces(faces)
        if mode == "looking":
            faces = _prefer_live_faces(
                [face for face in faces if face.looking or face.signals.eye_contact]
            )
            return [face for face in faces if face.signals.eye_contact] or faces
        if mode == "track":
            return [
                face
                for face in faces
                if self.settings.track in (face.track_id, get_track_number(face.track_id))
            ]
        if mode == "none" or not person:
            return []
        if matches := [face for face in faces if person in (face.name, face.person)]:
            self._stranger_track_id = None if matches[0].name else matches[0].track_id
            return matches
        # Enrollment gives a stranger a new person id, so keep following their track.
        return [face for face in faces if face.track_id == self._stranger_track_id and face.name]


def _prefer_live_faces(faces: list[ObservedFace]) -> list[ObservedFace]:
    """Remove the probable prints, unless all `faces` are. An unknown `live` is not a print."""
    return [face for face in faces if face.signals.live is not False] or faces
