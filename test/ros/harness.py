"""Runs real nodes in this process or as child processes, with one more node to talk to them."""

import importlib.util
import itertools
import re
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.node import Node
from rclpy.parameter import Parameter
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from face_svm_ros.msg import FaceArray
from face_svm_ros.ros.conversions.images import image_to_message
from face_svm_ros.ros.nodes.detection import DetectionNode
from face_svm_ros.ros.nodes.pipeline import PipelineNode
from face_svm_ros.ros.nodes.pose import PoseNode
from face_svm_ros.ros.nodes.recognition import RecognitionNode
from face_svm_ros.ros.nodes.segmentation import SegmentationNode
from face_svm_ros.ros.runtime.executor import GatedCallbackGroup, WaitSetExecutor
from face_svm_ros.ros.runtime.processes import build_ros_arguments, start_node, stop_nodes

STAGE_NODE_NAMES = ("segmentation", "pose", "detection", "recognition")
STAGE_NODE_CLASSES = (SegmentationNode, PoseNode, DetectionNode, RecognitionNode)
HAS_TF = importlib.util.find_spec("tf2_msgs") is not None
TIMEOUT_S = 60  # Only a failing test waits this long.
_REPUBLISH_INTERVAL_S = 5
_POLL_INTERVAL_NS = 20_000_000


def create_header(stamp_s, frame_id="camera"):
    sec, nanosec = divmod(round(stamp_s * 1e9), 10**9)
    return Header(stamp=Time(sec=sec, nanosec=nanosec), frame_id=frame_id)


def get_names(array):
    """Return the names of a `FaceArray` from left to right."""
    return [face.name for face in sorted(array.faces, key=lambda face: face.x)]


def get_track_ids(array):
    return {face.track_id for face in array.faces}


class RosTestHarness:
    """In-process nodes run on the production executor, and only during the methods that wait."""

    def __init__(self, namespace, directory):
        self.namespace, self.directory = namespace, directory
        self.node = Node("harness", namespace=namespace, start_parameter_services=False)
        self.executor = WaitSetExecutor(max_subscriptions=64)
        self.executor.add_node(self.node)
        self.nodes, self.processes = [], []
        self._log_path = directory / "nodes.log"
        self._log_path.touch()
        self._frame_indices = itertools.count()
        self._diagnostics = self.collect_messages(DiagnosticArray, "/diagnostics")
        self._waiter_thread = ExitStack()
        self._waiter_thread.enter_context(self.executor.run_waiter_thread())

    def add_node(self, node_class, *arguments, namespace=None, remap=(), **parameters):
        """Start a node in this process."""
        node = node_class(
            *arguments,
            namespace=namespace or self.namespace,
            parameter_overrides=[Parameter(key, value=value) for key, value in parameters.items()],
            cli_args=["--ros-args", *(word for rule in remap for word in ("-r", rule))],
        )
        self.nodes.append(node)
        node.start()
        self.executor.add_node(node)
        return node

    def add_stages(self, single_node, **parameters):
        for node_class in (PipelineNode,) if single_node else STAGE_NODE_CLASSES:
            self.add_node(node_class, **parameters)

    def spawn_node(self, name, **parameters):
        """Start a node as a child process."""
        with self._log_path.open("a") as log:
            arguments = build_ros_arguments(self.namespace, parameters)
            self.processes.append(start_node(name, arguments, stdout=log, stderr=log))
        return self.processes[-1]

    def start_launch_file(self, name, **arguments):
        """Use the real `ros2 launch` if it is installed, and otherwise the emulator."""
        command = [sys.executable, Path(__file__).with_name("launch_emulator.py")]
        if shutil.which("ros2"):
            command = ["ros2", "launch", "--noninteractive", "face_svm_ros"]
        arguments = {"namespace": self.namespace, "tf": str(HAS_TF).lower(), **arguments}
        command += [f"{name}.launch.xml", *(f"{key}:={value}" for key, value in arguments.items())]
        return self._start_process(command)

    def start_script(self, name, *arguments):
        """Start a script, given relative to this directory, in the harness's namespace."""
        command = [sys.executable, Path(__file__).parent / name, *arguments]
        return self._start_process(command + build_ros_arguments(self.namespace, {}))

    def _start_process(self, command):
        with self._log_path.open("a") as log:
            self.processes.append(subprocess.Popen(command, stdout=log, stderr=log))
        return self.processes[-1]

    def get_launched_pids(self, name):
        """Return the ids of the processes that launch files started for a node, oldest first."""
        pattern = rf"\[{name}_node-\d+\]: process started with pid \[(\d+)"
        return [int(pid) for pid in re.findall(pattern, self.read_log())]

    def read_log(self):
        return self._log_path.read_text()

    def collect_messages(self, message_type, topic, qos=1000):
        """Return a list to which the topic's messages are appended."""
        messages = []
        self.node.create_subscription(
            message_type,
            topic,
            lambda message, _: messages.append(message),
            qos,
            callback_group=GatedCallbackGroup(),
        )
        return messages

    def connect_publisher(self, message_type, topic, qos=10):
        """Create a publisher, and wait until it has a subscriber."""
        publisher = self.node.create_publisher(message_type, topic, qos)
        self.wait_until(publisher.get_subscription_count)
        return publisher

    def connect_camera(self, qos=10):
        """Return an `image` publisher and the list of received `faces` messages."""
        faces = self.collect_messages(FaceArray, "faces")
        return self.connect_publisher(Image, "image", qos), faces

    def create_next_header(self):
        return create_header(1000 + next(self._frame_indices) / 30)

    def publish_and_wait(self, camera, faces, image):
        """Publish an array or an image message, and return the `FaceArray` with its header."""
        if not hasattr(image, "header"):
            image = image_to_message(image, self.create_next_header())
        faces.clear()

        def find_result():
            return next((array for array in faces if array.header == image.header), None)

        deadline = time.monotonic() + TIMEOUT_S
        while time.monotonic() < deadline:  # Repeat in case discovery was incomplete.
            camera.publish(image)
            if result := self.spin_until(find_result, _REPUBLISH_INTERVAL_S):
                return result
        raise AssertionError(f"no faces message within {TIMEOUT_S} s\n{self.read_log()}")

    def publish_until(self, camera, faces, images, predicate):
        """Publish `images` until a result satisfies `predicate`, and return that result."""
        for image in images:
            if predicate(result := self.publish_and_wait(camera, faces, image)):
                return result
        raise AssertionError(f"the last result was {result}\n{self.read_log()}")

    def call_service(self, service_type, name, /, **fields):
        client = self.node.create_client(service_type, name)
        self.wait_until(client.service_is_ready)
        return self.wait_for_future(client.call_async(service_type.Request(**fields)))

    def wait_for_future(self, future):
        self.wait_until(future.done)
        return future.result()

    def wait_for_status(self, name, predicate):
        """Return the node's next diagnostic status for which `predicate(message, values)` holds."""
        self._diagnostics.clear()
        for node in self.nodes:
            if node.get_name() == name:
                self.spin_until_idle()
                node.diagnostics.publish_report(node.is_active)

        def find_status():
            for array in self._diagnostics:
                (status,) = array.status
                values = {pair.key: pair.value for pair in status.values}
                is_from_node = status.name.endswith(f"{self.namespace}/{name}")
                if is_from_node and predicate(status.message, values):
                    return status
            return None

        return self.wait_until(find_status)

    def spin_until(self, predicate, timeout_s):
        """Return the last value of `predicate`, which is false after a timeout."""
        deadline = time.monotonic() + timeout_s
        while not (result := predicate()) and time.monotonic() < deadline:
            self.executor.run_ready_callbacks(_POLL_INTERVAL_NS)
        return result

    def spin_for(self, duration_s):
        """Only for pacing a publisher. To wait for a state, use `wait_until`."""
        deadline = time.monotonic() + duration_s
        while (remaining_s := deadline - time.monotonic()) > 0:
            self.executor.run_ready_callbacks(round(remaining_s * 1e9))

    def wait_until(self, predicate):
        result = self.spin_until(predicate, TIMEOUT_S)
        assert result, f"timed out after {TIMEOUT_S} s\n{self.read_log()}\n{self._diagnostics[-4:]}"
        return result

    def spin_until_idle(self):
        """Run callbacks until none is ready. Within one process, delivery is immediate.

        The waiter thread checks every entity between two consecutive tasks, so the nodes are idle
        when no other callback runs between two empty tasks.
        """
        deadline = time.monotonic() + TIMEOUT_S

        def run_empty_task():
            task, callback_count = self.executor.create_task(lambda: None), 0
            while not task.done():
                assert time.monotonic() < deadline, "the nodes never became idle"
                callback_count += self.executor.run_ready_callbacks(_POLL_INTERVAL_NS)
            return callback_count

        run_empty_task()
        while run_empty_task() > 1:
            pass

    def close(self):
        stop_nodes(self.processes)
        try:
            self._waiter_thread.close()
        finally:
            for node in self.nodes:
                node.close()
            self.node.destroy_node()
            self.executor.shutdown()
        assert "Traceback" not in self.read_log(), self.read_log()
