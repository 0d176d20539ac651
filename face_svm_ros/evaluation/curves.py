"""Miss rates and false positive rates as functions of `min_score` and `match_margin`."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from face_svm_ros.evaluation.matching import count_matches
from face_svm_ros.evaluation.metrics import ScoredFrames, compute_ratio
from face_svm_ros.evaluation.sweeps import MarginSweep, ParameterSweeps, ScoreSweep
from face_svm_ros.settings import Settings


class ErrorCounts(NamedTuple):
    """The two kinds of error, each with its denominator."""

    miss_count: int  # true faces without a detection, or enrolled people's faces without a name
    target_count: int  # true faces, or enrolled people's detected faces
    false_count: int  # false detections, or wrong names
    detection_count: int  # all detections, or those whose true name is known

    @property
    def miss_rate(self) -> float | None:
        return compute_ratio(self.miss_count, self.target_count)

    @property
    def false_rate(self) -> float | None:
        return compute_ratio(self.false_count, self.detection_count)


ErrorCurves = dict[str, dict[float, ErrorCounts]]
"""By parameter name, then by ascending value. A curve includes the run's own value."""


def compute_error_curves(
    sweeps: ParameterSweeps, scored: ScoredFrames, settings: Settings, min_iou: float
) -> ErrorCurves:
    detection_count = len(scored.true_positives) + len(scored.false_positives)
    curve = {
        settings.min_score: _count_detection_errors(
            scored, len(scored.true_positives), detection_count
        ),
        **{
            value: _score_detections(sweeps.scores, value, scored, min_iou)
            for value in sweeps.scores.values
        },
    }
    curves = {"min_score": curve}
    if sweeps.margins and scored.has_true_names:
        curves["match_margin"] = _score_names(sweeps.margins, scored, settings.match_margin)
    return sum_error_curves([curves])


def sum_error_curves(all_curves: Iterable[ErrorCurves]) -> ErrorCurves:
    """Add the counts of several recordings."""
    groups: dict[str, dict[float, list[ErrorCounts]]] = defaultdict(lambda: defaultdict(list))
    for curves in all_curves:
        for parameter, curve in curves.items():
            for value, counts in curve.items():
                groups[parameter][value].append(counts)
    return {
        parameter: {
            value: ErrorCounts._make(map(sum, zip(*group[value], strict=True)))
            for value in sorted(group)
        }
        for parameter, group in groups.items()
    }


def _score_detections(
    sweep: ScoreSweep, value: float, scored: ScoredFrames, min_iou: float
) -> ErrorCounts:
    rows = sweep.get_detections(value)
    indices = np.array([match.result.index for match in scored.matches])
    starts, stops = np.searchsorted(rows[:, 0], [indices, indices + 1])
    match_count = sum(
        count_matches([face.box for face in match.true_faces], rows[start:stop, 1:], min_iou)
        for match, start, stop in zip(scored.matches, starts, stops, strict=True)
    )
    return _count_detection_errors(scored, match_count, int((stops - starts).sum()))


def _count_detection_errors(
    scored: ScoredFrames, match_count: int, detection_count: int
) -> ErrorCounts:
    true_count = len(scored.true_faces)
    return ErrorCounts(
        true_count - match_count, true_count, detection_count - match_count, detection_count
    )


def _score_names(
    sweep: MarginSweep, scored: ScoredFrames, current_value: float
) -> dict[float, ErrorCounts]:
    confusions: list[Counter[tuple[str | None, str | None]]] = [Counter() for _ in sweep.values]
    for match in scored.matches:
        faces, names_by_face = match.result.faces or [], sweep.names_by_frame[match.result.index]
        for true_face, face in match.true_positives:
            if true_face.name is not None:
                true_name = scored.find_enrolled_name(true_face)
                for confusion, name in zip(
                    confusions, names_by_face[faces.index(face)], strict=True
                ):
                    confusion[true_name, name] += 1
    return {
        current_value: _count_name_errors(scored.compute_confusion_counts()),
        **dict(zip(sweep.values, map(_count_name_errors, confusions), strict=True)),
    }


def _count_name_errors(confusion: Counter[tuple[str | None, str | None]]) -> ErrorCounts:
    cells = confusion.items()
    return ErrorCounts(
        miss_count=sum(count for (true, given), count in cells if true and not given),
        target_count=sum(count for (true, _), count in cells if true),
        false_count=sum(count for (true, given), count in cells if given and given != true),
        detection_count=confusion.total(),
    )
