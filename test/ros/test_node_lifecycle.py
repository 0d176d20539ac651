"""Behavior common to all nodes: lifecycle, parameters, diagnostics and signals."""

import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from harness import create_header
from lifecycle_msgs.msg import State, Transition
from lifecycle_msgs.srv import ChangeState, GetState
from rcl_interfaces.srv import DescribeParameters, SetParameters
from rclpy.parameter import Parameter
from rosgraph_msgs.msg import Clock

from face_svm_ros.ros.conversions.images import image_to_message
from face_svm_ros.ros.main import NODES
from face_svm_ros.ros.nodes.pipeline import PipelineNode
from face_svm_ros.ros.nodes.pose import PoseNode
from face_svm_ros.ros.runtime import parameter_reference
from face_svm_ros.ros.runtime.middleware import get_image_loss_advice
from face_svm_ros.ros.runtime.settings import NODE_SETTINGS

REPOSITORY = Path(__file__).parents[2]


def change_state(harness, transition):
    return harness.call_service(
        ChangeState, "pipeline/change_state", transition=Transition(id=transition)
    ).success


def set_parameter(harness, name, value):
    parameters = [Parameter(name, value=value).to_parameter_msg()]
    return harness.call_service(
        SetParameters, "pipeline/set_parameters", parameters=parameters
    ).results[0]


def test_lifecycle_manager_can_cycle_a_node_twice(harness, portrait_frames):
    harness.add_node(PipelineNode, autostart=False)
    state = harness.call_service(GetState, "pipeline/get_state").current_state
    assert state.id == State.PRIMARY_STATE_UNCONFIGURED
    for _ in range(2):
        assert change_state(harness, Transition.TRANSITION_CONFIGURE)
        assert change_state(harness, Transition.TRANSITION_ACTIVATE)
        camera, faces = harness.connect_camera()
        assert len(harness.publish_and_wait(camera, faces, portrait_frames[0]).faces) == 2
        assert change_state(harness, Transition.TRANSITION_DEACTIVATE)
        harness.wait_until(lambda camera=camera: not camera.get_subscription_count())
        assert change_state(harness, Transition.TRANSITION_CLEANUP)
        assert not harness.node.count_publishers(f"{harness.namespace}/faces")


@pytest.mark.smoke
def test_invalid_transition_fails_and_the_node_keeps_running(harness, portrait_frames, capfd):
    harness.add_node(PipelineNode)
    camera, faces = harness.connect_camera()
    for transition in Transition.TRANSITION_CONFIGURE, Transition.TRANSITION_CLEANUP, 77:
        assert not change_state(harness, transition)
    assert len(harness.publish_and_wait(camera, faces, portrait_frames[0]).faces) == 2
    assert "autostart" in capfd.readouterr().err


def test_repeated_configuration_does_not_leak_memory(harness):
    process = harness.spawn_node("pipeline", autostart=False)

    def measure_memory_mb(cycle_count):
        for _ in range(cycle_count):
            assert change_state(harness, Transition.TRANSITION_CONFIGURE)
            assert change_state(harness, Transition.TRANSITION_CLEANUP)
        return int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) / 256

    initial_mb = measure_memory_mb(4)
    assert measure_memory_mb(16) < initial_mb + 25


def test_configuration_can_be_retried_after_a_failure(harness, tmp_path):
    harness.add_node(PipelineNode, autostart=False, models=str(tmp_path))
    assert not change_state(harness, Transition.TRANSITION_CONFIGURE)
    assert set_parameter(harness, "models", "").successful
    assert change_state(harness, Transition.TRANSITION_CONFIGURE)


def test_parameters_are_described_validated_and_applied_live(harness, portrait_frames):
    harness.add_node(PipelineNode)
    (descriptor,) = harness.call_service(
        DescribeParameters, "pipeline/describe_parameters", names=["min_score"]
    ).descriptors
    assert descriptor.description == NODE_SETTINGS["pipeline"].get_specs()["min_score"].doc
    assert descriptor.floating_point_range[0].to_value == 1
    for name, value, reason in [
        ("min_score", 1.5, "1.5"),
        ("min_score", 2, "from 0 to 1"),
        ("min_score", float("nan"), "nan"),
        ("min_face", "large", "type int"),
        ("camera_roll", 45, "one of"),
        ("gallery", "other.db", "unconfigured"),
    ]:
        result = set_parameter(harness, name, value)
        assert not result.successful and reason in result.reason
    assert set_parameter(harness, "max_faces", 1).successful
    assert len(harness.publish_and_wait(*harness.connect_camera(), portrait_frames[0]).faces) == 1


def test_diagnostics_report_rate_and_latency(harness, portrait_frames):
    harness.add_node(PipelineNode)
    camera, _ = harness.connect_camera()
    old_header = create_header(harness.node.get_clock().now().nanoseconds / 1e9 - 100)
    camera.publish(image_to_message(portrait_frames[0], old_header))
    status = harness.wait_for_status("pipeline", lambda _, values: values["frames"] == "1")
    values = {pair.key: float(pair.value) for pair in status.values}
    assert values["rate_hz"] > 0
    assert 100_000 < values["latency_ms"] < 190_000


def test_fast_clock_is_throttled(harness):
    node, times = harness.add_node(PoseNode, use_sim_time=True), set()
    clock = harness.connect_publisher(Clock, "/clock")
    for tick in range(1, 201):
        clock.publish(Clock(clock=create_header(tick).stamp))
        harness.spin_until_idle()
        times.add(node.get_clock().now().nanoseconds)
    harness.wait_until(lambda: node.get_clock().now().nanoseconds == 200 * 10**9)
    assert len(times) < 50


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_repeated_signals_exit_with_status_0(harness, signal_number):
    existing_files = set(Path("/dev/shm").iterdir())
    process = harness.spawn_node("pipeline")
    harness.wait_for_status("pipeline", lambda *_: True)
    mapped = re.findall(
        r"/dev/shm/fast[a-z]+_[0-9a-f]+\n", Path(f"/proc/{process.pid}/maps").read_text()
    )
    segments = {Path(line.strip()) for line in mapped} - existing_files
    harness.wait_until(lambda: process.send_signal(signal_number) or process.poll() is not None)
    assert process.returncode == 0
    assert segments and not any(map(Path.exists, segments))  # Its shared memory is released.


@pytest.mark.parametrize(
    "name, parameters, cause",
    [
        ("segmentation", {"min_face": 2}, "min_face"),
        ("head", {"max_sped": 0.1}, "no parameter max_sped; did you mean max_speed?"),
        ("pose", {"use_sim_time": 3}, "use_sim_time"),
        ("camera", {"source": "absent.mp4"}, "absent.mp4: no such file"),
        ("recognition", {"gallery": __file__}, __file__),
    ],
)
def test_startup_error_exits_with_status_1_and_its_cause(harness, name, parameters, cause):
    assert harness.spawn_node(name, **parameters).wait(60) == 1
    assert cause in harness.read_log()


def test_other_nodes_parameters_in_a_shared_file_are_ignored(harness):
    assert harness.add_node(PoseNode, max_speed=0.1, max_sped=0.1, wheel_radius=0.2).is_active


@pytest.mark.parametrize(
    "middleware, word",
    [("fastrtps", "FASTDDS"), ("cyclonedds", "rmem_max"), ("zenoh", "router"), ("x", "compressed")],
)
def test_image_loss_advice_matches_the_middleware(middleware, word):
    advice = get_image_loss_advice(f"rmw_{middleware}_cpp", is_reliable=True)
    assert word in advice and ("FASTDDS" in advice) == (middleware == "fastrtps")


def test_parameter_without_ros_args_is_rejected():
    command = [sys.executable, "-m", "face_svm_ros", "node", "pose", "-p", "min_face:=60"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1 and "use --ros-args" in result.stderr


def test_nodes_do_not_import_bag_and_report_libraries():
    modules = ", ".join(f"face_svm_ros.ros.nodes.{name}" for name in NODES)
    code = f"import sys, {modules}; print(*sys.modules)"
    loaded_modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"rosbags", "matplotlib", "jinja2"} & set(loaded_modules)


def test_default_yaml_and_parameter_reference_are_up_to_date():
    """If not, run `python -m face_svm_ros.ros.runtime.parameter_reference`."""
    assert (
        REPOSITORY / "config/default.yaml"
    ).read_text() == parameter_reference.render_default_yaml()
    page = (REPOSITORY / "docs/ros-reference.md").read_text()
    assert page == parameter_reference.update_parameter_tables(page)
