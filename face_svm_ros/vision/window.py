"""An SVM's input window: the square patch around a head, and the features computed from it."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from face_svm_ros.svm.arrays import Features
from face_svm_ros.svm.model_files import stored_as
from face_svm_ros.vision.features import (
    compute_cell_histograms,
    compute_intensity_features,
    compute_sobel_features,
    compute_two_scale_histograms,
)
from face_svm_ros.vision.head import Head
from face_svm_ros.vision.tile import Pixels, Tile

MEAN_ASPECT_RATIO = 0.78
"""The mean face width divided by face height."""

_PIXEL_FEATURE_EXTRACTORS = {
    "sobel": compute_sobel_features,
    "brightness": compute_intensity_features,
}


@dataclass(frozen=True)
class Window:
    size: int = stored_as("size")  # The side, in patch pixels.
    span: float = stored_as("span")  # The side, in head heights.
    feature_type: str = stored_as("features", default="gradients")  # Or "sobel" or "brightness".
    cell_size: int = stored_as("cell", default=4)  # In pixels; only for "gradients".
    # The side of the central square that is divided into those cells; 0 for the whole window.
    center_size: int = stored_as("middle", default=0)

    def __post_init__(self) -> None:
        is_known_type = self.feature_type in {"gradients", *_PIXEL_FEATURE_EXTRACTORS}
        if not (is_known_type and 0 <= self.center_size < self.size < 512):
            raise ValueError(f"invalid feature_type, center_size or size in {self}")

    def extract_patch(self, tile: Tile, head: Head) -> Pixels:
        """Return the patch, mirrored if `local_yaw` < 0 so that one model serves both sides."""
        return tile.extract_patch(head, self.size, self.span, mirrored=head.local_yaw < 0)

    def resize_patch(self, patch: Pixels) -> Pixels:
        """Resize a patch that covers this window's `span` to its `size`."""
        return cv2.resize(patch, (self.size, self.size), interpolation=cv2.INTER_AREA)

    def compute_features(self, patches: Sequence[Pixels]) -> Features:
        """Return one row of features for each patch."""
        if not len(patches):
            return np.empty((0, 0), np.uint8)
        if extractor := _PIXEL_FEATURE_EXTRACTORS.get(self.feature_type):
            return np.array([extractor(patch) for patch in patches])
        if self.center_size:
            return compute_two_scale_histograms(np.array(patches), self.cell_size, self.center_size)
        return compute_cell_histograms(np.array(patches), self.cell_size).reshape(len(patches), -1)
