"""Validates joint readings, and issues moves that stay continuous even if the readings are not."""

import math
from dataclasses import dataclass

from face_svm_ros.pan_tilt.joints import (
    MAX_JOINT_DELAY_S,
    JointAngles,
    JointHistories,
    JointHistory,
    Move,
    compute_max_difference,
)
from face_svm_ros.pan_tilt.settings import PanTiltSettings

MIN_MOVE_DURATION_S = 0.05
"""Longer than a frame interval, so that the joints do not stop between commands."""

MIN_HISTORY_DURATION_S = 0.12
"""Of readings before the first move: long enough to detect a second publisher."""

# A reading is a jump if it changes faster than this and than twice `max_speed`.
_MAX_PLAUSIBLE_SPEED_RAD_S = 8.0
_READING_NOISE_RAD = 0.04
_STAMP_TOLERANCE_S = 0.03
_MAX_POSITION_RAD = 1e4
_JUMP_RECOVERY_TIME_S = 2.0  # Without another jump, before the readings are trusted again.
_POSITION_TOLERANCE_RAD = 0.15  # Between a stationary joint's reading and its command.

# A joint is frozen if its reading does not respond to a changed command within the timeout.
_MIN_READING_CHANGE_RAD = 1e-3
_MIN_COMMAND_CHANGE_RAD = 0.06
_RESPONSE_TIMEOUT_S = 0.3
_PROBE_STEP_RAD, _PROBE_INTERVAL_S = 0.03, 3.0  # Test moves that detect its recovery.


@dataclass
class _JointMonitor:
    history: JointHistory
    last_reading: tuple[float, float] | None = None  # Stamp and position, valid or not.
    reference_position: float = math.inf  # The reading when it last changed.
    reference_command: float | None = None  # The command at that time.
    unresponsive_since: float | None = None  # When the command departed from the reference.


class JointDriver:
    def __init__(self, settings: PanTiltSettings) -> None:
        self.settings = settings
        self.last_move: Move | None = None
        self.histories = JointHistories(JointHistory(), JointHistory())
        self._monitors = [_JointMonitor(history) for history in self.histories]
        self._jump_stamp: float | None = None
        self._frozen_axis: int | None = None
        self._motion_fault = ""  # Describes the jump or the frozen joint.

    @property
    def fault(self) -> str:
        """Why the readings are not trusted; empty if they are."""
        return self._motion_fault or self._describe_out_of_range_reading()

    @property
    def measured_angles(self) -> JointAngles:
        pan, tilt = ((history.latest_sample or (0.0, 0.0))[1] for history in self.histories)
        return pan, tilt

    def add_reading(self, axis: int, stamp: float, position: float) -> None:
        """`axis` is 0 for pan and 1 for tilt."""
        monitor, max_speed = self._monitors[axis], self.settings.max_speed
        previous_stamp, previous_position = monitor.last_reading or (stamp, position)
        monitor.last_reading = stamp, position
        max_change = (
            max(_MAX_PLAUSIBLE_SPEED_RAD_S, 2 * max_speed) * abs(stamp - previous_stamp)
            + max_speed * _STAMP_TOLERANCE_S
            + _READING_NOISE_RAD
        )
        is_in_range = abs(position) < _MAX_POSITION_RAD
        if not (is_in_range and abs(position - previous_position) <= max_change):
            self._jump_stamp = stamp
            self._motion_fault = (
                f"{self.settings.joint_names[axis]} jumped from {previous_position:.2f} to "
                f"{position:.2f} rad; check whether a second node, such as joint_state_publisher, "
                "publishes it"
            )
        if is_in_range:
            monitor.history.add_sample(stamp, position)
            self._detect_frozen_joint(axis, stamp, position)

    def is_moving(self, now: float) -> bool:
        """Return whether the joints may still be following the last move."""
        move, settling_time_s = self.last_move, 3 * self.settings.motor_lag + 0.1
        return move is not None and now < move.start_time + move.duration + settling_time_s

    def handle_faults(self, now: float) -> Move | None:
        """Return the move that a fault requires, if any. Call this in every control step."""
        if self.last_move and now < self.last_move.start_time:  # The clock was reset.
            self.last_move = Move(now, 0.0, self.last_move.goal, self.last_move.goal)
        if self._jump_stamp is not None:
            is_recent = abs(now - self._jump_stamp) < _JUMP_RECOVERY_TIME_S
            if is_recent or not self._are_readings_plausible():
                return self.stop_motion(now)
            self._jump_stamp = None
            if self._frozen_axis is None:
                self._motion_fault = ""
        if self.last_move and self._frozen_axis is not None:
            return self._probe_frozen_joint(self.last_move, self._frozen_axis, now)
        # Wait for slow motors: commanding their measured position would be a discontinuity.
        return self.stop_motion(now) if self._is_lagging(now) else None

    def stop_motion(self, now: float) -> Move | None:
        """Stop at the current command or, if that is beyond a limit, at the limit."""
        if (move := self.last_move) is None or (command := move.interpolate(now)) == move.goal:
            return None
        goal = self.clamp_to_limits(command, command)
        return None if goal == move.goal else self._start_move(command, goal, now)

    def move_to(self, target: JointAngles, dead_band: float, now: float) -> Move | None:
        """Move to `target`, clamped to the limits, unless the goal is within `dead_band` of it."""
        if self.fault or (self.is_moving(now) and self._is_lagging(now)):
            return None
        start = current_goal = self.measured_angles
        if move := self.last_move:
            idle_time_s = now - move.start_time - move.duration
            # Continue from the last command. The motors lag behind it, so starting each move from
            # the measured position would make them very slow.
            # Stale readings show the end of a move up to `MAX_JOINT_DELAY_S` late.
            if self.is_moving(now - MAX_JOINT_DELAY_S) or self.settings.controller == "position":
                start, current_goal = move.interpolate(now), move.goal
            # The idle head was moved externally. Accept only a change that `max_speed` allows.
            elif compute_max_difference(start, move.goal) > self.settings.max_speed * idle_time_s:
                return None
        goal = self.clamp_to_limits(target, self.measured_angles)
        if compute_max_difference(goal, current_goal) <= dead_band:
            return None
        return self._start_move(start, goal, now)

    def clamp_to_limits(self, target: JointAngles, current: JointAngles) -> JointAngles:
        """The limits of a continuous joint are shifted by the full revolutions in `current`."""
        clamped = []
        for axis, (low, high) in enumerate(self.settings.joint_limits):
            angle, position, shift = target[axis], current[axis], 0.0
            if self.settings.continuous_joints[axis]:
                shift = math.tau * self._count_revolutions(axis, position)
            if shift:
                angle -= math.tau * round((angle - position) / math.tau)
            clamped.append(min(max(angle, low + shift), high + shift))
        return clamped[0], clamped[1]

    def _count_revolutions(self, axis: int, position: float) -> int:
        """Return the whole revolutions from the joint's range to `position`, rounded."""
        low, high = self.settings.joint_limits[axis]
        return 0 if low <= position <= high else round((position - (low + high) / 2) / math.tau)

    def _describe_out_of_range_reading(self) -> str:
        """Such a reading has another zero or unit than the limits, so no move would be safe."""
        settings = self.settings
        for axis, joint in enumerate(("pan", "tilt")):
            sample, (low, high) = self.histories[axis].latest_sample, settings.joint_limits[axis]
            if sample is None or settings.continuous_joints[axis]:
                continue
            if self._count_revolutions(axis, sample[1]):
                return (
                    f"{settings.joint_names[axis]} is at {sample[1]:.2f} rad, far beyond "
                    f"{joint}_min ({low:g}) and {joint}_max ({high:g}); correct them, or set "
                    f"{joint}_continuous if the joint has no end stops"
                )
        return ""

    def _start_move(self, start: JointAngles, goal: JointAngles, now: float) -> Move:
        if self.last_move is None or start != self.last_move.interpolate(now):
            for monitor, command in zip(self._monitors, start, strict=True):
                monitor.reference_command, monitor.unresponsive_since = command, None
        distance = compute_max_difference(start, goal)
        duration = max(distance / self.settings.max_speed, MIN_MOVE_DURATION_S)
        self.last_move = Move(now, duration, start, goal)
        return self.last_move

    def _is_lagging(self, now: float) -> bool:
        """Return whether the joints are further behind the command than `motor_lag` explains."""
        if self.last_move is None:
            return False
        expected_lag = self.settings.max_speed * (self.settings.motor_lag + 0.15)
        lag = compute_max_difference(self.last_move.interpolate(now), self.measured_angles)
        return lag > expected_lag + _POSITION_TOLERANCE_RAD

    def _are_readings_plausible(self) -> bool:
        """After a jump, the publisher that remains may be the wrong one."""
        if self.last_move:
            error = compute_max_difference(self.last_move.goal, self.measured_angles)
            return error < _POSITION_TOLERANCE_RAD
        return self.measured_angles != (0.0, 0.0)

    def _detect_frozen_joint(self, axis: int, stamp: float, position: float) -> None:
        monitor = self._monitors[axis]
        command = self.last_move.interpolate(stamp)[axis] if self.last_move else None
        if abs(position - monitor.reference_position) > _MIN_READING_CHANGE_RAD:
            monitor.reference_position, monitor.reference_command = position, command
            monitor.unresponsive_since = None
            if self._frozen_axis == axis:
                self._frozen_axis = None
                if self._jump_stamp is None:
                    self._motion_fault = ""
            return
        if self._jump_stamp is not None or command is None or monitor.reference_command is None:
            return
        if monitor.unresponsive_since is None:
            if abs(command - monitor.reference_command) <= _MIN_COMMAND_CHANGE_RAD:
                return
            monitor.unresponsive_since = stamp
        timeout_s = self.settings.motor_lag + _RESPONSE_TIMEOUT_S
        if stamp - monitor.unresponsive_since > timeout_s and self._frozen_axis is None:
            self._frozen_axis = axis
            self._motion_fault = (
                f"{self.settings.joint_names[axis]} stays at {position:.2f} rad despite commands: "
                "its reading is frozen, it is blocked, or its controller is not active"
            )

    def _probe_frozen_joint(self, move: Move, axis: int, now: float) -> Move | None:
        """Return the command to the last reading, then send a small test move periodically."""
        goal, (low, high) = list(move.goal), self.settings.joint_limits[axis]
        command = move.interpolate(now)
        reading = self.clamp_to_limits(self.measured_angles, command)[axis]
        if abs(goal[axis] - reading) > 1.01 * _PROBE_STEP_RAD:
            goal = list(command)
            goal[axis] = reading
        elif now > move.start_time + move.duration + _PROBE_INTERVAL_S:
            to_center = math.remainder((low + high) / 2 - reading, math.tau)
            probe_step = math.copysign(_PROBE_STEP_RAD, to_center)
            goal[axis] = reading + probe_step * (goal[axis] == reading)
        else:
            return None
        return self._start_move(command, self.clamp_to_limits((goal[0], goal[1]), command), now)


class PositionStream:
    """Samples moves at a fixed rate, for a controller that does not interpolate."""

    def __init__(self) -> None:
        self._last_position: JointAngles | None = None

    def compute_position(self, move: Move, now: float, max_step: float) -> JointAngles:
        """Return a position within `max_step` radians of the last, even if this call is late."""
        pan, tilt = (
            last + min(max(target - last, -max_step), max_step)
            for last, target in zip(
                self._last_position or move.start, move.interpolate(now), strict=True
            )
        )
        self._last_position = pan, tilt
        return self._last_position
