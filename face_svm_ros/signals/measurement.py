"""Measures one face in one image: first the whole face, and then its eyes and mouth."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from face_svm_ros.signals.parts import EYES, FACE, MOUTH, Part, PartEstimate, PartModel, Points
from face_svm_ros.svm.model_files import stored_as
from face_svm_ros.vision.head import Head
from face_svm_ros.vision.landmarks import compute_head_transform
from face_svm_ros.vision.tile import Tile

MODEL_NAME = "signals"

_MAX_REUSE_MOTION = 0.01  # Head heights.


class ViewLimits(NamedTuple):
    min_height: float  # Pixels.
    max_yaw: float  # Degrees, of `Head.local_yaw`.
    max_pitch: float  # Degrees, of `Head.local_pitch`.

    def includes_head(self, head: Head) -> bool:
        is_frontal = abs(head.local_yaw) <= self.max_yaw and abs(head.local_pitch) <= self.max_pitch
        return is_frontal and head.height >= self.min_height


FACE_LIMITS = ViewLimits(min_height=40, max_yaw=58, max_pitch=42)
MOUTH_LIMITS = ViewLimits(min_height=48, max_yaw=50, max_pitch=38)
EYES_LIMITS = ViewLimits(min_height=56, max_yaw=45, max_pitch=35)
GAZE_LIMITS = ViewLimits(min_height=72, max_yaw=45, max_pitch=35)


class FaceMeasurement(NamedTuple):
    head: Head
    landmarks: Points  # In image pixels.
    face: PartEstimate
    eyes: PartEstimate | None  # None if too small, turned, blurred or covered.
    mouth: PartEstimate | None


@dataclass
class MeasurementModel:
    face: PartModel = stored_as("face")
    eyes: PartModel = stored_as("eyes")
    mouth: PartModel = stored_as("mouth")

    def __post_init__(self) -> None:
        for model, part in (self.face, FACE), (self.eyes, EYES), (self.mouth, MOUTH):
            model.load_network(part)

    def measure_face(
        self, crop: Tile, head: Head, recent: FaceMeasurement | None = None
    ) -> FaceMeasurement | None:
        """Return None if the face is too small, turned or blurred for landmarks.

        If the head has hardly moved since `recent`, only the eyes and the mouth are measured again.
        """
        if not FACE_LIMITS.includes_head(head):
            return None
        if recent and math.dist(head[:3], recent.head[:3]) < _MAX_REUSE_MOTION * head.height:
            face, landmarks = recent.face, recent.landmarks.copy()
        else:
            face = self.face.estimate_part(FACE, FACE.extract_patch(crop, head))
            landmarks = _transform_to_image(face.landmarks, head)
        if face.outputs["clear"] < 0:
            return None

        def refine_part(model: PartModel, part: Part, limits: ViewLimits) -> PartEstimate | None:
            if not limits.includes_head(head):
                return None
            window = part.locate_window(head, landmarks)
            estimate = model.estimate_part(part, part.extract_patch(crop, window))
            if estimate.outputs["clear"] < 0:
                return None
            landmarks[part.landmark_indices] = _transform_to_image(estimate.landmarks, window)
            return estimate

        eyes = refine_part(self.eyes, EYES, EYES_LIMITS)
        mouth = refine_part(self.mouth, MOUTH, MOUTH_LIMITS)
        return FaceMeasurement(head, landmarks, face, eyes, mouth)


def _transform_to_image(points: Points, window: Head) -> Points:
    return complex(window.x, window.y) + compute_head_transform(window) * points
