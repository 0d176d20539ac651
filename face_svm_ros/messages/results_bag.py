"""Writing of offline results to a bag, on the topics that the nodes publish."""

import logging
from collections.abc import Sequence
from pathlib import Path

from face_svm_ros.face_signals import FaceSignals
from face_svm_ros.media.bag_reader import ANNOTATED_TOPIC
from face_svm_ros.media.bag_types import get_typestore, make_header
from face_svm_ros.media.bag_writer import BagWriter, create_image_message
from face_svm_ros.media.frames import Frame
from face_svm_ros.messages.faces import event_to_message, faces_to_message
from face_svm_ros.messages.markers import create_marker_array, create_pose_array
from face_svm_ros.messages.signals import signals_to_message
from face_svm_ros.results import Event, Face
from face_svm_ros.vision.camera import PinholeCameraModel
from face_svm_ros.vision.camera_info import CameraInfoCache
from face_svm_ros.vision.settings import LocalizationSettings
from face_svm_ros.vision.tile import Pixels

logger = logging.getLogger(__name__)

_JPEG_QUALITY = 85


class ResultsBagWriter(BagWriter):
    def __init__(self, path: Path, settings: LocalizationSettings) -> None:
        super().__init__(path)
        self._settings, self._camera_info_cache = settings, CameraInfoCache()
        self._has_warned_uncalibrated = False

    def write_frame(
        self,
        frame: Frame,
        faces: list[Face],
        events: Sequence[Event],
        annotated_image: Pixels | None,
        signals: Sequence[FaceSignals] | None = None,
    ) -> None:
        header, types = make_header(frame.stamp_ns, frame.frame_id), get_typestore().types
        face_array = faces_to_message(faces, header, self._update_camera_model(frame), types)
        messages = {
            "/faces": face_array,
            "/face_poses": create_pose_array(face_array, types),
            "/face_markers": create_marker_array(face_array, types),
        }
        if signals is not None:
            track_ids = (face.track_id for face in face_array.faces)
            messages["/face_signals"] = signals_to_message(track_ids, signals, header, types)
        if annotated_image is not None:
            image_message = create_image_message(annotated_image, header, _JPEG_QUALITY)
            messages[f"/{ANNOTATED_TOPIC}/compressed"] = image_message
        for topic, message in messages.items():
            self.write_message(topic, frame.recorded_ns, message)
        for event in events:
            self.write_message("/events", frame.recorded_ns, event_to_message(event, header, types))

    def _update_camera_model(self, frame: Frame) -> PinholeCameraModel:
        cache = self._camera_info_cache
        cache.update(frame.camera_info, self._settings)
        if not cache.is_calibrated and not self._has_warned_uncalibrated:
            self._has_warned_uncalibrated = True
            logger.warning(
                "positions assume a field of view of %g degrees: %s",
                self._settings.field_of_view,
                cache.error_message or "there is no calibrated camera_info",
            )
        return cache.get_camera_model(frame.image.shape[1], frame.image.shape[0], self._settings)
