"""Estimates the metric 3D pose of a face from its box and angles.

A face's frame has its origin between the eyes, x out of the face and z toward the top of the head
(REP-155).
"""

import math

from face_svm_ros.results import Face
from face_svm_ros.vision.camera import PinholeCameraModel
from face_svm_ros.vision.head import Head, compute_cos_sin
from face_svm_ros.vision.transforms import (
    FacePose,
    Quaternion,
    Vector,
    add_vectors,
    multiply_quaternions,
    quaternion_from_euler,
    rotate_vector,
    scale_vector,
)

# The interpupillary distance is 0.354 box heights in the training faces, and about 63 mm in adults.
_FACE_HEIGHT_M = 0.178
# Combines the standard deviation of that ratio (6.5%) with that of the distance in adults (6%).
_DISTANCE_RELATIVE_STDDEV = 0.09
# The eyes' midpoint relative to the box center, in face heights, fitted to the training faces.
_EYE_MIDPOINT_OFFSET: Vector = (0.196, 0.0, 0.142)
_FRONTAL_ORIENTATION: Quaternion = (0.5, 0.5, -0.5, 0.5)


def estimate_face_pose(face: Face, camera: PinholeCameraModel) -> FacePose:
    """Return the pose in the optical frame. If `face.distance` is 0, derive it from the size."""
    angles_deg = face.yaw_deg, face.pitch_deg, face.roll_deg
    head = Head.from_box(face.box, *angles_deg)
    cos, sin = compute_cos_sin(head.roll)
    dx, dy = sin * head.height / 2, cos * head.height / 2
    center_ray, top_ray, chin_ray = camera.compute_rays(
        [(head.x, head.y), (head.x - dx, head.y - dy), (head.x + dx, head.y + dy)]
    )
    distance = _FACE_HEIGHT_M / max(math.dist(top_ray, chin_ray), 1e-4)
    # The face's angles are relative to the line of sight, and not to the optical axis.
    orientation = multiply_quaternions(
        multiply_quaternions(_compute_rotation_to_ray(center_ray), _FRONTAL_ORIENTATION),
        quaternion_from_euler(*map(math.radians, angles_deg)),
    )
    eye_offset = rotate_vector(orientation, scale_vector(_EYE_MIDPOINT_OFFSET, _FACE_HEIGHT_M))
    position = add_vectors(scale_vector(center_ray, distance), eye_offset)
    if face.distance:
        position = scale_vector(position, face.distance / math.hypot(*position))
    distance_stddev = face.distance_stddev or distance * _DISTANCE_RELATIVE_STDDEV
    return FacePose(position, orientation, distance_stddev)


def compute_angle_to_camera(yaw: float, pitch: float) -> float:
    """Return the angle between a head's direction and the line to the camera, all in degrees."""
    return math.degrees(math.acos(compute_cos_sin(yaw)[0] * compute_cos_sin(pitch)[0]))


def _compute_rotation_to_ray(ray: Vector) -> Quaternion:
    """Return the shortest rotation from the optical axis to the unit vector `ray`."""
    x, y, z, w = -ray[1], ray[0], 0.0, 1 + ray[2]
    norm = math.hypot(x, y, z, w)
    return x / norm, y / norm, z, w / norm
