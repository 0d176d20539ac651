"""Measures a face's depth in a depth image that is registered to the color image."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from face_svm_ros.errors import InputError
from face_svm_ros.vision.head import Head

DepthImage = NDArray[Any]
"""Rows x columns of uint16 millimeters or float meters (REP-118). Invalid pixels are 0 or NaN."""

MAX_DEPTH_SKEW_S = 0.05
"""The maximum time between an image and its depth image. Beyond it, the face may have moved."""

DEPTH_SKEW_ERROR = f"no depth image is stamped within {MAX_DEPTH_SKEW_S:g} s of a camera image"
DEPTH_FALLBACK_NOTE = "Distances are estimated from face size"

DEPTH_RELATIVE_STDDEV = 0.02
"""The standard deviation of a distance from a depth image, as a fraction of that distance."""

_SAMPLE_RADIUS = 0.22  # In head heights: covers the cheeks, nose and eyes, and no background.
_SAMPLES_PER_SIDE = 12
_MIN_VALID_FRACTION = 0.3
_MAX_MEDIAN_DEVIATION_M = 0.12  # The median absolute deviation of samples on a single face.


def validate_depth(depth: DepthImage) -> None:
    is_image = isinstance(depth, np.ndarray) and depth.ndim == 2 and depth.size
    if not (is_image and (depth.dtype.kind, depth.itemsize) in (("u", 2), ("f", 4), ("f", 8))):
        raise InputError("depth must be rows x columns, of uint16 millimeters or float meters")


def convert_to_meters(depth: DepthImage) -> NDArray[Any]:
    return depth * (0.001 if depth.dtype.kind == "u" else 1.0)


def measure_head_depth(head: Head, depth: DepthImage, width: int, height: int) -> float | None:
    """Return the depth along the optical axis in meters, or None if it is unreliable.

    `width` and `height` are the size of the image that `head` refers to.
    """
    offsets = np.linspace(-_SAMPLE_RADIUS, _SAMPLE_RADIUS, _SAMPLES_PER_SIDE) * head.height
    rows, columns = depth.shape
    ys, xs = (head.y + offsets) * rows / height, (head.x + offsets) * columns / width
    ys, xs = ys[(ys >= 0) & (ys < rows)].astype(int), xs[(xs >= 0) & (xs < columns)].astype(int)
    samples_m = convert_to_meters(depth[np.ix_(ys, xs)])
    samples_m = samples_m[np.isfinite(samples_m) & (samples_m > 0)]
    if samples_m.size < _MIN_VALID_FRACTION * _SAMPLES_PER_SIDE**2:
        return None
    median_m = float(np.median(samples_m))
    return median_m if np.median(abs(samples_m - median_m)) < _MAX_MEDIAN_DEVIATION_M else None
