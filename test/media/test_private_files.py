import os
import stat

import numpy as np
import pytest

from face_svm_ros.media.frame_writers import open_frame_writer
from face_svm_ros.media.frames import Frame
from face_svm_ros.media.private_files import write_private_file

_IMAGE = np.zeros((16, 16, 3), np.uint8)


@pytest.fixture(autouse=True)
def permissive_umask():
    previous_umask = os.umask(0)
    yield
    os.umask(previous_umask)


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize(
    ("name", "file_name"), [("out.mp4", "out.mp4"), ("frames", "frames/000000.jpg")]
)
def test_frame_writers_create_private_files(tmp_path, name, file_name):
    pytest.importorskip("av")
    with open_frame_writer(tmp_path / name, 30) as write_frame:
        write_frame(Frame("", 0, 0, 0, _IMAGE), _IMAGE)
    assert get_mode(tmp_path / file_name) == 0o600


@pytest.mark.parametrize("name", ["bag", "bag.mcap"])
def test_bag_writer_creates_private_storage_file(tmp_path, name):
    pytest.importorskip("rosbags")
    from face_svm_ros.media.bag_writer import BagWriter

    BagWriter(tmp_path / name).close()
    assert list(map(get_mode, tmp_path.rglob("*.mcap"))) == [0o600]


def test_existing_file_becomes_private_and_pipe_keeps_its_mode(tmp_path):
    path, pipe_path = tmp_path / "old.jpg", tmp_path / "pipe"
    path.write_bytes(b"previous contents")
    write_private_file(path, b"new")
    assert (get_mode(path), path.read_bytes()) == (0o600, b"new")

    os.mkfifo(pipe_path, 0o666)
    descriptor = os.open(pipe_path, os.O_RDONLY | os.O_NONBLOCK)
    write_private_file(pipe_path, b"new")
    assert (get_mode(pipe_path), os.read(descriptor, 8)) == (0o666, b"new")
    os.close(descriptor)
