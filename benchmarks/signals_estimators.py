"""This package and MediaPipe Face Mesh behind one interface, for the signals benchmark."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import signals_geometry as geometry
from public_datasets import PublicDatasets
from signals_clips import Clip
from signals_labels import MeshLabeler, select_found_faces
from signals_mesh import FaceMesh
from signals_photographs import list_training_photographs

from face_svm_ros import Settings
from face_svm_ros.face_signals import FaceSignals
from face_svm_ros.pipeline import FaceDetector
from face_svm_ros.recognition.face_crop import FaceCrop
from face_svm_ros.signals.gaze import GazeFilter
from face_svm_ros.signals.measurement import FaceMeasurement
from face_svm_ros.signals.parts import PARTS, PartEstimate
from face_svm_ros.signals.stage import SignalsStage
from face_svm_ros.signals.track_signals import (
    MOTION_MODEL_NAME,
    MotionModel,
    TrackSignals,
    create_frame_signals,
)
from face_svm_ros.stage_data import Detections, FrameInfo
from face_svm_ros.svm.arrays import Floats
from face_svm_ros.svm.model_files import find_model_path, load_model
from face_svm_ros.training.signals.augmentation import compute_shape_measures
from face_svm_ros.vision.head import Head
from face_svm_ros.vision.landmarks import compute_head_transform
from face_svm_ros.vision.regions import crop_face
from face_svm_ros.vision.tile import Pixels

_MIN_OPEN_APERTURE = 0.018  # Of the mesh, in head heights.


class PackageEstimator:
    """Gives the signals of one face per image. `cpu_seconds` counts the signals stage alone."""

    name = "face_svm_ros"

    def __init__(self, model_directory: str = "") -> None:
        self._settings = Settings(models=model_directory)
        self._detector, self._stage = FaceDetector(self._settings), SignalsStage(self._settings)
        self.cpu_seconds: list[float] = []

    def detect_face(self, image: Pixels) -> Detections:
        """Search only for faces of a quarter of the image or more, which is faster."""
        min_face = max(min(image.shape[:2]) // 4, 40)
        self._detector.configure(replace(self._settings, min_face=min_face))
        result = self._detector.detect_faces(image)
        self._detector.configure(self._settings)
        center = image.shape[1] / 2, image.shape[0] / 2
        central = sorted(result.detections, key=lambda face: math.dist(face.head[:2], center))[:1]
        return replace(result, detections=central)

    def crop_central_face(self, image: Pixels) -> FaceCrop:
        (face,) = self.detect_face(image).detections
        return FaceCrop(face.crop, face.head)

    def process_images(self, images: Sequence[Pixels]) -> list[FaceSignals]:
        results = (self._stage.process(self.detect_face(image)) for image in images)
        return [next(iter(signals), FaceSignals()) for signals in results]

    def process_clip(self, clip: Clip) -> list[FaceSignals]:
        self._detector.reset()
        results = []
        for image, time_s in zip(clip.images, clip.times_s, strict=True):
            detections = self._detector.track_faces(image, time_s)
            largest = sorted(detections.detections, key=lambda face: face.head.height)[-1:]
            start = time.process_time()
            signals = self._stage.process(replace(detections, detections=largest), clip.depth)
            if signals and signals[0].landmarks:
                self.cpu_seconds.append(time.process_time() - start)
            results.append(next(iter(signals), FaceSignals()))
        return results


class MeshEstimator:
    """MediaPipe gives only points. So regressions that were fitted to the training photographs
    turn them into measurements, which this package's classifiers then follow in time.
    `cpu_seconds` counts MediaPipe alone.
    """

    name = "MediaPipe Face Mesh"

    def __init__(self, data: PublicDatasets, mesh_path: Path, model_directory: str = "") -> None:
        meshes = np.load(mesh_path)
        self._labeler = MeshLabeler(*select_found_faces(list_training_photographs(data), meshes))
        self._model = load_model(MotionModel, find_model_path(model_directory, MOTION_MODEL_NAME))
        self._still_mesh = FaceMesh(is_still_image=True)
        self.cpu_seconds: list[float] = []

    def process_images(self, images: Sequence[Pixels]) -> list[FaceSignals]:
        meshes = np.array([self._still_mesh.process_portrait(image) for image in images])
        return [create_frame_signals(m, GazeFilter()) for m in self._measure_faces(images, meshes)]

    def process_clip(self, clip: Clip) -> list[FaceSignals]:
        face_mesh, meshes = FaceMesh(is_still_image=False), []
        for image in clip.images:
            meshes.append(face_mesh.process_image(image))
            self.cpu_seconds.append(face_mesh.cpu_seconds)
        track, size = TrackSignals(self._model), clip.images[0].shape[1::-1]
        frames = (FrameInfo(0, elapsed, *size) for elapsed in np.diff(clip.times_s, prepend=-0.03))
        measurements = self._measure_faces(clip.images, np.array(meshes))
        return [
            track.update_signals(f, m, clip.depth)
            for f, m in zip(frames, measurements, strict=True)
        ]

    def _measure_faces(
        self, images: Sequence[Pixels], meshes: Floats
    ) -> list[FaceMeasurement | None]:
        measurements: list[FaceMeasurement | None] = [None] * len(images)
        indices = np.flatnonzero(np.isfinite(meshes[:, 0, 0]))
        if not len(indices):
            return measurements
        meshes = meshes[indices]
        poses, labeler = geometry.MeshPoses.from_meshes(meshes), self._labeler
        rotations = poses.get_transforms() / poses.eye_distances
        gazes = labeler.gaze.predict_directions(meshes) / rotations
        directions, apertures = (
            poses.get_directions() / rotations,
            geometry.compute_eye_apertures(meshes),
        )
        columns = {
            "smiling": labeler.smile.compute_scores(meshes),
            "eye_aperture": apertures,
            "eyes_open": apertures - _MIN_OPEN_APERTURE,
            **{"head_x": directions.real, "head_y": directions.imag},
            **{"gaze_x": gazes.real, "gaze_y": gazes.imag},
        }
        all_landmarks, boxes = labeler.landmarks.predict_landmarks(meshes), poses.compute_boxes()
        for row, (index, landmarks) in enumerate(zip(indices, all_landmarks, strict=True)):
            head = Head.from_box(boxes[row])._replace(roll=-np.angle(rotations[row], deg=True))
            outputs = compute_shape_measures(landmarks / compute_head_transform(head))
            outputs |= {name: float(column[row]) for name, column in columns.items()}
            crop = crop_face(images[index], head)
            estimates = []
            for part in PARTS:
                window = part.locate_window(head, landmarks)
                offsets = landmarks[part.landmark_indices] - complex(window.x, window.y)
                points = offsets / compute_head_transform(window)
                estimates.append(PartEstimate(part.extract_patch(crop, window), outputs, points))
            measurements[index] = FaceMeasurement(head, landmarks, *estimates)
        return measurements
