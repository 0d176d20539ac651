"""The parameters of the head tracker and of the simulated head."""

import math
from dataclasses import dataclass

from face_svm_ros.errors import InputError
from face_svm_ros.parameters import Parameters, parameter
from face_svm_ros.vision.settings import CameraRollSettings

_ANGLE_SPEC = {"unit": "rad", "limits": (-2 * math.pi, 2 * math.pi)}
_OFFSET_SPEC = {"unit": "m", "limits": (-10, 10)}


@dataclass(frozen=True)
class MountSettings(Parameters):
    """The head's kinematics. Its base frame has x forward, y to the left and z up."""

    pan_joint: str = parameter("head_pan_joint", "Name of the pan joint.", live=False)
    tilt_joint: str = parameter("head_tilt_joint", "Name of the tilt joint.", live=False)
    pan_sign: int = parameter(
        1, "1 if a positive pan turns the head to its left.", choices=(1, -1), live=False
    )
    tilt_sign: int = parameter(
        1, "1 if a positive tilt turns the head down.", choices=(1, -1), live=False
    )
    camera_on_head: bool = parameter(
        True, "The camera turns with the head. Otherwise it is fixed to the base.", live=False
    )

    @property
    def joint_names(self) -> list[str]:
        return [self.pan_joint, self.tilt_joint]


@dataclass(frozen=True)
class PanTiltSettings(CameraRollSettings, MountSettings):
    follow: str = parameter(
        "nearest",
        "Target selection: the nearest face, the nearest that looks at the camera, the nearest "
        "that speaks, `person` or `track`. `none` stops the head at its current position.",
        choices=("nearest", "looking", "speaking", "person", "track", "none"),
    )
    person: str = parameter("", "The name or person id to follow when `follow` is `person`.")
    track: int = parameter(0, "The track id, long or short, to follow when `follow` is `track`.")
    controller: str = parameter(
        "trajectory",
        "Command a trajectory controller on `joint_trajectory`, or a forward position controller "
        "on `joint_commands`.",
        choices=("trajectory", "position"),
        live=False,
    )
    command_rate: float = parameter(
        50.0, "Rate of `joint_commands`.", unit="Hz", limits=(10, 500), live=False
    )
    switch_time: float = parameter(
        1.0,
        "Time for which another face must be the better target before the head switches to it.",
        unit="s",
        limits=(0, 60),
    )
    pan_min: float = parameter(-1.2, "Lower limit of the pan joint.", **_ANGLE_SPEC)
    pan_max: float = parameter(1.2, "Upper limit of the pan joint.", **_ANGLE_SPEC)
    pan_rest: float = parameter(0.0, "Pan position when there is no target.", **_ANGLE_SPEC)
    pan_continuous: bool = parameter(
        False, "The pan joint has no end stops, so its limits repeat every revolution.", live=False
    )
    tilt_min: float = parameter(-0.5, "Lower limit of the tilt joint.", **_ANGLE_SPEC)
    tilt_max: float = parameter(0.5, "Upper limit of the tilt joint.", **_ANGLE_SPEC)
    tilt_rest: float = parameter(0.0, "Tilt position when there is no target.", **_ANGLE_SPEC)
    tilt_continuous: bool = parameter(
        False, "The tilt joint has no end stops, so its limits repeat every revolution.", live=False
    )
    max_speed: float = parameter(
        1.5, "Maximum speed of each joint.", unit="rad/s", limits=(0.01, 20)
    )
    dead_band: float = parameter(
        0.025,
        "Pointing error below which the head does not move.",
        unit="rad",
        limits=(0, 1),
    )
    motor_lag: float = parameter(
        0.08,
        "Delay of the joints behind their commands. A moving face is extrapolated by this time.",
        unit="s",
        limits=(0, 1),
    )
    rest_after: float = parameter(
        3.0, "Time without a target until the head returns to rest.", unit="s", limits=(0, 86400)
    )
    max_age: float = parameter(
        0.5,
        "Maximum age of the faces and joint states that may start a move.",
        unit="s",
        limits=(0.01, 10),
    )
    camera_x: float = parameter(0.0, "Camera offset forward of the head's pivot.", **_OFFSET_SPEC)
    camera_y: float = parameter(0.0, "Camera offset to the left of the pivot.", **_OFFSET_SPEC)
    camera_z: float = parameter(0.0, "Camera offset above the pivot.", **_OFFSET_SPEC)
    camera_yaw: float = parameter(0.0, "Camera mounting yaw, positive to the left.", **_ANGLE_SPEC)
    camera_pitch: float = parameter(0.0, "Camera mounting pitch, positive downward.", **_ANGLE_SPEC)

    def __post_init__(self) -> None:
        super().__post_init__()
        for joint, (low, high) in zip(("pan", "tilt"), self.joint_limits, strict=True):
            if low > high:
                raise InputError(f"{joint}_min ({low:g}) must not exceed {joint}_max ({high:g})")

    @property
    def is_target_automatic(self) -> bool:
        """Whether the target depends on the faces' distances and signals."""
        return self.follow in ("nearest", "looking", "speaking")

    @property
    def joint_limits(self) -> tuple[tuple[float, float], tuple[float, float]]:
        return (self.pan_min, self.pan_max), (self.tilt_min, self.tilt_max)

    @property
    def continuous_joints(self) -> tuple[bool, bool]:
        return self.pan_continuous, self.tilt_continuous


@dataclass(frozen=True)
class SimulatorSettings(MountSettings):
    scene: str = parameter(
        "", "Panoramic image or video to view. Empty: the demo's portraits.", live=False
    )
    scene_width: float = parameter(
        180.0, "Horizontal angle that the scene covers.", unit="deg", limits=(10, 360), live=False
    )
    view_width: float = parameter(
        80.0, "The simulated camera's field of view.", unit="deg", limits=(10, 140), live=False
    )
    image_delay: float = parameter(
        0.1, "Delay from capturing an image to publishing it.", unit="s", limits=(0, 2)
    )
    stamp_error: float = parameter(
        0.0, "Mean offset of an image's stamp after its capture time.", unit="s", limits=(-1, 1)
    )
    stamp_jitter: float = parameter(
        0.0, "Standard deviation of the stamp error.", unit="s", limits=(0, 0.1)
    )
    joint_delay: float = parameter(
        0.0, "Time by which a joint reading is older than its stamp.", unit="s", limits=(0, 1)
    )
    simulated_lag: float = parameter(
        0.08, "Time constant of the simulated motors.", unit="s", limits=(0.001, 2)
    )
