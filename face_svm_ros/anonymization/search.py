"""A search for every possible face in an image, with a higher recall than tracking has."""

from dataclasses import replace

import cv2

from face_svm_ros.anonymization.settings import AnonymizationSettings
from face_svm_ros.errors import InputError
from face_svm_ros.pipeline import FaceDetector
from face_svm_ros.stage_data import Detection
from face_svm_ros.vision.tile import Pixels

CONFIDENT_SCORE = 0.5
SAME_FACE_IOU = 0.5

_MAX_FACES = 1024
_INVERTED_SEARCH_INTERVAL_S = 0.4
_FLIP_ROWS, _FLIP_COLUMNS = 0, 1  # OpenCV's flip codes


class FaceSearch:
    """The results include duplicates, and candidates below `mask_min_score`."""

    def __init__(self, settings: AnonymizationSettings) -> None:
        detector_settings = replace(
            settings.create_pipeline_settings(),
            min_face=settings.mask_min_face,
            min_score=0.0,
            max_faces=_MAX_FACES,
            thorough_scan=True,
        )
        self._detector = FaceDetector(detector_settings)
        self._min_score = settings.mask_min_score
        self._mirror_code, self._invert_code = _FLIP_COLUMNS, _FLIP_ROWS
        if settings.camera_roll % 180:
            self._mirror_code, self._invert_code = _FLIP_ROWS, _FLIP_COLUMNS
        self._is_mirrored = False
        self._inverted_search_delay_s = 0.0

    def search_photograph(self, image: Pixels) -> list[Detection]:
        """Search `image` and its mirror image, which miss different faces, and upside down."""
        faces = self._detect_faces(image) + self._detect_faces(image, self._mirror_code)
        return faces + self._detect_inverted_faces(image, faces)

    def search_frame(self, image: Pixels, elapsed_s: float) -> list[Detection]:
        """Spread the searches of `search_photograph` over the frames of a stream.

        The upside-down search runs periodically, and on every frame while it finds a face.
        """
        faces = self._detect_faces(image, self._mirror_code if self._is_mirrored else None)
        self._is_mirrored = not self._is_mirrored
        self._inverted_search_delay_s -= elapsed_s
        if self._inverted_search_delay_s > 0:
            return faces
        inverted_faces = self._detect_inverted_faces(image, faces)
        self._inverted_search_delay_s = 0.0 if inverted_faces else _INVERTED_SEARCH_INTERVAL_S
        return faces + inverted_faces

    def _detect_inverted_faces(self, image: Pixels, known: list[Detection]) -> list[Detection]:
        """Return no candidates unless one is a confident face that is not among `known`."""
        faces = self._detect_faces(image, self._invert_code)
        known_heads = [face.head for face in known if face.score >= CONFIDENT_SCORE]
        has_new_face = any(
            face.score >= CONFIDENT_SCORE and not any(map(face.head.overlaps_mostly, known_heads))
            for face in faces
        )
        return faces if has_new_face else []

    def _detect_faces(self, image: Pixels, flip_code: int | None = None) -> list[Detection]:
        """Return positions in the unflipped `image`. The angles keep the flipped image's signs."""
        flipped = image if flip_code is None else cv2.flip(image, flip_code)
        faces = self._detector.detect_faces(flipped).detections
        if len(faces) == _MAX_FACES and faces[-1].score >= self._min_score:
            raise InputError(f"the image has over {_MAX_FACES} possible faces")
        height, width = image.shape[:2]
        results = []
        for face in faces:
            x = width - face.head.x if flip_code == _FLIP_COLUMNS else face.head.x
            y = height - face.head.y if flip_code == _FLIP_ROWS else face.head.y
            results.append(replace(face, head=face.head._replace(x=x, y=y), crop=None))
        return results
