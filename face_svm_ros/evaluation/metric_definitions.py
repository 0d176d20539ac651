"""The names and formats of the evaluation metrics, and pass/fail thresholds on them."""

from collections.abc import Mapping
from typing import NamedTuple

Metrics = Mapping[str, float | None]
"""Values by metric name. A value is None if there was no data to compute it from."""

MAX_FRONTAL_ANGLE_DEG = 30.0
PAPER_GROUP = "Li et al."


class Metric(NamedTuple):
    description: str
    format_spec: str = "d"

    def format_value(self, value: float | None) -> str:
        return "-" if value is None else format(value, self.format_spec)


METRIC_GROUPS = {
    "Run": {
        "frames": Metric("frames processed"),
        "skipped_frames": Metric("frames that were undecodable, or dropped by a live run"),
        "frames_with_faces": Metric("frames with at least one detection"),
        "tracks": Metric("distinct track ids"),
        "ms_per_frame": Metric("mean CPU time, without decoding", ".2f"),
        "ms_per_frame_p99": Metric("99th percentile of the CPU time", ".2f"),
    },
    "Detection": {
        "scored_frames": Metric("frames compared with the ground truth"),
        "true_faces": Metric("ground-truth faces in those frames"),
        "unmatched_truth_rows": Metric("ground-truth rows that match no frame"),
        "draft_rows": Metric("true faces with the uncorrected box and angles of a draft"),
        "recall": Metric("fraction of true faces that were detected", ".3f"),
        "precision": Metric("fraction of detections that are true faces", ".3f"),
        "average_precision": Metric("area under the precision-recall curve", ".3f"),
        "false_alarms": Metric("false positive detections"),
        "false_alarms_per_frame": Metric("false positives per scored frame", ".4f"),
        "id_switches": Metric("changes of a person's track id"),
    },
    "Pose": {
        "yaw_error": Metric("mean absolute error, degrees", ".1f"),
        "pitch_error": Metric("mean absolute error, degrees", ".1f"),
        "roll_error": Metric("mean absolute error, degrees", ".1f"),
        "pose_error": Metric("mean of the three errors", ".1f"),
    },
    "Identification": {
        "names_right": Metric("detections of enrolled people with the correct name"),
        "names_wrong": Metric("with another person's name"),
        "names_missing": Metric("with no name"),
        "names_stranger": Metric("with no name: rejected as a stranger"),
        "names_undecided": Metric("with no name: undecided"),
        "strangers": Metric("detections of people who are not enrolled"),
        "strangers_named": Metric("false positive identifications among them"),
        "name_changes_per_track": Metric("name changes after a track's first name", ".2f"),
    },
    "Visits": {
        "visits": Metric("ground-truth visits of enrolled people"),
        "time_to_name": Metric("median seconds until the correct name", ".2f"),
        "greeted_once": Metric("visits with one event that has the name"),
        "greeted_twice": Metric("with two or more"),
        "greeted_never": Metric("with none"),
        "greeted_wrongly": Metric("events with a name that is not the person's"),
        "false_visitors": Metric("arrivals on a track that is mostly false positives"),
    },
    PAPER_GROUP: {
        "detected": Metric("frames with a true positive detection"),
        "frontal": Metric(f"with one estimated within {MAX_FRONTAL_ANGLE_DEG:g} degrees"),
        "recognised": Metric("with that face correctly identified"),
        "seconds": Metric("CPU time of the scored frames", ".2f"),
    },
}
METRICS = {name: metric for group in METRIC_GROUPS.values() for name, metric in group.items()}

# The metric for each column of Table 4 in Li, Gong and Liddell.
TABLE_4_COLUMNS = {
    "frame": "scored_frames",
    "errT": "pitch_error",
    "errY": "yaw_error",
    "detected": "detected",
    "frontal": "frontal",
    "recognised": "recognised",
    "time": "seconds",
}


class Threshold(NamedTuple):
    """An inclusive lower or upper bound on one metric."""

    metric_name: str
    bound: float
    is_minimum: bool

    def describe_violation(self, metrics: Metrics) -> str | None:
        """Return None if `metrics` pass. A metric that has no value always fails."""
        value = metrics.get(self.metric_name)
        if value is None:
            return f"{self.metric_name} could not be measured with this input and truth"
        if value < self.bound if self.is_minimum else value > self.bound:
            relation = "below" if self.is_minimum else "above"
            return f"{self.metric_name} is {value:g}, {relation} {self.bound:g}"
        return None
