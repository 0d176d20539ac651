"""Adds faces to the gallery, after checking them against the enrolled people."""

import logging
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from face_svm_ros.gallery.classifier_cache import ClassifierCache, encode_vector
from face_svm_ros.gallery.errors import EnrollmentError, EnrollmentErrorCode
from face_svm_ros.gallery.names import find_equivalent_name, normalize_new_name
from face_svm_ros.gallery.selection import (
    compute_max_similarity,
    sample_farthest_points,
    select_inliers,
)
from face_svm_ros.gallery.storage import MAX_SAMPLES, GalleryFile
from face_svm_ros.gallery.subject import (
    Subject,
    embed_enrollable_face,
    find_subject,
    select_primary_face,
)
from face_svm_ros.recognition.classifiers import GallerySnapshot
from face_svm_ros.recognition.embedder import FaceEmbedding
from face_svm_ros.recognition.model import IdentityModel
from face_svm_ros.stage_data import Detections
from face_svm_ros.svm.arrays import Floats
from face_svm_ros.vision.tile import Pixels

logger = logging.getLogger(__name__)

_DUPLICATE_SIMILARITY = 0.999


class SupportsFaceDetection(Protocol):
    """The segmentation, pose and detection stages."""

    def detect_faces(self, image: Pixels) -> Detections: ...

    def track_faces(self, image: Pixels, stamp: float) -> Detections: ...


class EnrollmentResult(NamedTuple):
    name: str  # As stored in the gallery.
    sample_count: int  # The number of samples that were added.
    outlier_indices: tuple[int, ...] = ()  # The embeddings that were excluded as another person's.
    warning: str = ""  # Why there are fewer samples than requested, or about `similar_name`.
    similar_name: str = ""  # An enrolled person who is easily confused with this new one.


class Enroller:
    """Safe to use from any thread."""

    def __init__(
        self, path: Path, model: IdentityModel, create_detector: Callable[[], SupportsFaceDetection]
    ) -> None:
        self.file, self.model = GalleryFile(path), model
        self.classifiers = ClassifierCache(self.file, model)
        self._create_detector = create_detector

    def embed_image(self, image: Pixels) -> FaceEmbedding:
        """Return the embedding of the subject, or raise `EnrollmentError` with the cause."""
        face = select_primary_face(self._detector.detect_faces(image))
        return embed_enrollable_face(self.model, face)

    def embed_recording(self, frames: Iterable[tuple[Pixels, float]]) -> Subject:
        """`frames` are images with their stamps."""
        detector = self._create_detector()
        return find_subject(self.model, (detector.track_faces(*frame) for frame in frames))

    def add_embeddings(
        self,
        name: str,
        embeddings: Sequence[FaceEmbedding],
        force: bool = False,
        sources: Sequence[str] = (),
        is_live: bool = False,
    ) -> EnrollmentResult:
        """Store the `embeddings` that are not duplicates, and refit the affected SVCs.

        `sources` has a file name for each embedding, if they come from files. `is_live` means that
        they show one tracked person who is present, for whom a near miss of `name` is enough.
        """
        name = normalize_new_name(name)
        if not embeddings:
            message = f"found no face of {name!r} to enroll"
            raise EnrollmentError(EnrollmentErrorCode.NO_FACE, message)
        self.classifiers.refresh()
        gallery = self.classifiers.snapshot
        enrolled_name = find_equivalent_name([person.name for person in gallery.people], name)
        name = enrolled_name or name
        vectors = np.array([embedding.vector for embedding in embeddings])
        indices = list(range(len(vectors)))
        is_open_set = len(self.model.cohort) > 0  # A closed set cannot reject a face.
        is_checked = is_open_set and not force
        inliers = _verify_vectors(name, vectors, gallery, is_live) if is_checked else indices

        # A duplicate of a learned sample is stored, since the user now confirms it.
        stored_vectors = self.classifiers.load_samples(name).enrolled_vectors
        similarity = compute_max_similarity(vectors, stored_vectors)
        new_indices = [index for index in inliers if similarity[index] <= _DUPLICATE_SIMILARITY]
        if 0 < (capacity := MAX_SAMPLES - len(stored_vectors)) < len(new_indices):
            logger.warning(
                "%r has capacity for %d more samples: keeping the most diverse", name, capacity
            )
            selected = sample_farthest_points(vectors[new_indices], capacity)
            new_indices = [new_indices[index] for index in selected]
        if new_indices:
            samples = [(embeddings[i].face, encode_vector(vectors[i])) for i in new_indices]
            sources = sources or ["camera" if is_live else "image"] * len(embeddings)
            new_sources = [sources[index] for index in new_indices]
            self.file.add_samples(name, self.model.fingerprint, samples, new_sources)
            self.classifiers.try_refresh()
        outlier_indices = tuple(sorted({*indices} - {*inliers}))
        result = EnrollmentResult(name, len(new_indices), outlier_indices)
        match = gallery.match_embedding(vectors[inliers].mean(axis=0))
        if is_open_set and not enrolled_name and (similar := match.person or match.candidate):
            warning = f"{name!r} resembles {similar.name!r}; more samples of both reduce confusion"
            return result._replace(warning=warning, similar_name=similar.name)
        return result

    @cached_property
    def _detector(self) -> SupportsFaceDetection:
        """Separate from the stream's detector, so that both can run concurrently."""
        return self._create_detector()


def _verify_vectors(
    name: str, vectors: Floats, gallery: GallerySnapshot, is_live: bool
) -> list[int]:
    """Return the indices that show `name`. Raise if there are none, or they show someone else."""
    names, thresholds = [person.name for person in gallery.people], gallery.thresholds
    inliers = select_inliers(vectors, thresholds)
    if name in names:
        scores = np.array([gallery.compute_scores(vector)[names.index(name)] for vector in vectors])
        # A wrong merge is hard to undo, so the inliers pass or fail together, by their mean score.
        # In a live enrollment, the limit is the one above which a face has a candidate.
        min_mean_score = thresholds.reject if is_live else thresholds.midpoint
        is_plausible = inliers and scores[inliers].mean() > min_mean_score
        matches = {*np.flatnonzero(scores > thresholds.accept).tolist()}
        inliers = sorted(matches | {*inliers} if is_plausible else matches - {*inliers})
        if not inliers:
            raise EnrollmentError(
                EnrollmentErrorCode.NAME_TAKEN,
                f"this is not the face of the {name!r} who is enrolled; "
                "choose another name, or force it if it is",
                name,
            )
    elif not inliers:
        raise EnrollmentError(
            EnrollmentErrorCode.SEVERAL_FACES,
            f"the images of {name!r} seem to show different people; "
            "remove the wrong ones, or force it",
        )
    person = gallery.match_embedding(vectors[inliers].mean(axis=0)).person
    if person and person.name != name:
        raise EnrollmentError(
            EnrollmentErrorCode.ALREADY_ENROLLED,
            f"this face is already enrolled as {person.name!r}; "
            f"force it if {name!r} is someone else",
            person.name,
        )
    return inliers
