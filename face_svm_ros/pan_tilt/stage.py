"""Converts a face's position in the camera frame to moves of the pan and tilt joints."""

import math
import statistics
from collections import deque
from itertools import pairwise
from typing import NamedTuple

from face_svm_ros.pan_tilt.clock_offset import ClockOffsetEstimator
from face_svm_ros.pan_tilt.driver import MIN_HISTORY_DURATION_S, MIN_MOVE_DURATION_S, JointDriver
from face_svm_ros.pan_tilt.frozen_image import FrozenImageDetector
from face_svm_ros.pan_tilt.joints import JointAngles, Move, compute_max_difference
from face_svm_ros.pan_tilt.oscillation import OscillationDamper
from face_svm_ros.pan_tilt.settings import PanTiltSettings
from face_svm_ros.pan_tilt.target_selection import ObservedFace
from face_svm_ros.vision.head import compute_cos_sin
from face_svm_ros.vision.transforms import Vector, add_vectors, quaternion_from_euler, rotate_vector

_ARRIVAL_TOLERANCE_RAD = 0.01  # In addition to `dead_band`.
_VELOCITY_WINDOW_S = 0.3
_MIN_TARGET_SPEED_RAD_S = 0.1  # A lower estimate is noise.
_MAX_TARGET_SPEED_RAD_S = 0.6  # Extrapolating a higher one overshoots when the face stops.
_FROZEN_IMAGE_MESSAGE = (
    "the image did not change while the joints moved: the camera is frozen, or camera_on_head "
    "should be false"
)


def compute_target_angles(
    position: Vector, capture_angles: JointAngles, settings: PanTiltSettings
) -> JointAngles:
    """Return the joint angles that point the head at `position`, in the camera's optical frame.

    `capture_angles` are the joint angles at the time when the image was captured.
    """
    x, y, forward = position
    cos, sin = compute_cos_sin(settings.camera_roll)
    upright = forward, y * sin - x * cos, -x * sin - y * cos
    mount_rotation = quaternion_from_euler(settings.camera_yaw, settings.camera_pitch)
    mount_offset = settings.camera_x, settings.camera_y, settings.camera_z
    point = add_vectors(rotate_vector(mount_rotation, upright), mount_offset)
    pan, tilt = settings.pan_sign * capture_angles[0], settings.tilt_sign * capture_angles[1]
    if settings.camera_on_head:
        point = rotate_vector(quaternion_from_euler(pan, tilt), point)
    forward, left, up = point
    pan += math.remainder(math.atan2(left, forward) - pan, math.tau)  # The shorter rotation.
    tilt = math.atan2(-up, math.hypot(forward, left))
    return settings.pan_sign * pan, settings.tilt_sign * tilt


class _TargetObservation(NamedTuple):
    stamp: float
    position: Vector  # In the camera's optical frame.
    angles: JointAngles  # That point the head at `position`.


class PanTiltController:
    """Takes joint readings, and at most one face for each image. Times are in seconds.

    Only an image can start a move toward a face, so the head stays still if the camera fails.
    """

    def __init__(self, settings: PanTiltSettings) -> None:
        self.driver, self.clock_offset = JointDriver(settings), ClockOffsetEstimator()
        self.damper, self._frozen_image = OscillationDamper(), FrozenImageDetector()
        self._has_arrived = False
        self._stale_input_message = ""  # Why the last image was not used.
        self._pending_frames: deque[tuple[float, ObservedFace | None]] = deque(maxlen=64)
        self._observations: deque[_TargetObservation] = deque()
        self._track_id: int | None = None
        self._last_detection_stamp: float | None = None  # None while the head is at rest.

    @property
    def settings(self) -> PanTiltSettings:
        return self.driver.settings

    @property
    def error_message(self) -> str:
        """Why the head cannot be commanded; empty if it can."""
        message = self.driver.fault or self._stale_input_message
        return message or (_FROZEN_IMAGE_MESSAGE if self._frozen_image.is_frozen else "")

    @property
    def is_image_frozen(self) -> bool:
        """Whether a frozen image is the cause of `error_message`."""
        return self.error_message == _FROZEN_IMAGE_MESSAGE

    def configure(self, settings: PanTiltSettings) -> None:
        self.driver.settings = settings

    def add_frame(self, stamp: float, face: ObservedFace | None, now: float) -> None:
        if abs(now - stamp) <= self.settings.max_age and self.settings.camera_on_head:
            self.clock_offset.add_arrival(stamp, now)
        self._pending_frames.append((stamp, face))

    def run_step(self, now: float) -> Move | None:
        """Return the next move, if any. A frame is pending until joint readings cover its stamp."""
        fault_move, goal = self.driver.handle_faults(now), None
        while self._pending_frames:
            stamp, face = self._pending_frames[0]
            self._stale_input_message = self._describe_stale_input(stamp, now)
            if not (self.driver.fault or self._stale_input_message):
                capture_time = stamp - self.clock_offset.offset_s
                if any(capture_time > latest for latest in self.driver.histories.latest_stamps):
                    break
                goal = self._update_goal(stamp, face, now) or goal
            self._pending_frames.popleft()
        if self.settings.follow == "none":
            self._last_detection_stamp = None
        if self.settings.follow == "none" or self._frozen_image.requires_stop:
            return fault_move or self.driver.stop_motion(now)
        return fault_move or (self.driver.move_to(*goal, now) if goal else None)

    def is_pointing_at(self, track_id: int) -> bool:
        """Return whether the head points at that face, or as close to it as its limits allow."""
        return self._has_arrived and track_id == self._track_id and not self.error_message

    def _describe_stale_input(self, stamp: float, now: float) -> str:
        """Return which input is missing or older than `max_age`, or an empty string."""
        if min(history.duration for history in self.driver.histories) < MIN_HISTORY_DURATION_S:
            return f"no joint states for {self.settings.pan_joint} and {self.settings.tilt_joint}"
        corrected_stamp = stamp - self.clock_offset.offset_s
        inputs = [("joint states", latest) for latest in self.driver.histories.latest_stamps]
        inputs.append(("images", min(stamp, corrected_stamp, key=lambda time: abs(now - time))))
        for name, input_stamp in inputs:
            if abs(now - input_stamp) > self.settings.max_age:
                return f"the {name} are stamped {now - input_stamp:.2f} s before this node's time"
        return ""

    def _update_goal(
        self, stamp: float, face: ObservedFace | None, now: float
    ) -> tuple[JointAngles, float] | None:
        """Process one frame, and return the target angles and the dead band for them, if any."""
        settings = self.settings
        self._has_arrived &= face is not None and face.track_id == self._track_id
        if face is None:
            self._frozen_image = FrozenImageDetector()
        if face is None or face.coasting:
            last_stamp = self._last_detection_stamp
            if last_stamp is None or 0 <= stamp - last_stamp < settings.rest_after:
                return None
            self._last_detection_stamp, self._frozen_image = None, FrozenImageDetector()
            return (settings.pan_rest, settings.tilt_rest), 0.0
        if settings.camera_on_head:
            self._monitor_feedback(stamp, face)
        if self._frozen_image.requires_stop:
            self._observations.clear()
            self._has_arrived, self._last_detection_stamp = False, stamp
            return None
        target = self._add_observation(stamp, face).angles
        reachable_target = self.driver.clamp_to_limits(target, self.driver.measured_angles)
        error = compute_max_difference(reachable_target, self.driver.measured_angles)
        tolerance = settings.dead_band + _ARRIVAL_TOLERANCE_RAD
        self._has_arrived = error <= tolerance * (2 if self._has_arrived else 1)

        goal, dead_band = self._compute_goal(stamp, target, error, now)
        probe = self._frozen_image.probe
        return (goal[0] + probe[0], goal[1] + probe[1]), 0.0 if any(probe) else dead_band

    def _compute_goal(
        self, stamp: float, target: JointAngles, error: float, now: float
    ) -> tuple[JointAngles, float]:
        """Return `target`, damped or extrapolated, and the dead band for it."""
        settings, capture_time = self.settings, stamp - self.clock_offset.offset_s
        if (gain := self.damper.gain) < 1:
            pan, tilt = self.driver.histories.interpolate(capture_time)
            goal = pan + gain * (target[0] - pan), tilt + gain * (target[1] - tilt)
            return goal, gain * settings.dead_band
        # Extrapolate only if the head must move anyway, so that noise cannot start a move. The
        # dead band is then zero, so that the head moves continuously and not in steps.
        velocity = self._estimate_velocity(0), self._estimate_velocity(1)
        if not (any(velocity) and (self.driver.is_moving(now) or error > settings.dead_band)):
            return target, settings.dead_band
        lead_s = now - capture_time + settings.motor_lag + MIN_MOVE_DURATION_S
        return (target[0] + velocity[0] * lead_s, target[1] + velocity[1] * lead_s), 0.0

    def _monitor_feedback(self, stamp: float, face: ObservedFace) -> None:
        """Compare the face's motion in the image with the motion of the joints."""
        histories, previous_offset_s = self.driver.histories, self.clock_offset.offset_s
        direction = compute_target_angles(face.position, (0.0, 0.0), self.settings)
        was_frozen = self._frozen_image.is_frozen
        self._frozen_image.add_observation(
            stamp, face.track_id, direction, histories, previous_offset_s, self.settings
        )
        if self._frozen_image.is_frozen and not was_frozen:
            self.clock_offset = ClockOffsetEstimator()  # Its costs include frozen images.
        if self._frozen_image.requires_stop:
            return
        self.damper.add_observation(stamp, face.track_id, direction, self.driver.measured_angles)
        self.clock_offset.add_observation(stamp, face.track_id, direction, histories)
        if self.clock_offset.offset_s != previous_offset_s:
            # Recompute the earlier angles, so that the new offset does not appear as a velocity.
            self._observations = deque(
                self._create_observation(old.stamp, old.position) for old in self._observations
            )

    def _add_observation(self, stamp: float, face: ObservedFace) -> _TargetObservation:
        observations = self._observations
        if face.track_id != self._track_id or (observations and stamp <= observations[-1].stamp):
            observations.clear()
        self._track_id, self._last_detection_stamp = face.track_id, stamp
        observations.append(self._create_observation(stamp, face.position))
        while observations[0].stamp < stamp - _VELOCITY_WINDOW_S:
            observations.popleft()
        return observations[-1]

    def _create_observation(self, stamp: float, position: Vector) -> _TargetObservation:
        capture_angles = self.driver.histories.interpolate(stamp - self.clock_offset.offset_s)
        angles = compute_target_angles(position, capture_angles, self.settings)
        return _TargetObservation(stamp, position, angles)

    def _estimate_velocity(self, axis: int) -> float:
        slopes = [
            (later.angles[axis] - earlier.angles[axis]) / (later.stamp - earlier.stamp)
            for earlier, later in pairwise(self._observations)
        ]
        if len(slopes) < 3:
            return 0.0
        # The median rejects a single jump, and the mean of the latest slopes detects a stop.
        velocity = min(statistics.median(slopes), statistics.fmean(slopes[-3:]), key=abs)
        if abs(velocity) < _MIN_TARGET_SPEED_RAD_S:
            return 0.0
        return max(-_MAX_TARGET_SPEED_RAD_S, min(_MAX_TARGET_SPEED_RAD_S, velocity))
