"""Trains the SVCs that classify changes over time, on the measurement model's own outputs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from face_svm_ros.pipeline import FaceDetector
from face_svm_ros.signals.liveness import EYE_CHANGES, LIP_CHANGES
from face_svm_ros.signals.measurement import MeasurementModel
from face_svm_ros.signals.track_signals import MotionModel
from face_svm_ros.training.signals.dataset import TrainingFace
from face_svm_ros.training.signals.gestures import train_gesture_svcs
from face_svm_ros.training.signals.liveness import train_liveness_svc
from face_svm_ros.training.signals.recordings import (
    Recorder,
    Recording,
    SpeechVideo,
    track_largest_face,
)
from face_svm_ros.training.signals.speech import train_speech_svc

_PRINT_COUNT, _MOVING_EYES_COUNT = 300, 100
_MIN_STAGED_COUNT = 6


class Recordings(NamedTuple):
    videos: list[Recording]
    prints: list[Recording]
    moving_eyes: list[Recording]


def create_recordings(
    videos: Sequence[SpeechVideo],
    faces: Sequence[TrainingFace],
    detector: FaceDetector,
    model: MeasurementModel,
    effort: float,
    rng: np.random.Generator,
) -> Recordings:
    recorder = Recorder(model, rng)

    def sample_faces(candidates: Sequence[TrainingFace], count: int) -> list[TrainingFace]:
        count = max(round(count * effort), _MIN_STAGED_COUNT)
        return (
            [candidates[i] for i in rng.integers(len(candidates), size=count).tolist()]
            if candidates
            else []
        )

    with_pupils = [f for f in faces if f.flags["eyes_open"] > 0 and np.isfinite(f.landmarks).all()]
    return Recordings(
        [
            recorder.record_person(track_largest_face(video.path, detector), video.intervals_s)
            for video in tqdm(videos, desc="signals: videos", disable=None)
        ],
        [recorder.record_print(sample.face) for sample in sample_faces(faces, _PRINT_COUNT)],
        list(map(recorder.record_moving_eyes, sample_faces(with_pupils, _MOVING_EYES_COUNT))),
    )


def train_motion_model(
    recordings: Recordings, effort: float, rng: np.random.Generator
) -> MotionModel:
    videos, prints, moving_eyes = recordings
    return MotionModel(
        speech=train_speech_svc(videos, prints, effort, rng),
        gestures=train_gesture_svcs(effort, rng),
        live_eyes=train_liveness_svc(videos + moving_eyes, prints, "eyes", EYE_CHANGES),
        live_mouth=train_liveness_svc(videos, prints, "mouth", LIP_CHANGES),
    )
