"""This package and the baselines behind one interface, each limited to one thread."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from face_svm_ros import Face, FacePipeline, Settings
from face_svm_ros.results import Box
from face_svm_ros.vision.tile import Pixels

Detector = Callable[[Pixels, float], list[Face]]
"""Maps a BGR image and its stamp to faces. Baselines without pose estimation give zero angles."""

THIS_PACKAGE = "face_svm_ros"
FASTEST_BASELINE = "YuNet-s at half size + FSA-Net"
MOST_ACCURATE_BASELINE = "YuNet-n + 2 FSA-Nets"
EMBEDDING_BASELINE = "... + mfn.onnx once a second"
MEDIAPIPE_BASELINE = "MediaPipe Face Mesh"
DLIB_BASELINE = "dlib HOG"
HAAR_BASELINE = "OpenCV Haar"
YUNET_BASELINES = (MOST_ACCURATE_BASELINE, FASTEST_BASELINE)
LIBRARY_BASELINES = (MEDIAPIPE_BASELINE, DLIB_BASELINE, HAAR_BASELINE)

WEIGHTS_SUBDIRECTORY = "peers"


def create_detector(
    name: str,
    data_directory: Path,
    min_face: int = 40,
    is_still_image: bool = False,
    include_low_scores: bool = False,
    model_directory: str = "",
    gallery_path: str = "",
) -> Detector:
    """Return the detector called `name`. The baselines' weights are in `data_directory`/peers."""
    cv2.setNumThreads(1)
    if name == THIS_PACKAGE:
        settings = Settings(min_face=min_face, models=model_directory, gallery=gallery_path)
        pipeline = FacePipeline(replace(settings, min_score=0) if include_low_scores else settings)
        return (lambda image, _: pipeline.detect(image)) if is_still_image else pipeline.process
    if name == EMBEDDING_BASELINE:
        return EmbeddingYunetDetector(data_directory / WEIGHTS_SUBDIRECTORY)
    if name in YUNET_BASELINES:
        return YunetDetector(
            data_directory / WEIGHTS_SUBDIRECTORY,
            is_fast=name == FASTEST_BASELINE,
            score_threshold=0.3 if include_low_scores else 0.75,
            has_pose=not include_low_scores,
        )
    factories = {
        MEDIAPIPE_BASELINE: _create_mediapipe_detector,
        DLIB_BASELINE: _create_dlib_detector,
        HAAR_BASELINE: _create_haar_detector,
    }
    return factories[name](min_face)


def create_onnx_session(path: Path) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(path, options)


class YunetDetector:
    """YuNet for detection and FSA-Net for head pose, on ONNX Runtime."""

    def __init__(
        self, weights_directory: Path, is_fast: bool, score_threshold: float, has_pose: bool = True
    ) -> None:
        paths = [weights_directory / "yunet" / f"yunet_{'s' if is_fast else 'n'}_dynamic.onnx"]
        if has_pose:
            paths += sorted((weights_directory / "fsanet").glob("*.onnx"))[: 1 if is_fast else 2]
        self._detection_session, *self._pose_sessions = map(create_onnx_session, paths)
        self._scale = 0.5 if is_fast else 1.0
        self._score_threshold = score_threshold

    def __call__(self, image: Pixels, stamp: float = 0.0) -> list[Face]:
        return [
            Face(box, score, *self._estimate_angles(image, box))
            for box, score in self.detect_boxes(image)
        ]

    def detect_boxes(self, image: Pixels) -> list[tuple[Box, float]]:
        if self._scale != 1:
            image = cv2.resize(image, None, fx=self._scale, fy=self._scale)
        height, width = image.shape[:2]
        image = cv2.copyMakeBorder(image, 0, -height % 32, 0, -width % 32, cv2.BORDER_CONSTANT)
        outputs = self._detection_session.run(None, {"input": cv2.dnn.blobFromImage(image)})
        boxes, scores = [], []
        for level, stride in enumerate((8, 16, 32)):
            squared_scores = (outputs[level] * outputs[3 + level]).ravel()
            for index in np.flatnonzero(squared_scores > self._score_threshold**2):
                row, column = divmod(index, image.shape[1] // stride)
                offsets = outputs[6 + level][0, index]
                size = np.exp(offsets[2:])
                box = *(offsets[:2] + np.array((column, row)) - size / 2), *size
                boxes.append(tuple(float(value) * stride / self._scale for value in box))
                scores.append(float(squared_scores[index]) ** 0.5)
        return [(boxes[index], scores[index]) for index in cv2.dnn.NMSBoxes(boxes, scores, 0, 0.3)]

    @staticmethod
    def crop_square(image: Pixels, box: Box) -> Pixels:
        x, y, width, height = box
        side = max(round(1.4 * max(width, height)), 1)
        return cv2.getRectSubPix(image, (side, side), (x + width / 2, y + height / 2))

    def predict_poses(self, crop: Pixels) -> np.ndarray:
        """Return one row of yaw, pitch and roll per FSA-Net, in AFLW's angle convention."""
        blob = cv2.dnn.blobFromImage(crop, 1 / 128, (64, 64), (127.5,) * 3)
        return np.array(
            [session.run(None, {"input": blob})[0][0] for session in self._pose_sessions]
        )

    @staticmethod
    def average_poses(poses: np.ndarray) -> tuple[float, float, float]:
        """Return the mean of `poses`, converted to this package's angle convention."""
        yaw, pitch, roll = poses.mean(axis=0)
        rotation = Rotation.from_euler("YZX", [-pitch, -yaw, -roll], degrees=True)
        return tuple(rotation.as_euler("ZYX", degrees=True).tolist())

    def _estimate_angles(self, image: Pixels, box: Box) -> tuple[float, float, float]:
        if not self._pose_sessions:
            return 0.0, 0.0, 0.0
        return self.average_poses(self.predict_poses(self.crop_square(image, box)))


class EmbeddingYunetDetector(YunetDetector):
    """The fastest baseline, plus the cost of recognition: one embedding per face per second."""

    def __init__(self, weights_directory: Path) -> None:
        super().__init__(weights_directory, is_fast=True, score_threshold=0.75)
        self._embedding_session = create_onnx_session(weights_directory / "mfn.onnx")
        self._previous_second = -1

    def __call__(self, image: Pixels, stamp: float = 0.0) -> list[Face]:
        faces = super().__call__(image)
        if int(stamp) != self._previous_second:
            for face in faces:
                self._compute_embedding(self.crop_square(image, face.box))
        self._previous_second = int(stamp)
        return faces

    def _compute_embedding(self, crop: Pixels) -> np.ndarray:
        blob = cv2.dnn.blobFromImage(crop, 1 / 127.5, (112, 112), (127.5,) * 3, swapRB=True)
        input_name = self._embedding_session.get_inputs()[0].name
        return self._embedding_session.run(None, {input_name: blob})[0]


def _create_face_without_pose(box: Box) -> Face:
    return Face(box, 1.0, 0.0, 0.0, 0.0)


def _create_mediapipe_detector(min_face: int) -> Detector:
    import mediapipe

    face_mesh = mediapipe.solutions.face_mesh.FaceMesh(max_num_faces=20)

    def detect_faces(image: Pixels, stamp: float) -> list[Face]:
        result, faces = face_mesh.process(cv2.cvtColor(image, cv2.COLOR_BGR2RGB)), []
        for mesh in result.multi_face_landmarks or []:
            outline = [mesh.landmark[index] for index in (10, 152, 234, 454)]
            points = np.array([(point.x, point.y) for point in outline]) * image.shape[1::-1]
            faces.append(_create_face_without_pose((*points.min(axis=0), *np.ptp(points, axis=0))))
        return faces

    return detect_faces


def _create_dlib_detector(min_face: int) -> Detector:
    import dlib

    detector = dlib.get_frontal_face_detector()
    scale = 80 / min_face  # dlib's detection window is 80 pixels.

    def detect_faces(image: Pixels, stamp: float) -> list[Face]:
        gray = cv2.resize(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), None, fx=scale, fy=scale)
        boxes = (
            (rect.left(), rect.top(), rect.width(), rect.height()) for rect in detector(gray, 0)
        )
        return [_create_face_without_pose(tuple(value / scale for value in box)) for box in boxes]

    return detect_faces


def _create_haar_detector(min_face: int) -> Detector:
    cascade = cv2.CascadeClassifier(cv2.data.haarcascades + "haarcascade_frontalface_default.xml")

    def detect_faces(image: Pixels, stamp: float) -> list[Face]:
        gray = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        boxes = cascade.detectMultiScale(gray, 1.2, 4, minSize=(min_face, min_face))
        return [_create_face_without_pose(tuple(map(float, box))) for box in boxes]

    return detect_faces
