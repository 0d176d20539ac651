"""The result of `face-svm evaluate` over all recordings: thresholds, and the three outputs."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from face_svm_ros.evaluation.formatting import format_summaries
from face_svm_ros.evaluation.job import RecordingResult
from face_svm_ros.evaluation.json_output import summary_to_dict
from face_svm_ros.evaluation.metric_definitions import Threshold
from face_svm_ros.evaluation.summary import CombinedSummary


class EvaluationResult:
    def __init__(
        self,
        recordings: Mapping[str, RecordingResult],
        errors: Mapping[str, str],
        thresholds: Sequence[Threshold] = (),
        show_paper_table: bool = False,
    ) -> None:
        """`errors` has the message for each recording that failed. Keys are input names."""
        self._recordings, self._errors = recordings, errors
        summary_lists = (recording.summaries for recording in recordings.values())
        self.summaries = list(map(CombinedSummary, zip(*summary_lists, strict=True)))
        self.violations = self._find_violations(thresholds) if thresholds else []
        self._show_paper_table = show_paper_table or any(
            "paper" in (summary.settings.recipe, summary.settings.recogniser)
            for summary in self.summaries
        )
        self._is_batch = len(recordings) + len(errors) > 1
        self._title = f"{len(recordings)} recordings" if len(recordings) > 1 else min(recordings)

    def to_text(self) -> str:
        return format_summaries(self.summaries, self._show_paper_table)

    def to_json(self) -> str:
        runs = list(map(summary_to_dict, self.summaries))
        document: dict[str, Any] = {"input": self._title, "runs": runs, "missed": self.violations}
        if self._is_batch:
            document["errors"] = self._errors
            document["recordings"] = [
                {
                    "input": name,
                    "runs": [summary_to_dict(CombinedSummary([run])) for run in result.summaries],
                }
                for name, result in self._recordings.items()
            ]
        return json.dumps(document, indent=1)

    def to_html(self) -> str:
        from face_svm_ros.evaluation.report import render_report  # Matplotlib is slow to import

        alerts = [f"Threshold missed: {violation}" for violation in self.violations]
        alerts += [f"Not evaluated: {error}" for error in self._errors.values()]
        alerts += [
            f"Only a part was evaluated: {error}" for error in self._list_corruption_errors()
        ]
        details = [recording.details for recording in self._recordings.values()]
        return render_report(self._title, self.summaries, details, alerts, self._show_paper_table)

    def _find_violations(self, thresholds: Sequence[Threshold]) -> list[str]:
        """Return a message per run and failed threshold, and per input that was not fully read."""
        violations = [
            f"{summary.label}: {violation}"
            for summary in self.summaries
            for threshold in thresholds
            if (violation := threshold.describe_violation(summary.metrics))
        ]
        errors = *self._list_corruption_errors(), *self._errors.values()
        return violations + [f"only a part was evaluated: {error}" for error in errors]

    def _list_corruption_errors(self) -> list[str]:
        return sorted(
            error
            for recording in self._recordings.values()
            for error in recording.corruption_errors
        )
