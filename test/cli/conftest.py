from pathlib import Path
from typing import NamedTuple

import pytest
from cli_helpers import collect_json_lines

from face_svm_ros.media.sources import open_source


class TrackOutputs(NamedTuple):
    lines: list[dict]
    video_path: Path
    bag_path: Path
    truth_path: Path


@pytest.fixture(autouse=True)
def isolate_directories(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ROS_HOME", str(tmp_path / "ros"))


@pytest.fixture(scope="session")
def clip_path(media_directory):
    return media_directory / "intel/people/b/milk.mkv"


@pytest.fixture(scope="session")
def clip_images(clip_path):
    return [frame.image for frame in open_source(clip_path)]


@pytest.fixture(scope="session")
def track_outputs(clip_path, tmp_path_factory):
    """All outputs of one `track` run on the clip. Tests must not modify the files."""
    directory = tmp_path_factory.mktemp("track")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.chdir(directory)
        monkeypatch.setenv("ROS_HOME", str(directory / "ros"))
        lines = collect_json_lines(
            "track", clip_path, "--draw", "out.mp4", "--bag", "out", "--draft-truth", "truth.csv"
        )
    return TrackOutputs(lines, directory / "out.mp4", directory / "out", directory / "truth.csv")
