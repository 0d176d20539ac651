"""A simulated pan-tilt head with first-order motor lag, whose camera views a panorama."""

import math

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from face_svm_ros.pan_tilt.joints import JointAngles, JointHistories, JointHistory, Move
from face_svm_ros.pan_tilt.settings import SimulatorSettings
from face_svm_ros.vision.camera import PinholeCameraModel
from face_svm_ros.vision.tile import Pixels

_IMAGE_SIZE = 640, 480
_INTEGRATION_STEP_S = 0.002
_RAY_STRIDE = 4  # Pixels between computed rays. The others are interpolated.


class SimulatedPanTilt:
    def __init__(self, settings: SimulatorSettings) -> None:
        self.settings = settings
        self.camera = PinholeCameraModel.from_field_of_view(*_IMAGE_SIZE, settings.view_width)
        self.joints: JointAngles = (0.0, 0.0)
        self.move = Move(0.0, 0.0, self.joints, self.joints)
        self._time: float | None = None
        self._histories = JointHistories(JointHistory(), JointHistory())
        coarse = self.camera.resize(_IMAGE_SIZE[0] // _RAY_STRIDE, _IMAGE_SIZE[1] // _RAY_STRIDE)
        rows, columns = np.mgrid[: coarse.height, : coarse.width]
        left, up = (coarse.cx - columns) / coarse.fx, (coarse.cy - rows) / coarse.fy
        self._rays: Pixels = np.dstack((np.ones_like(left), left, up)).astype(np.float32)

    def advance_to(self, time: float) -> None:
        """Integrate the motors' response to `move` up to `time`."""
        elapsed = 0.0 if self._time is None else min(max(time - self._time, 0.0), 1.0)
        step_count = math.ceil(elapsed / _INTEGRATION_STEP_S)
        for remaining_count in reversed(range(step_count)):
            gain = 1 - math.exp(-elapsed / step_count / self.settings.simulated_lag)
            pan, tilt = self.joints
            command = self.move.interpolate(time - remaining_count * elapsed / step_count)
            self.joints = pan + (command[0] - pan) * gain, tilt + (command[1] - tilt) * gain
        self._time = time
        for history, position in zip(self._histories, self.joints, strict=True):
            history.add_sample(time, position)

    def read_joints(self) -> JointAngles:
        """Return the joint angles as they were `joint_delay` before the last `advance_to`."""
        if self._time is None or not self.settings.joint_delay:
            return self.joints
        return self._histories.interpolate(self._time - self.settings.joint_delay)

    def render_image(self, panorama: Pixels) -> Pixels:
        """Return the camera's image of an equirectangular `panorama`."""
        settings, rays = self.settings, self._rays
        if settings.camera_on_head:
            angles = settings.pan_sign * self.joints[0], settings.tilt_sign * self.joints[1]
            rays = cv2.transform(rays, Rotation.from_euler("ZY", angles).as_matrix())
        forward, left, up = cv2.split(rays)
        height, width = panorama.shape[:2]
        pixels_per_radian = width / math.radians(settings.scene_width)
        x = (width - 1) / 2 - np.arctan2(left, forward) * pixels_per_radian
        y = (height - 1) / 2 - np.arctan2(up, np.hypot(forward, left)) * pixels_per_radian
        map_x, map_y = cv2.resize(x, _IMAGE_SIZE), cv2.resize(y, _IMAGE_SIZE)
        return cv2.remap(panorama, map_x, map_y, cv2.INTER_LINEAR)
