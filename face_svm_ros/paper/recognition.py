"""Li et al.'s recognition: closed-set SVCs on principal components of the detector's patch."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from face_svm_ros.recognition.attributes import FaceAttributeFilter
from face_svm_ros.recognition.classifiers import UNDECIDED, GallerySnapshot, MatchResult
from face_svm_ros.recognition.embedder import FaceEmbedding
from face_svm_ros.recognition.face_crop import FaceCrop
from face_svm_ros.recognition.model import IdentityModel
from face_svm_ros.recognition.projection import Projection
from face_svm_ros.recognition.quality import ENROLLMENT_LIMITS
from face_svm_ros.recognition.stage import RecognitionStage
from face_svm_ros.recognition.thresholds import Thresholds
from face_svm_ros.results import Identity
from face_svm_ros.stage_data import Detection, Detections
from face_svm_ros.svm.arrays import Features
from face_svm_ros.svm.model_files import find_model_path, load_model, stored_as
from face_svm_ros.svm.scores import logistic
from face_svm_ros.vision import features

# Uncalibrated, since they only select the samples of an enrollment.
_THRESHOLDS = Thresholds(0.3, 0.0, match=0.3, mismatch=0.0, outlier=0.0, increase_per_decade=0.0)


@dataclass
class PaperEmbedder:
    # It has no rows: each SVC is fitted against all other enrolled people.
    cohort: NDArray[np.int8] = stored_as("cohort")
    projection: Projection = stored_as("projection")

    def compute_embedding(self, face: FaceCrop) -> FaceEmbedding:
        return FaceEmbedding(face, self.projection(compute_sobel_features(face)))

    def compute_landmarks(self, face: FaceCrop) -> None:
        return None


class PaperRecognitionStage(RecognitionStage):
    """Gives every frontal face the name of the highest-scoring SVC, independently per frame."""

    def _match_still(
        self, face: Detection, attributes: FaceAttributeFilter, gallery: GallerySnapshot
    ) -> MatchResult:
        if face.crop is None or ENROLLMENT_LIMITS.find_issue(face.head) or not gallery.people:
            return UNDECIDED
        embedding = self.model.compute_embedding(FaceCrop(face.crop, face.head))
        scores = gallery.compute_scores(embedding.vector)
        confidence = logistic(max(float(scores.max()), 0))
        return MatchResult(Identity.KNOWN, gallery.people[int(scores.argmax())], confidence)

    def _match_tracks(
        self, detections: Detections, gallery: GallerySnapshot, min_count: int
    ) -> list[MatchResult]:
        return [
            self._match_still(face, self.tracks[face.track_id].attributes, gallery)
            for face in detections.detections
        ]


def load_paper_model(model_directory: str | Path) -> IdentityModel:
    embedder = load_model(PaperEmbedder, find_model_path(model_directory, "identity_paper"))
    return IdentityModel(embedder, embedder.cohort, 0.0, _THRESHOLDS)


def compute_sobel_features(face: FaceCrop) -> Features:
    """Return the Sobel features of a 20x20 patch, aligned only by the detected head."""
    return features.compute_sobel_features(face.crop.extract_patch(face.head, 20, 1.0))
