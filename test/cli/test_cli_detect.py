import json
import os
import resource
import signal
import subprocess
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pytest
from cli_helpers import collect_json_lines, start_cli
from PIL import Image

from face_svm_ros import FacePipeline


def test_results_are_in_order_and_unreadable_files_do_not_affect_others(clip_images, tmp_path):
    (tmp_path / "in/day 2").mkdir(parents=True)
    cv2.imwrite("in/10.jpg", clip_images[0])
    cv2.imwrite("in/day 2/10.jpg", clip_images[0][-100:])
    cv2.imwrite("in/2.png", np.zeros((1, 1), np.uint8))
    (tmp_path / "in/9.jpg").write_text("broken")
    with start_cli("detect", "absent.jpg", "in", "--draw", "drawn", "--jobs", 2) as process:
        lines = list(map(json.loads, process.stdout))
    assert process.returncode == 1
    assert collect_json_lines("detect", "absent.jpg", "in", "--jobs", 1, exit_code=1) == lines
    assert [(line["source"], len(line["faces"]), "error" in line) for line in lines] == [
        ("absent.jpg", 0, True),
        ("in/2.png", 0, False),
        ("in/9.jpg", 0, True),
        ("in/10.jpg", 1, False),
        ("in/day 2/10.jpg", 0, False),
    ]
    (face,) = lines[3]["faces"]
    assert {"box", "score", "yaw_deg", "pitch_deg", "roll_deg"} < face.keys()
    assert face["track"] is face["name"] is None
    assert cv2.imread("drawn/in/10.jpg").shape == clip_images[0].shape
    assert len(cv2.imread("drawn/in/day 2/10.jpg")) == 100


def test_options_override_the_parameter_file(clip_images, tmp_path):
    cv2.imwrite("a.png", clip_images[0])
    (tmp_path / "p.yaml").write_text("/**: {ros__parameters: {min_face: 400}}")
    arguments = "detect", "a.png", "--params", "p.yaml"
    assert not collect_json_lines(*arguments)[0]["faces"]
    assert collect_json_lines(*arguments, "--min-face", 40)[0]["faces"]


@pytest.mark.parametrize("target", ["worker", "parent"])
def test_sigkill_leaves_no_process_running(clip_images, target):
    cv2.imwrite("a.jpg", clip_images[0])
    with start_cli("detect", *["a.jpg"] * 2000, "--jobs", 2, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        child_pids = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        os.kill(int(child_pids[-1]) if target == "worker" else process.pid, signal.SIGKILL)
        _, stderr = process.communicate(timeout=30)  # returns when all processes close the pipes
    assert ("a worker was killed" in stderr) == (target == "worker")


def test_oversized_image_is_rejected_without_being_decoded():
    Image.new("1", (13_000, 13_000)).save("huge.png")  # 500 MB as BGR
    limit_memory = partial(resource.setrlimit, resource.RLIMIT_DATA, (400 * 2**20,) * 2)
    with start_cli("detect", "huge.png", preexec_fn=limit_memory) as process:
        assert "the limit is 120,000,000 pixels" in json.load(process.stdout)["error"]


def test_100_faces_are_detected_and_tracked(clip_images):
    x, y, width, height = map(round, FacePipeline().detect(clip_images[0])[0].box)
    crop = clip_images[0][y - 20 : y + height + 20, x - 20 : x + width + 20]
    mosaic, pipeline = np.tile(crop, (10, 10, 1)), FacePipeline()
    assert len(pipeline.detect(mosaic)) == 100
    for index in range(3):
        faces = pipeline.process(mosaic, index / 30)
        assert {face.track for face in faces} == set(range(1, 101))


def test_small_face_in_48_megapixel_image_is_detected(clip_images):
    cv2.imwrite("small.jpg", clip_images[0])
    cv2.imwrite("large.jpg", np.pad(clip_images[0], ((5520, 0), (7360, 0), (0, 0))))
    small, large = collect_json_lines("detect", "small.jpg", "large.jpg", "--jobs", 1)
    expected = np.add(small["faces"][0]["box"], (7360, 5520, 0, 0))
    assert [face["box"] for face in large["faces"]] == [pytest.approx(expected, abs=6)]
