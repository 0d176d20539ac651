"""The head_simulator node: commands to `joint_states`, `image` and `camera_info`."""

import math
from collections import deque
from contextlib import ExitStack
from typing import Any

import numpy as np
from rclpy.time import Time
from sensor_msgs.msg import CameraInfo, Image, JointState
from std_msgs.msg import Float64MultiArray, Header
from trajectory_msgs.msg import JointTrajectory

from face_svm_ros.errors import InputError
from face_svm_ros.media.scenes import Animation, create_looped_animation, create_panorama_animation
from face_svm_ros.media.sources import open_source
from face_svm_ros.messages.faces import stamp_to_seconds
from face_svm_ros.pan_tilt.joints import JointAngles, Move
from face_svm_ros.pan_tilt.simulation import SimulatedPanTilt
from face_svm_ros.ros.conversions.images import camera_to_message, image_to_message
from face_svm_ros.ros.runtime.managed_node import OUTPUT_QUEUE_DEPTH, ManagedNode
from face_svm_ros.ros.runtime.settings import SimulatorNodeSettings
from face_svm_ros.vision.tile import Pixels

STEP_PERIOD_S = 1 / 60
"""The period of `joint_states`. An image is rendered at every second step."""


class PanTiltSimulatorNode(ManagedNode[SimulatorNodeSettings]):
    def __init__(self, scene: Animation | None = None, **options: Any) -> None:
        super().__init__("head_simulator", throttle_clock=False, **options)
        self._scene_override = scene

    def configure_node(self, cleanup_stack: ExitStack) -> None:
        path = self.settings.scene
        self._scene = self._scene_override or (
            create_looped_animation(open_source(path)) if path else create_panorama_animation()
        )
        self.head = SimulatedPanTilt(self.settings)
        self._image_publisher = self.create_managed_publisher(Image, "image")
        self._camera_info_publisher = self.create_managed_publisher(CameraInfo, "camera_info")
        self._joint_state_publisher = self.create_managed_publisher(JointState, "joint_states")

    def activate_node(self, cleanup_stack: ExitStack) -> None:
        self._delayed_images: deque[tuple[Header, Pixels]] = deque(maxlen=128)
        self._step_count, self._rng = 0, np.random.default_rng(0)
        self._start_time: float | None = None
        self.create_managed_subscription(
            JointTrajectory, "joint_trajectory", self._on_trajectory, OUTPUT_QUEUE_DEPTH
        )
        self.create_managed_subscription(
            Float64MultiArray, "joint_commands", self._on_positions, OUTPUT_QUEUE_DEPTH
        )
        cleanup_stack.callback(self.destroy_timer, self.create_timer(STEP_PERIOD_S, self._run_step))

    def apply_parameters(self) -> None:
        self.head.settings = self.settings

    def _run_step(self) -> None:
        header = Header(stamp=self.get_clock().now().to_msg(), frame_id="camera_optical_frame")
        now = stamp_to_seconds(header.stamp)
        self._start_time = now if self._start_time is None else min(self._start_time, now)
        self.head.advance_to(now)
        state = JointState(name=self.settings.joint_names, position=list(self.head.read_joints()))
        state.header.stamp = header.stamp
        self._joint_state_publisher.publish(state)

        self._step_count += 1
        if self._step_count % 2:
            self._delayed_images.append(
                (header, self.head.render_image(self._scene(now - self._start_time)))
            )
        release_stamp = now - self.settings.image_delay + STEP_PERIOD_S / 4
        while (
            self._delayed_images
            and not release_stamp < stamp_to_seconds(self._delayed_images[0][0].stamp) <= now
        ):
            header, image = self._delayed_images.popleft()
            stamp_error = self._rng.normal(self.settings.stamp_error, self.settings.stamp_jitter)
            if stamp_error:
                header.stamp = Time(
                    seconds=max(stamp_to_seconds(header.stamp) + stamp_error, 0)
                ).to_msg()
            self._camera_info_publisher.publish(camera_to_message(self.head.camera, header))
            self._image_publisher.publish(image_to_message(image, header))
            self.diagnostics.record_frame(stamp_to_seconds(header.stamp))

    def _on_trajectory(self, message: JointTrajectory) -> None:
        now = stamp_to_seconds(self.get_clock().now().to_msg())
        self.head.advance_to(now)
        if not 1 <= len(message.points) <= 2:
            raise InputError(f"the simulator takes one or two points, got {len(message.points)}")
        points = [
            self._get_joint_angles(message.joint_names, point.positions) for point in message.points
        ]
        start = points[0] if len(points) == 2 else self.head.joints
        self.head.move = Move(
            now, stamp_to_seconds(message.points[-1].time_from_start), start, points[-1]
        )

    def _on_positions(self, message: Float64MultiArray) -> None:
        now = stamp_to_seconds(self.get_clock().now().to_msg())
        self.head.advance_to(now)
        goal = self._get_joint_angles(self.settings.joint_names, message.data)
        self.head.move = Move(now, 0.0, goal, goal)

    def _get_joint_angles(self, names: list[str], positions: list[float]) -> JointAngles:
        positions_by_name = dict(zip(names, positions, strict=False))
        joint_names = self.settings.joint_names
        pan, tilt = (positions_by_name.get(name, math.nan) for name in joint_names)
        if not math.isfinite(pan + tilt):
            raise InputError(
                f"each point needs positions for {joint_names[0]} and {joint_names[1]}"
            )
        return pan, tilt
