"""Attributes each error to a probable cause, and reports the main causes with their remedies."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from face_svm_ros.evaluation.headline import format_count, format_percentage
from face_svm_ros.evaluation.matching import compute_box_iou_matrix
from face_svm_ros.evaluation.metrics import IdentificationOutcome, ScoredFrames, get_absolute_yaw
from face_svm_ros.evaluation.runs import Run
from face_svm_ros.evaluation.summary import CombinedSummary
from face_svm_ros.recognition.quality import MATCH_LIMITS, REJECTION_LIMITS
from face_svm_ros.results import Box, Face, Identity, UndecidedReason

_MIN_SHARE = 0.2  # of one kind of error, for any cause but the most frequent
_MAX_SUGGESTED_COST_RATIO = 0.8  # a smaller gain is within the error of the curves
_PROFILE_YAW_DEG = 60
_MIN_OVERLAP_IOU = 0.1
# By parameter: the names of the two kinds of error, and a false positive's cost in misses.
_CURVE_TERMS = {
    "min_score": ("missed face", "false detection", 1),
    "match_margin": ("missed name", "wrong name", 10),
}


class _Cause(NamedTuple):
    description: str  # completes "62% of the missed names were"
    remedy: str
    parameter: str | None = None


@dataclass(frozen=True)
class Limitation:
    """The field names are keys of the JSON output."""

    errors: str  # such as "missed names"
    count: int  # of those with this cause
    total: int
    finding: str
    remedy: str
    parameter: str | None


_CLOSER = "Mount the camera closer, or use a longer lens or a higher resolution."
_ENROLL_AGAIN = (
    "If they are enrolled, add samples from this camera. A lower `match_margin` names more people, "
    "strangers included."
)
_MISPLACED_BOX = _Cause(
    "boxes that overlap the true box too little",
    "Check that true boxes run from hairline to chin, or lower `--min-iou`.",
)
_CAUSES_BY_REASON = {
    UndecidedReason.PENDING: _Cause(
        "faces that awaited a decision",
        "A decision takes a few frames, so a higher frame rate shortens the wait.",
    ),
    UndecidedReason.NOT_LIVE: _Cause(
        "faces without evidence of life", "Bring people closer, add depth, or unset `require_live`."
    ),
    UndecidedReason.TOO_SMALL: _Cause(
        f"faces under {REJECTION_LIMITS.min_height:g} px that matched nobody", _CLOSER
    ),
    UndecidedReason.TURNED_AWAY: _Cause(
        "faces turned away", "Mount the camera at eye level, facing the way people approach."
    ),
    UndecidedReason.BLURRED: _Cause(
        "blurred faces", "Check the focus, shorten the exposure, or compress the images less."
    ),
    UndecidedReason.COVERED: _Cause(
        "covered faces", "Enroll people with the glasses or masks that they wear."
    ),
    UndecidedReason.BADLY_LIT: _Cause(
        "faces too dark or too bright", "Light faces from the front, or adjust the exposure."
    ),
    UndecidedReason.NEAR_MISS: _Cause(
        "faces that scored just under the threshold", _ENROLL_AGAIN, "match_margin"
    ),
    UndecidedReason.DUPLICATE: _Cause(
        "faces whose name another face had", "Check for mirrors, screens and portraits in view."
    ),
}


def find_limitations(summary: CombinedSummary) -> list[Limitation]:
    """Return the main causes of each kind of error: wrong names first, then the most frequent."""
    if scored := summary.scored:
        causes_by_errors = {
            "wrong names": Counter(_explain_wrong_names(scored)),
            "missed names": Counter(_explain_missed_names(scored)),
            "missed faces": Counter(_explain_missed_faces(scored, summary.parts[0].run)),
            "false detections": Counter(_explain_false_detections(scored)),
        }
    else:
        results = (result for part in summary.parts for result in part.run.results)
        faces = (face for result in results for face in result.faces or ())
        undecided = (face for face in faces if face.identity is Identity.UNDECIDED)
        causes_by_errors = {"undecided faces": Counter(map(_explain_missing_name, undecided))}
    limitations = []
    for errors, causes in causes_by_errors.items():
        total = causes.total()
        for rank, (cause, count) in enumerate(causes.most_common()):
            if rank == 0 or count >= _MIN_SHARE * total:
                share = format_percentage(count / total)
                finding = f"{share} of {errors} ({count:,} of {total:,}) were {cause.description}."
                limitations.append(
                    Limitation(errors, count, total, finding, cause.remedy, cause.parameter)
                )
    return sorted(limitations, key=lambda item: (item.errors != "wrong names", -item.total))


def suggest_parameter_values(summary: CombinedSummary) -> dict[str, str]:
    """For each error curve, return a sentence that compares its best value with the current one."""
    return {parameter: _suggest_value(summary, parameter) for parameter in summary.curves}


def _suggest_value(summary: CombinedSummary, parameter: str) -> str:
    curve, current = summary.curves[parameter], getattr(summary.settings, parameter)
    miss_term, false_term, false_cost = _CURVE_TERMS[parameter]

    costs = {
        value: counts.miss_count + false_cost * counts.false_count
        for value, counts in curve.items()
    }
    best = min(costs, key=lambda value: (costs[value], abs(value - current)))
    if costs[best] >= _MAX_SUGGESTED_COST_RATIO * costs[current]:
        return f"No other value of `{parameter}` is clearly better than the current {current:g}."
    misses = format_count(curve[best].miss_count, miss_term)
    false_positives = format_count(curve[best].false_count, false_term)
    return (
        f"`{parameter}` {best:g} would give about {misses} and {false_positives}, instead of "
        f"{curve[current].miss_count:,} and {curve[current].false_count:,} at {current:g}. "
        "Check it on another recording with `--compare`."
    )


def _explain_missed_faces(scored: ScoredFrames, run: Run) -> Iterator[_Cause]:
    settings, is_stream = run.settings, not run.is_still_images
    sweep_frames = settings.sweep_frames
    for position, match in enumerate(scored.matches):
        earlier = scored.matches[max(position - sweep_frames, 0)]
        has_history = is_stream and earlier.result.index == match.result.index - sweep_frames
        for true_face in match.false_negatives:
            box = true_face.box
            if _overlaps_any(box, [face.box for face in match.false_positives]):
                yield _MISPLACED_BOX
            elif box[3] < settings.min_face:
                remedy = "Lower `min_face`; halving it quadruples the cost of the scan."
                yield _Cause(f"faces under {settings.min_face} px", remedy, "min_face")
            elif get_absolute_yaw(true_face) > _PROFILE_YAW_DEG:
                description = f"faces turned by over {_PROFILE_YAW_DEG} degrees"
                yield _Cause(description, "Lower `min_score`, or move the camera.", "min_score")
            elif has_history and not _overlaps_any(box, [face.box for face in earlier.true_faces]):
                remedy = "Lower `sweep_frames` to find them sooner, with more CPU."
                yield _Cause("faces that had just appeared", remedy, "sweep_frames")
            else:
                remedy = "Lower `min_score`, and check the worst frames for occlusion and lighting."
                yield _Cause("faces that scored too low", remedy, "min_score")


def _explain_false_detections(scored: ScoredFrames) -> Iterator[_Cause]:
    for match in scored.matches:
        for face in match.false_positives:
            if face.coasting:
                remedy = "Ignore faces with `coasting` set, or lower `coast_time`."
                yield _Cause("predicted boxes of a lost track", remedy, "coast_time")
            elif _overlaps_any(face.box, [true_face.box for true_face in match.false_negatives]):
                yield _MISPLACED_BOX
            else:
                remedy = (
                    "Check that the truth has every face. Then raise `min_score`, or for a static "
                    "object set `learn_background`."
                )
                yield _Cause("where the truth has no face", remedy, "min_score")


def _explain_wrong_names(scored: ScoredFrames) -> Iterator[_Cause]:
    for pair in scored.true_positives:
        outcome = scored.classify_outcome(*pair)
        if outcome is IdentificationOutcome.FALSE_ACCEPT:
            remedy = "Raise `match_margin`, or enroll these people."
            yield _Cause("given to people who are not enrolled", remedy, "match_margin")
        elif outcome is IdentificationOutcome.MISIDENTIFIED:
            remedy = "Check both people's samples in `face-svm people`, or raise `match_margin`."
            yield _Cause("given to another enrolled person", remedy, "match_margin")


def _explain_missed_names(scored: ScoredFrames) -> Iterator[_Cause]:
    outcomes = IdentificationOutcome.FALSE_REJECT, IdentificationOutcome.UNDECIDED
    for true_face, face in scored.true_positives:
        if scored.classify_outcome(true_face, face) in outcomes:
            yield _explain_missing_name(face)


def _explain_missing_name(face: Face) -> _Cause:
    if face.identity is Identity.STRANGER:
        return _Cause("faces rejected as strangers", _ENROLL_AGAIN, "match_margin")
    if face.box[3] < MATCH_LIMITS.min_height:
        return _Cause(f"faces under {MATCH_LIMITS.min_height:g} px", _CLOSER)
    if face.reason is None:
        return _Cause("faces recorded without a reason", "Evaluate the recording's images.")
    return _CAUSES_BY_REASON[face.reason]


def _overlaps_any(box: Box, others: list[Box]) -> bool:
    return bool(others and compute_box_iou_matrix([box], others).max() > _MIN_OVERLAP_IOU)
