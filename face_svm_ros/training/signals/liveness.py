"""Trains the SVCs that tell a change of the eyes or lips from the motion of a print."""

from collections.abc import Sequence

import numpy as np
from sklearn.svm import LinearSVC

from face_svm_ros.errors import InputError
from face_svm_ros.signals.liveness import MIN_EVIDENCE_COUNT, ChangeFinder, LinearSvc
from face_svm_ros.svm.arrays import Floats
from face_svm_ros.training.signals.recordings import Recording

_ACCEPTED_PRINT_FRACTION = 0.02  # Of the staged recordings, before the margin is added.
_MARGIN = 0.15  # Of the SVC's output, for the real prints that the staged ones do not resemble.


def find_changes(
    recording: Recording, part_name: str, min_changes: dict[str, float]
) -> list[Floats]:
    """Return the features of each change that the stage would check."""
    finder = ChangeFinder(min_changes)
    changes = (
        finder.find_change(time_s, getattr(measurement, part_name))
        for time_s, measurement in zip(recording.times_s, recording.measurements, strict=True)
    )
    return [features for features in changes if features is not None]


def train_liveness_svc(
    people: Sequence[Recording],
    prints: Sequence[Recording],
    part_name: str,
    min_changes: dict[str, float],
) -> LinearSvc:
    positives = [row for person in people for row in find_changes(person, part_name, min_changes)]
    changes_by_print = [find_changes(recording, part_name, min_changes) for recording in prints]
    negatives = [row for changes in changes_by_print for row in changes]
    if not (positives and negatives):
        raise InputError(
            f"liveness needs changes of the {part_name} in people and in staged prints, got "
            f"{len(positives)} and {len(negatives)}; give more data or a higher --effort"
        )
    labels = np.repeat([1, -1], [len(positives), len(negatives)])
    svc = LinearSVC(class_weight="balanced", dual=False).fit(positives + negatives, labels)
    # A print passes if its score of this rank is positive.
    decisive_scores = [
        np.sort(svc.decision_function(changes))[-MIN_EVIDENCE_COUNT]
        if len(changes) >= MIN_EVIDENCE_COUNT
        else -1.0
        for changes in changes_by_print
    ]
    threshold = max(np.quantile(decisive_scores, 1 - _ACCEPTED_PRINT_FRACTION), -1) + _MARGIN
    return LinearSvc(svc.coef_[0], float(svc.intercept_[0] - threshold))
