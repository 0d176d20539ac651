"""Fits one one-vs-rest SVC per person, and matches an embedding against all of them."""

import copy
import math
import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from face_svm_ros.recognition.model import IdentityModel
from face_svm_ros.recognition.thresholds import Thresholds
from face_svm_ros.results import Identity, UndecidedReason
from face_svm_ros.svm.arrays import Floats, l2_normalize
from face_svm_ros.svm.scores import logistic

# Weights of the squared hinge loss: the total for all positives, and the weight of each negative.
_OPEN_SET_COSTS, _CLOSED_SET_COSTS = (0.5, 0.01), (4500.0, 500.0)
_COHORT_NEGATIVE_COUNT, _HARD_NEGATIVE_COUNT = 500, 3
_INTERCEPT_SCALING = 3.0  # Large, so that the bias is hardly regularized.
_CONFIDENCE_SLOPE = 3.0  # Logits per distance between the two thresholds.
_FIT_LOCK = threading.Lock()  # LIBLINEAR has one random generator for the whole process.


class EnrolledPerson(NamedTuple):
    person_id: str
    name: str
    key: object  # Equal in two snapshots only for the same person, even across gallery files.


class MatchResult(NamedTuple):
    identity: Identity
    person: EnrolledPerson | None = None  # Set if `identity` is KNOWN.
    confidence: float = 0.0  # 0.5 at the threshold, and near 1 far beyond it. Not a probability.
    candidate: EnrolledPerson | None = None  # If UNDECIDED: the best person above `reject`.
    reason: UndecidedReason | None = None  # If UNDECIDED; set by `explain_match`.


UNDECIDED = MatchResult(Identity.UNDECIDED)
NOBODY_ENROLLED = MatchResult(Identity.STRANGER, None, 1.0)


class GallerySnapshot:
    """Each enrolled person's name, id and SVC. It is immutable, so threads can share it."""

    def __init__(
        self,
        people: Sequence[EnrolledPerson],
        svcs: Floats,
        thresholds: Thresholds,
        is_complete: bool = True,
    ) -> None:
        """`svcs` has a row from `fit_svc` for each of `people`. If `is_complete` is false,
        other people are still being loaded, so no embedding is rejected as a stranger's.
        """
        self.people, self.is_complete = people, is_complete
        self.is_empty = is_complete and not people
        self.thresholds = thresholds.scale_to_gallery(len(people))
        self._weights, self._biases = np.ascontiguousarray(svcs[:, :-1]), svcs[:, -1]

    def add_margin(self, margin: float) -> "GallerySnapshot":
        """Return a copy whose accept threshold is higher by `margin`."""
        snapshot = copy.copy(self)
        snapshot.thresholds = self.thresholds.add_margin(margin)
        return snapshot

    def compute_scores(self, vector: Floats) -> Floats:
        # einsum avoids BLAS, whose worker threads would busy-wait between frames.
        return np.einsum("pd,d->p", self._weights, vector) + self._biases

    def match_embedding(self, vector: Floats) -> MatchResult:
        scores = self.compute_scores(vector)
        score = float(scores.max(initial=-math.inf))
        accept, reject = self.thresholds.accept, self.thresholds.reject
        slope = _CONFIDENCE_SLOPE / self.thresholds.ambiguous_width
        if score > accept:
            confidence = logistic(slope * (score - accept))
            return MatchResult(Identity.KNOWN, self.people[int(scores.argmax())], confidence)
        if score >= reject:
            return MatchResult(Identity.UNDECIDED, candidate=self.people[int(scores.argmax())])
        if self.is_complete:
            return MatchResult(Identity.STRANGER, None, logistic(2 * slope * (reject - score)))
        return UNDECIDED


def fit_svc(
    model: IdentityModel, positives: Floats, hard_negatives: Sequence[Floats] = ()
) -> Floats:
    """Return the weights and then the bias of an SVC for `positives`, against `hard_negatives`
    and the nearest members of the cohort.

    With a cohort, the weights are scaled like an embedding and the bias is zero. Along the SVC's
    normal, the impostor scores are distributed alike for every person, so the calibrated
    thresholds replace the bias.
    """
    from sklearn.svm import LinearSVC  # A slow import, which cached SVCs do not need.

    mean = l2_normalize(positives.mean(axis=0))
    nearest = np.argsort(-(model.cohort_vectors @ mean))[:_COHORT_NEGATIVE_COUNT]
    samples = l2_normalize(
        np.concatenate([positives, *hard_negatives, model.cohort_vectors[nearest]])
    )
    is_positive = np.arange(len(samples)) < len(positives)
    if is_positive.all():
        return np.pad(mean, (0, 1)).astype(np.float32)
    positive_cost, negative_cost = _OPEN_SET_COSTS if len(model.cohort) else _CLOSED_SET_COSTS
    costs = np.full(len(samples), negative_cost)
    costs[is_positive] = positive_cost / len(positives)
    svc = LinearSVC(
        dual=True, intercept_scaling=_INTERCEPT_SCALING, tol=1e-3, max_iter=10**5, random_state=0
    )
    with _FIT_LOCK:
        svc.fit(samples, is_positive, costs)
    if not len(model.cohort):
        return np.append(svc.coef_, svc.intercept_).astype(np.float32)
    weight = model.compute_density_weight(mean)
    return np.pad(weight * l2_normalize(svc.coef_[0]), (0, 1)).astype(np.float32)


def find_hard_negatives(model: IdentityModel, means: Floats) -> list[list[int]]:
    """Return, for each person's mean embedding, the indices of the people to fit against:
    the most similar ones above the reject threshold, or all others in a closed set.
    """
    similarity = means @ means.T
    np.fill_diagonal(similarity, -np.inf)
    if not len(model.cohort):
        return [np.flatnonzero(np.isfinite(row)).tolist() for row in similarity]
    nearest = np.argsort(-similarity, kind="stable")[:, :_HARD_NEGATIVE_COUNT]
    return [
        indices[row[indices] > model.thresholds.reject].tolist()
        for row, indices in zip(similarity, nearest, strict=True)
    ]
