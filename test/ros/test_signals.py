"""`face_signals`, its consumers, `require_live` over ROS, and the listener example."""

from dataclasses import astuple, replace
from pathlib import Path

import numpy as np
import pytest
from harness import create_header, get_names
from rclpy.parameter import Parameter
from sensor_msgs.msg import Image
from std_msgs.msg import String
from test_output_nodes import FAR_FACE, NEAR_FACE, create_two_faces

from face_svm_ros import FacePipeline, FaceSignals, Gesture, Settings, msg
from face_svm_ros.media.scenes import ENROLLED_NAME
from face_svm_ros.messages.faces import stamp_to_seconds
from face_svm_ros.messages.signals import signals_from_message, signals_to_message
from face_svm_ros.ros.conversions.images import image_from_message, image_to_message
from face_svm_ros.ros.conversions.message_types import MESSAGE_TYPES
from face_svm_ros.ros.nodes.head import PanTiltNode
from face_svm_ros.ros.nodes.signals import SignalsNode
from face_svm_ros.ros.nodes.viewer import ViewerNode
from face_svm_ros.ros.runtime.managed_node import LATCHED_QOS

parametrize_graph = pytest.mark.parametrize("single_node", [False, True], ids=["four", "pipeline"])


def create_two_signals(header, near, far):
    return signals_to_message([NEAR_FACE.track, FAR_FACE.track], [near, far], header, MESSAGE_TYPES)


def publish_with_depth(harness, camera, faces, depth_publisher, image, depth):
    header = harness.create_next_header()
    depth_publisher.publish(image_to_message(depth, header))
    harness.spin_until_idle()
    array = harness.publish_and_wait(camera, faces, image_to_message(image, header))
    harness.spin_until_idle()
    return array


@parametrize_graph
@pytest.mark.smoke
def test_signals_equal_an_offline_run(
    harness, portrait_frames, settings, render_relief, single_node
):
    arrays = harness.collect_messages(msg.FaceSignalsArray, "face_signals")
    harness.add_stages(single_node, tracks_timeout=60.0)
    if not single_node:
        harness.add_node(SignalsNode)
    (camera, faces), depth_publisher = (
        harness.connect_camera(),
        harness.connect_publisher(Image, "depth"),
    )
    harness.wait_until(lambda: depth_publisher.get_subscription_count() == 2 - single_node)
    offline, image = (
        FacePipeline(Settings(gallery=settings.gallery), signals=True),
        portrait_frames[0],
    )
    left, top, width, height = min(face.box for face in offline.detect(image))
    depth = render_relief((left + width / 2, top + height / 2))
    for _ in range(30):
        array = publish_with_depth(harness, camera, faces, depth_publisher, image, depth)
        offline.process(image, stamp_to_seconds(array.header.stamp), depth=depth)
        actual = signals_from_message(arrays[-1])
        assert arrays[-1].header == array.header
        assert list(actual) == [face.track_id for face in array.faces]
        for signals, expected in zip(actual.values(), offline.signals, strict=True):
            assert np.allclose(signals.landmarks or 0, expected.landmarks or 0, atol=0.01)
            assert astuple(signals)[1:] == pytest.approx(astuple(expected)[1:], abs=0.01)
    assert {signals.live for signals in actual.values()} == {True, None}


@parametrize_graph
def test_signals_are_computed_only_for_subscribers(harness, portrait_frames, single_node):
    harness.add_stages(single_node)
    node = harness.nodes[0] if single_node else harness.add_node(SignalsNode)
    stage, frames = node._signals_publisher._stage, []
    process = stage.process
    stage.process = lambda *arguments: frames.append(arguments[0].frame) or process(*arguments)
    camera, faces = harness.connect_camera()

    def process_image(stamp):
        message = image_to_message(portrait_frames[0], create_header(stamp))
        harness.publish_and_wait(camera, faces, message)
        harness.spin_until_idle()

    for stamp in 1.0, 1.2:
        node.on_tick()
        assert single_node or not list(node.subscriptions)
        process_image(stamp)
        subscription = harness.node.create_subscription(
            msg.FaceSignalsArray, "face_signals", lambda _: None, 1
        )
        node.on_tick()
        process_image(stamp + 0.1)
        harness.node.destroy_subscription(subscription)
        harness.wait_until(lambda: not node._signals_publisher.has_subscribers())
    assert [frame.stamp for frame in frames] == [1.1, 1.3]
    assert frames[1].elapsed == pytest.approx(0.2) and not frames[1].reset


@parametrize_graph
def test_require_live_needs_no_signals_node(
    harness, portrait_frames, gallery_path, render_relief, single_node
):
    harness.add_stages(single_node, gallery=gallery_path, require_live=True, tracks_timeout=60.0)
    events = harness.collect_messages(msg.Event, "events")
    (camera, faces), depth_publisher = (
        harness.connect_camera(),
        harness.connect_publisher(Image, "depth"),
    )
    for image in portrait_frames[:10]:
        array = harness.publish_and_wait(camera, faces, image)
    assert [face.reason for face in array.faces] == [msg.Face.REASON_NOT_LIVE] * 2 and not events
    face = min(array.faces, key=lambda face: face.x)
    depth = render_relief((face.x + face.width / 2, face.y + face.height / 2))
    for _ in range(30):
        array = publish_with_depth(harness, camera, faces, depth_publisher, image, depth)
    assert get_names(array) == [ENROLLED_NAME, ""]
    assert [(event.kind, event.name) for event in events] == [(msg.Event.ARRIVED, ENROLLED_NAME)]


def test_viewer_draws_each_images_own_signals_and_outlives_their_publisher(harness):
    signals_publisher = harness.node.create_publisher(msg.FaceSignalsArray, "face_signals", 10)
    viewer = harness.add_node(ViewerNode)
    assert not signals_publisher.get_subscription_count()
    images = harness.collect_messages(Image, "annotated_image")
    camera, faces = (
        harness.connect_publisher(Image, "image"),
        harness.connect_publisher(msg.FaceArray, "faces"),
    )
    signals = FaceSignals(landmarks=((300.0, 230.0),) * 70)
    for stamp, order in (1, "ifs"), (2, "sif"), (3, "if"), (4, "if"), (5, "sfi"), (6, "ifs"):
        header = create_header(stamp)
        messages = {
            "i": (camera, image_to_message(np.zeros((480, 640), np.uint8), header)),
            "f": (faces, create_two_faces(header)),
            "s": (signals_publisher, create_two_signals(header, signals, FaceSignals())),
        }
        for publisher, message in map(messages.get, order):
            publisher.publish(message)
            harness.spin_until_idle()
        harness.wait_until(lambda stamp=stamp: len(images) == stamp)
        assert images[-1].header == header
        assert image_from_message(images[-1])[230, 300].any() == ("s" in order)
    viewer.set_parameters([Parameter("draw_signals", value=False)])
    harness.wait_until(lambda: not signals_publisher.get_subscription_count())


def test_head_expires_signals_and_reports_their_absence(harness):
    head = harness.add_node(PanTiltNode)
    attention = harness.collect_messages(msg.Attention, "attention", LATCHED_QOS)
    faces = harness.connect_publisher(msg.FaceArray, "faces")
    signals_publisher = harness.connect_publisher(msg.FaceSignalsArray, "face_signals")

    def get_target_id(frame_count):
        for _ in range(frame_count):
            faces.publish(create_two_faces(harness.create_next_header()))
            harness.spin_until_idle()
        return attention[-1].track_id

    signals = create_two_signals(create_header(0), FaceSignals(live=False), FaceSignals())
    signals_publisher.publish(signals)
    harness.spin_until_idle()
    assert get_target_id(1) == FAR_FACE.track
    assert get_target_id(60) == NEAR_FACE.track
    head.set_parameters([Parameter("follow", value="speaking")])
    assert get_target_id(1) == 0
    harness.wait_for_status("head", lambda text, _: "speaking needs the signals node" in text)
    head.set_parameters([Parameter("follow", value="none")])
    harness.wait_until(lambda: not signals_publisher.get_subscription_count())


def test_listener_follows_the_speaker_and_takes_only_their_gestures(harness):
    path = "../../examples/listener.py"
    assert len((Path(__file__).parent / path).read_text().splitlines()) < 50
    head, listener = harness.add_node(PanTiltNode, switch_time=0.0), harness.start_script(path)
    answers = harness.collect_messages(String, "heard")
    faces = harness.connect_publisher(msg.FaceArray, "faces")
    signals_publisher = harness.connect_publisher(msg.FaceSignalsArray, "face_signals")
    harness.wait_until(lambda: head.settings.follow == "speaking")
    silent, speaking = FaceSignals(speaking=False), FaceSignals(speaking=True)
    nodding, shaking = (
        replace(silent, gesture=gesture) for gesture in (Gesture.NOD, Gesture.SHAKE)
    )

    def publish_frame(near, far):
        header = harness.create_next_header()
        signals_publisher.publish(create_two_signals(header, near, far))
        harness.spin_until_idle()
        faces.publish(create_two_faces(header))
        harness.spin_for(0.02)

    def publish_until_answered(near, far):
        """The gesture repeats, since the example may discover its topics late."""
        for _ in range(1000):
            for frame in (silent, silent), (near, far):
                publish_frame(*frame)
            if answers:
                return
        pytest.fail(harness.read_log())

    publish_frame(silent, speaking)
    publish_until_answered(shaking, nodding)
    assert {answer.data for answer in answers} == {"yes"}
    for far in silent, *[shaking] * 3, silent, nodding:
        publish_frame(silent, far)
    harness.wait_until(lambda: [answer.data for answer in answers[-2:]] == ["no", "yes"])
    assert [answer.data for answer in answers].count("no") == 1
    listener.terminate()
    assert listener.wait() == 0
