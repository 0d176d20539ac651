"""A classified candidate, which is the tracker's measurement, and comparisons between two."""

from collections.abc import Iterable
from typing import NamedTuple

import cv2

from face_svm_ros.svm.arrays import Features
from face_svm_ros.vision.head import Head
from face_svm_ros.vision.spatial_index import SpatialIndex
from face_svm_ros.vision.tile import Pixels, Tile


class Observation(NamedTuple):
    head: Head
    logit: float  # The log odds that it is a face.
    patch: Pixels
    features: Features  # The classifier's input, reused as an appearance descriptor.
    track_id: int  # The track whose region it was found in, or `NO_TRACK`.
    crop: Tile | None


def suppress_duplicates(observations: Iterable[Observation]) -> list[Observation]:
    """Apply non-maximum suppression with `Head.overlaps_mostly`. The result is sorted by logit."""
    kept: list[Observation] = []
    index: SpatialIndex[Observation] = SpatialIndex()
    for observation in sorted(observations, key=lambda observation: -observation.logit):
        head = observation.head
        if not any(other.head.overlaps_mostly(head) for other in index.query_overlapping(head)):
            kept.append(observation)
            index.add(observation)
    return kept


def compute_feature_distance(first: Features, second: Features) -> float:
    """Return the mean absolute difference of two feature vectors."""
    return cv2.norm(first, second, cv2.NORM_L1) / len(second)


def compute_patch_correlation(first: Observation, second: Observation) -> float:
    """Return the normalized cross-correlation of the patches' centers, undoing any mirroring."""
    center = slice(len(first.patch) // 5, -len(first.patch) // 5)
    first_center, second_center = first.patch[center, center], second.patch[center, center]
    if (first.head.local_yaw < 0) != (second.head.local_yaw < 0):
        second_center = cv2.flip(second_center, 1)
    return float(cv2.matchTemplate(first_center, second_center, cv2.TM_CCOEFF_NORMED)[0, 0])
