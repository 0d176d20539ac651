"""The controller, on exact face positions. ros/test_closed_loop.py tests it on images."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from face_svm_ros.errors import InputError
from face_svm_ros.pan_tilt.joints import Move, compute_max_difference
from face_svm_ros.pan_tilt.settings import PanTiltSettings, SimulatorSettings
from face_svm_ros.pan_tilt.simulation import SimulatedPanTilt
from face_svm_ros.pan_tilt.stage import PanTiltController, compute_target_angles
from face_svm_ros.pan_tilt.target_selection import ObservedFace

DEFAULT_SETTINGS = PanTiltSettings()
RAD_45 = math.pi / 4
STEP_S = 1 / 60
NOISE_RAD = math.radians(0.15)


class ClosedLoop:
    """A controller and a simulated head, which follow a face.

    `get_direction(time)` returns the face's pan and tilt, or None while it is absent.
    """

    def __init__(
        self,
        get_direction,
        head_settings=DEFAULT_SETTINGS,
        start=(0.0, 0.0),
        lag_s=0.08,
        joint_delay_s=0.0,
    ):
        self.controller = PanTiltController(head_settings)
        self.head = SimulatedPanTilt(
            SimulatorSettings(simulated_lag=lag_s, joint_delay=joint_delay_s)
        )
        self.head.joints, self.head.move = start, Move(0, 0, start, start)
        self.min_gain = 1.0
        self.get_direction, self.moves, self.error_messages = get_direction, [], set()

    def simulate(
        self,
        duration_s,
        latency_s=0.1,
        noise_rad=0.0,
        stamp_error_s=0.0,
        stamp_jitter_s=0.0,
        get_readings=lambda time, angles: [angles],
        joint_latency_s=0.0,
        transform_face=lambda time, face: face,
    ):
        """Return the joint angles at each image, at 30 Hz.

        `get_readings(time, angles)` returns the joint states that arrive in one step. They
        are delivered `joint_latency_s` after their stamp. `transform_face(time, face)` returns
        what the camera reports for `face`.
        """
        rng, delayed_frames, trajectory = np.random.default_rng(0), [], []
        delayed_readings = []
        for step, now in enumerate(np.arange(-0.2, duration_s, STEP_S).tolist(), -12):
            self.head.advance_to(now)
            delayed_readings += [
                (now, angles) for angles in get_readings(now, self.head.read_joints())
            ]
            while delayed_readings and delayed_readings[0][0] <= now - joint_latency_s + 1e-9:
                add_readings(self.controller, *delayed_readings.pop(0))
            if step >= 0 and step % 2 == 0:
                face = self._observe_face(now, rng.normal(0, noise_rad, 2))
                delayed_frames.append((now, transform_face(now, face)))
                trajectory.append(self.head.joints)
            while delayed_frames and delayed_frames[0][0] <= now - latency_s + 1e-9:
                capture_time, face = delayed_frames.pop(0)
                stamp = capture_time + rng.normal(stamp_error_s, stamp_jitter_s)
                self.controller.add_frame(stamp, face, now)
            if move := self.controller.run_step(now):
                self.head.move = move
                self.moves.append(move)
            self.error_messages.add(self.controller.error_message)
            self.min_gain = min(self.min_gain, self.controller.damper.gain)
        return np.array(trajectory)

    def _observe_face(self, now, noise):
        if not (direction := self.get_direction(now)):
            return None
        rotations = Rotation.from_euler("ZY", [direction + noise, self.head.joints])
        face_rotation, head_rotation = rotations.as_matrix()
        forward, left, up = head_rotation.T @ face_rotation[:, 0]
        return ObservedFace(1, (-left, -up, forward))


def add_readings(controller, stamp, angles):
    for axis, position in enumerate(angles):
        controller.driver.add_reading(axis, stamp, position)


def create_image_freeze(start_s, duration_s=3.0):
    """Return a `transform_face` that repeats the last face before `start_s` for `duration_s`."""
    last_face = None

    def repeat_face(time, face):
        nonlocal last_face
        if not start_s < time < start_s + duration_s:
            last_face = face
        return last_face

    return repeat_face


def create_calibration_error(scale, end_s=math.inf):
    """Return a `transform_face` for a focal length `scale` times too short, until `end_s`."""

    def scale_face(time, face):
        x, y, z = face.position
        return face._replace(position=(x, y, z / scale)) if time < end_s else face

    return scale_face


def assert_goals_are_within_limits(moves, head_settings=DEFAULT_SETTINGS):
    for move in moves:
        for angle, (low, high) in zip(move.goal, head_settings.joint_limits, strict=True):
            assert low <= angle <= high


def assert_moves_are_continuous(moves, max_speed):
    for move in moves:
        assert compute_max_difference(move.start, move.goal) <= max_speed * move.duration + 1e-9
    for previous, move in itertools.pairwise(moves):
        idle_time_s = max(move.start_time - previous.start_time - previous.duration, 0)
        gap = compute_max_difference(previous.interpolate(move.start_time), move.start)
        assert gap <= max_speed * idle_time_s + 1e-9


@pytest.mark.parametrize(
    "position, capture_angles, overrides, expected",
    [
        ((1, 0, 1), (0, 0), {}, (-RAD_45, 0)),  # Image right is a pan to the right.
        ((0, 1, 1), (0, 0), {}, (0, RAD_45)),
        ((1, 0, 1), (0.2, 0), {"pan_sign": -1}, (0.2 + RAD_45, 0)),
        ((0, 1, 1), (0, 0.1), {"tilt_sign": -1}, (0, 0.1 - RAD_45)),
        ((0, 0, 1), (0.3, 0.2), {}, (0.3, 0.2)),
        ((0, 0, 1), (0.3, 0.2), {"camera_on_head": False}, (0, 0)),
        ((0, 0, 1), (0, 0), {"camera_on_head": False, "camera_y": 1}, (RAD_45, 0)),
        ((0, 0, 1), (0, 0), {"camera_z": 2, "camera_x": 1}, (0, -RAD_45)),
        ((0, 0, 1), (0, 0), {"camera_yaw": 0.3, "camera_pitch": 0.2}, (0.3, 0.2)),
        ((1, 0, 1), (0, 0), {"camera_roll": 180}, (RAD_45, 0)),
        ((-1, 0, 1), (0, 0), {"camera_roll": 90}, (0, -RAD_45)),  # Image left is up.
        ((-1, 0, 1), (3.0, 0), {}, (3.0 + RAD_45, 0)),  # The pan does not wrap at pi.
    ],
)
def test_target_angles_respect_signs_and_mounting(position, capture_angles, overrides, expected):
    angles = compute_target_angles(position, capture_angles, replace(DEFAULT_SETTINGS, **overrides))
    assert angles == pytest.approx(expected, abs=1e-9)


def test_min_limit_above_max_limit_is_rejected():
    with pytest.raises(InputError, match="pan_min"):
        PanTiltSettings(pan_min=1.0, pan_max=0.5)


@pytest.mark.parametrize("latency_s", [0.0, 0.1, 0.4])
def test_image_latency_causes_no_overshoot(latency_s):
    loop = ClosedLoop(lambda time: (0.5, -0.2) if time > 0.5 else (0.0, 0.0))
    trajectory = loop.simulate(3, latency_s)
    assert trajectory[-1] == pytest.approx((0.5, -0.2), abs=0.003)
    assert trajectory[:, 0].max() < 0.51


def test_noise_on_stationary_face_causes_no_move():
    loop = ClosedLoop(lambda _: (0.005, 0.0))
    loop.simulate(20, noise_rad=math.radians(0.2))
    assert loop.moves == []


def test_head_holds_position_after_losing_face_and_then_returns_to_rest():
    head_settings = replace(DEFAULT_SETTINGS, tilt_rest=0.1)
    loop = ClosedLoop(lambda time: (0.4, 0.0) if 1 < time < 2 else None, head_settings)
    trajectory = loop.simulate(8)
    assert not trajectory[:30].any()
    assert trajectory[60:150] == pytest.approx(np.tile((0.4, 0), (90, 1)), abs=0.005)
    assert trajectory[-1] == pytest.approx((0, 0.1), abs=1e-3)
    assert len(loop.moves) == 2


@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.lists(st.tuples(st.floats(-3, 3), st.floats(-1.5, 1.5)), min_size=8, max_size=8))
def test_moves_respect_joint_limits_and_max_speed(directions):
    limited = replace(DEFAULT_SETTINGS, pan_min=-0.3, pan_max=0.7, tilt_max=0.2, max_speed=0.8)
    loop = ClosedLoop(lambda time: directions[int(time * 4)], limited)
    trajectory = loop.simulate(2)
    for move in loop.moves:
        assert compute_max_difference(move.start, move.goal) <= 0.8 * move.duration + 1e-12
        for pan, tilt in (move.start, move.goal):
            assert -0.3 <= pan <= 0.7 and -0.5 <= tilt <= 0.2
    assert np.abs(np.diff(trajectory, axis=0)).max() <= 0.8 / 30 + 1e-9


@pytest.mark.parametrize(
    "joint_stamps, image_stamp, expected_message",
    [
        ((), 10.0, "no joint states"),
        ((8.8, 9.0), 10.0, "joint states are"),
        ((9, 10), 9.2, "images"),
    ],
)
def test_stale_input_starts_no_move(joint_stamps, image_stamp, expected_message):
    controller = PanTiltController(DEFAULT_SETTINGS)
    for stamp in joint_stamps:
        add_readings(controller, stamp, (0.0, 0.0))
    controller.add_frame(image_stamp, ObservedFace(1, (1, 0, 1)), 10.0)
    assert controller.run_step(10.0) is None
    assert expected_message in controller.error_message


def test_frame_is_pending_until_joint_states_cover_its_stamp():
    controller = PanTiltController(DEFAULT_SETTINGS)
    add_readings(controller, 9.8, (0.0, 0.0))
    controller.add_frame(10.05, ObservedFace(1, (0, 0, 1)), 10.1)
    add_readings(controller, 10.0, (0.0, 0.0))
    assert controller.run_step(10.1) is None
    add_readings(controller, 10.1, (0.4, 0.0))
    assert controller.run_step(10.1).goal == pytest.approx((0.2, 0))


@pytest.mark.parametrize("stamp_error_s", [-0.3, -0.2, -0.1, -0.05, 0.05, 0.1, 0.15, 0.2, 0.3])
@pytest.mark.parametrize(("latency_s", "jitter_s"), [(0.03, 0.0), (0.1, 0.01), (0.17, 0.005)])
def test_stamp_error_is_estimated_and_head_converges(stamp_error_s, latency_s, jitter_s):
    loop, expected_deg = ClosedLoop(lambda _: (math.radians(30), 0.1)), (30, math.degrees(0.1))
    trajectory = loop.simulate(9, latency_s, NOISE_RAD, stamp_error_s, jitter_s)
    assert abs(np.degrees(trajectory[5 * 30 :]) - expected_deg).max() < 2
    assert loop.controller.clock_offset.offset_s == pytest.approx(stamp_error_s, abs=0.03)


@pytest.mark.parametrize("angular_frequency", [0.5, 1.5, 4])
def test_oscillating_face_does_not_bias_clock_offset(angular_frequency):
    def get_direction(time):
        oscillation = 0.5 / (1 + angular_frequency) * math.sin(angular_frequency * time)
        return oscillation + 0.2 * (time % 5 > 2), 0

    loop = ClosedLoop(get_direction)
    loop.simulate(20, noise_rad=NOISE_RAD)
    assert abs(loop.controller.clock_offset.offset_s) <= 0.03


@pytest.mark.parametrize("stamp_error_s", [0.0, 0.033])
def test_stale_joint_readings_are_estimated_and_head_settles_at_full_gain(stamp_error_s):
    loop = ClosedLoop(lambda _: (0.52, 0.1), joint_delay_s=0.133)
    trajectory = loop.simulate(4, 0.033, NOISE_RAD, stamp_error_s)
    assert abs(trajectory[24:] - (0.52, 0.1)).max() < math.radians(2)
    assert trajectory[:, 0].max() < 0.54
    assert loop.controller.clock_offset.offset_s == pytest.approx(stamp_error_s - 0.133, abs=0.02)
    assert loop.min_gain == 1


@settings(derandomize=True, max_examples=15, deadline=None, database=None)
@given(
    direction=st.tuples(st.floats(-0.6, 0.6), st.floats(-0.3, 0.3)),
    image_latency_s=st.floats(0, 0.25),
    image_stamp_error_s=st.floats(-0.2, 0.3),
    joint_latency_s=st.floats(0, 0.1),
    joint_delay_s=st.floats(0, 0.3),
)
def test_head_settles_for_any_delays_of_images_and_joints(
    direction, image_latency_s, image_stamp_error_s, joint_latency_s, joint_delay_s
):
    loop = ClosedLoop(lambda _: direction, joint_delay_s=joint_delay_s)
    trajectory = loop.simulate(
        6, image_latency_s, NOISE_RAD, image_stamp_error_s, 0.003, joint_latency_s=joint_latency_s
    )
    assert abs(trajectory[4 * 30 :] - direction).max() < math.radians(2)
    assert not loop.controller.error_message
    assert_goals_are_within_limits(loop.moves)
    assert_moves_are_continuous(loop.moves, DEFAULT_SETTINGS.max_speed)


@pytest.mark.parametrize(
    ("scale", "latency_s", "joint_delay_s"), [(2.2, 0.1, 0), (5, 0.1, 0), (1, 0.033, 0.5)]
)
def test_lasting_oscillation_reduces_the_gain_and_head_settles(scale, latency_s, joint_delay_s):
    loop = ClosedLoop(lambda _: (0.3, 0.05), joint_delay_s=joint_delay_s)
    trajectory = loop.simulate(12, latency_s, transform_face=create_calibration_error(scale))
    assert abs(trajectory[9 * 30 :] - (0.3, 0.05)).max() < math.radians(2)
    assert loop.controller.damper.gain < 1


def test_gain_recovers_after_the_oscillation_ends():
    loop = ClosedLoop(lambda _: (0.3, 0.0))
    loop.simulate(24, transform_face=create_calibration_error(2.2, end_s=3))
    assert (loop.min_gain, loop.controller.damper.gain) == (0.5, 1)


def test_alternating_targets_are_not_an_oscillation():
    loop = ClosedLoop(lambda time: (0.5 * (int(time) % 2), 0.0))
    loop.simulate(7, transform_face=lambda time, face: face._replace(track_id=int(time) % 2))
    assert loop.min_gain == 1


@pytest.mark.parametrize(("amplitude_rad", "angular_frequency"), [(0.4, 1), (0.3, 2), (0.15, 3)])
def test_oscillating_face_raises_no_warning(amplitude_rad, angular_frequency):
    loop = ClosedLoop(lambda time: (amplitude_rad * math.sin(angular_frequency * time), 0.0))
    loop.simulate(12, noise_rad=NOISE_RAD)
    assert (loop.min_gain, loop.error_messages) == (1, {""})


@pytest.mark.parametrize(
    ("speed_rad_s", "freeze_s"),
    [(100, 0.1), (100, 0.3), (100, 0.5), (0.2, 1.0), (0.35, 1.0), (0.86, 0.39)],
)
def test_head_stops_while_the_image_is_frozen_and_then_resumes(speed_rad_s, freeze_s):
    loop = ClosedLoop(lambda time: (min(speed_rad_s * time, 0.5), 0.0))
    trajectory = loop.simulate(
        freeze_s + 5, noise_rad=NOISE_RAD, transform_face=create_image_freeze(freeze_s)
    )
    pan = trajectory[round(freeze_s * 30) :, 0]
    assert pan.max() < 1
    assert np.ptp(pan[45:90]) < 0.005
    assert pan[-15:] == pytest.approx(0.5, abs=0.03)
    assert any("camera is frozen" in message for message in loop.error_messages)
    assert not loop.controller.error_message
    assert abs(loop.controller.clock_offset.offset_s) <= 0.03
    assert_moves_are_continuous(loop.moves, DEFAULT_SETTINGS.max_speed)


def test_head_stops_if_a_fixed_camera_is_declared_on_the_head():
    rng = np.random.default_rng(0)

    def observe_from_base(time, face):
        return ObservedFace(1, (*rng.normal((-0.3, 0), NOISE_RAD), 1))

    loop = ClosedLoop(lambda _: (0.3, 0.0))
    assert loop.simulate(5, transform_face=observe_from_base)[:, 0].max() < 0.7
    assert "camera_on_head" in loop.controller.error_message


@pytest.mark.parametrize(("speed_rad_s", "max_error_deg"), [(0.15, 1), (0.55, 1), (1.0, 7)])
def test_face_at_constant_speed_is_not_a_frozen_image(speed_rad_s, max_error_deg):
    """Without noise, its direction in the image is as constant as in a frozen image."""
    loop = ClosedLoop(lambda time: (speed_rad_s * time - 1.1, 0.0), start=(-1.1, 0.0))
    pan = loop.simulate(min(2.2 / speed_rad_s, 5))[:, 0]
    errors = pan + 1.1 - speed_rad_s * np.arange(len(pan)) / 30
    assert abs(errors[30:]).max() < math.radians(max_error_deg)
    assert loop.error_messages == {""}


def test_head_stops_while_second_publisher_sends_zeros():
    def get_readings(time, angles):
        return [angles] + [(0.0, 0.0)] * (1 < time < 4 and round(time / STEP_S) % 6 == 0)

    loop = ClosedLoop(lambda time: (0.9 if time < 2 else 0.5, 0.0))
    trajectory = loop.simulate(8, get_readings=get_readings)
    assert trajectory[30:170, 0] == pytest.approx(0.9, abs=0.03)
    assert trajectory[-1, 0] == pytest.approx(0.5, abs=0.03)
    assert any(
        "jumped from 0.00" in message and "second node" in message
        for message in loop.error_messages
    )


def test_no_move_starts_from_zeros_that_replace_the_readings():
    loop = ClosedLoop(lambda time: (0.9 if time < 2 else 0.5, 0.0))
    trajectory = loop.simulate(
        12, get_readings=lambda time, angles: [angles if time < 1.5 else (0.0, 0.0)]
    )
    assert trajectory[45:, 0] == pytest.approx(0.9, abs=0.03)
    assert "jumped" in loop.controller.error_message


def test_head_stops_while_readings_are_frozen():
    loop = ClosedLoop(lambda _: (0.8, 0.0), start=(0.2, 0.0))
    trajectory = loop.simulate(
        14, get_readings=lambda time, angles: [angles if time > 8 else (0.2, 0.0)]
    )
    assert trajectory[60:240, 0] == pytest.approx(0.2, abs=0.035)
    assert trajectory[-1, 0] == pytest.approx(0.8, abs=0.03)
    assert any("frozen" in message for message in loop.error_messages)
    assert not loop.controller.error_message
    assert_moves_are_continuous(loop.moves, DEFAULT_SETTINGS.max_speed)


def test_continuous_joint_does_not_unwind_full_revolutions():
    continuous = replace(DEFAULT_SETTINGS, pan_continuous=True)
    loop = ClosedLoop(
        lambda time: (0.4, 0.0) if time < 2 else None, continuous, start=(2 * math.tau, 0.0)
    )
    pan = loop.simulate(7)[:, 0] - 2 * math.tau
    assert (pan[55], pan[-1], abs(pan).max()) == pytest.approx((0.4, 0, 0.4), abs=0.02)


@pytest.mark.parametrize(
    ("start", "parameter"),
    [((3.2, 0), "pan_continuous"), ((-2 * math.tau, 0), "pan_continuous"), ((0, 30), "tilt_max")],
)
def test_reading_far_beyond_the_limits_starts_no_move(start, parameter):
    loop = ClosedLoop(lambda _: (0.4, 0.0), start=start)
    loop.simulate(1)
    assert loop.moves == []
    assert parameter in loop.controller.error_message


@pytest.mark.parametrize("is_reading_frozen", [False, True])
def test_goals_are_within_the_limits_if_the_head_starts_beyond_them(is_reading_frozen):
    start = 1.6, 0.8
    loop = ClosedLoop(lambda _: (1.0, 0.3), start=start)
    trajectory = loop.simulate(
        5, get_readings=lambda time, angles: [start if is_reading_frozen else angles]
    )
    assert_goals_are_within_limits(loop.moves)
    expected = (1.2, 0.5) if is_reading_frozen else (1.0, 0.3)
    assert trajectory[-1] == pytest.approx(expected, abs=0.035)


def test_slow_motors_reach_target_without_fault():
    loop = ClosedLoop(lambda _: (1.0, 0.0), lag_s=0.8)
    assert loop.simulate(8)[-1, 0] == pytest.approx(1.0, abs=0.03)
    assert_moves_are_continuous(loop.moves, DEFAULT_SETTINGS.max_speed)
    assert not any("frozen" in message or "jumped" in message for message in loop.error_messages)


READING_FAULTS = st.sampled_from(
    [
        lambda time, angles: [angles],
        lambda time, angles: [],
        lambda time, angles: [angles, (0.0, 0.0)],
        lambda time, angles: [(0.3, -0.1)],
        lambda time, angles: [(angles[0] + math.tau, angles[1])],
        lambda time, angles: [(-angles[0], angles[1])],
        lambda time, angles: [(angles[0] + 0.7 * math.sin(3 * time), angles[1])],
        lambda time, angles: [(1e300, 57.3 * angles[1])],
    ]
)


@settings(derandomize=True, max_examples=25, deadline=None, database=None)
@given(
    st.lists(st.tuples(READING_FAULTS, st.floats(-2, 2)), min_size=4, max_size=4),
    st.floats(0.3, 1.3),
)
def test_moves_are_continuous_and_within_limits_for_any_faulty_readings(phases, phase_duration_s):
    def get_phase(time):
        """Return the reading fault and the face's pan."""
        return phases[min(max(int(time / phase_duration_s), 0), 3)]

    loop = ClosedLoop(lambda time: (get_phase(time)[1], 0.1))
    loop.simulate(
        4 * phase_duration_s, get_readings=lambda time, angles: get_phase(time)[0](time, angles)
    )
    assert_goals_are_within_limits(loop.moves)
    assert_moves_are_continuous(loop.moves, DEFAULT_SETTINGS.max_speed)
