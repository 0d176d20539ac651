"""Adds new views of identified people to the gallery, for `update_gallery`.

Every decision uses an SVC that is fitted to the person's enrolled samples alone. Learned samples
therefore cannot lead, step by step, to a similar person.
"""

import logging
from collections import deque
from collections.abc import Sequence
from concurrent import futures
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import numpy as np

from face_svm_ros.errors import InputError
from face_svm_ros.gallery.classifier_cache import StoredSamples, encode_vector
from face_svm_ros.gallery.enroller import Enroller
from face_svm_ros.gallery.selection import compute_max_similarity
from face_svm_ros.recognition.classifiers import EnrolledPerson, GallerySnapshot, fit_svc
from face_svm_ros.recognition.embedder import FaceEmbedding
from face_svm_ros.recognition.face_crop import FaceCrop
from face_svm_ros.recognition.quality import ENROLLMENT_LIMITS
from face_svm_ros.recognition.segment import WINDOW_LENGTH, Segment
from face_svm_ros.svm.arrays import Floats

logger = logging.getLogger(__name__)

MAX_SAMPLES_PER_SEGMENT = 4
LEARNING_MARGIN = 0.5
"""A track must exceed the accept threshold by this multiple of `Thresholds.ambiguous_width`."""


@dataclass
class _SegmentState:
    # The frame thread owns these two.
    views: deque[FaceEmbedding] = field(default_factory=lambda: deque(maxlen=WINDOW_LENGTH))
    task: futures.Future[None] | None = None
    # The worker owns these three.
    unverified_views: deque[FaceEmbedding] = field(
        default_factory=lambda: deque(maxlen=WINDOW_LENGTH)
    )
    # The last mean embedding that matched a person with the learning margin.
    verified_mean: tuple[EnrolledPerson, Floats] | None = None
    learned_count: int = 0


class SampleLearner:
    """Collects views on the frame thread, and checks and stores them on a worker thread."""

    def __init__(self, enroller: Enroller) -> None:
        self.error_message = ""  # Why the last attempt to store samples failed.
        self._enroller = enroller
        self._states: WeakKeyDictionary[Segment, _SegmentState] = WeakKeyDictionary()
        self._worker = futures.ThreadPoolExecutor(1, "learner")
        self._references: dict[EnrolledPerson, tuple[StoredSamples, Floats]] = {}
        self._references_snapshot: GallerySnapshot | None = None

    def add_view(
        self, segment: Segment, view: FaceEmbedding, is_named: bool, margin: float
    ) -> None:
        """Call for each embedding that matched `segment`. `margin` is `match_margin`."""
        state = self._states.setdefault(segment, _SegmentState())
        if state.learned_count >= MAX_SAMPLES_PER_SEGMENT:
            return
        if not (view.issue or ENROLLMENT_LIMITS.find_issue(view.face.head)):
            state.views.append(view._replace(face=view.face.detach()))
        person = segment.match.person
        if person and is_named and (state.task is None or state.task.done()):
            arguments = state, person, segment.compute_mean(), list(state.views), max(margin, 0.0)
            state.views.clear()
            state.task = self._worker.submit(self._try_learn_views, *arguments)

    def wait_until_idle(self) -> None:
        self._worker.submit(lambda: None).result()

    def _try_learn_views(
        self,
        state: _SegmentState,
        person: EnrolledPerson,
        mean: Floats,
        views: Sequence[FaceEmbedding],
        margin: float,
    ) -> None:
        state.unverified_views.extend(views)
        try:
            self._learn_views(state, person, mean, margin)
        except Exception as error:  # Nobody waits for the future, so it would be lost.
            if str(error) != self.error_message:
                is_unexpected = not isinstance(error, InputError)
                logger.warning("update_gallery failed: %s", error, exc_info=is_unexpected)
            self.error_message = str(error)

    def _learn_views(
        self, state: _SegmentState, person: EnrolledPerson, mean: Floats, margin: float
    ) -> None:
        classifiers, model = self._enroller.classifiers, self._enroller.model
        gallery = classifiers.snapshot
        # A closed set, which has no cohort, has no calibrated thresholds.
        if not (gallery.is_complete and len(model.cohort) and person in gallery.people):
            return
        if (reference := self._load_reference(person, gallery)) is None:
            return
        stored, weights = reference
        thresholds = gallery.thresholds
        min_score = thresholds.accept + margin + LEARNING_MARGIN * thresholds.ambiguous_width

        def is_ambiguous(vector: Floats) -> bool:
            scores = np.delete(gallery.compute_scores(vector), gallery.people.index(person))
            return bool(scores.max(initial=-np.inf) > thresholds.midpoint)

        if weights @ mean > min_score and not is_ambiguous(mean):
            state.verified_mean = person, mean
        if state.verified_mean is None or state.verified_mean[0] != person:
            return
        samples: list[tuple[FaceCrop, bytes]] = []
        vectors = stored.vectors
        while state.unverified_views:
            view = state.unverified_views.pop()
            if (
                state.learned_count + len(samples) < MAX_SAMPLES_PER_SEGMENT
                and view.vector @ state.verified_mean[1] > thresholds.match
                and view.vector @ weights > thresholds.midpoint
                and not is_ambiguous(view.vector)
                and compute_max_similarity(view.vector, vectors) < model.thresholds.novelty
            ):
                samples.append((view.face, encode_vector(view.vector)))
                vectors = np.vstack([vectors, view.vector])
        if samples:
            state.learned_count += len(samples)
            enrolled_ids = [info.sample_id for info in stored.infos if not info.is_learned]
            self._enroller.file.add_learned_samples(
                stored.row_id, model.fingerprint, samples, enrolled_ids
            )
            classifiers.try_refresh()
            self.error_message = ""

    def _load_reference(
        self, person: EnrolledPerson, gallery: GallerySnapshot
    ) -> tuple[StoredSamples, Floats] | None:
        """Return the person's samples, and the weights of an SVC for the enrolled ones."""
        if gallery is not self._references_snapshot:
            self._references, self._references_snapshot = {}, gallery
        if person not in self._references:
            stored = self._enroller.classifiers.load_samples(person.name)
            # Without this check, a concurrent rename could give another person's samples.
            if not stored.infos or self._enroller.classifiers.snapshot is not gallery:
                return None
            svc = fit_svc(self._enroller.model, stored.enrolled_vectors)
            self._references[person] = stored, svc[:-1]
        return self._references[person]
