"""Selects the face to enroll from a still image or a recording."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from face_svm_ros.gallery.errors import EnrollmentError, EnrollmentErrorCode
from face_svm_ros.gallery.selection import cluster_vectors, sample_farthest_points
from face_svm_ros.recognition.embedder import FaceEmbedding
from face_svm_ros.recognition.face_crop import FaceCrop
from face_svm_ros.recognition.model import IdentityModel
from face_svm_ros.recognition.quality import ENROLLMENT_LIMITS, QualityIssue
from face_svm_ros.results import Box
from face_svm_ros.stage_data import Detection, Detections

SAMPLES_PER_RECORDING = 15
_SIMILAR_SIZE_RATIO = 0.7  # Relative to the largest face's height.
_MAX_SCORE_DEFICIT = 0.1  # Below the highest face score.
_MIN_SCORE = 0.5  # A track can continue below it.
_SIMILAR_DURATION_RATIO = 0.5  # Relative to the duration of the most frequent person.
_MAX_EMBEDDING_COUNT = 400  # Held in memory, however long the recording is.


class FaceLocation(NamedTuple):
    frame_index: int
    box: Box
    has_other_faces: bool


class Subject(NamedTuple):
    """The person whom a recording mainly shows."""

    embeddings: list[FaceEmbedding]
    first_location: FaceLocation
    is_alone: bool


def find_subject(model: IdentityModel, frames: Iterable[Detections]) -> Subject:
    observations: list[tuple[FaceEmbedding, FaceLocation]] = []
    error_counts: Counter[str] = Counter()
    stride = 1
    for index, detections in enumerate(frames):
        if index % stride == 0:
            try:
                face = select_primary_face(detections)
                location = FaceLocation(index, face.head.to_box(), len(detections.detections) > 1)
                observations.append((embed_enrollable_face(model, face), location))
            except EnrollmentError as error:
                error_counts[str(error)] += 1
        if len(observations) == _MAX_EMBEDDING_COUNT:
            observations, stride = observations[::2], 2 * stride
    if not observations:
        message = max(error_counts, key=error_counts.__getitem__, default="it has no frames")
        raise EnrollmentError(EnrollmentErrorCode.NO_FACE, message)
    embeddings, locations = zip(*observations, strict=True)
    vectors = np.array([embedding.vector for embedding in embeddings])
    indices, *other_clusters = cluster_vectors(vectors, model.thresholds.match)
    if other_clusters and len(other_clusters[0]) >= _SIMILAR_DURATION_RATIO * len(indices):
        message = "it seems to show several people, for a similar time each"
        raise EnrollmentError(EnrollmentErrorCode.SEVERAL_FACES, message)
    selected = sample_farthest_points(vectors[indices], SAMPLES_PER_RECORDING)
    samples = [embeddings[indices[index]] for index in selected]
    has_others = any(location.has_other_faces for location in locations)
    has_others |= any(len(cluster) > 2 for cluster in other_clusters)
    return Subject(samples, locations[indices[0]], is_alone=not has_others)


def select_primary_face(detections: Detections) -> Detection:
    """Return the one face that is clearly the largest."""
    # A print on a shirt can be larger than its wearer's face, but has a lower score.
    best_score = max((face.score for face in detections.detections), default=0.0)
    min_score = max(best_score - _MAX_SCORE_DEFICIT, _MIN_SCORE)
    faces = [face for face in detections.detections if face.score >= min_score]
    if not faces:
        raise EnrollmentError(EnrollmentErrorCode.NO_FACE, "no face was found")
    largest = max(faces, key=lambda face: face.head.height)
    count = sum(face.head.height > _SIMILAR_SIZE_RATIO * largest.head.height for face in faces)
    if count > 1:
        message = f"it shows {count} faces of similar size"
        raise EnrollmentError(EnrollmentErrorCode.SEVERAL_FACES, message)
    return largest


def embed_enrollable_face(model: IdentityModel, face: Detection) -> FaceEmbedding:
    result = try_embed_face(model, face)
    if isinstance(result, QualityIssue):
        raise EnrollmentError(EnrollmentErrorCode.UNFIT_FACE, result.value)
    return result


def try_embed_face(model: IdentityModel, face: Detection) -> FaceEmbedding | QualityIssue:
    """Return an enrollable embedding that does not reference the frame, or the face's issue."""
    if face.crop is None:
        return QualityIssue.HIDDEN
    if issue := ENROLLMENT_LIMITS.find_issue(face.head):
        return issue
    embedding = model.compute_embedding(FaceCrop(face.crop, face.head).detach())
    return embedding.issue or embedding
