"""Extension of detections in time, to the frames in which the detector misses the face.

The same step runs forward and backward in time.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from face_svm_ros.anonymization.search import CONFIDENT_SCORE, SAME_FACE_IOU
from face_svm_ros.stage_data import Detection
from face_svm_ros.vision.head import Head
from face_svm_ros.vision.spatial_index import SpatialIndex
from face_svm_ros.vision.tile import Pixels, Tile

_MIN_LIFETIME_S, _MAX_LIFETIME_S = 0.1, 1.0
_GROWTH_PER_S = 0.4  # Of the head's size, for the error of the optical flow.
_SUPPORT_IOU = 0.3
_MAX_FLOW_IMAGE_SIDE = 640
_FLOW_GRID = np.mgrid[-0.3:0.3:4j, -0.3:0.3:4j].reshape(2, -1).T  # In head heights.


class Extension(NamedTuple):
    """A detection of one frame, propagated to another."""

    detection: Detection
    head: Head  # Displaced by the optical flow.
    age_s: float = 0.0

    @property
    def remaining_s(self) -> float:
        return _compute_lifetime(self.detection) - self.age_s

    def list_heads(self) -> tuple[Head, Head]:
        """The detected position is included, because the flow may follow an occluder."""
        scale, head = 1 + _GROWTH_PER_S * self.age_s, self.head
        grown = head._replace(height=scale * head.height, width=scale * head.width)
        return self.detection.head, grown


class SearchedFrame:
    def __init__(self, image: Pixels, candidates: list[Detection], min_score: float) -> None:
        height, width = image.shape[:2]
        step = max(max(height, width) / _MAX_FLOW_IMAGE_SIDE, 1.0)
        self.flow_image = Tile.from_image(image, (0, 0, width, height), step)
        self.candidates = candidates
        self.faces = [face for face in candidates if face.score >= min_score]
        self._candidate_index, self._face_index = SpatialIndex(candidates), SpatialIndex(self.faces)

    def start_extensions(self) -> list[Extension]:
        return [Extension(face, face.head) for face in self.faces]

    def supersedes_extension(self, extension: Extension) -> bool:
        """Return whether the same face is detected here, with at least as long a lifetime."""
        faces = _find_overlapping(self._face_index, extension, SAME_FACE_IOU)
        return any(_compute_lifetime(face) >= extension.remaining_s for face in faces)

    def supports_extension(self, extension: Extension) -> bool:
        """Return whether a confident face still has a candidate of any score, as when occluded."""
        is_confident = extension.detection.score >= CONFIDENT_SCORE
        return is_confident and bool(
            _find_overlapping(self._candidate_index, extension, _SUPPORT_IOU)
        )


def advance_extensions(
    extensions: Sequence[Extension], source: SearchedFrame, target: SearchedFrame, elapsed_s: float
) -> list[Extension]:
    """Propagate `extensions` to an adjacent frame. Some may have no `remaining_s` there."""
    extensions = [
        extension
        for extension in extensions
        if extension.remaining_s > 0 and not target.supersedes_extension(extension)
    ]
    heads = [extension.head for extension in extensions]
    advanced = []
    for extension, head in zip(extensions, _apply_flow(heads, source, target), strict=True):
        extension = extension._replace(head=head)
        if not target.supersedes_extension(extension):
            age_increment_s = 0.0 if target.supports_extension(extension) else elapsed_s
            advanced.append(extension._replace(age_s=extension.age_s + age_increment_s))
    return advanced


def _compute_lifetime(face: Detection) -> float:
    """It is short for a low score, because most such detections are background."""
    return max(_MAX_LIFETIME_S * min(face.score / CONFIDENT_SCORE, 1), _MIN_LIFETIME_S)


def _find_overlapping(
    index: SpatialIndex[Detection], extension: Extension, min_iou: float
) -> list[Detection]:
    return [
        face
        for head in (extension.head, extension.detection.head)
        for face in index.query_overlapping(head)
        if face.head.compute_iou(head) > min_iou
    ]


def _apply_flow(heads: list[Head], source: SearchedFrame, target: SearchedFrame) -> list[Head]:
    """Translate each head by the median Lucas-Kanade flow of a grid of points on it."""
    if not heads:
        return []
    step, images = source.flow_image.step, (source.flow_image.pixels, target.flow_image.pixels)
    grids = np.array([head[:2] + head.height * _FLOW_GRID for head in heads]) / step
    points = grids.reshape(-1, 2).astype(np.float32)
    moved, status, _ = cv2.calcOpticalFlowPyrLK(*images, points, points.copy(), winSize=(15, 15))
    shifts = (step * (moved - points)).reshape(grids.shape)
    is_valid = status.reshape(len(heads), -1).astype(bool)
    return [
        head.translate(*np.median(shift[valid], axis=0).tolist()) if valid.any() else head
        for head, shift, valid in zip(heads, shifts, is_valid, strict=True)
    ]
