"""Estimates five landmarks by SVR, and frontalizes the face with them.

An `AffineCamera` is a 4 x 2 matrix that projects a point (x, y, 1, depth) of a mean face to the
image. The mean face's unit is the distance between its eyes.
"""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from face_svm_ros.recognition.face_crop import FaceCrop
from face_svm_ros.recognition.quality import is_profile
from face_svm_ros.svm.arrays import Features, Floats
from face_svm_ros.svm.kernel_svm import KernelSvm
from face_svm_ros.svm.model_files import stored_as
from face_svm_ros.vision.features import compute_cell_histograms, mirror_cells
from face_svm_ros.vision.head import Head, compute_cos_sin
from face_svm_ros.vision.landmarks import compute_head_transform, project_mean_landmarks
from face_svm_ros.vision.tile import Pixels, Tile

AffineCamera = Floats

_CELL_SIZE = 6
_NO_MAP: Any = None  # The type stubs of `cv2.remap` reject None for `map2`.
_EYE_DISTANCE = 0.345  # In head heights.
_EYE_HEIGHT = 0.10  # In head heights above the head's center.
_MIRRORED_LANDMARKS = [1, 0, 2, 4, 3]


def _add_depth(x: Floats, y: Floats) -> Floats:
    """Return points of the mean face: a tapering cylinder with a nose and lips."""
    cheeks = -0.5 * np.minimum(abs(x), 1.15) ** 2 * (1 + np.maximum(y - 0.5, 0) ** 2 / 4)
    below_tip = (y - 0.57) / np.where(y < 0.57, 0.45, 0.2)
    nose = 0.35 * np.exp(-((x / 0.25) ** 2) - below_tip**2)
    lips = 0.08 * np.exp(-((x / 0.5) ** 2) - ((y - 1.1) / 0.4) ** 2)
    return np.stack([x, y, np.ones_like(y), cheeks + nose + lips], axis=-1)


def _create_grid(width: int, height: int, eye_distance: float, eye_row: float) -> Floats:
    """Return the point of the mean face that each pixel of a frontalized image shows."""
    x = (np.arange(width) - (width - 1) / 2) / eye_distance
    y = (np.arange(height) - eye_row) / eye_distance
    return _add_depth(*np.meshgrid(x, y)).astype(np.float32)


FRONTAL_GRID = _create_grid(104, 122, eye_distance=44, eye_row=42)
_FEATURE_GRID = _create_grid(74, 86, eye_distance=33, eye_row=28)
_LANDMARKS = _add_depth(np.array([-0.5, 0.5, 0, -0.42, 0.42]), np.array([0, 0, 0.57, 1.15, 1.15]))
_LANDMARKS_INVERSE = np.linalg.pinv(_LANDMARKS)


@dataclass
class Aligner:
    """SVRs that estimate each landmark's offset from where a camera projects it."""

    coarse_regressor: KernelSvm = stored_as("rough")  # Starts from the detector's head.
    fine_regressor: KernelSvm = stored_as("fine")  # Starts from the coarse estimate.
    coarse_output_scale: float = stored_as("rough_unit")  # Eye distances per unit of output.
    fine_output_scale: float = stored_as("fine_unit")

    def __call__(self, face: FaceCrop) -> AffineCamera:
        crop, head = face
        if is_profile(head):  # In profile, the posed mean face is more stable than the SVRs.
            mean_landmarks = np.array(project_mean_landmarks(head))
            points = complex(head.x, head.y) + compute_head_transform(head) * mean_landmarks
            return fit_camera(np.column_stack([points.real, points.imag]))
        camera = initialize_camera(head)
        camera = refine_camera(self.coarse_regressor, self.coarse_output_scale, crop, camera)
        for _ in range(2):  # The second pass nearly removes the dependence on the detector's box.
            camera = refine_camera(self.fine_regressor, self.fine_output_scale, crop, camera)
        return camera


def initialize_camera(head: Head) -> AffineCamera:
    """Return the camera of a flat, frontal face in the ellipse of `head`."""
    cos, sin = compute_cos_sin(head.roll)
    x_axis, y_axis = head.height * np.array([[cos, -sin], [sin, cos]])
    origin = np.array([head.x, head.y]) - _EYE_HEIGHT * y_axis
    return np.array([_EYE_DISTANCE * x_axis, _EYE_DISTANCE * y_axis, origin, (0, 0)])


def fit_camera(landmarks: Floats) -> AffineCamera:
    """`landmarks` are the eyes, nose tip and mouth corners, each pair image-left first."""
    return _LANDMARKS_INVERSE @ landmarks


def project_landmarks(camera: AffineCamera) -> Floats:
    return _LANDMARKS @ camera


def frontalize_face(crop: Tile, camera: AffineCamera, grid: Floats = FRONTAL_GRID) -> Pixels:
    local_camera = camera / crop.step
    local_camera[2] -= (crop.x / crop.step + 0.5, crop.y / crop.step + 0.5)
    positions = cv2.transform(grid, local_camera.T)
    return cv2.remap(crop.pixels, positions, _NO_MAP, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)


def compute_features(crop: Tile, camera: AffineCamera) -> Features:
    """Return two rows: the features of the frontalized face, and of its mirror image."""
    cells = compute_cell_histograms(frontalize_face(crop, camera, _FEATURE_GRID), _CELL_SIZE)
    return np.array([cells.ravel(), mirror_cells(cells).ravel()])


def compute_offsets(camera: AffineCamera, landmarks: Floats) -> Floats:
    """Return the SVRs' targets for `compute_features`, in eye distances."""
    offsets = (landmarks - project_landmarks(camera)) @ np.linalg.inv(camera[:2])
    return np.array([offsets.ravel(), _mirror_offsets(offsets).ravel()])


def refine_camera(
    regressor: KernelSvm, output_scale: float, crop: Tile, camera: AffineCamera
) -> AffineCamera:
    """Apply one regression step, averaged over the face and its mirror image."""
    direct, mirrored = regressor(compute_features(crop, camera)).reshape(2, 5, 2)
    offsets = output_scale / 2 * (direct + _mirror_offsets(mirrored))
    return camera + fit_camera(offsets @ camera[:2])


def _mirror_offsets(offsets: Floats) -> Floats:
    return offsets[_MIRRORED_LANDMARKS] * (-1, 1)
