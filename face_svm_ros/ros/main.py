"""Runs one node as a program: `python -m face_svm_ros.ros.main NAME [--ros-args ...]`."""

import ctypes
import gc
import importlib
import logging
import os
import platform
import signal
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event
from typing import TYPE_CHECKING

from face_svm_ros.errors import InputError
from face_svm_ros.ros.runtime.middleware import use_node_profile
from face_svm_ros.threads import use_one_thread

if TYPE_CHECKING:
    from face_svm_ros.ros.runtime.managed_node import ManagedNode

# Node name to its module in `nodes` and its class. CMakeLists.txt installs each as NAME_node.
NODES = {
    "segmentation": ("segmentation", "SegmentationNode"),
    "pose": ("pose", "PoseNode"),
    "detection": ("detection", "DetectionNode"),
    "recognition": ("recognition", "RecognitionNode"),
    "signals": ("signals", "SignalsNode"),
    "pipeline": ("pipeline", "PipelineNode"),
    "presence": ("presence", "PresenceNode"),
    "anonymizer": ("anonymizer", "AnonymizerNode"),
    "viewer": ("viewer", "ViewerNode"),
    "tf": ("tf", "TfNode"),
    "hri": ("hri", "HriNode"),
    "vision": ("vision", "VisionNode"),
    "head": ("head", "PanTiltNode"),
    "head_simulator": ("head_simulator", "PanTiltSimulatorNode"),
    "camera": ("camera", "CameraNode"),
}
_CAMERA_NODES = "camera", "head_simulator"
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h


def main(name: str, arguments: list[str]) -> int:
    try:
        with open_ros_session(arguments, name in _CAMERA_NODES) as stop_event:
            from face_svm_ros.ros.runtime.shm_ports import create_node_with_retry  # Imports rclpy.

            module_name, class_name = NODES[name]
            module = importlib.import_module(f"face_svm_ros.ros.nodes.{module_name}")
            run_node(create_node_with_retry(getattr(module, class_name)), stop_event)
    except InputError as error:
        print(f"Error: {name}: {error}", file=sys.stderr)
        return 1
    except Exception:
        traceback.print_exc()
        return os.EX_SOFTWARE  # The launch files respawn a node unless it exits with 1.
    return 0


@contextmanager
def open_ros_session(arguments: list[str], publishes_images: bool = False) -> Iterator[Event]:
    """Initialize rclpy for the rest of the process. Yield an event that SIGINT or SIGTERM sets."""
    # rclpy's own handlers would shut ROS down under a callback that is about to publish.
    stop_event = Event()
    for signal_number in _STOP_SIGNALS:
        signal.signal(signal_number, lambda *_: stop_event.set())
    use_one_thread()
    configure_allocator()
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")  # It would log every corrupt frame.
    logging.basicConfig(format="%(levelname)s: %(message)s")
    try:
        import rclpy
    except ImportError as error:
        raise InputError(
            f"ROS 2 is missing ({error}). pip has it only for x86-64 Linux, up to Python 3.14; "
            "elsewhere, build this package with colcon and source the workspace"
        ) from error
    use_node_profile(publishes_images)
    command = ["face-svm", *arguments]
    try:
        rclpy.init(args=command, signal_handler_options=rclpy.SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise InputError(f"ROS cannot start: {type(error).__name__}: {error}") from error
    try:
        if unused_arguments := rclpy.utilities.remove_ros_args(command)[1:]:
            raise InputError(
                f"{unused_arguments[0]} has no effect; use --ros-args -p NAME:=VALUE -r FROM:=TO"
            )
        yield stop_event
    except rclpy.exceptions.ParameterException as error:  # For example, an invalid use_sim_time.
        raise InputError(str(error)) from error
    finally:
        for signal_number in _STOP_SIGNALS:  # A launched node receives Ctrl-C twice.
            signal.signal(signal_number, signal.SIG_IGN)
        rclpy.try_shutdown()


def configure_allocator() -> None:
    """Make glibc keep freed image buffers.

    rclpy copies each image three times, and page faults on new memory cost more than the copies.
    """
    if platform.libc_ver()[0] == "glibc":
        for option in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(option, 32 * 2**20)


def run_node(node: "ManagedNode", stop_event: Event) -> None:
    """Spin until `stop_event` is set or the node has finished. Its tick timer bounds each wait."""
    from face_svm_ros.ros.runtime.executor import WaitSetExecutor

    executor = WaitSetExecutor()
    executor.add_node(node)
    try:
        node.start()
        gc.freeze()  # A full collection over the libraries' objects would drop a frame.
        executor.spin_while(lambda: not (stop_event.is_set() or node.is_finished))
    finally:
        gc.unfreeze()  # Otherwise the node is never freed, and Fast DDS leaks its shared memory.
        node.close()
        executor.shutdown()
    if node.error_message:
        raise InputError(node.error_message)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
