"""`face-svm demo`, as a user runs it."""

import os
import re
import subprocess
import sys

import pytest
from PIL import Image

from face_svm_ros.media.images import write_image
from face_svm_ros.media.scenes import ENROLLED_NAME
from face_svm_ros.ros.runtime.middleware import use_private_network


@pytest.fixture
def run_demo(tmp_path, monkeypatch):
    monkeypatch.setenv("ROS_HOME", str(tmp_path / "ros_home"))

    def run_command(*arguments, status=0):
        command = [sys.executable, "-m", "face_svm_ros", "demo", *arguments]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
        assert result.returncode == status and "Traceback" not in result.stderr, result.stderr
        return result.stdout + result.stderr

    return run_command


def test_demo_identifies_only_the_enrolled_portrait(run_demo, tmp_path, monkeypatch):
    monkeypatch.setenv("RMW_IMPLEMENTATION", "rmw_zenoh_cpp")  # The demo must override this.
    output = run_demo("--seconds", "3")
    left_edges = [int(x) for x in re.findall(rf"{ENROLLED_NAME} +box +(\d+)", output)]
    assert left_edges and max(left_edges) < 280
    assert "(stranger)" in output
    assert Image.open(tmp_path / "demo.gif").n_frames > 5
    assert not (tmp_path / "ros_home" / "face_svm_ros").exists()  # The default gallery.


def test_demo_runs_on_a_directory_of_frames(run_demo, tmp_path, portrait_frames, gallery_path):
    (tmp_path / "frames").mkdir()
    for index, image in enumerate(portrait_frames[:20]):
        write_image(tmp_path / "frames" / f"{index}.jpg", image)
    assert ENROLLED_NAME in run_demo("frames", "--gallery", gallery_path, "--output", "mine.gif")
    assert Image.open(tmp_path / "mine.gif").n_frames > 1


def test_demo_moves_the_simulated_head(run_demo):
    pans = re.findall(r"head: pan +(-?\d+)", run_demo("--head", "--seconds", "4"))
    assert len(set(pans)) > 1


def test_missing_input_is_named_in_the_error(run_demo):
    assert "absent.mp4" in run_demo("absent.mp4", status=1)


def test_private_network_removes_remote_discovery_settings(monkeypatch):
    variables = "ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER", "FASTDDS_DEFAULT_PROFILES_FILE"
    monkeypatch.setattr(
        os, "environ", dict.fromkeys((*variables, "RMW_IMPLEMENTATION"), "elsewhere")
    )
    use_private_network()
    assert "elsewhere" not in os.environ.values()
    assert os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] == "LOCALHOST"
