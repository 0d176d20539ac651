"""The simulated head, the stages and the head node in a closed loop, on simulated time."""

import numpy as np
import pytest
from harness import create_header
from rclpy.parameter import Parameter
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Image, JointState
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory

from face_svm_ros import msg
from face_svm_ros.media.scenes import create_sprites, create_wall_image
from face_svm_ros.ros.conversions.images import image_to_message
from face_svm_ros.ros.nodes.head import PanTiltNode
from face_svm_ros.ros.nodes.head_simulator import STEP_PERIOD_S, PanTiltSimulatorNode
from face_svm_ros.ros.runtime.managed_node import LATCHED_QOS
from face_svm_ros.vision.camera import PinholeCameraModel

WIDTH, HEIGHT = 1260, 640
PIXELS_PER_DEGREE = WIDTH / 180
MAX_SETTLING_TIME_S = 0.65  # The documented 0.6 s, before rounding.


def run_closed_loop(
    harness,
    get_direction,
    duration_s,
    draw_overlay=None,
    on_step=None,
    single_node=False,
    image_delay=0.1,
    **parameters,
):
    """Return the simulated time and the joint angles in degrees at each step.

    `get_direction(time)` gives the face's degrees left and down, or a false value for no face.
    `draw_overlay(image, time)` adds to the scene, and `on_step(time, head_node)` runs every step.
    """
    (portrait, _), background = create_sprites(90), create_wall_image(WIDTH, HEIGHT)
    noise = np.random.default_rng(0).integers(0, 6, (HEIGHT + 64, WIDTH, 3), np.uint8)

    def render_scene(time):
        image = background.copy()
        if angles := get_direction(time):
            x = WIDTH / 2 - angles[0] * PIXELS_PER_DEGREE
            y = HEIGHT / 2 + angles[1] * PIXELS_PER_DEGREE
            portrait.draw(image, x, y)
        if draw_overlay:
            draw_overlay(image, time)
        return np.maximum(image, 5) - noise[round(time / STEP_PERIOD_S) % 64 :][:HEIGHT]

    simulator = harness.add_node(
        PanTiltSimulatorNode, render_scene, use_sim_time=True, image_delay=image_delay, **parameters
    )
    harness.add_stages(single_node, use_sim_time=True, tracks_timeout=60.0)
    head = harness.add_node(PanTiltNode, use_sim_time=True, **parameters)
    clock = harness.connect_publisher(Clock, "/clock")
    times, angles_deg = np.arange(0, duration_s, STEP_PERIOD_S), []
    for time in times:
        clock.publish(Clock(clock=create_header(100 + time * (1 + 1e-6)).stamp))
        harness.spin_until_idle()
        if on_step:
            on_step(time, head)
        angles_deg.append(simulator.head.joints)
    return times, np.degrees(angles_deg)


@pytest.mark.parametrize(
    "target, parameters",
    [
        pytest.param((30, 0), {}, marks=pytest.mark.smoke),
        ((-30, 10), {"pan_sign": -1, "tilt_sign": -1}),
        ((-30, -10), {"camera_on_head": False}),
    ],
)
def test_30_degree_step_settles_in_the_documented_time(harness, target, parameters):
    """The settling time starts when the face appears, so it includes detection."""
    times, angles_deg = run_closed_loop(
        harness, lambda time: time >= 0.5 and target, 2.2, **parameters
    )
    angles_deg *= parameters.get("pan_sign", 1), parameters.get("tilt_sign", 1)
    settling_time_s = times[np.abs(angles_deg - target).max(axis=1) > 2].max() + STEP_PERIOD_S - 0.5
    overshoot = max((angles_deg[:, 0] / target[0]).max() - 1, 0)
    print(f"settled in {settling_time_s:.2f} s, overshoot {overshoot:.1%}")
    assert settling_time_s < MAX_SETTLING_TIME_S and overshoot < 0.015


def test_face_moving_at_20_degrees_per_second_is_tracked_within_5_degrees(harness):
    times, angles_deg = run_closed_loop(harness, lambda time: (20 * max(time - 0.5, 0), 0), 3.5)
    error = np.hypot(angles_deg[:, 0] - 20 * np.maximum(times - 0.5, 0), angles_deg[:, 1])
    print(f"error {error[times > 1.5].max():.1f} degrees; {error.max():.1f} at motion onset")
    assert error.max() < 5 and error[times > 1.5].max() < 2


def test_static_face_causes_no_head_motion(harness):
    commands = harness.collect_messages(JointTrajectory, "joint_trajectory")
    _, angles_deg = run_closed_loop(harness, lambda _: (10, 5), 4)
    assert angles_deg[-1] == pytest.approx((10, 5), abs=2)
    assert commands and np.ptp(angles_deg[round(1.5 / STEP_PERIOD_S) :], axis=0).max() < 0.01


def create_portrait_overlay(pan_deg, scale):
    """Return an overlay that draws a second portrait."""
    _, sprite = create_sprites(90)

    def draw_overlay(image, time):
        x = WIDTH / 2 - pan_deg * PIXELS_PER_DEGREE
        sprite.draw(image, x, HEIGHT / 2, scale=scale)

    return draw_overlay


@pytest.mark.parametrize("error", [-0.3, 0.15, 0.3])
def test_stamp_error_is_estimated_and_the_head_settles(harness, error):
    stamp_faults = {"stamp_error": error, "stamp_jitter": 0.005}
    times, angles_deg = run_closed_loop(
        harness, lambda _: (30, 0), 6, single_node=True, **stamp_faults
    )
    settling_time_s = times[np.abs(angles_deg - (30, 0)).max(axis=1) > 2].max()
    print(f"settled in {settling_time_s:.2f} s; maximum pan {angles_deg[:, 0].max():.0f} degrees")
    assert settling_time_s < MAX_SETTLING_TIME_S
    harness.wait_for_status(
        "head", lambda _, values: abs(float(values["stamp_error_s"]) - error) <= 0.03
    )


def test_head_settles_with_stale_joint_readings(harness):
    times, angles_deg = run_closed_loop(
        harness, lambda _: (30, 0), 2, single_node=True, image_delay=0.033, joint_delay=0.133
    )
    settling_time_s = times[np.abs(angles_deg - (30, 0)).max(axis=1) > 2].max()
    print(f"settled in {settling_time_s:.2f} s; maximum pan {angles_deg[:, 0].max():.0f} degrees")
    assert settling_time_s < 1
    harness.wait_for_status(
        "head", lambda _, values: abs(float(values["stamp_error_s"]) + 0.133) <= 0.03
    )


def get_simulated_head(harness):
    return next(node.head for node in harness.nodes if isinstance(node, PanTiltSimulatorNode))


def assert_warning_is_reported(harness, capfd, text):
    harness.wait_for_status("head", lambda message, _: text in message)
    output = capfd.readouterr()
    assert text in output.err
    print(output.out, end="")


def test_oscillation_is_damped_and_reported(harness, capfd):
    def publish_wrong_calibration(time, head):
        """The focal length is 2.5 times too short."""
        get_simulated_head(harness).camera = PinholeCameraModel.from_field_of_view(640, 480, 129)

    times, angles_deg = run_closed_loop(
        harness, lambda _: (10, 0), 3, on_step=publish_wrong_calibration, single_node=True
    )
    settling_time_s = times[np.abs(angles_deg - (10, 0)).max(axis=1) > 2].max()
    print(f"settled in {settling_time_s:.2f} s")
    assert settling_time_s < 2.5
    assert_warning_is_reported(harness, capfd, "The head oscillated")
    harness.wait_for_status("head", lambda _, values: float(values["gain"]) < 1)


@pytest.mark.parametrize(
    ("speed_deg_s", "freeze_s"), [(1e4, 0.25), (20, 1.0)], ids=["step", "ramp"]
)
def test_frozen_image_stops_the_head_and_is_reported(harness, capfd, speed_deg_s, freeze_s):
    def freeze_image(time, head):
        if round(time / STEP_PERIOD_S) == round(freeze_s / STEP_PERIOD_S):
            simulated_head = get_simulated_head(harness)
            render_image, images = simulated_head.render_image, []

            def repeat_image(panorama):
                images[:] = images or [render_image(panorama)]
                return images[0]

            simulated_head.render_image = repeat_image

    times, angles_deg = run_closed_loop(
        harness,
        lambda time: (min(speed_deg_s * time, 30), 0),
        freeze_s + 3,
        on_step=freeze_image,
        single_node=True,
    )
    print(f"stopped at {angles_deg[-1, 0]:.0f} degrees")
    assert angles_deg[:, 0].max() < 50
    assert np.ptp(angles_deg[times > freeze_s + 2], axis=0).max() < 0.5
    assert_warning_is_reported(harness, capfd, "the camera is frozen")


def test_reading_far_beyond_the_limits_is_reported(harness, capfd):
    harness.add_node(PanTiltNode)
    state = JointState(name=["head_pan_joint", "head_tilt_joint"], position=[3.2, 0.0])
    harness.connect_publisher(JointState, "joint_states").publish(state)
    assert_warning_is_reported(harness, capfd, "head_pan_joint is at 3.20 rad")


def test_second_joint_state_publisher_stops_the_head(harness):
    joints = harness.node.create_publisher(JointState, "joint_states", 10)

    def publish_zeros(time, head):
        if time > 1.2 and round(time / STEP_PERIOD_S) % 6 == 0:
            names = head.settings.joint_names
            joints.publish(
                JointState(header=create_header(100 + time), name=names, position=[0.0, 0.0])
            )

    _, angles_deg = run_closed_loop(
        harness,
        lambda time: (30 if time < 1.5 else 10, 0),
        3,
        on_step=publish_zeros,
        single_node=True,
    )
    assert angles_deg[round(1.2 / STEP_PERIOD_S) :, 0] == pytest.approx(30, abs=2)
    harness.wait_for_status("head", lambda text, _: "joint_state_publisher" in text)


def test_position_commands_respect_max_speed(harness):
    commands = harness.collect_messages(Float64MultiArray, "joint_commands")

    def pace_in_real_time(*_):  # The command timer uses the steady clock.
        harness.spin_for(STEP_PERIOD_S)

    _, angles_deg = run_closed_loop(
        harness,
        lambda _: (30, 5),
        1.6,
        on_step=pace_in_real_time,
        single_node=True,
        controller="position",
    )
    assert angles_deg[-1] == pytest.approx((30, 5), abs=2)
    steps = np.abs(np.diff([command.data for command in commands], axis=0))
    assert 0 < steps.max() <= 1.5 / 50 + 1e-9
    assert not steps[-5:].any(), "constant commands must continue at rest"


def test_follow_parameter_selects_a_stranger_and_pauses_the_head(harness):
    attention_messages = harness.collect_messages(msg.Attention, "attention", LATCHED_QOS)
    present = harness.collect_messages(msg.Present, "present", LATCHED_QOS)

    def run_dialog(time, head):
        if round(time / STEP_PERIOD_S) == 100:
            assert attention_messages[-1].arrived
            (other_person,) = (
                visitor.person
                for visitor in present[-1].people
                if visitor.track_id != attention_messages[-1].track_id
            )
            head.set_parameters(
                [Parameter("person", value=other_person), Parameter("follow", value="person")]
            )
        if round(time / STEP_PERIOD_S) == 170:
            assert attention_messages[-1].person == head.settings.person
            assert attention_messages[-1].arrived
            assert not attention_messages[-2].arrived
            head.set_parameters([Parameter("follow", value="none")])

    overlay = create_portrait_overlay(-16, 0.7)
    _, angles_deg = run_closed_loop(
        harness, lambda _: (12, 0), 7, overlay, run_dialog, single_node=True, rest_after=1.0
    )
    assert (angles_deg[99, 0], angles_deg[169, 0]) == pytest.approx((12, -16), abs=2)
    assert np.ptp(angles_deg[185:], axis=0).max() < 0.1
    assert attention_messages[-1].track_id == 0


@pytest.mark.parametrize(("is_live", "final_pan_deg"), [(True, -16), (False, 12)])
def test_live_face_is_preferred_to_a_nearer_portrait(
    harness, render_relief, is_live, final_pan_deg
):
    """The farther face is live by its relief in the depth image."""
    arrays = harness.collect_messages(msg.FaceArray, "faces")
    depth_publisher = harness.node.create_publisher(Image, "depth", 10)

    def publish_depth(time, _):
        if is_live and 2 < time < 4:
            face = max(arrays[-1].faces, key=lambda face: face.x)
            depth = render_relief((face.x + face.width / 2, face.y + face.height / 2))
            depth[depth == depth.max()] = 0.5
            header = create_header(99.9 + time, arrays[-1].header.frame_id)  # As delayed as images.
            depth_publisher.publish(image_to_message(depth, header))

    overlay = create_portrait_overlay(-16, 0.7)
    times, angles_deg = run_closed_loop(
        harness, lambda _: (12, 0), 8, overlay, publish_depth, single_node=True
    )
    print(f"settled after {times[abs(angles_deg[:, 0] - final_pan_deg) > 2.5].max():.1f} s")
    assert angles_deg[240, 0] == pytest.approx(12, abs=2)
    assert angles_deg[-60:, 0] == pytest.approx(final_pan_deg, abs=2.5)
