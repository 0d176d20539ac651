"""Runs the nodes as separate processes, publishes images to them and reports their results."""

import math
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from threading import Event
from typing import Any

import cv2
from PIL import Image as PillowImage
from sensor_msgs.msg import Image

from face_svm_ros import msg
from face_svm_ros.errors import InputError
from face_svm_ros.media.frames import FrameSource
from face_svm_ros.media.private_files import write_private_file
from face_svm_ros.media.scenes import (
    ENROLLED_NAME,
    TwoPortraitSource,
    create_looped_animation,
    load_hopper_portrait,
)
from face_svm_ros.messages.faces import faces_from_message
from face_svm_ros.pipeline import FacePipeline
from face_svm_ros.results import get_track_number
from face_svm_ros.ros.conversions.images import image_from_message
from face_svm_ros.ros.main import run_node
from face_svm_ros.ros.nodes.camera import PROBE_FRAME_ID, CameraNode
from face_svm_ros.ros.nodes.head_simulator import PanTiltSimulatorNode
from face_svm_ros.ros.runtime.managed_node import ManagedNode
from face_svm_ros.ros.runtime.processes import (
    build_ros_arguments,
    create_private_namespace,
    start_node,
    stop_nodes,
)
from face_svm_ros.settings import Settings

_NODE_NAMES = ("segmentation", "pose", "detection", "recognition", "viewer")
_GIF_WIDTH = 480
_GIF_INTERVAL_S = 0.1
_MAX_GIF_FRAMES = 300
_START_TIMEOUT_S = 60.0


def run_demo(
    source: FrameSource | None,
    use_head: bool,
    gallery: str,
    duration_s: float,
    output_path: Path,
    stop_event: Event,
    print_line: Callable[[str], None],
) -> None:
    """Without a `source`, use the built-in scene, and a temporary gallery if `gallery` is empty."""
    with ExitStack() as stack:
        if source is None and not gallery:
            gallery = f"{stack.enter_context(tempfile.TemporaryDirectory())}/gallery.db"
            FacePipeline(Settings(gallery=gallery)).gallery.enrol(
                ENROLLED_NAME, [load_hopper_portrait()]
            )
            print_line(
                f"Enrolled {ENROLLED_NAME} in a temporary gallery. "
                "The other portrait is a stranger."
            )
        namespace = create_private_namespace()
        arguments = build_ros_arguments(namespace, {"gallery": gallery, "gallery_services": False})
        node_names = (*_NODE_NAMES, "head") if use_head else _NODE_NAMES
        print_line(f"Starting {', '.join(node_names)} as separate processes.")
        processes: dict[str, Any] = {}
        stack.callback(stop_nodes, processes.values())
        for name in node_names:
            processes[name] = start_node(name, [*arguments, "--log-level", "error"])

        if use_head:
            scene = create_looped_animation(source) if source else None
            source_node: PanTiltSimulatorNode | CameraNode = PanTiltSimulatorNode(
                scene, namespace=namespace
            )
        else:
            source_node = CameraNode(source or TwoPortraitSource(), namespace=namespace)
            # Wait for the viewer too, or a short input could end before it has connected.
            source_node.set_start_deferred(True)
        subscriber = _DemoSubscriber(source_node, processes, duration_s, print_line)
        run_node(source_node, stop_event)
    subscriber.write_gif(output_path)


class _DemoSubscriber:
    """Prints and records results through the source node, and stops it after `duration_s`."""

    def __init__(
        self,
        node: ManagedNode,
        processes: dict[str, Any],
        duration_s: float,
        print_line: Callable[[str], None],
    ) -> None:
        self._node, self._processes, self._duration_s, self._print_line = (
            node,
            processes,
            duration_s,
            print_line,
        )
        self._message_count = self._nonempty_message_count = 0
        self._gif_frames: list[PillowImage.Image] = []
        self._printed_tracks: set[tuple[int, str]] = (
            set()
        )  # A new (track, name) is printed immediately.
        self._next_print_time = self._next_gif_frame_time = 0.0
        self._deadline = time.monotonic() + _START_TIMEOUT_S
        node.create_subscription(msg.FaceArray, "faces", self._on_faces, 100)
        node.create_subscription(Image, "annotated_image", self._on_annotated_image, 1)
        node.create_steady_timer(0.25, self._check_progress)

    def write_gif(self, output_path: Path) -> None:
        if not self._gif_frames:
            raise InputError("the demo ended before the nodes published any result")
        first, *rest = self._gif_frames
        write_private_file(output_path, b"")  # Pillow keeps the mode of an existing file.
        first.save(
            output_path,
            "GIF",
            save_all=True,
            append_images=rest,
            duration=1000 * _GIF_INTERVAL_S,
            loop=0,
        )
        self._print_line(
            f"{self._message_count} messages on `faces`, "
            f"{self._nonempty_message_count} with a face. Wrote {output_path}"
        )

    def _on_faces(self, message: msg.FaceArray) -> None:
        if message.header.frame_id == PROBE_FRAME_ID:
            return
        now = time.monotonic()
        if not self._message_count:
            self._deadline = now + self._duration_s
        self._message_count += 1
        self._nonempty_message_count += bool(message.faces)
        tracks = {(face.track_id, face.name) for face in message.faces}
        if now < self._next_print_time and tracks <= self._printed_tracks:
            return
        self._next_print_time, self._printed_tracks = now + 1, tracks
        for face, face_message in zip(faces_from_message(message), message.faces, strict=True):
            x, y, width, height = face.box
            self._print_line(
                f"frame {self._message_count:4}  #{get_track_number(face_message.track_id):<3}"
                f"{face.name or f'({face.identity.value})':14} box {x:4.0f} {y:4.0f} {width:3.0f} "
                f"{height:3.0f}  yaw {face.yaw_deg:3.0f} pitch {face.pitch_deg:3.0f} "
                f"roll {face.roll_deg:3.0f}  {face_message.pose.position.z:.2f} m"
            )
        if isinstance(self._node, PanTiltSimulatorNode):
            pan, tilt = map(math.degrees, self._node.head.joints)
            self._print_line(
                f"frame {self._message_count:4}  head: pan {pan:3.0f} tilt {tilt:3.0f}"
            )

    def _on_annotated_image(self, message: Image) -> None:
        now = time.monotonic()
        if isinstance(self._node, CameraNode) and message.header.frame_id == PROBE_FRAME_ID:
            self._node.set_start_deferred(False)
            return
        if now < self._next_gif_frame_time or len(self._gif_frames) >= _MAX_GIF_FRAMES:
            return
        self._next_gif_frame_time = (
            max(self._next_gif_frame_time, now - _GIF_INTERVAL_S / 2) + _GIF_INTERVAL_S
        )
        image = image_from_message(message)
        scale = min(1.0, _GIF_WIDTH / max(image.shape[:2]))
        resized = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        self._gif_frames.append(PillowImage.fromarray(cv2.cvtColor(resized, cv2.COLOR_BGR2RGB)))

    def _check_progress(self) -> None:
        for name, process in self._processes.items():
            if process.poll():
                raise InputError(f"the {name} node ended with status {process.returncode}")
        if time.monotonic() > self._deadline:
            self._node.request_exit()
