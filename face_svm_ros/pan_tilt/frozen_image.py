"""Detects a camera that repeats one image under new stamps.

The face then keeps its direction in the image while the head turns. So does a face that the head
tracks at constant speed. A small perturbation of the goal, the probe, distinguishes the two: only
a live image responds to it. Without a response the head stops, which is a second, larger
perturbation. If the image still does not change, it is frozen.
"""

import math
from typing import NamedTuple

import numpy as np

from face_svm_ros.pan_tilt.joints import JointAngles, JointHistories, compute_max_difference
from face_svm_ros.pan_tilt.settings import PanTiltSettings

# The tracker's filters move the face of a frozen image by less than this.
_ABSOLUTE_TOLERANCE_RAD, _RELATIVE_TOLERANCE = 0.008, 0.05
_RELEASE_TOLERANCE_FACTOR = 3.0  # Hysteresis, so that noise does not restart the head.
_PROBE_TOLERANCE_FACTOR = 2.0  # The probe's amplitude over the tolerance.
# Without a change in the image, the head is probed after the larger rotation, or after the smaller
# one and the delay.
_MIN_PROBE_ROTATION_RAD, _MAX_PROBE_ROTATION_RAD, _PROBE_DELAY_S = 0.04, 0.15, 0.3
# It is stopped after the smaller rotation or, if it may be tracking a face, after the larger one.
_MIN_STOP_ROTATION_RAD, _MAX_STOP_ROTATION_RAD = 0.3, 0.5
_MAX_TRACKING_SPEED_RATIO = 0.75  # Of `max_speed`. A saturated joint would not follow the probe.
_RESPONSE_TIMEOUT_S = 0.3  # For each perturbation, in addition to `motor_lag`.


class _ReferenceFrame(NamedTuple):
    """The frame in which the face's direction last changed."""

    capture_time: float
    track_id: int
    joint_angles: JointAngles
    clock_offset_s: float  # Later estimates may be derived from frozen images.


class FrozenImageDetector:
    def __init__(self) -> None:
        self.probe: JointAngles = (0.0, 0.0)  # To be added to the goal.
        self.requires_stop = False  # The image may be frozen.
        self.is_frozen = False  # The image responded neither to the probe nor to the stop.
        self._reference: _ReferenceFrame | None = None
        self._min_direction = self._max_direction = np.zeros(2)  # Since the reference frame.
        self._probe_start_time: float | None = None

    def add_observation(
        self,
        stamp: float,
        track_id: int,
        image_direction: JointAngles,
        histories: JointHistories,
        clock_offset_s: float,
        settings: PanTiltSettings,
    ) -> None:
        """`image_direction` is the face's pan and tilt, computed with both joints at zero."""
        reference = self._reference
        tolerance = _ABSOLUTE_TOLERANCE_RAD + _RELATIVE_TOLERANCE * math.hypot(*image_direction)
        max_change = tolerance * (_RELEASE_TOLERANCE_FACTOR if self.requires_stop else 1)
        self._min_direction = np.minimum(self._min_direction, image_direction)
        self._max_direction = np.maximum(self._max_direction, image_direction)
        if (
            reference is None
            or track_id != reference.track_id
            or stamp - reference.clock_offset_s < reference.capture_time  # The clock was reset.
            or (self._max_direction - self._min_direction).max() > max_change
        ):
            capture_time = stamp - clock_offset_s
            angles = histories.interpolate(capture_time)
            self._reference = _ReferenceFrame(capture_time, track_id, angles, clock_offset_s)
            self._min_direction = self._max_direction = np.array(image_direction)
            self.probe, self._probe_start_time = (0.0, 0.0), None
            self.requires_stop = self.is_frozen = False
            return
        capture_time = stamp - reference.clock_offset_s
        angles = histories.interpolate(capture_time)
        rotation = compute_max_difference(angles, reference.joint_angles)
        duration_s = capture_time - reference.capture_time
        if rotation > _MIN_STOP_ROTATION_RAD:
            # Tracking with a constant error requires a constant speed below `max_speed`.
            midpoint = histories.interpolate(capture_time - duration_s / 2)
            first_half_rotation = compute_max_difference(midpoint, reference.joint_angles)
            self.requires_stop |= (
                rotation > _MAX_STOP_ROTATION_RAD
                or abs(first_half_rotation - rotation / 2) > tolerance
                or rotation > _MAX_TRACKING_SPEED_RATIO * settings.max_speed * duration_s
            )
        if self._probe_start_time is None:
            is_delay_over = duration_s >= _PROBE_DELAY_S
            if rotation < (_MIN_PROBE_ROTATION_RAD if is_delay_over else _MAX_PROBE_ROTATION_RAD):
                return
            scale = _PROBE_TOLERANCE_FACTOR * tolerance / rotation
            pan, tilt = reference.joint_angles
            self.probe = (pan - angles[0]) * scale, (tilt - angles[1]) * scale
            self._probe_start_time = max(histories.latest_stamps)
        elapsed_s = capture_time - self._probe_start_time
        timeout_s = settings.motor_lag + _RESPONSE_TIMEOUT_S
        self.is_frozen |= elapsed_s > 2 * timeout_s
        self.requires_stop |= elapsed_s > timeout_s
