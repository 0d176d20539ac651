"""The elements of the JSON output of `evaluate`."""

from dataclasses import asdict
from typing import Any

from face_svm_ros.evaluation.diagnosis import find_limitations
from face_svm_ros.evaluation.headline import describe_draft_rows
from face_svm_ros.evaluation.metric_definitions import METRICS, TABLE_4_COLUMNS
from face_svm_ros.evaluation.sightings import sum_seconds_by_name
from face_svm_ros.evaluation.summary import CombinedSummary


def summary_to_dict(summary: CombinedSummary) -> dict[str, Any]:
    """Return one element of the "runs" array.

    Track ids, times and line numbers apply to one recording, so with several, they are only in the
    elements of "recordings".
    """
    is_single = len(summary.parts) == 1
    warning = describe_draft_rows([summary])
    document: dict[str, Any] = {
        "label": summary.label,
        "limitations": list(map(asdict, find_limitations(summary))),
        "figures": {name: summary.metrics.get(name) for name in METRICS},
        "parameters": asdict(summary.settings),
        "people": sum_seconds_by_name(summary.sightings),
        "sightings": [
            asdict(sighting) | {"seconds": sighting.seconds}
            for sighting in (summary.sightings if is_single else ())
        ],
        "notes": [warning, *summary.notes] if warning else summary.notes,
    }
    if scored := summary.scored:
        document |= {
            "table_4": {
                column: summary.metrics.get(name) for column, name in TABLE_4_COLUMNS.items()
            },
            "by_yaw": scored.compute_metrics_by_yaw(),
            "confusion": [
                {"true": true_name, "given": predicted_name, "faces": count}
                for (true_name, predicted_name), count in scored.compute_confusion_counts().items()
            ],
            "unmatched_truth_lines": summary.parts[0].unmatched_lines if is_single else [],
            "curves": {
                parameter: [
                    {"value": value, "miss_rate": counts.miss_rate, "false_rate": counts.false_rate}
                    | counts._asdict()
                    for value, counts in curve.items()
                ]
                for parameter, curve in summary.curves.items()
            },
        }
    return document
