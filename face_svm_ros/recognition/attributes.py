"""The attributes of a face other than its identity: landmarks, distance and `looking`."""

import math
from dataclasses import replace

from face_svm_ros.results import Face, Point
from face_svm_ros.svm.arrays import Floats
from face_svm_ros.vision.camera import PinholeCameraModel
from face_svm_ros.vision.depth import DEPTH_RELATIVE_STDDEV, DepthImage, measure_head_depth
from face_svm_ros.vision.head import Head
from face_svm_ros.vision.landmarks import compute_head_transform, project_mean_landmarks
from face_svm_ros.vision.localization import compute_angle_to_camera, estimate_face_pose

# A measured depth above this multiple of the estimate from the face's size is the background's.
_MAX_DEPTH_RATIO = 3.0
_LOOK_TIME_CONSTANT_S = 0.25
_LOOK_HYSTERESIS_DEG = 10.0


class FaceAttributeFilter:
    """Holds the attributes of one track, or of one face in a still image."""

    def __init__(self) -> None:
        self._landmark_offsets = [0j] * 5
        self._smoothed_angle: float | None = None
        self._is_looking = False

    def set_landmarks(self, head: Head, landmarks: Floats | None) -> None:
        """Store `landmarks` relative to `head`, since the SVRs are too slow for every frame."""
        if landmarks is not None:
            points = (landmarks @ (1, 1j) - complex(head.x, head.y)) / compute_head_transform(head)
            self._landmark_offsets = (points - project_mean_landmarks(head)).tolist()

    def predict_landmarks(self, head: Head) -> tuple[Point, ...]:
        center, transform = complex(head.x, head.y), compute_head_transform(head)
        pairs = zip(project_mean_landmarks(head), self._landmark_offsets, strict=True)
        points = (center + transform * (mean + offset) for mean, offset in pairs)
        return tuple((point.real, point.imag) for point in points)

    def update_looking(self, yaw: float, pitch: float, elapsed_s: float, max_angle: float) -> bool:
        """Return `looking`, with smoothing and hysteresis against head motion during speech."""
        angle = compute_angle_to_camera(yaw, pitch)
        previous = angle if self._smoothed_angle is None else self._smoothed_angle
        self._smoothed_angle = angle + (previous - angle) * math.exp(
            -elapsed_s / _LOOK_TIME_CONSTANT_S
        )
        self._is_looking = (
            self._smoothed_angle <= max_angle + _LOOK_HYSTERESIS_DEG * self._is_looking
        )
        return self._is_looking


def add_distance(
    face: Face, head: Head, camera: PinholeCameraModel, depth: DepthImage | None
) -> Face:
    """Return `face` with its distance: from `depth` where valid, and otherwise from its size."""
    position, _, stddev = estimate_face_pose(face, camera)
    distance = math.hypot(*position)
    # A predicted box may lie on the background or on an occluder.
    if depth is not None and not face.coasting:
        measured_depth = measure_head_depth(head, depth, camera.width, camera.height)
        if measured_depth and measured_depth < _MAX_DEPTH_RATIO * position[2]:
            distance *= measured_depth / position[2]
            stddev = DEPTH_RELATIVE_STDDEV * distance
    return replace(face, distance=distance, distance_stddev=stddev)
