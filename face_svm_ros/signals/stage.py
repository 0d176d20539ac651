"""The signals stage: estimates the social signals of each detected face.

`measurement.py` runs the SVMs of one image, and `track_signals.py` follows their outputs in time.
"""

from face_svm_ros.face_signals import FaceSignals
from face_svm_ros.signals.gaze import GazeFilter
from face_svm_ros.signals.measurement import MODEL_NAME, FaceMeasurement, MeasurementModel
from face_svm_ros.signals.track_signals import (
    MOTION_MODEL_NAME,
    MotionModel,
    TrackSignals,
    create_frame_signals,
)
from face_svm_ros.stage_data import Detection, Detections
from face_svm_ros.svm.model_files import find_model_path, load_model
from face_svm_ros.svm.settings import ModelSettings
from face_svm_ros.vision.depth import DepthImage


class SignalsStage:
    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self.model = load_model(MeasurementModel, find_model_path(settings.models, MODEL_NAME))
        motion_model_path = find_model_path(settings.models, MOTION_MODEL_NAME)
        self._motion_model = load_model(MotionModel, motion_model_path)
        self._tracks: dict[int, TrackSignals] = {}

    def process(self, detections: Detections, depth: DepthImage | None = None) -> list[FaceSignals]:
        """Return the signals of each of `detections.detections`, in their order.

        `depth` is registered to the image. A still image does not affect the stream's state.
        """
        frame, faces = detections.frame, detections.detections
        if frame.is_still_image:
            return [create_frame_signals(self._measure_face(face), GazeFilter()) for face in faces]
        previous_tracks = {} if frame.reset else self._tracks
        self._tracks, results = {}, []
        for face in faces:
            track = previous_tracks.get(face.track_id) or TrackSignals(self._motion_model)
            self._tracks[face.track_id] = track
            measurement = self._measure_face(face, track.get_recent_measurement(frame))
            results.append(track.update_signals(frame, measurement, depth))
        return results

    def _measure_face(
        self, face: Detection, recent: FaceMeasurement | None = None
    ) -> FaceMeasurement | None:
        return self.model.measure_face(face.crop, face.head, recent) if face.crop else None
