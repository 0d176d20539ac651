"""A harness that publishes images to nodes in child processes, and measures latency and load."""

import itertools
import os
import subprocess
import tempfile
import time
from array import array
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
import rclpy
from rclpy.executors import SingleThreadedExecutor
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header

from face_svm_ros import Settings
from face_svm_ros.media.sources import open_source
from face_svm_ros.messages.faces import stamp_to_seconds
from face_svm_ros.msg import FaceArray
from face_svm_ros.pipeline import create_enroller
from face_svm_ros.ros.conversions.images import image_from_message, image_to_message
from face_svm_ros.ros.conversions.message_types import MESSAGE_TYPES
from face_svm_ros.ros.main import configure_allocator
from face_svm_ros.ros.runtime.middleware import PROFILE_VARIABLES, use_private_network, use_profile
from face_svm_ros.ros.runtime.processes import (
    build_ros_arguments,
    create_private_namespace,
    start_node,
    stop_nodes,
)

STAGE_NODES = ("segmentation", "pose", "detection", "recognition")


@dataclass
class StreamStatistics:
    sent_count: int
    rate_hz: float  # The achieved publishing rate.
    latencies_ms: np.ndarray  # From an image's stamp to the receipt of its result.
    detected_count: int  # Results with at least one face.
    identified_count: int  # Results with at least one identified face.
    cpu_ms: float  # Per image sent, summed over all nodes and their threads.
    memory_mb: dict[str, float]  # Each node's resident set size after the last image.


class GraphHarness:
    """Publishes `image` with reliable QoS, and records the results on `faces`."""

    def __init__(self, parameters: dict[str, Any], image_type: type) -> None:
        self.node = rclpy.create_node("harness", namespace=create_private_namespace())
        self.ros_arguments = build_ros_arguments(self.node.get_namespace(), parameters)
        self.ros_arguments += ["--log-level", "error"]
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self.results: list[tuple[float, FaceArray]] = []  # Each with its time of receipt.
        self._image_publisher = self.node.create_publisher(image_type, "image", 5)
        self._depth_output: tuple[Any, Image] | None = None
        self.node.create_subscription(FaceArray, "faces", self._on_faces, 100)
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self.node)

    def start_nodes(self, *names: str) -> None:
        for name in names:
            self.processes[name] = start_node(name, self.ros_arguments)

    def enable_depth(self, size: tuple[int, int]) -> None:
        """Publish a depth image of a constant 1.5 m with each subsequent image."""
        message = image_to_message(np.full(size[::-1], 1500, np.uint16), Header(frame_id="camera"))
        self._depth_output = self.node.create_publisher(Image, "depth", 5), message

    def subscribe_to_all_outputs(self) -> None:
        for topic, (type_name, *_) in self.node.get_topic_names_and_types():
            publishers = self.node.get_publishers_info_by_topic(topic)
            is_output = any(publisher.node_name in self.processes for publisher in publishers)
            if is_output and "/msg/" in type_name:
                message_type = MESSAGE_TYPES[type_name]
                self.node.create_subscription(message_type, topic, lambda _: None, 1, raw=True)

    def wait_until(self, predicate: Callable[[], Any], timeout_s: float = 60) -> None:
        deadline = time.monotonic() + timeout_s
        while not predicate():
            if time.monotonic() > deadline:
                raise TimeoutError(
                    f"nodes {list(self.processes)} gave no expected result within {timeout_s} s"
                )
            self._executor.spin_once(timeout_sec=0.01)

    def warm_up_nodes(self, images: Iterator[Image], rate_hz: float) -> None:
        self.wait_until(lambda: self.stream_images(images, rate_hz, 1).detected_count)
        self.stream_images(images, rate_hz, 2)

    def stream_images(
        self, images: Iterator[Image], rate_hz: float, duration_s: float
    ) -> StreamStatistics:
        self.results.clear()
        start_cpu_s, start_time = self._read_cpu_seconds(), time.monotonic()
        image_count = round(rate_hz * duration_s)
        for index, image in enumerate(itertools.islice(images, image_count)):
            self._spin_until(start_time + index / rate_hz)
            self._publish_image(image)
        achieved_rate_hz = image_count / (time.monotonic() - start_time + 1 / rate_hz)
        cpu_s = self._read_cpu_seconds() - start_cpu_s
        self._spin_until(time.monotonic() + 0.25)  # Collects the results that are still in flight.
        latencies_ms = [
            1000 * (receipt_time - stamp_to_seconds(message.header.stamp))
            for receipt_time, message in self.results
        ]
        face_lists = [message.faces for _, message in self.results]
        return StreamStatistics(
            sent_count=image_count,
            rate_hz=achieved_rate_hz,
            latencies_ms=np.array(latencies_ms),
            detected_count=sum(map(bool, face_lists)),
            identified_count=sum(any(face.name for face in faces) for faces in face_lists),
            cpu_ms=1000 * cpu_s / image_count,
            memory_mb={name: _read_rss_mb(process.pid) for name, process in self.processes.items()},
        )

    def _publish_image(self, image: Image) -> None:
        image.header.stamp = self.node.get_clock().now().to_msg()
        if self._depth_output:
            depth_publisher, depth_image = self._depth_output
            depth_image.header = image.header
            depth_publisher.publish(depth_image)
        self._image_publisher.publish(image)

    def _on_faces(self, message: FaceArray) -> None:
        self.results.append((time.time(), message))

    def _spin_until(self, deadline: float) -> None:
        while (remaining_s := deadline - time.monotonic()) > 0:
            self._executor.spin_once(timeout_sec=remaining_s)

    def _read_cpu_seconds(self) -> float:
        tick_count = sum(_read_cpu_ticks(process.pid) for process in self.processes.values())
        return tick_count / os.sysconf("SC_CLK_TCK")


def _read_cpu_ticks(pid: int) -> int:
    """Return utime plus stime, which follow the parenthesized command name in /proc/PID/stat."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return int(fields[11]) + int(fields[12])


def _read_rss_mb(pid: int) -> float:
    page_count = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return page_count * os.sysconf("SC_PAGESIZE") / 1e6


@contextmanager
def create_temporary_gallery(clip_paths: Iterable[Path]) -> Iterator[str]:
    """Enroll each clip's person under the name of its directory, and yield the gallery's path."""
    with tempfile.TemporaryDirectory() as directory:
        gallery_path = f"{directory}/gallery.db"
        enroller = create_enroller(Settings(gallery=gallery_path))
        for path in clip_paths:
            frames = ((frame.image, frame.stamp) for frame in open_source(path))
            enroller.add_embeddings(path.parent.name, enroller.embed_recording(frames).embeddings)
        yield gallery_path


@contextmanager
def open_harness(
    parameters: dict[str, Any],
    image_type: type = Image,
    profile_path: Path | None = None,
    **environment: str,
) -> Iterator[GraphHarness]:
    """Call this at most once per process, because the middleware reads its environment once."""
    use_private_network()
    os.environ.update(environment)
    if profile_path:
        use_profile(profile_path)
    configure_allocator()
    rclpy.init(signal_handler_options=rclpy.SignalHandlerOptions.NO)
    harness = GraphHarness(parameters, image_type)
    for name in PROFILE_VARIABLES:  # Only the image publisher uses the profile, not the nodes.
        os.environ.pop(name, None)
    try:
        yield harness
    finally:
        stop_nodes(harness.processes.values())
        rclpy.shutdown()


def loop_clip(clip_path: Path, size: tuple[int, int] = (640, 480)) -> Iterator[Image]:
    images = []
    for frame in open_source(clip_path):
        scale = size[1] / len(frame.image)
        image = cv2.resize(frame.image, None, fx=scale, fy=scale)
        padding = (size[0] - image.shape[1]) // 2
        images.append(cv2.copyMakeBorder(image, 0, 0, padding, padding, cv2.BORDER_REPLICATE))
    return loop_images(images)


def loop_images(images: Iterable[np.ndarray]) -> Iterator[Image]:
    """Play `images` forward and backward indefinitely, so that the loop has no discontinuity."""
    messages = [image_to_message(image, Header(frame_id="camera")) for image in images]
    return itertools.cycle(messages + messages[-2:0:-1])


def compress_images(messages: Iterator[Image], codec: str) -> Iterator[CompressedImage]:
    """Encode as "jpeg" or "h264". Encoding precedes stamping, so latencies exclude it."""
    encoder = None
    for message in messages:
        image = image_from_message(message)
        if codec == "jpeg":
            data = cv2.imencode(".jpg", image)[1].tobytes()
        else:
            encoder = encoder or _create_h264_encoder(message.width, message.height)
            data = b"".join(map(bytes, encoder.encode(av.VideoFrame.from_ndarray(image, "bgr24"))))
        yield CompressedImage(header=message.header, format=codec, data=array("B", data))


def _create_h264_encoder(width: int, height: int) -> Any:
    encoder = av.CodecContext.create("libx264", "w")
    encoder.width, encoder.height, encoder.time_base = width, height, Fraction(1, 30)
    encoder.pix_fmt, encoder.gop_size = "yuv420p", 30
    encoder.options = {"tune": "zerolatency", "preset": "ultrafast"}
    return encoder
