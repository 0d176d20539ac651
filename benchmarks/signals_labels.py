"""Writes the tables that `face-svm train` makes the shipped signals models from.

MediaPipe Face Mesh labels what the datasets do not: see docs/signals-model.md.
"""

import csv
import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from public_datasets import PublicDatasets
from signals_geometry import (
    GazeModel,
    LandmarkMapping,
    MeshPoses,
    SmileClassifier,
    compute_eye_apertures,
    compute_lip_apertures,
    convert_to_angles,
    convert_to_complex,
)
from signals_mesh import FaceMesh
from signals_photographs import Photograph, list_speech_videos, list_training_photographs
from tqdm import tqdm

from face_svm_ros.media.images import read_image
from face_svm_ros.media.labels import BOX_COLUMNS
from face_svm_ros.signals.parts import PUPILS, Points
from face_svm_ros.svm.arrays import Floats
from face_svm_ros.training.signals.augmentation import LOWER_LIDS, UPPER_LIDS
from face_svm_ros.training.signals.dataset import POINT_COLUMNS
from face_svm_ros.vision.tile import Tile

_SPEECH_VIDEO_COUNT = 100
_MAX_CLOSED_APERTURE, _MIN_OPEN_APERTURE = 0.008, 0.022  # Head heights.
_MIN_GAZE_FACE_HEIGHT = 75  # Pixels.
_CONTACT_SIGMAS = 0.065, 0.07  # The spread of the mesh's gaze in eye contact, in x and y.
_PITCH_GAIN = 1.5  # Undoes the regression's bias toward zero.
_MIN_SMILE_MARGIN = 0.7
_SOURCE_WEIGHTS = {"helen": 2.5, "afw": 2.5, "genki4k": 2.0, "cew_closed": 1.5, "sunglasses": 1.5}
# The skin around the eyes is darker than these fractions of the other skin behind sunglasses.
_MAX_COVERED_BRIGHTNESS, _MIN_UNCOVERED_BRIGHTNESS = 0.65, 0.5
_EYE_SKIN, _OTHER_SKIN = [229, 230, 231, 449, 450, 451, 223, 443], [4, 205, 425, 151, 164]


def measure_eye_brightness(image: Tile, mesh: Floats) -> float:
    """Return the brightness of the skin around the eyes, relative to the rest of the face."""
    limits = np.subtract(image.pixels.shape[1::-1], 1)
    columns, rows = ((mesh[:, :2] - (image.x, image.y)) / image.step).clip(0, limits).astype(int).T
    levels = image.pixels[rows, columns] + 1.0
    return float(np.median(levels[_EYE_SKIN]) / np.median(levels[_OTHER_SKIN]))


class MeshLabeler:
    """The models that turn meshes into labels, fitted to the training photographs."""

    def __init__(self, photographs: Sequence[Photograph], meshes: Floats) -> None:
        def select_labels(name: str) -> tuple[Floats, Floats]:
            labels = [getattr(photograph, name) for photograph in photographs]
            indices = [index for index, label in enumerate(labels) if label is not None]
            return meshes[indices], np.array([labels[index] for index in indices])

        landmark_meshes, landmarks = select_labels("landmarks")
        self.landmarks = LandmarkMapping(landmark_meshes, convert_to_complex(landmarks))
        self.smile = SmileClassifier(*select_labels("smiling"))
        portraits = meshes[[photograph.source == "celeba" for photograph in photographs]]
        self.gaze = GazeModel(portraits, *select_labels("marker_pitch_deg"))


def create_face_columns(
    photographs: Sequence[Photograph], meshes: Floats, eye_brightness: Floats
) -> dict[str, Floats]:
    labeler, poses = MeshLabeler(photographs, meshes), MeshPoses.from_meshes(meshes)
    sources = np.array([photograph.source for photograph in photographs])
    boxes, landmarks = poses.compute_boxes(), labeler.landmarks.predict_landmarks(meshes)
    gaze = _shrink_gaze(labeler.gaze.predict_directions(meshes))
    smile_scores = labeler.smile.compute_scores(meshes)
    smiling = _create_flags(smile_scores > _MIN_SMILE_MARGIN, smile_scores < -_MIN_SMILE_MARGIN)
    for row, photograph in enumerate(photographs):
        if photograph.landmarks is not None:
            landmarks[row, : PUPILS[0]] = convert_to_complex(photograph.landmarks)
        if photograph.smiling is not None:
            smiling[row] = photograph.smiling
        if photograph.marker_pitch_deg is not None:
            gaze[row] = complex(gaze[row].real, np.sin(np.radians(photograph.marker_pitch_deg)))

    apertures, is_shut = compute_eye_apertures(meshes), sources == "cew_closed"
    landmarks[np.ix_(is_shut, UPPER_LIDS)] = landmarks[np.ix_(is_shut, LOWER_LIDS)]
    has_sunglasses = (sources == "sunglasses") & (eye_brightness < _MAX_COVERED_BRIGHTNESS)
    has_bare_eyes = (sources != "sunglasses") & (eye_brightness > _MIN_UNCOVERED_BRIGHTNESS)
    is_open = has_bare_eyes & ~is_shut & (apertures > _MIN_OPEN_APERTURE)
    is_closed = is_shut | has_bare_eyes & (apertures < _MAX_CLOSED_APERTURE)
    gaze[~is_open | (boxes[:, 3] < _MIN_GAZE_FACE_HEIGHT)] = complex(np.nan, np.nan)

    # Averted eyes and wide-open mouths are rare in photographs.
    weights = np.array([_SOURCE_WEIGHTS.get(source, 1.0) for source in sources])
    weights *= 1 + 0.5 * (abs(gaze) > 0.2) + 0.5 * (compute_lip_apertures(meshes) > 0.06)
    return {
        **dict(zip(BOX_COLUMNS, boxes.T, strict=True)),
        **dict(zip(("yaw", "pitch"), convert_to_angles(poses.get_directions()).T, strict=True)),
        "roll": -np.angle(poses.get_transforms(), deg=True),
        **dict(zip(("gaze_yaw", "gaze_pitch"), convert_to_angles(gaze).T, strict=True)),
        "smiling": smiling,
        "eyes_open": _create_flags(is_open, is_closed),
        "eyes_visible": _create_flags(has_bare_eyes, has_sunglasses),
        "mouth_visible": sources != "masked",
        "weight": weights,
        **dict(zip(POINT_COLUMNS, np.ascontiguousarray(landmarks).view(float).T, strict=True)),
    }


def _shrink_gaze(directions: Points) -> Points:
    """Move directions toward zero where eye contact and the mesh's error explain them."""
    sigma_x, sigma_y = _CONTACT_SIGMAS
    squared_distances = (directions.real / sigma_x) ** 2 + (directions.imag / sigma_y) ** 2
    scaled = directions.real + 1j * _PITCH_GAIN * directions.imag
    return scaled / (1 + 10 * np.exp(-squared_distances / 2))


def _create_flags(is_true: Floats, is_false: Floats) -> Floats:
    return np.select([is_true, is_false], [1.0, 0.0], np.nan)


def write_face_table(
    path: Path, photographs: Sequence[Photograph], columns: dict[str, Floats]
) -> None:
    rows = np.column_stack([*columns.values()]).round(2).tolist()
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["image", *columns])
        writer.writerows([p.path.resolve(), *row] for p, row in zip(photographs, rows, strict=True))


def write_speech_table(path: Path, data: PublicDatasets) -> None:
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["video", "start", "end"])
        for video in list_speech_videos(data, is_test=False, count=_SPEECH_VIDEO_COUNT):
            writer.writerows([video.path.resolve(), *interval] for interval in video.intervals_s)


def select_found_faces(
    photographs: Sequence[Photograph], meshes: Floats
) -> tuple[list[Photograph], Floats]:
    """Return the photographs in which MediaPipe found a face, and their meshes."""
    is_found = np.isfinite(meshes[:, 0, 0])
    return list(itertools.compress(photographs, is_found)), meshes[is_found]


def main() -> None:
    parser = PublicDatasets.create_parser(__doc__)
    parser.add_argument("output", type=Path, help="directory for the two tables and meshes.npy")
    arguments = parser.parse_args()
    data = PublicDatasets.from_arguments(arguments)
    arguments.output.mkdir(parents=True, exist_ok=True)
    write_speech_table(arguments.output / "speech.csv", data)
    photographs, face_mesh = list_training_photographs(data), FaceMesh(is_still_image=True)
    progress = tqdm(photographs, disable=None)
    meshes = np.float32([face_mesh.process_portrait(read_image(p.path), p.box) for p in progress])
    np.save(arguments.output / "meshes.npy", meshes)
    photographs, meshes = select_found_faces(photographs, meshes)
    images = (Tile.from_image(read_image(p.path), (0, 0, 1e6, 1e6), 1.0) for p in photographs)
    eye_brightness = np.array(list(map(measure_eye_brightness, images, meshes)))
    columns = create_face_columns(photographs, meshes, eye_brightness)
    write_face_table(arguments.output / "signals.csv", photographs, columns)


if __name__ == "__main__":
    main()
