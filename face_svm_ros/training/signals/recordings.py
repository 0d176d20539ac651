"""Measures the signals stage's time series on videos of speech, and on staged photographs."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from face_svm_ros.errors import InputError
from face_svm_ros.media.sources import open_source
from face_svm_ros.media.tables import read_table
from face_svm_ros.pipeline import FaceDetector
from face_svm_ros.recognition.face_crop import FaceCrop
from face_svm_ros.signals.measurement import EYES_LIMITS, FaceMeasurement, MeasurementModel
from face_svm_ros.svm.arrays import Floats
from face_svm_ros.training.recognition.degradation import CameraDegradation
from face_svm_ros.training.signals.dataset import TrainingFace
from face_svm_ros.training.signals.staging import HandheldMotion, move_irises
from face_svm_ros.vision.head import Head
from face_svm_ros.vision.tile import MAX_CROP_FACE_HEIGHT

_STAGED_RATE_HZ = 15.0
# A print that passes once stays live, so its threshold is set on long recordings.
_PRINT_DURATION_S, _MOVING_EYES_DURATION_S = 8.0, 2.0
_UNDEGRADED_PROBABILITY = 0.3  # Some cameras remove nearly all noise.
_RENDERED_RADIUS = 0.7  # Head heights.
_MAX_LIVE_MOTION_STRENGTH = 0.4
_HEAD_NOISE = 0.01, 0.01, 0.01, 0.01, 0.7  # The tracker's: head heights, and degrees of roll.
_FIXATION_TIME_S, _IRIS_SHIFT_RANGE = 0.5, (0.04, 0.12)


class SpeechVideo(NamedTuple):
    path: Path
    intervals_s: list[tuple[float, float]]  # Of speech, from the first frame. The rest is silence.


class Recording(NamedTuple):
    times_s: Floats
    measurements: list[FaceMeasurement]
    speech_intervals_s: Sequence[tuple[float, float]] = ()


def read_speech_table(path: Path, video_directory: Path | None) -> list[SpeechVideo]:
    table = read_table(path, ("video", "start", "end"))
    video_paths = table.resolve_paths("video", video_directory)
    if not video_paths:
        raise InputError(f"{path} has no rows; it needs at least one interval of speech")
    intervals_by_path = defaultdict(list)
    for row, (start_s, end_s) in enumerate(table.get_numbers("start", "end").tolist()):
        if not 0 <= start_s < end_s:
            message = f"start and end must be seconds with 0 <= start < end, got {start_s}, {end_s}"
            raise table.create_error(row, message)
        if not video_paths[row].exists():
            raise table.create_error(row, f"{video_paths[row]} does not exist")
        intervals_by_path[video_paths[row]].append((start_s, end_s))
    return [SpeechVideo(*item) for item in intervals_by_path.items()]


def track_largest_face(path: Path, detector: FaceDetector) -> dict[float, FaceCrop]:
    """Return the largest face of each frame, by seconds from the first frame."""
    detector.reset()
    faces, first_stamp = {}, None
    for frame in open_source(path):
        first_stamp = frame.stamp if first_stamp is None else first_stamp
        detections = detector.track_faces(frame.image, frame.stamp).detections
        largest = max(detections, key=lambda detection: detection.head.height, default=None)
        if largest and largest.crop:
            faces[frame.stamp - first_stamp] = FaceCrop(largest.crop, largest.head).detach()
    return faces


def _list_staged_times(duration_s: float) -> list[float]:
    return np.arange(0, duration_s, 1 / _STAGED_RATE_HZ).tolist()


class Recorder:
    """Measures faces after a random motion, through a random camera."""

    def __init__(self, model: MeasurementModel, rng: np.random.Generator) -> None:
        self._model, self._rng = model, rng

    def record_person(
        self, faces: dict[float, FaceCrop], speech_intervals_s: Sequence[tuple[float, float]] = ()
    ) -> Recording:
        strength = _MAX_LIVE_MOTION_STRENGTH * self._rng.random() ** 2
        return self._record_faces(faces, strength)._replace(speech_intervals_s=speech_intervals_s)

    def record_print(self, face: FaceCrop) -> Recording:
        faces = dict.fromkeys(_list_staged_times(_PRINT_DURATION_S), face)
        return self._record_faces(faces, self._rng.uniform(0.2, 1.2))

    def record_moving_eyes(self, sample: TrainingFace) -> Recording:
        crop, head = sample.face
        shift = self._rng.uniform(*_IRIS_SHIFT_RANGE)
        crops = [move_irises(crop, sample.landmarks, sign * shift) for sign in (-1, 1)]
        return self.record_person(
            {
                time_s: FaceCrop(crops[int(time_s / _FIXATION_TIME_S) % 2], head)
                for time_s in _list_staged_times(_MOVING_EYES_DURATION_S)
            }
        )

    def _record_faces(self, faces: dict[float, FaceCrop], motion_strength: float) -> Recording:
        rng = self._rng
        motion = HandheldMotion.sample(rng, motion_strength)
        height = min(rng.uniform(EYES_LIMITS.min_height, 130), MAX_CROP_FACE_HEIGHT)
        camera = CameraDegradation.sample(rng)._replace(face_height=2 * height)
        camera = camera._replace(noise_sigma=max(camera.noise_sigma, 1.0))
        is_degraded = rng.random() > _UNDEGRADED_PROBABILITY
        measurements = {}
        for time_s, face in faces.items():
            rendered = motion.render_face(face, time_s, height, _RENDERED_RADIUS)
            crop, head = camera.apply(rendered, rng) if is_degraded else rendered
            noise = rng.normal(0, _HEAD_NOISE) * (*[height] * 4, 1)
            head = Head._make([*(noise + head[:5]).tolist(), *head[5:]])
            if measurement := self._model.measure_face(crop, head):
                measurements[time_s] = measurement
        return Recording(np.array([*measurements]), [*measurements.values()])
