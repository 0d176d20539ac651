"""The hri node: `faces` as ROS4HRI's faces, matches, names and frames (REP-155)."""

import itertools
import re
from contextlib import ExitStack
from functools import partial
from typing import Any

from geometry_msgs.msg import Pose
from std_msgs.msg import Header, String

from face_svm_ros import msg
from face_svm_ros.errors import InputError
from face_svm_ros.face_signals import FaceSignals
from face_svm_ros.messages.faces import check_faces, stamp_to_seconds
from face_svm_ros.ros.conversions.hri_face import (
    HriFacePublisher,
    compute_gaze_pose,
    import_hri_type,
)
from face_svm_ros.ros.conversions.transforms import TransformPublisher
from face_svm_ros.ros.inputs.image_pairing import ImageSynchronizer
from face_svm_ros.ros.inputs.signals_pairing import SignalsSynchronizer
from face_svm_ros.ros.runtime.managed_node import LATCHED_QOS, OUTPUT_QUEUE_DEPTH, ManagedNode
from face_svm_ros.ros.runtime.settings import HriSettings
from face_svm_ros.vision.tile import Pixels

MAX_FACE_COUNT = 64  # Each face has four topics.
_FACE_ID_COUNT = 256  # Ids are reused cyclically, because a tf buffer never removes a frame id.
# hri_person_manager ignores matches up to 0.5, and every match published here is already decided.
_MIN_MATCH_CONFIDENCE = 0.6
_FACES_TIMEOUT_TICKS = 4  # After this long without `faces`, the tracked list is cleared.


class HriNode(ManagedNode[HriSettings]):
    def __init__(self, **options: Any) -> None:
        super().__init__("hri", **options)

    def configure_node(self, cleanup_stack: ExitStack) -> None:
        if not re.fullmatch("[A-Za-z]{1,20}", self.settings.id_prefix):
            raise InputError(f"id_prefix must be letters, got {self.settings.id_prefix!r}")
        self._tracked_publisher = self.create_managed_publisher(
            import_hri_type("IdsList"), "/humans/faces/tracked"
        )
        self._match_publisher = self.create_managed_publisher(
            import_hri_type("IdsMatch"), "/humans/candidate_matches", 100
        )
        self._transform_publisher = TransformPublisher(self)
        self._face_ids = itertools.cycle(
            f"{self.settings.id_prefix}{number}" for number in range(1, _FACE_ID_COUNT + 1)
        )

    def activate_node(self, cleanup_stack: ExitStack) -> None:
        self._face_publishers: dict[int, HriFacePublisher] = {}
        self._name_publishers: dict[str, tuple[str, Any]] = {}  # (name, publisher) by person id.
        self._matched_person_ids: dict[str, str] = {}  # By face id.
        self._ticks_since_faces, self._should_republish = 0, False
        self._synchronizer = ImageSynchronizer(self)
        self._signals_synchronizer = SignalsSynchronizer(self, self._publish_faces)
        cleanup_stack.callback(self._signals_synchronizer.close)
        cleanup_stack.callback(self._synchronizer.close)
        cleanup_stack.callback(self._on_present, msg.Present())
        cleanup_stack.callback(self._clear_faces)
        self.create_managed_subscription(msg.FaceArray, "faces", self._on_faces, OUTPUT_QUEUE_DEPTH)
        self.create_managed_subscription(msg.Present, "present", self._on_present, LATCHED_QOS)

    def on_tick(self) -> None:
        self._should_republish = True  # For a person manager that starts late.
        faces = self._face_publishers.values()
        self._synchronizer.poll(any(face.needs_image() for face in faces))
        self._signals_synchronizer.poll(
            self._transform_publisher.has_subscribers()
            or any(face.has_subscribers("landmarks") for face in faces)
        )
        self._ticks_since_faces += 1
        if self._ticks_since_faces == _FACES_TIMEOUT_TICKS:
            self._clear_faces()

    def _on_faces(self, message: msg.FaceArray) -> None:
        check_faces(message)
        if message.faces and not (message.image_width and message.image_height):
            raise InputError("image_width and image_height must not be 0")
        self._signals_synchronizer.add_faces(message)

    def _publish_faces(self, message: msg.FaceArray, signals: list[FaceSignals]) -> None:
        faces = message.faces[:MAX_FACE_COUNT]
        self._update_tracked_faces({face.track_id for face in faces}, message.header)
        frames: list[tuple[Header, str, Pose]] = []
        needs_frames = self._transform_publisher.has_subscribers()
        for face, face_signals in zip(faces, signals, strict=False):
            face_publisher = self._face_publishers[face.track_id]
            face_publisher.publish_face(face, face_signals, message)
            # The person manager never removes a matched person, so strangers get no match.
            person_id = face.person if face.name else ""
            self._publish_match(
                face_publisher.id, person_id, max(face.confidence, _MIN_MATCH_CONFIDENCE)
            )
            if needs_frames:
                header = Header(stamp=message.header.stamp, frame_id=f"face_{face_publisher.id}")
                frames += (
                    (message.header, header.frame_id, face.pose),
                    (header, f"gaze_{face_publisher.id}", compute_gaze_pose(face, face_signals)),
                )
        self._ticks_since_faces, self._should_republish = 0, False
        self._synchronizer.request_image(message.header, partial(self._on_image, message))
        self._transform_publisher.publish_frames(frames)
        self.diagnostics.record_frame(stamp_to_seconds(message.header.stamp))

    def _on_image(self, faces: msg.FaceArray, image: Pixels) -> None:
        for face in faces.faces:
            if face_publisher := self._face_publishers.get(face.track_id):
                face_publisher.publish_crops(face, faces.header, image)

    def _on_present(self, message: msg.Present) -> None:
        """Latch each name only during the visit, so that a forgotten name is not served."""
        names = {visitor.person: visitor.name for visitor in message.people if visitor.name}
        for person in self._name_publishers.keys() - names.keys():
            self.destroy_publisher(self._name_publishers.pop(person)[1])
        for person, name in names.items():
            published_name, publisher = self._name_publishers.get(person) or (
                None,
                self.create_publisher(String, f"/humans/persons/{person}/name", LATCHED_QOS),
            )
            if name != published_name:
                publisher.publish(String(data=name))
            self._name_publishers[person] = name, publisher

    def _clear_faces(self) -> None:
        self._update_tracked_faces(set(), Header(stamp=self.get_clock().now().to_msg()))

    def _update_tracked_faces(self, track_ids: set[int], header: Header) -> None:
        for track_id in self._face_publishers.keys() - track_ids:
            self._publish_match(self._face_publishers[track_id].id, "", 0.0)
            self._face_publishers.pop(track_id).close()
        for track_id in sorted(track_ids - self._face_publishers.keys()):
            used_ids = {face.id for face in self._face_publishers.values()}
            self._face_publishers[track_id] = HriFacePublisher(
                self, next(i for i in self._face_ids if i not in used_ids)
            )
        ids = [face.id for face in self._face_publishers.values()]
        self._tracked_publisher.publish(self._tracked_publisher.msg_type(header=header, ids=ids))

    def _publish_match(self, face_id: str, person_id: str, confidence: float) -> None:
        """An empty `person_id` removes the face's match, by publishing it with confidence 0."""
        previous_id = self._matched_person_ids.pop(face_id, "")
        match_type, has_changed = self._match_publisher.msg_type, person_id != previous_id
        ids = {"id1": face_id, "id1_type": match_type.FACE, "id2_type": match_type.PERSON}
        if has_changed and previous_id:
            self._match_publisher.publish(match_type(id2=previous_id, confidence=0.0, **ids))
        if person_id:
            self._matched_person_ids[face_id] = person_id
            if has_changed or self._should_republish:
                self._match_publisher.publish(
                    match_type(id2=person_id, confidence=confidence, **ids)
                )
