"""The head node: `faces`, `face_signals` and `joint_states` to commands for a pan-tilt head."""

import math
from contextlib import ExitStack
from typing import Any

from geometry_msgs.msg import Point, PointStamped
from rclpy.duration import Duration
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray, Header
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from face_svm_ros import msg
from face_svm_ros.errors import InputError
from face_svm_ros.face_signals import FaceSignals
from face_svm_ros.messages.faces import check_faces, stamp_to_seconds
from face_svm_ros.messages.signals import signals_from_message
from face_svm_ros.pan_tilt.driver import PositionStream
from face_svm_ros.pan_tilt.joints import Move
from face_svm_ros.pan_tilt.stage import PanTiltController
from face_svm_ros.pan_tilt.target_selection import ObservedFace, TargetSelector
from face_svm_ros.ros.inputs.subscription import QosMatchingSubscription
from face_svm_ros.ros.runtime.managed_node import LATCHED_QOS, ManagedNode
from face_svm_ros.ros.runtime.settings import PanTiltNodeSettings

# The faces do not wait for their signals, but use the latest. Those expire after this many images.
_MAX_SIGNALS_AGE_FRAMES = 15
_SIGNALS_WARNING_AGE_FRAMES = 60  # Allows for discovery.


class PanTiltNode(ManagedNode[PanTiltNodeSettings]):
    def __init__(self, **options: Any) -> None:
        super().__init__("head", **options)

    def configure_node(self, cleanup_stack: ExitStack) -> None:
        self._look_at_publisher = self.create_managed_publisher(PointStamped, "look_at")
        self._attention_publisher = self.create_managed_publisher(
            msg.Attention, "attention", LATCHED_QOS
        )
        self._is_position_controller = self.settings.controller == "position"
        command_type, command_topic = JointTrajectory, "joint_trajectory"
        if self._is_position_controller:
            command_type, command_topic = Float64MultiArray, "joint_commands"
        self._command_publisher = self.create_managed_publisher(command_type, command_topic)
        self._reset_state()

    def activate_node(self, cleanup_stack: ExitStack) -> None:
        self._reset_state()
        self._publish_attention(None, Header())
        cleanup_stack.callback(self._publish_attention, None, Header())
        self.create_managed_subscription(msg.FaceArray, "faces", self._on_faces, 2)
        self.create_managed_subscription(msg.Present, "present", self._on_present, LATCHED_QOS)
        self._signals_subscription = QosMatchingSubscription(
            self, [("face_signals", msg.FaceSignalsArray)], self._on_signals
        )
        cleanup_stack.callback(self._signals_subscription.close)
        self._signals_subscription.poll(self.settings.is_target_automatic)
        # Best effort matches any publisher, and these messages are too small to be lost often.
        self.create_managed_subscription(
            JointState, "joint_states", self._on_joint_states, qos_profile_sensor_data
        )
        if self._is_position_controller:
            timer = self.create_steady_timer(1 / self.settings.command_rate, self._publish_position)
            cleanup_stack.callback(self.destroy_timer, timer)

    def apply_parameters(self) -> None:
        self._target_selector.settings = self.settings
        self._controller.configure(self.settings)

    def on_tick(self) -> None:
        self._signals_subscription.poll(self.settings.is_target_automatic)
        if not self.settings.is_target_automatic:
            self._clear_signals()
        offset_s = self._controller.clock_offset.offset_s
        self.diagnostics.set_value("stamp_error_s", f"{offset_s:.2f}")
        self.diagnostics.set_value("gain", f"{self._controller.damper.gain:g}")
        if self._controller.driver.fault:
            self._warn_not_moving()

    def _reset_state(self) -> None:
        self._target_selector = TargetSelector(self.settings)
        self._controller = PanTiltController(self.settings)
        self._position_stream = PositionStream()
        self._clear_signals()
        self._stranger_ids: dict[int, str] = {}
        self._last_published: tuple[object, ...] = ()

    def _on_present(self, message: msg.Present) -> None:
        """Store the visits' person ids, because an undecided face carries none."""
        self._stranger_ids = {
            visitor.track_id: visitor.person for visitor in message.people if not visitor.name
        }

    def _clear_signals(self) -> None:
        self._signals: dict[int, FaceSignals] = {}
        self._signals_age_frames = 0

    def _on_signals(self, message: msg.FaceSignalsArray, _: Any) -> None:
        self._signals, self._signals_age_frames = signals_from_message(message), 0

    def _expire_signals(self) -> None:
        self._signals_age_frames += 1
        if self._signals_age_frames > _MAX_SIGNALS_AGE_FRAMES:
            self._signals = {}
        is_missing = self._signals_age_frames > _SIGNALS_WARNING_AGE_FRAMES
        if is_missing and self.settings.follow == "speaking":
            topic = self.resolve_topic_name("face_signals")
            self.diagnostics.add_warning(
                "signals", f"No messages on {topic}: follow: speaking needs the signals node"
            )

    def _on_faces(self, message: msg.FaceArray) -> None:
        check_faces(message)
        stamp = stamp_to_seconds(message.header.stamp)
        self._expire_signals()
        faces = [self._observe_face(face) for face in message.faces]
        target = self._target_selector.select_target(faces, stamp)
        if target and not target.coasting and self._look_at_publisher.get_subscription_count():
            x, y, z = target.position
            self._look_at_publisher.publish(
                PointStamped(header=message.header, point=Point(x=x, y=y, z=z))
            )
        self._controller.add_frame(stamp, target, self._get_time_s())
        self._run_control_step()
        self._publish_attention(target, message.header)
        self.diagnostics.record_frame(stamp)
        if self._controller.error_message:
            self._warn_not_moving()
        if (gain := self._controller.damper.gain) < 1:
            self.diagnostics.add_warning(
                "oscillation",
                f"The head oscillated, so its gain is reduced to {gain:g}: check motor_lag, the "
                "camera calibration, and the stamps of images and joint states",
            )

    def _observe_face(self, face: msg.Face) -> ObservedFace:
        position, track_id = face.pose.position, face.track_id
        if position.z <= 0:
            raise InputError(f"face {track_id} is not in front of the camera")
        person = face.person or self._stranger_ids.get(track_id, "")
        return ObservedFace(
            track_id,
            (position.x, position.y, position.z),
            face.name,
            face.looking,
            face.coasting,
            person,
            self._signals.get(track_id, FaceSignals()),
        )

    def _on_joint_states(self, message: JointState) -> None:
        positions = dict(zip(message.name, message.position, strict=False))
        for axis, name in enumerate(self.settings.joint_names):
            if name in positions:
                if not math.isfinite(positions[name]):
                    raise InputError(f"{name} is at {positions[name]}")
                self._controller.driver.add_reading(
                    axis, stamp_to_seconds(message.header.stamp), positions[name]
                )
        self._run_control_step()

    def _run_control_step(self) -> None:
        if (
            move := self._controller.run_step(self._get_time_s())
        ) and not self._is_position_controller:
            self._command_publisher.publish(self._create_trajectory(move))

    def _publish_position(self) -> None:
        if move := self._controller.driver.last_move:
            max_step = self.settings.max_speed / self.settings.command_rate
            self._command_publisher.publish(
                Float64MultiArray(
                    data=self._position_stream.compute_position(move, self._get_time_s(), max_step)
                )
            )

    def _publish_attention(self, target: ObservedFace | None, header: Header) -> None:
        track_id, person, name = (
            (target.track_id, target.person, target.name) if target else (0, "", "")
        )
        arrived = self._controller.is_pointing_at(track_id)
        if self._last_published != (state := (track_id, person, name, arrived)):
            self._last_published = state
            self._attention_publisher.publish(
                msg.Attention(
                    header=header, track_id=track_id, person=person, name=name, arrived=arrived
                )
            )

    def _warn_not_moving(self) -> None:
        # Each cause has its own key, so that a warning for another does not throttle its log line.
        key, topic = "joint_fault" if self._controller.driver.fault else "aim", "joint_states"
        if self._controller.is_image_frozen:
            key, topic = "frozen_image", "faces"
        message, topic = self._controller.error_message, self.resolve_topic_name(topic)
        self.diagnostics.add_warning(key, f"Not moving the head: {message} ({topic})")

    def _get_time_s(self) -> float:
        self.request_clock_update()
        return float(self.get_clock().now().nanoseconds / 10**9)

    def _create_trajectory(self, move: Move) -> JointTrajectory:
        """Points without velocities are interpolated linearly. A zero stamp means "start now"."""
        end = Duration(nanoseconds=math.ceil(move.duration * 1e9)).to_msg()
        return JointTrajectory(
            joint_names=self.settings.joint_names,
            points=[
                JointTrajectoryPoint(positions=list(move.start)),
                JointTrajectoryPoint(positions=list(move.goal), time_from_start=end),
            ],
        )
