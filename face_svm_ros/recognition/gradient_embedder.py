"""The embedder of the models that releases 0.1.0 and 0.2.0 trained without a network."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from face_svm_ros.recognition.alignment import AffineCamera, frontalize_face
from face_svm_ros.recognition.embedder import AligningEmbedder
from face_svm_ros.recognition.projection import Projection
from face_svm_ros.recognition.quality import QualityIssue, estimate_quality, find_image_issue
from face_svm_ros.svm.arrays import Features, Floats
from face_svm_ros.svm.model_files import stored_as
from face_svm_ros.vision.features import compute_cell_histograms, mirror_cells
from face_svm_ros.vision.tile import Pixels, Tile

_CELL_SIZE = 6
_GABOR_IMAGE_SIZE = (47, 55)  # Odd, so that subsampling by two is symmetric.
_WAVELENGTH, _SIGMA, _RADIUS = 4.0, 1.8, 4  # In pixels of that image.
_ORIENTATION_COUNT = 8
_NOISE_FLOOR = 0.3  # Energy below which skin counts as flat.
_GABOR_GAIN = 90  # Gives both kinds of feature about the same variance.
_NEAR_SIDE_GAIN = 0.4  # Extra weight of the side that faces the camera, per tangent of the yaw.


@dataclass
class GradientEmbedder(AligningEmbedder):
    """Projects oriented gradients and Gabor energies of the frontalized face."""

    projection: Projection = stored_as("projection")

    def _encode_face(
        self, crop: Tile, camera: AffineCamera
    ) -> tuple[Floats, float, QualityIssue | None]:
        pixels = frontalize_face(crop, camera)
        yaw_tangent = float(camera[3] @ camera[0] / (camera[0] @ camera[0]))
        issue = find_image_issue(pixels)
        return self.projection(_fold_features(pixels, yaw_tangent)), estimate_quality(issue), issue


def _fold_features(pixels: Pixels, yaw_tangent: float) -> Features:
    """Average the features of the face's two halves, which makes them mirror-invariant."""
    cells, energies = compute_cell_histograms(pixels, _CELL_SIZE), _compute_gabor_energies(pixels)
    mirrored = mirror_cells(cells), energies[:, ::-1, -np.arange(_ORIENTATION_COUNT)]
    left, right = (
        np.concatenate([values[:, : values.shape[1] // 2].ravel() for values in feature_maps])
        for feature_maps in ((cells, energies), mirrored)
    )
    weight = 0.5 + min(max(_NEAR_SIDE_GAIN * yaw_tangent, -0.4), 0.4)
    return cv2.addWeighted(left, weight, right, 1 - weight, 0).ravel()


def _compute_gabor_energies(pixels: Pixels) -> Features:
    """Return rows x columns x orientations, relative to the local mean energy."""
    small = cv2.resize(pixels, _GABOR_IMAGE_SIZE, interpolation=cv2.INTER_AREA)
    padded = cv2.copyMakeBorder(small, _RADIUS, _RADIUS, _RADIUS, _RADIUS, cv2.BORDER_REPLICATE)
    patches = sliding_window_view(padded.astype(np.float32), (2 * _RADIUS + 1,) * 2)[::2, ::2]
    # One product per row: a single large one would start BLAS threads that busy-wait afterward.
    responses = patches.reshape(*patches.shape[:2], -1) @ _create_gabor_filters()
    energies = abs(responses.view(np.complex64))
    local_mean = cv2.GaussianBlur(np.einsum("yxo->yx", energies), (7, 7), 1.0) / _ORIENTATION_COUNT
    relative = np.sqrt(energies / (local_mean[..., None] + _NOISE_FLOOR))
    return np.minimum(_GABOR_GAIN * relative, 255).astype(np.uint8)


@cache
def _create_gabor_filters() -> Floats:
    """Return patch pixels x the real and imaginary part of each orientation's zero-mean filter."""
    y, x = np.mgrid[-_RADIUS : _RADIUS + 1, -_RADIUS : _RADIUS + 1].reshape(2, -1, 1)
    angles = np.arange(_ORIENTATION_COUNT) * np.pi / _ORIENTATION_COUNT
    envelope = np.exp(-(x**2 + y**2) / (2 * _SIGMA**2))
    envelope /= envelope.sum()
    waves = np.exp(2j * np.pi * (x * np.cos(angles) + y * np.sin(angles)) / _WAVELENGTH)
    filters = envelope * (waves - (envelope * waves).sum(axis=0))
    return filters.astype(np.complex64).view(np.float32)
