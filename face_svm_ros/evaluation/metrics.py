"""Detection, pose and identification metrics."""

import itertools
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from face_svm_ros.evaluation.ground_truth import TrueFace
from face_svm_ros.evaluation.matching import FrameMatch, MatchedPair, normalize_name
from face_svm_ros.evaluation.metric_definitions import MAX_FRONTAL_ANGLE_DEG, Metrics
from face_svm_ros.evaluation.runs import Run, group_by_track
from face_svm_ros.media.labels import ANGLE_COLUMNS
from face_svm_ros.results import Face, Identity

YAW_BINS_DEG = ((0, 15), (15, 30), (30, 45), (45, 60), (60, 180))
_DRAFT_ROUNDING_ERROR = 0.051


class IdentificationOutcome(Enum):
    """Each value is the name of the metric that counts the outcome."""

    CORRECT = "names_right"
    MISIDENTIFIED = "names_wrong"
    FALSE_REJECT = "names_stranger"
    UNDECIDED = "names_undecided"
    FALSE_ACCEPT = "strangers_named"
    TRUE_REJECT = "strangers_unnamed"


def compute_run_metrics(runs: Sequence[Run]) -> Metrics:
    """Return the metrics that need no ground truth."""
    results = [result for run in runs for result in run.results]
    face_lists = [result.faces for result in results if result.faces is not None]
    times_ms = [1000 * result.cpu_seconds for result in results if result.cpu_seconds is not None]
    names_by_track = [
        [face.name for _, face in observations]
        for run in runs
        for observations in group_by_track(run.results).values()
    ]
    has_frame_indices = all(run.has_frame_indices for run in runs)
    return {
        "frames": len(face_lists),
        "skipped_frames": len(results) - len(face_lists) if has_frame_indices else None,
        "frames_with_faces": sum(map(bool, face_lists)),
        "tracks": None if runs[0].is_still_images else len(names_by_track),
        "ms_per_frame": _compute_nanmean(np.array(times_ms)),
        "ms_per_frame_p99": float(np.percentile(times_ms, 99)) if times_ms else None,
        "name_changes_per_track": _compute_name_changes_per_track(names_by_track),
    }


def get_angles(face: Face) -> tuple[float, float, float]:
    return face.yaw_deg, face.pitch_deg, face.roll_deg


def compute_angle_errors(pairs: list[MatchedPair]) -> NDArray[np.float64]:
    """Return absolute yaw, pitch and roll errors, 0 to 180 degrees, with shape (len(pairs), 3).

    An error is NaN where the ground truth has no angle.
    """
    differences = np.reshape(
        [np.subtract(get_angles(face), true_face.angles) for true_face, face in pairs], (-1, 3)
    )
    return np.asarray(np.abs((differences + 180) % 360 - 180))


@dataclass
class ScoredFrames:
    """The frames of a run that were matched to the ground truth, and the metrics over them."""

    matches: list[FrameMatch]
    enrolled_names: set[str]

    @cached_property
    def true_positives(self) -> list[MatchedPair]:
        return [pair for match in self.matches for pair in match.true_positives]

    @cached_property
    def false_positives(self) -> list[Face]:
        return [face for match in self.matches for face in match.false_positives]

    @cached_property
    def true_faces(self) -> list[TrueFace]:
        return [face for match in self.matches for face in match.true_faces]

    @cached_property
    def has_true_names(self) -> bool:
        return any(face.name is not None for face in self.true_faces)

    @cached_property
    def _enrolled_names_by_key(self) -> dict[str, str]:
        return {normalize_name(name): name for name in sorted(self.enrolled_names)}

    def find_enrolled_name(self, true_face: TrueFace) -> str | None:
        """Return the gallery's spelling of the true name, or None if it is not enrolled."""
        if true_face.name in self.enrolled_names:
            return true_face.name
        return self._enrolled_names_by_key.get(normalize_name(true_face.name))

    def classify_outcome(self, true_face: TrueFace, face: Face) -> IdentificationOutcome | None:
        """Return None if the ground truth has no names."""
        if true_face.name is None:
            return None
        true_name = self.find_enrolled_name(true_face)
        if true_name is None and face.name:
            return IdentificationOutcome.FALSE_ACCEPT
        if true_name is None:
            return IdentificationOutcome.TRUE_REJECT
        if face.name == true_name:
            return IdentificationOutcome.CORRECT
        if face.name:
            return IdentificationOutcome.MISIDENTIFIED
        if face.identity is Identity.STRANGER:
            return IdentificationOutcome.FALSE_REJECT
        return IdentificationOutcome.UNDECIDED

    def find_wrong_names(self, match: FrameMatch) -> list[MatchedPair]:
        """Return the frame's misidentifications and false accepts."""
        outcomes = IdentificationOutcome.MISIDENTIFIED, IdentificationOutcome.FALSE_ACCEPT
        return [pair for pair in match.true_positives if self.classify_outcome(*pair) in outcomes]

    def compute_metrics(self) -> Metrics:
        true_count, false_count = len(self.true_positives), len(self.false_positives)
        frontal_pairs_by_frame = [
            pairs
            for match in self.matches
            if (pairs := list(filter(_is_frontal, match.true_positives)))
        ]
        cpu_times = [match.result.cpu_seconds for match in self.matches]
        recall, precision, _ = self.compute_precision_recall_curve()
        average_precision = float(np.diff(recall, prepend=0) @ precision)
        has_tracks = any(face.track is not None for _, face in self.true_positives)
        id_switch_count = sum(match.id_switch_count for match in self.matches)
        metrics = {
            "scored_frames": len(self.matches),
            "true_faces": len(self.true_faces),
            "draft_rows": self._count_draft_rows(),
            "recall": compute_ratio(true_count, len(self.true_faces)),
            "precision": compute_ratio(true_count, true_count + false_count),
            "average_precision": average_precision if self.true_faces else None,
            "false_alarms": false_count,
            "false_alarms_per_frame": compute_ratio(false_count, len(self.matches)),
            "id_switches": id_switch_count if has_tracks else None,
            **_compute_pose_metrics(self.true_positives),
            "detected": sum(bool(match.true_positives) for match in self.matches),
            "frontal": len(frontal_pairs_by_frame),
            "seconds": None if None in cpu_times else sum(filter(None, cpu_times), 0.0),
        }
        if self.has_true_names:
            metrics |= self._compute_identification_metrics(frontal_pairs_by_frame)
        return metrics

    def compute_precision_recall_curve(
        self,
    ) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.float64]]:
        """Return (recall, precision, score thresholds), by descending threshold."""
        from sklearn.metrics import precision_recall_curve  # slow to import

        if not self.true_positives:
            return np.empty(0), np.empty(0), np.empty(0)
        scores = [face.score for _, face in self.true_positives]
        scores += [face.score for face in self.false_positives]
        labels = np.arange(len(scores)) < len(self.true_positives)
        precision, recall, thresholds = precision_recall_curve(labels, scores)
        # Rescale to include the false negatives, which have no score to pass to scikit-learn.
        recall = recall * len(self.true_positives) / len(self.true_faces)
        return recall[-2::-1], precision[-2::-1], thresholds[::-1]

    def compute_metrics_by_yaw(self) -> list[dict[str, float | None]]:
        """Return recall and pose errors for each non-empty bin of absolute true yaw."""
        bins = []
        for low, high in YAW_BINS_DEG:
            face_count = sum(low <= get_absolute_yaw(face) < high for face in self.true_faces)
            pairs = [
                pair for pair in self.true_positives if low <= get_absolute_yaw(pair[0]) < high
            ]
            if face_count:
                fields = {"from": low, "to": high, "true_faces": face_count}
                recall = len(pairs) / face_count
                bins.append({**fields, "recall": recall, **_compute_pose_metrics(pairs)})
        return bins

    def compute_confusion_counts(self) -> Counter[tuple[str | None, str | None]]:
        """Count true positives by (true name, predicted name). None is a stranger, or no name."""
        return Counter(
            (self.find_enrolled_name(true_face), face.name)
            for true_face, face in self.true_positives
            if true_face.name is not None
        )

    def _count_draft_rows(self) -> int:
        """Without a `draft` column, count the rows that equal their detection."""
        return sum(face.is_draft is True for face in self.true_faces) + sum(
            true_face.is_draft is None and _is_copy(true_face, face)
            for true_face, face in self.true_positives
        )

    def _compute_identification_metrics(
        self, frontal_pairs_by_frame: list[list[MatchedPair]]
    ) -> dict[str, int]:
        counts = Counter(self.classify_outcome(*pair) for pair in self.true_positives)
        metrics = {outcome.value: counts[outcome] for outcome in IdentificationOutcome}
        metrics["names_missing"] = metrics["names_stranger"] + metrics["names_undecided"]
        metrics["strangers"] = metrics["strangers_named"] + metrics["strangers_unnamed"]
        metrics["recognised"] = sum(
            any(self.classify_outcome(*pair) is IdentificationOutcome.CORRECT for pair in pairs)
            for pairs in frontal_pairs_by_frame
        )
        return metrics


def _compute_name_changes_per_track(names_by_track: list[list[str | None]]) -> float | None:
    """Return how often a name was dropped, restored or replaced, averaged over named tracks."""
    change_counts = []
    for all_names in names_by_track:
        if names := list(itertools.dropwhile(lambda name: not name, all_names)):
            change_counts.append(sum(old != new for old, new in itertools.pairwise(names)))
    return statistics.fmean(change_counts) if change_counts else None


def _compute_pose_metrics(pairs: list[MatchedPair]) -> dict[str, float | None]:
    means = [_compute_nanmean(errors) for errors in compute_angle_errors(pairs).T]
    metrics = {f"{angle}_error": mean for angle, mean in zip(ANGLE_COLUMNS, means, strict=True)}
    return metrics | {"pose_error": _compute_nanmean(np.array(means, dtype=float))}


def _is_copy(true_face: TrueFace, face: Face) -> bool:
    pairs = zip((*true_face.box, *true_face.angles), (*face.box, *get_angles(face)), strict=True)
    return all(abs(true_value - value) < _DRAFT_ROUNDING_ERROR for true_value, value in pairs)


def _is_frontal(pair: MatchedPair) -> bool:
    _, face = pair
    return max(abs(face.yaw_deg), abs(face.pitch_deg)) <= MAX_FRONTAL_ANGLE_DEG


def get_absolute_yaw(true_face: TrueFace) -> float:
    return abs((true_face.angles[0] + 180) % 360 - 180)


def _compute_nanmean(values: NDArray[np.float64]) -> float | None:
    valid_values = values[~np.isnan(values)]
    return float(valid_values.mean()) if valid_values.size else None


def compute_ratio(numerator: int, denominator: int) -> float | None:
    return numerator / denominator if denominator else None
