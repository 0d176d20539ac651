"""Vectors, quaternions and poses as plain tuples.

SciPy's `Rotation` has the same operations, but costs more per call than tracking a face does.
"""

import math
from typing import Any, NamedTuple

import cv2
import numpy as np

Vector = tuple[float, float, float]
Quaternion = tuple[float, float, float, float]
"""x, y, z, w."""


class FacePose(NamedTuple):
    """The pose of a face's frame in a camera's frame."""

    position: Vector  # Meters.
    orientation: Quaternion
    distance_stddev: float  # Meters.


def quaternion_from_euler(yaw: float, pitch: float, roll: float = 0.0) -> Quaternion:
    """Convert intrinsic rotations about z, y and x, in radians."""
    about_z = (0.0, 0.0, math.sin(yaw / 2), math.cos(yaw / 2))
    about_y = (0.0, math.sin(pitch / 2), 0.0, math.cos(pitch / 2))
    about_x = (math.sin(roll / 2), 0.0, 0.0, math.cos(roll / 2))
    return multiply_quaternions(multiply_quaternions(about_z, about_y), about_x)


def invert_rotation_matrix(values: Any) -> Quaternion:
    """Return the inverse of the rotation matrix with these nine `values`, as a quaternion.

    All zeros count as the identity: camera drivers without a rectification matrix send those.
    """
    inverse = np.reshape(values if any(values) else np.eye(3), (3, 3)).T * 1.0
    rotation_vector = cv2.Rodrigues(inverse)[0]
    angle = float(np.linalg.norm(rotation_vector))
    x, y, z = (rotation_vector.ravel() * math.sin(angle / 2) / (angle or 1)).tolist()
    return x, y, z, math.cos(angle / 2)


def multiply_quaternions(first: Quaternion, second: Quaternion) -> Quaternion:
    (a, b, c, d), (x, y, z, w) = first, second
    return (
        d * x + a * w + b * z - c * y,
        d * y - a * z + b * w + c * x,
        d * z + a * y - b * x + c * w,
        d * w - a * x - b * y - c * z,
    )


def rotate_vector(rotation: Quaternion, vector: Vector) -> Vector:
    x, y, z, w = rotation
    return multiply_quaternions(multiply_quaternions(rotation, (*vector, 0.0)), (-x, -y, -z, w))[:3]


def add_vectors(first: Vector, second: Vector) -> Vector:
    return first[0] + second[0], first[1] + second[1], first[2] + second[2]


def scale_vector(vector: Vector, factor: float) -> Vector:
    return vector[0] * factor, vector[1] * factor, vector[2] * factor
