import importlib.util
import os

import pytest

from face_svm_ros.ros.runtime.middleware import use_node_profile, use_private_network
from face_svm_ros.ros.runtime.processes import create_private_namespace

if importlib.util.find_spec("rclpy") is None:
    collect_ignore_glob = ["test_*.py"]  # pip has no ROS wheels for this platform.
else:
    use_private_network()
    use_node_profile()  # This process outlives many subscribers that the tests kill.
os.environ.setdefault("RCUTILS_COLORIZED_OUTPUT", "0")


@pytest.fixture(scope="session")
def ros_context():
    import rclpy

    rclpy.init(signal_handler_options=rclpy.SignalHandlerOptions.NO)
    yield
    rclpy.shutdown()


@pytest.fixture
def harness(ros_context, tmp_path, monkeypatch):
    from harness import RosTestHarness

    # In-process nodes report on demand, so that no test waits for the next periodic report.
    monkeypatch.setattr("face_svm_ros.ros.runtime.diagnostics._MIN_REPORT_INTERVAL_S", 0)
    monkeypatch.setenv("ROS_HOME", str(tmp_path / "ros_home"))
    harness = RosTestHarness(create_private_namespace(), tmp_path)
    yield harness
    harness.close()


@pytest.fixture(scope="session")
def portrait_frames():
    """The demo's frames, with two faces in each."""
    from face_svm_ros.media.scenes import TwoPortraitSource

    return [frame.image for frame in TwoPortraitSource()]


@pytest.fixture(scope="session")
def gallery_path(tmp_path_factory):
    """A read-only gallery in which only the left portrait is enrolled."""
    from face_svm_ros import FacePipeline, Settings
    from face_svm_ros.media.scenes import ENROLLED_NAME, load_hopper_portrait

    path = str(tmp_path_factory.mktemp("gallery") / "gallery.db")
    FacePipeline(Settings(gallery=path)).gallery.enrol(ENROLLED_NAME, [load_hopper_portrait()])
    return path


@pytest.fixture
def params_file(tmp_path, gallery_path):
    path = tmp_path / "params.yaml"
    path.write_text(f"/**:\n  ros__parameters:\n    gallery: '{gallery_path}'\n")
    return path
