"""Turns the measurements of one track, or of one face in a still image, into its signals."""

from dataclasses import dataclass, replace

from face_svm_ros.face_signals import FaceSignals
from face_svm_ros.signals.blinks import BlinkCounter
from face_svm_ros.signals.gaze import GazeFilter
from face_svm_ros.signals.gestures import GestureDetector
from face_svm_ros.signals.liveness import LinearSvc, LivenessDetector
from face_svm_ros.signals.measurement import FaceMeasurement
from face_svm_ros.signals.relief import measure_relief
from face_svm_ros.signals.speech import SpeechDetector
from face_svm_ros.stage_data import FrameInfo
from face_svm_ros.svm.kernel_svm import KernelSvm
from face_svm_ros.svm.model_files import stored_as
from face_svm_ros.vision.depth import DepthImage

MOTION_MODEL_NAME = "signals_motion"

_MAX_FACE_AGE_S = 0.05  # From 20 Hz up, the face's network can skip frames.


@dataclass
class MotionModel:
    """The SVCs that classify changes over time."""

    speech: KernelSvm = stored_as("speech")
    gestures: KernelSvm = stored_as("gestures")
    live_eyes: LinearSvc = stored_as("live_eyes")
    live_mouth: LinearSvc = stored_as("live_mouth")


def create_frame_signals(
    measurement: FaceMeasurement | None, gaze_filter: GazeFilter, time_s: float = 0.0
) -> FaceSignals:
    """Return the signals that need only one image."""
    if measurement is None:
        return FaceSignals()
    _, landmarks, face, eyes, mouth = measurement
    gaze = gaze_filter.update_gaze(time_s, measurement)
    return FaceSignals(
        landmarks=tuple(zip(landmarks.real.tolist(), landmarks.imag.tolist(), strict=True)),
        gaze_yaw_deg=gaze.yaw_deg,
        gaze_pitch_deg=gaze.pitch_deg,
        eye_contact=gaze.has_contact,
        eyes_open=eyes.outputs["eyes_open"] > 0 if eyes else None,
        smiling=face.outputs["smiling"] + mouth.outputs["smiling"] > 0 if mouth else None,
    )


class TrackSignals:
    def __init__(self, model: MotionModel) -> None:
        self._time_s = 0.0  # The sum of `FrameInfo.elapsed`, since stamps may be invalid.
        self._measurement: FaceMeasurement | None = None
        self._face_time_s = 0.0  # When `_measurement.face` was estimated.
        self._gaze_filter = GazeFilter()
        self._blink_counter = BlinkCounter()
        self._speech_detector = SpeechDetector(model.speech)
        self._gesture_detector = GestureDetector(model.gestures)
        self._liveness = LivenessDetector(model.live_eyes, model.live_mouth)

    def get_recent_measurement(self, frame: FrameInfo) -> FaceMeasurement | None:
        """Return the last measurement, if its estimate of the whole face is new enough to reuse."""
        age_s = self._time_s + frame.elapsed - self._face_time_s
        return self._measurement if age_s < _MAX_FACE_AGE_S else None

    def update_signals(
        self, frame: FrameInfo, measurement: FaceMeasurement | None, depth: DepthImage | None
    ) -> FaceSignals:
        self._time_s = time_s = self._time_s + frame.elapsed
        if measurement and not self._liveness.is_live:
            relief_m = None if depth is None else measure_relief(measurement, depth, frame)
            self._liveness.add_measurement(time_s, frame.elapsed, measurement, relief_m)
        face, eyes, mouth = measurement[2:] if measurement else (None, None, None)
        if self._measurement and face is self._measurement.face:
            face = None  # A repeated direction would look like a pause in a gesture.
        else:
            self._face_time_s = time_s
        self._measurement = measurement
        return replace(
            create_frame_signals(measurement, self._gaze_filter, time_s),
            blink_count=self._blink_counter.update_count(time_s, eyes),
            speaking=self._speech_detector.update_speaking(time_s, mouth),
            gesture=self._gesture_detector.update_gesture(time_s, face),
            live=self._liveness.is_live,
        )
