"""Measures in a depth image how far the nose protrudes.

Paper bends along straight lines only. So in one direction, the tip of a printed nose is level with
the points on both sides of it, however the print is tilted, rolled or folded.
"""

import numpy as np

from face_svm_ros.signals.measurement import FaceMeasurement, ViewLimits
from face_svm_ros.signals.parts import NOSE_TIP
from face_svm_ros.stage_data import FrameInfo
from face_svm_ros.vision.depth import DepthImage, convert_to_meters

_LIMITS = ViewLimits(min_height=56, max_yaw=30, max_pitch=30)
_MAX_DISTANCE_M = 1.5  # Farther away, the noise of a depth camera is as large as a nose.
_MAX_RELIEF_M = 0.07  # A larger step is an edge between two objects.
_MIN_VALID_FRACTION = 0.8

# Offsets from the nose tip in head heights: the tip itself, and a circle whose opposite points
# are `_DIRECTION_COUNT` apart. Each is the center of a 3x3 grid of samples.
_DIRECTION_COUNT = 8
_CIRCLE = 0.2 * np.exp(1j * np.pi * np.arange(2 * _DIRECTION_COUNT) / _DIRECTION_COUNT)
_GRID = 0.025 * np.add.outer([-1, 0, 1], [-1j, 0, 1j]).ravel()
_OFFSETS = np.add.outer([0, *_CIRCLE], _GRID)


def measure_relief(
    measurement: FaceMeasurement, depth: DepthImage, frame: FrameInfo
) -> float | None:
    """Return the least protrusion over all directions in meters, or None if it is unreliable."""
    if not _LIMITS.includes_head(measurement.head):
        return None
    points = measurement.landmarks[NOSE_TIP] + measurement.head.height * _OFFSETS
    row_count, column_count = depth.shape
    rows, columns = points.imag * row_count / frame.height, points.real * column_count / frame.width
    if (
        min(rows.min(), columns.min()) < 0
        or rows.max() >= row_count
        or columns.max() >= column_count
    ):
        return None
    samples_m = convert_to_meters(depth[rows.astype(int), columns.astype(int)])
    is_valid = np.isfinite(samples_m) & (samples_m > 0)
    if is_valid.mean() < _MIN_VALID_FRACTION or not is_valid.any(axis=1).all():
        return None
    depths_m = np.where(is_valid, samples_m, 0).sum(axis=1) / is_valid.sum(axis=1)
    if depths_m[0] > _MAX_DISTANCE_M or np.ptp(depths_m) > 2 * _MAX_RELIEF_M:
        return None
    # On a straight line in space, the inverse of the depth is linear in the image position.
    chord_depths_m = 2 / (1 / depths_m[1:]).reshape(2, _DIRECTION_COUNT).sum(axis=0)
    relief_m = float(chord_depths_m.min() - depths_m[0])
    return relief_m if relief_m < _MAX_RELIEF_M else None
