"""Compares the error curves of `face-svm evaluate` with a separate run at each value.

python benchmarks/error_curves.py INPUT TRUTH [OPTIONS OF evaluate]
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from reporting import print_table

CHECKED_VALUES = {"min_score": (0.1, 0.35, 0.8, 0.97), "match_margin": (-0.2, 0.2)}


def run_evaluation(*arguments: object) -> dict[str, Any]:
    input_name, truth_path, *options = sys.argv[1:]
    command = [sys.executable, "-m", "face_svm_ros", "evaluate", input_name, "--truth", truth_path]
    output = subprocess.check_output([*command, *options, *map(str, arguments), "--json", "-"])
    return json.loads(output)


def count_errors(parameter: str, metrics: dict[str, Any]) -> tuple[int, int]:
    if parameter == "min_score":
        return round(metrics["true_faces"] * (1 - metrics["recall"])), metrics["false_alarms"]
    return metrics["names_missing"], metrics["names_wrong"] + metrics["strangers_named"]


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    curves = run_evaluation("--curves")["runs"][0]["curves"]
    points = [
        (parameter, point)
        for parameter, curve in curves.items()
        for point in curve
        if point["value"] in CHECKED_VALUES[parameter]
    ]
    with tempfile.TemporaryDirectory() as directory:
        paths = [Path(directory, f"{index}.yaml") for index in range(len(points))]
        for path, (parameter, point) in zip(paths, points, strict=True):
            path.write_text(f"/**: {{ros__parameters: {{{parameter}: {point['value']}}}}}")
        comparisons = [f"--compare={path}" for path in paths[1:]]
        runs = run_evaluation("--params", paths[0], *comparisons)["runs"]
    rows = [
        [
            f"{parameter} {point['value']}",
            point["target_count"],
            point["miss_count"],
            point["false_count"],
            *count_errors(parameter, run["figures"]),
        ]
        for (parameter, point), run in zip(points, runs, strict=True)
    ]
    header = "Setting", "Faces", "Curve: misses", "false", "Separate run: misses", "false"
    print_table(header, rows)


if __name__ == "__main__":
    main()
