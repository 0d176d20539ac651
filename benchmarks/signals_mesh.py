"""MediaPipe Face Mesh: the baseline of the signals, and the source of their model labels."""

import time

import cv2
import numpy as np

from face_svm_ros.results import Box
from face_svm_ros.svm.arrays import Floats
from face_svm_ros.vision.tile import Pixels

MESH_POINT_COUNT = 478
_CROP_SIZE = 320  # Pixels.


class FaceMesh:
    def __init__(self, is_still_image: bool) -> None:
        from mediapipe.python.solutions import face_mesh

        self._graph = face_mesh.FaceMesh(is_still_image, refine_landmarks=True)
        self.cpu_seconds = 0.0  # For the last image.

    def process_image(self, image: Pixels) -> Floats:
        """Return one face's points as x, y and depth in pixels, or NaN if there is no face."""
        code = cv2.COLOR_BGR2RGB if image.ndim == 3 else cv2.COLOR_GRAY2RGB
        start = time.process_time()
        faces = self._graph.process(cv2.cvtColor(image, code)).multi_face_landmarks
        self.cpu_seconds = time.process_time() - start
        if not faces:
            return np.full((MESH_POINT_COUNT, 3), np.nan)
        height, width = image.shape[:2]
        return np.array([(p.x, p.y, p.z) for p in faces[0].landmark]) * (width, height, width)

    def process_portrait(self, image: Pixels, box: Box | None = None) -> Floats:
        """Crop or pad the image first, since the detector needs a large face with a margin."""
        x, y, width, height = box or (0, 0, *image.shape[1::-1])
        side = round(max(width, height) * (1.9 if box else 1.25))
        left, top = round(x + (width - side) / 2), round(y + (height - side) / 2)
        translation = np.array([[1.0, 0, -left], [0, 1, -top]])
        flags = {"flags": cv2.INTER_NEAREST, "borderMode": cv2.BORDER_REPLICATE}
        square = cv2.warpAffine(image, translation, (side, side), **flags)
        if side > _CROP_SIZE:
            square = cv2.resize(square, (_CROP_SIZE, _CROP_SIZE), interpolation=cv2.INTER_AREA)
        return self.process_image(square) * side / len(square) + (left, top, 0)
