"""Functions that run `face-svm` in the current directory, with the shipped models."""

import json
import subprocess
import sys

from click.testing import CliRunner

from face_svm_ros.cli import main

TIMING_METRICS = ("ms_per_frame", "ms_per_frame_p99", "seconds")


def run_cli(*arguments, exit_code=0):
    """Run the command in this process, check its exit code, and return its output."""
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result.output


def start_cli(*arguments, **popen_options):
    """Start the command in a subprocess, with standard output on a pipe."""
    command = [sys.executable, "-m", "face_svm_ros", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **popen_options)


def collect_json_lines(*arguments, exit_code=0):
    """Run `detect` or `track`, and return its parsed output lines."""
    run_cli(*arguments, "--output", "lines.jsonl", exit_code=exit_code)
    with open("lines.jsonl") as file:
        return [json.loads(line) for line in file]


def run_evaluation(*arguments, exit_code=0):
    """Run `evaluate`, and return the "runs" of its JSON output without the timing metrics."""
    run_cli("evaluate", *arguments, "--json", "out.json", exit_code=exit_code)
    with open("out.json") as file:
        runs = json.load(file)["runs"]
    for run in runs:
        run.get("table_4", {}).pop("time", None)
        for name in TIMING_METRICS:
            del run["figures"][name]
    return runs
