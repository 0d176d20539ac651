"""Derives this package's landmarks, pose, gaze and smile from MediaPipe's meshes.

Each function takes an array of faces x 478 points x (x, y, depth). Other points are complex.
"""

from typing import NamedTuple

import numpy as np
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from face_svm_ros.signals.parts import Points
from face_svm_ros.svm.arrays import Floats

PUPILS = [468, 473]
_EYE_CORNERS = [33, 133, 362, 263]
_IMAGE_LEFT, _IMAGE_RIGHT = [33, 133, 127, 234, 116, 67], [263, 362, 356, 454, 345, 297]
_FOREHEAD, _NOSE_BASE = [10, 109, 338], [2, 98, 327]
_UPPER_LIDS, _LOWER_LIDS = [160, 158, 385, 387], [144, 153, 380, 373]
_INNER_LIPS = [13, 14]
_SKIN = np.s_[:, :468]  # Without the irises.

_EYE_DISTANCE = 0.345  # In head heights.
_HEAD_CENTER = 0.143, 0.192  # In head heights below and behind the eyes.
_EYEBALL_RADIUS = 0.15  # The mesh's pupil offset per radian of gaze, in eye distances.
_CONTACT_SIGMA = 0.065  # Of the mesh's gaze for people who look into the lens, in radians.


class MeshPoses(NamedTuple):
    origins: Floats  # The mean of the eye corners.
    eye_distances: Floats  # In three dimensions.
    axes: Floats  # Faces x (image right, down, back of the head) x 3.

    @classmethod
    def from_meshes(cls, meshes: Floats) -> "MeshPoses":
        def compute_axis(starts: list[int], ends: list[int]) -> Floats:
            vectors = (meshes[:, ends] - meshes[:, starts]).mean(axis=1)
            return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

        right = compute_axis(_IMAGE_LEFT, _IMAGE_RIGHT)
        back = np.cross(right, compute_axis(_FOREHEAD, _NOSE_BASE))
        back /= np.linalg.norm(back, axis=1, keepdims=True)
        corners = meshes[:, _EYE_CORNERS]
        eye_distances = np.linalg.norm((corners[:, 2:] - corners[:, :2]).mean(axis=1), axis=1)
        axes = np.stack([right, np.cross(back, right), back], axis=1)
        return cls(corners.mean(axis=1), eye_distances, axes)

    def get_transforms(self) -> Points:
        """Return the factors from level axes in eye distances to image pixels."""
        right = convert_to_complex(self.axes[:, 0])
        return self.eye_distances * right / abs(right)

    def get_directions(self) -> Points:
        return -convert_to_complex(self.axes[:, 2])

    def compute_boxes(self) -> Floats:
        """Return the approximate x, y, w and h of each head."""
        heights = self.eye_distances[:, None] / _EYE_DISTANCE
        centers = self.origins + heights * (_HEAD_CENTER @ self.axes[:, 1:])
        sizes = heights * (0.78, 1)
        return np.hstack([centers[:, :2] - sizes / 2, sizes])


def convert_to_complex(points: Floats) -> Points:
    return points[..., 0] + 1j * points[..., 1]


def convert_to_angles(directions: Points) -> Floats:
    """Return rows of yaw and pitch in degrees."""
    pitch = np.arcsin(directions.imag.clip(-1, 1))
    return np.degrees([np.arcsin((directions.real / np.cos(pitch)).clip(-1, 1)), pitch]).T


def normalize_points(points: Points, meshes: Floats) -> Points:
    """Remove each mesh's position, size and roll from its row of `points`."""
    poses = MeshPoses.from_meshes(meshes)
    return (points - convert_to_complex(poses.origins)[:, None]) / poses.get_transforms()[:, None]


def compute_shapes(meshes: Floats) -> Points:
    return normalize_points(convert_to_complex(meshes.astype(float)), meshes)


def compute_eye_apertures(meshes: Floats) -> Floats:
    """In head heights."""
    shapes = compute_shapes(meshes)
    return _EYE_DISTANCE * (shapes[:, _LOWER_LIDS] - shapes[:, _UPPER_LIDS]).imag.mean(axis=1)


def compute_lip_apertures(meshes: Floats) -> Floats:
    """In head heights."""
    return _EYE_DISTANCE * np.diff(compute_shapes(meshes)[:, _INNER_LIPS].imag)[:, 0]


def _flatten_skin(meshes: Floats) -> Floats:
    return np.ascontiguousarray(compute_shapes(meshes)[_SKIN]).view(float)


class LandmarkMapping:
    """Each of the 68 landmarks is the nearest mesh point, plus an offset regressed on the shape."""

    def __init__(self, meshes: Floats, landmarks: Points) -> None:
        shapes, targets = compute_shapes(meshes)[_SKIN], normalize_points(landmarks, meshes)
        self._indices = [
            abs(shapes - target[:, None]).mean(axis=0).argmin() for target in targets.T
        ]
        offsets = np.ascontiguousarray(targets - shapes[:, self._indices]).view(float)
        ridge = RidgeCV(np.logspace(-1, 2, 7), alpha_per_target=True)
        self._regressor = make_pipeline(PCA(60, svd_solver="randomized", random_state=0), ridge)
        self._regressor.fit(_flatten_skin(meshes), offsets)

    def predict_landmarks(self, meshes: Floats) -> Points:
        """Return the 68 landmarks and both pupils."""
        offsets = np.ascontiguousarray(self._regressor.predict(_flatten_skin(meshes))).view(complex)
        points = convert_to_complex(meshes)
        offsets *= MeshPoses.from_meshes(meshes).get_transforms()[:, None]
        return np.hstack([points[:, self._indices] + offsets, points[:, PUPILS]])


class SmileClassifier:
    def __init__(self, meshes: Floats, is_smiling: Floats) -> None:
        self._svc = make_pipeline(
            PCA(40, whiten=True, svd_solver="randomized", random_state=0), SVC(gamma=0.005, C=3)
        )
        self._svc.fit(_flatten_skin(meshes), is_smiling)

    def compute_scores(self, meshes: Floats) -> Floats:
        return self._svc.decision_function(_flatten_skin(meshes))


class GazeModel:
    """Estimates the gaze from the offset of the pupils from where they are in eye contact.

    Most people in portraits look into the lens. So that position is the mode of the pupils'
    distribution at each head direction, and a robust regression finds it. The mesh's pupils hardly
    move vertically, so a second regression takes the pitch from the lids and the head too.
    """

    def __init__(
        self, portraits: Floats, marker_meshes: Floats, marker_pitches_deg: Floats
    ) -> None:
        """The people of `marker_meshes` look at markers whose pitch is known."""
        inputs, features = self._compute_features(portraits)
        pupil_x = features[:, 0]
        weights = np.exp(-np.square(inputs[:, 1] / 0.3))
        for sigma in np.repeat([2, 1], 15) * _CONTACT_SIGMA:
            self._contact_coefficients = np.linalg.lstsq(
                inputs * weights[:, None], pupil_x * weights, rcond=None
            )[0]
            weights = np.exp(
                -np.square((pupil_x - inputs @ self._contact_coefficients) / sigma) / 4
            )
        contact_features = features[weights > 0.8, 1:]
        marker_features = self._compute_features(marker_meshes)[1][:, 1:]
        counts = [len(contact_features), len(marker_features)]
        self._pitch_regressor = LinearRegression().fit(
            np.vstack([contact_features, marker_features]),
            np.append(np.zeros(counts[0]), np.sin(np.radians(marker_pitches_deg))),
            np.repeat([1 / counts[0], 0.3 / counts[1]], counts),
        )

    def predict_directions(self, meshes: Floats) -> Points:
        inputs, features = self._compute_features(meshes)
        x = features[:, 0] - inputs @ self._contact_coefficients
        transforms = MeshPoses.from_meshes(meshes).get_transforms()
        y = self._pitch_regressor.predict(features[:, 1:])
        return (x + 1j * y) * transforms / abs(transforms)

    @staticmethod
    def _compute_features(meshes: Floats) -> tuple[Floats, Floats]:
        """Return 1 and the head's x; and the pupils' x and y, the lids' y and the head's y."""
        poses, shapes = MeshPoses.from_meshes(meshes), compute_shapes(meshes) / _EYEBALL_RADIUS
        directions = poses.get_directions() / poses.get_transforms() * poses.eye_distances
        pupils, upper, lower = (
            shapes[:, indices].mean(axis=1) for indices in (PUPILS, _UPPER_LIDS, _LOWER_LIDS)
        )
        return np.column_stack([np.ones(len(meshes)), directions.real]), np.column_stack(
            [pupils.real, pupils.imag, upper.imag, lower.imag, directions.imag]
        )
