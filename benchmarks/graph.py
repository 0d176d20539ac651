"""Prints the nodes' latency, CPU, memory, startup time and recovery time. Use an idle computer.

python benchmarks/graph.py CLIP [--data DATA] [--tables TABLES]
"""

import importlib.util
import multiprocessing
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np
from baselines import EMBEDDING_BASELINE, FASTEST_BASELINE
from graph_harness import (
    STAGE_NODES,
    GraphHarness,
    compress_images,
    create_temporary_gallery,
    loop_clip,
    loop_images,
    open_harness,
)
from public_datasets import PublicDatasets
from scene_renderer import SceneRenderer
from sensor_msgs.msg import CompressedImage, Image
from speed import enroll_test_subjects, render_face_grid

from face_svm_ros import Settings
from face_svm_ros.ros.runtime.processes import start_node, stop_nodes
from face_svm_ros.threads import use_one_thread

PROFILE_PATH = Path(__file__).parents[1] / "config" / "fastdds_large_images.xml"
RESPAWN_DELAY_S = 1.0  # The same as in the launch files.
REQUIRED_PACKAGES = {"tf": "tf2_msgs", "vision": "vision_msgs", "hri": "hri_msgs"}
BASELINES = {"baseline": FASTEST_BASELINE, "baseline with embedding": EMBEDDING_BASELINE}
GRAPHS = {
    "four nodes": STAGE_NODES,
    "pipeline": ("pipeline",),
    "four nodes and signals": (*STAGE_NODES, "signals"),
    "pipeline and viewer": ("pipeline", "viewer"),
    "pipeline, viewer and tf": ("pipeline", "viewer", "tf"),
    "pipeline, hri and vision": ("pipeline", "hri", "vision"),
}


class Case(NamedTuple):
    graph: str  # A key of GRAPHS or BASELINES.
    has_profile: bool = False
    size: tuple[int, int] = (640, 480)
    rate_hz: int = 30
    has_cpu_contention: bool = False  # The nodes share one core with a busy loop.
    input_format: str = "raw"  # Or "jpeg", "h264" or "depth".
    has_all_subscribers: bool = False  # Otherwise only `faces` has a subscriber.
    has_three_faces: bool = False  # A synthetic scene of moving, enrolled people replaces the clip.

    def __str__(self) -> str:
        parts = [self.graph, "{}x{}".format(*self.size), f"{self.rate_hz} Hz", self.input_format]
        flags = {
            "three faces": self.has_three_faces,
            "all topics subscribed": self.has_all_subscribers,
            "profile": self.has_profile,
            "one busy core": self.has_cpu_contention,
        }
        return ", ".join(parts + [label for label, is_set in flags.items() if is_set])

    def find_missing_input(
        self, data_directory: Path | None, datasets: PublicDatasets | None
    ) -> str:
        if self.has_three_faces and not datasets:
            return "--data and --tables"
        if self.graph in BASELINES:
            return "" if data_directory else "--data"
        nodes = GRAPHS[self.graph]
        packages = (REQUIRED_PACKAGES[node] for node in nodes if node in REQUIRED_PACKAGES)
        return " and ".join(name for name in packages if not importlib.util.find_spec(name))


CASES = [
    *(Case(graph) for graph in GRAPHS | BASELINES),
    *(Case(graph, has_three_faces=True) for graph in ("four nodes", "pipeline", "baseline")),
    *(Case(graph, has_profile=True) for graph in ("four nodes", "pipeline", "baseline")),
    *(Case(graph, has_profile=True, has_all_subscribers=True) for graph in list(GRAPHS)[2:]),
    *(Case("pipeline", has_profile=True, input_format=name) for name in ("depth", "jpeg", "h264")),
    *(
        Case(graph, has_profile=True, size=(1920, 1080))
        for graph in ("four nodes", "pipeline", "baseline")
    ),
    Case("pipeline", has_profile=True, size=(1920, 1080), input_format="h264"),
    *(Case(graph, rate_hz=120, has_cpu_contention=True) for graph in ("four nodes", "pipeline")),
]


def measure_case(
    case: Case,
    clip_path: Path,
    gallery_path: str,
    data_directory: Path,
    datasets: PublicDatasets,
    duration_s: float,
) -> str:
    """Run `case`, and return its row of the results table."""
    images, image_type = loop_clip(clip_path, case.size), Image
    if case.has_three_faces:
        renderer = SceneRenderer(datasets.select_portraits(), datasets.read_indoor_backgrounds(1))
        images = loop_images(render_face_grid(renderer, 3, 90))
    if case.input_format in ("jpeg", "h264"):
        images, image_type = compress_images(images, case.input_format), CompressedImage
    parameters = {"gallery": gallery_path, "min_face": Settings().min_face * case.size[1] // 480}
    profile_path = PROFILE_PATH if case.has_profile else None
    with open_harness(parameters, image_type, profile_path) as harness:
        if case.input_format == "depth":
            harness.enable_depth(case.size)
        cores = os.sched_getaffinity(0)
        if case.has_cpu_contention:
            os.sched_setaffinity(0, {max(cores)})  # Child processes inherit the affinity.
        harness.start_nodes(*GRAPHS.get(case.graph, ()))
        if case.graph in BASELINES:
            script_path = Path(__file__).with_name("graph_baseline_node.py")
            command = [sys.executable, script_path, data_directory, BASELINES[case.graph]]
            harness.processes["baseline"] = subprocess.Popen([*command, *harness.ros_arguments])
        load_process = multiprocessing.Process(target=_run_busy_loop)
        if case.has_cpu_contention:
            load_process.start()
            os.sched_setaffinity(0, cores - {max(cores)} or cores)
        try:
            harness.warm_up_nodes(images, case.rate_hz)
            if case.has_all_subscribers:
                harness.subscribe_to_all_outputs()
                harness.warm_up_nodes(images, case.rate_hz)
            stats = harness.stream_images(images, case.rate_hz, duration_s)
        finally:
            if case.has_cpu_contention:
                load_process.kill()
    median_ms, p95_ms = np.percentile(stats.latencies_ms, (50, 95))
    return (
        f"| {case} | {len(stats.latencies_ms)} of {stats.sent_count} at {stats.rate_hz:.0f} Hz | "
        f"{stats.detected_count} | {median_ms:.1f} | {p95_ms:.1f} | "
        f"{stats.latencies_ms.max():.0f} | {stats.cpu_ms:.1f} | "
        f"{max(stats.memory_mb.values()):.0f} |"
    )


def _run_busy_loop() -> None:
    while True:
        pass


def measure_startup_and_recovery(clip_path: Path, gallery_path: str) -> str:
    """Return a table row per node, with its startup time and its recovery time."""
    images, rows = loop_clip(clip_path), []
    with open_harness({"gallery": gallery_path}) as harness:
        for graph in (STAGE_NODES, ("pipeline",)):
            startup_times_s = {name: _time_startup(harness, name) for name in graph}
            for name in graph:
                recovery_time_s = _time_recovery(harness, name, images)
                rows.append(f"| `{name}` | {startup_times_s[name]:.1f} | {recovery_time_s:.1f} |")
            stop_nodes([harness.processes.pop(name) for name in graph])
    return "\n".join(rows)


def _time_startup(harness: GraphHarness, name: str) -> float:
    """Start node `name`, and return the seconds until it is active."""
    start_time = time.monotonic()
    arguments = [*harness.ros_arguments, "--log-level", "info"]
    harness.processes[name] = start_node(name, arguments, stderr=subprocess.PIPE)
    next(line for line in harness.processes[name].stderr if b"Active" in line)
    return time.monotonic() - start_time


def _time_recovery(harness: GraphHarness, name: str, images: Iterator[Image]) -> float:
    """Kill and respawn node `name`, and return the seconds from SIGKILL to the next face."""
    harness.wait_until(lambda: harness.stream_images(images, 30, 1).identified_count)
    harness.processes[name].kill()
    kill_time = time.time()
    harness.processes.pop(name).wait()
    harness.stream_images(images, 30, RESPAWN_DELAY_S - 0.25)  # It then waits 0.25 s for results.
    harness.start_nodes(name)
    harness.wait_until(lambda: harness.stream_images(images, 30, 0.5).detected_count)
    receipt_times = (receipt_time for receipt_time, message in harness.results if message.faces)
    return next(receipt_times) - kill_time


def run_in_subprocess(function: Callable[..., str], *arguments: Any) -> str:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


@click.command(help=__doc__)
@click.argument("clip", type=click.Path(exists=True, path_type=Path))
@click.option(
    "--data",
    type=click.Path(exists=True, path_type=Path),
    help="Directory that contains the baselines' weights in peers/.",
)
@click.option(
    "--tables",
    type=click.Path(exists=True, path_type=Path),
    help="Directory that contains labels/ and media/. Enrolls five more people, and adds the "
    "cases with three faces.",
)
@click.option("--seconds", default=20.0, show_default=True, help="Duration of each case.")
@click.option(
    "--only",
    default="",
    help="Run the cases whose name matches this regular expression. "
    "`start` selects startup and recovery.",
)
def main(clip: Path, data: Path, tables: Path, seconds: float, only: str) -> None:
    use_one_thread()
    with create_temporary_gallery([clip]) as gallery_path:
        datasets = data and tables and PublicDatasets(tables / "media", tables / "labels", data)
        if datasets:
            enroll_test_subjects(datasets, Settings(gallery=gallery_path))
        print("| Case | Results | With a face | Median ms | p95 ms | Max ms | CPU ms | MB |")
        for case in CASES:
            if not re.search(only, str(case)):
                continue
            if missing_input := case.find_missing_input(data, datasets):
                print(f"| {case} | needs {missing_input} |")
            else:
                arguments = case, clip, gallery_path, data, datasets, seconds
                print(run_in_subprocess(measure_case, *arguments), flush=True)
        if only in ("", "start"):
            print("\n| Node | Startup, s | Recovery from SIGKILL, s |")
            print(run_in_subprocess(measure_startup_and_recovery, clip, gallery_path))


if __name__ == "__main__":
    main()
