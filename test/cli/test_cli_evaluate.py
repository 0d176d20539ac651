import itertools
import json
import os
import re
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
from cli_helpers import collect_json_lines, run_cli, run_evaluation

from face_svm_ros.media.bag_reader import BagReader
from face_svm_ros.media.bag_types import make_header
from face_svm_ros.media.bag_writer import BagWriter, create_image_message
from face_svm_ros.media.sources import open_source


def test_frames_dropped_by_a_live_run_do_not_shift_the_others(
    clip_path, clip_images, track_outputs
):
    with BagWriter("live.mcap") as writer:
        for record in list(BagReader(track_outputs.bag_path).read_records(["/faces"]))[::3]:
            writer.write(*record)
    kept_count = len(clip_images[::3])
    dropped_count = len(clip_images) - kept_count
    truth_option = "--truth", track_outputs.truth_path
    metrics = run_evaluation(clip_path, "--recorded", "live.mcap", *truth_option)[0]["figures"]
    assert (metrics["frames"], metrics["skipped_frames"]) == (kept_count, dropped_count)
    assert metrics["pose_error"] < 0.05
    metrics = run_evaluation("live.mcap", *truth_option)[0]["figures"]
    assert metrics["unmatched_truth_rows"] == dropped_count
    assert metrics["pose_error"] < 0.05


def test_compared_runs_are_checked_against_thresholds_and_reported(
    clip_path, track_outputs, tmp_path
):
    (tmp_path / "large.yaml").write_text("/**: {ros__parameters: {min_face: 400}}")
    thresholds = "--min", "recall=0.9", "--max", "false_alarms=0"
    arguments = clip_path, "--truth", track_outputs.truth_path, *thresholds
    output = run_cli("evaluate", *arguments)
    assert output.startswith("Warning: ")  # the truth is an uncorrected draft
    assert "Table 4" not in output
    assert "Table 4" in run_cli("evaluate", track_outputs.bag_path, *arguments[1:], "--table-4")
    runs = run_evaluation(*arguments, "--compare", "large.yaml", "--html", "out.html", exit_code=3)
    recalls = {run["label"]: run["figures"]["recall"] for run in runs}
    assert recalls == {"defaults": 1, "large.yaml": 0}
    page = (tmp_path / "out.html").read_text()
    assert "large.yaml: recall is 0, below 0.9" in page
    assert "data:image/jpeg" in page
    assert re.search(r"min_face\D+40\D+400", page)
    assert "Errors against min_score" in page
    assert (tmp_path / "out.html").stat().st_mode & 0o777 == 0o600
    output = run_cli("evaluate", clip_path, "--min", "recal=1", exit_code=2)
    assert "unknown metric 'recal'" in output


def test_error_curves_agree_with_separate_runs(media_directory, clip_images, tmp_path):
    run_cli("enroll", "Bob", media_directory / "intel/people/b/bird.mkv")
    stranger_frames = itertools.islice(open_source(media_directory / "intel/people/a/no.mkv"), 12)
    (tmp_path / "frames").mkdir()
    for index, image in enumerate([*clip_images[:12], *(frame.image for frame in stranger_frames)]):
        cv2.imwrite(f"frames/{index}.bmp", image)
    lines = collect_json_lines("track", "frames")
    rows = [
        ",".join(map(str, (index, *line["faces"][0]["box"], "Bob" * (index < 12))))
        for index, line in enumerate(lines)
        if line["faces"]
    ]
    (tmp_path / "truth.csv").write_text("\n".join(["frame,x,y,w,h,name", *rows]))
    (tmp_path / "strict.yaml").write_text("/**: {ros__parameters: {match_margin: 1}}")
    (tmp_path / "lax.yaml").write_text("/**: {ros__parameters: {match_margin: -0.3}}")
    arguments = "frames", "--truth", "truth.csv"
    (strict,) = run_evaluation(*arguments, "--params", "strict.yaml", "--curves")
    points = {point["value"]: point for point in strict["curves"]["match_margin"]}
    assert points[1]["miss_rate"] == 1
    runs = run_evaluation(*arguments, "--compare", "lax.yaml")
    for value, metrics in zip((0, -0.3), (run["figures"] for run in runs), strict=True):
        assert points[value]["miss_count"] == metrics["names_missing"] < 12
        assert points[value]["false_count"] == metrics["strangers_named"]

    (blind,) = run_evaluation(*arguments, "--min-score", 1, "--curves")
    miss_rates = {point["value"]: point["miss_rate"] for point in blind["curves"]["min_score"]}
    assert miss_rates[1] == 1
    assert miss_rates[0.5] < 0.1  # a separate run wrote the truth


def test_several_recordings_are_combined_and_a_bad_one_loses_no_result(
    clip_path, clip_images, track_outputs, tmp_path
):
    (tmp_path / "bad.mp4").write_text("not a video")
    for name in ("milk", "out", "bad"):
        shutil.copy(track_outputs.truth_path, f"{name}.csv")
    inputs = [str(clip_path), "bad.mp4", str(track_outputs.bag_path)]
    outputs = "--json", "out.json", "--html", "out.html", "--no-images", "--no-curves"
    options = "--truth", "{name}.csv", "--min-face", 400, "--min", "frames=1", "--jobs", 1
    output = run_cli("evaluate", *inputs, *options, *outputs, exit_code=1)
    assert "1 of 3 recordings failed: bad.mp4" in output
    document = json.loads((tmp_path / "out.json").read_text())
    assert list(document["errors"]) == ["bad.mp4"]
    assert "bad.mp4 is not a video" in document["missed"][0]
    recalls = {
        item["input"]: item["runs"][0]["figures"]["recall"] for item in document["recordings"]
    }
    assert recalls == {inputs[0]: 0, inputs[2]: 1}  # the bag has recorded faces
    metrics = document["runs"][0]["figures"]
    assert (metrics["frames"], metrics["recall"]) == (2 * len(clip_images), 0.5)
    page = (tmp_path / "out.html").read_text()
    assert "Worst frames" in page
    assert "data:image/jpeg" not in page
    assert "a path for each INPUT" in run_cli(
        "evaluate", *inputs, "--truth", "out.csv", exit_code=2
    )


def test_thresholds_fail_on_a_truncated_bag(tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (8, 120, 200, 3), np.uint8)
    path = tmp_path / "run.mcap"
    with BagWriter(path) as writer:
        for index, image in enumerate(images):
            message = create_image_message(image, make_header(index * 10**8, "camera"))
            writer.write_message("/image", index * 10**8, message)
    arguments = "evaluate", path, "--min", "frames=2"
    run_cli(*arguments)
    os.truncate(path, int(0.7 * path.stat().st_size))
    assert "only a part was evaluated" in run_cli(*arguments, exit_code=3)


def test_time_in_view_is_reported_without_ground_truth(media_directory, clip_path, clip_images):
    run_cli("enroll", "<b>=1+1", media_directory / "intel/people/b/bird.mkv")
    (run,) = json.loads(run_cli("evaluate", clip_path, "--json", "-"))["runs"]
    assert run["people"] == pytest.approx({"<b>=1+1": len(clip_images) / 30}, abs=0.1)


def test_still_images_are_scored_against_a_label_table(media_directory, tmp_path):
    (tmp_path / "Person11").mkdir()
    for file in (media_directory / "pointing04/Person11").glob("person111??+0[+-][03]*.jpg"):
        shutil.copy(file, tmp_path / "Person11")
    (run,) = run_evaluation(".", "--stills", "--truth", media_directory / "pointing04/labels.csv")
    assert run["figures"]["true_faces"] == 3
    assert run["figures"]["recall"] == 1
    assert run["figures"]["yaw_error"] < 15
    assert run["figures"]["unmatched_truth_rows"] == 15 * 2 * 93 - 3


def test_video_is_evaluated_without_rosbags(clip_path):
    code = "import sys; sys.modules['rosbags'] = None; from face_svm_ros.cli import main; main()"
    command = [sys.executable, "-c", code, "evaluate", clip_path, "--json", "-"]
    assert json.loads(subprocess.check_output(command))["runs"][0]["figures"]["frames"] > 0
