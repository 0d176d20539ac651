"""Nodes keep working after a killed process has left stale Fast DDS shared memory."""

import os
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import pytest
from harness import STAGE_NODE_NAMES
from sensor_msgs.msg import Image

from face_svm_ros.ros.runtime.middleware import PROFILE_VARIABLES, use_node_profile
from face_svm_ros.ros.runtime.shm_ports import list_process_ports, reserve_stale_shm_ports


@contextmanager
def simulate_undetected_crash(process):
    """Kill `process`, and mark its ports in use but not waiting, as about 1 crash in 1,000 does.

    On exit they are marked waiting, so that this process detects them as dead before later tests.
    """
    ports = list_process_ports(process.pid)
    assert ports
    process.kill()
    process.wait()
    with ExitStack() as cleanup_stack:
        for port in ports:
            # The 1,024 listener states, of 20 bytes each, end where the port's domain name starts.
            state_offset = (
                port.read_bytes().rindex(port.name.split("_")[0].encode() + b"\0") - 1024 * 20
            )
            descriptor = cleanup_stack.enter_context(port.open("r+b")).fileno()
            assert os.pread(descriptor, 1, state_offset)[0] & 1
            os.pwrite(descriptor, b"\1", state_offset)
            cleanup_stack.callback(os.pwrite, descriptor, b"\3", state_offset)
        yield


def test_restarted_node_receives_images_after_a_crash_that_fast_dds_misses(
    harness, portrait_frames
):
    first_process = harness.spawn_node("pipeline")
    camera, faces = harness.connect_camera()
    harness.publish_and_wait(camera, faces, portrait_frames[0])
    with simulate_undetected_crash(first_process):
        harness.spawn_node("pipeline")
        assert len(harness.publish_and_wait(camera, faces, portrait_frames[1]).faces) == 2


@pytest.mark.parametrize("is_port_removed", [True, False])
def test_stale_lock_file_is_removed_only_with_its_port(is_port_removed, request):
    port = Path(f"/dev/shm/fast_test_port{os.getpid()}")
    lock = port.with_name(f"{port.name}_el")
    for path in port, lock:
        path.touch()
        request.addfinalizer(partial(path.unlink, missing_ok=True))
    with reserve_stale_shm_ports():
        if is_port_removed:
            port.unlink()
    assert lock.exists() != is_port_removed


def test_node_with_an_unlinked_port_is_recreated(harness, portrait_frames):
    harness.start_script("unlinked_port_node.py")
    harness.wait_for_status("recognition", lambda *_: True)
    for name in STAGE_NODE_NAMES[:-1]:  # Started earlier, they would have the ports open already.
        harness.spawn_node(name)
    assert len(harness.publish_and_wait(*harness.connect_camera(), portrait_frames[0]).faces) == 2


@pytest.mark.smoke
def test_publisher_keeps_delivering_after_its_subscriber_crashes(harness, monkeypatch):
    for name in PROFILE_VARIABLES:  # The node must set them itself.
        monkeypatch.delenv(name, raising=False)
    subscriber = harness.spawn_node("segmentation")
    later_messages = harness.collect_messages(Image, "later")
    harness.start_script("shm_fragmenting_publisher.py", str(subscriber.pid))
    assert harness.wait_until(lambda: later_messages)[0].width == 60_000


@pytest.mark.parametrize("name", [*PROFILE_VARIABLES, "FASTDDS_BUILTIN_TRANSPORTS"])
def test_user_transport_configuration_is_not_overridden(monkeypatch, name):
    monkeypatch.setattr(os, "environ", {name: "user_value"})
    use_node_profile()
    assert os.environ == {name: "user_value"}


def test_only_a_camera_process_gets_the_large_segment(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    for publishes_images in True, False:  # The second inherits the environment of the first.
        use_node_profile(publishes_images)
        assert (int(os.environ["FACE_SVM_SHM_SEGMENT_SIZE"]) > 1920 * 1080 * 3) == publishes_images


@pytest.mark.parametrize("environment", [{}, {"SKIP_DEFAULT_XML_FILE": "1"}])
def test_default_profile_in_the_working_directory_is_logged(
    monkeypatch, tmp_path, caplog, environment
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", dict(environment))
    for name in "FASTDDS", "FASTRTPS":
        (tmp_path / f"DEFAULT_{name}_PROFILES.xml").touch()
    use_node_profile()
    assert (f"{tmp_path}/DEFAULT_FAST" in caplog.text) == (not environment)
