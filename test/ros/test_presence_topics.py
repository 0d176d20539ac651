"""Visits, depth and `max_rate` over ROS, and the receptionist example."""

import importlib.util
import time
from pathlib import Path

import numpy as np
import pytest
from harness import create_header
from sensor_msgs.msg import Image
from std_msgs.msg import String

from face_svm_ros import Settings, msg, open_source
from face_svm_ros.media.scenes import ENROLLED_NAME, create_wall_image
from face_svm_ros.pipeline import create_enroller
from face_svm_ros.ros.conversions.images import image_to_message
from face_svm_ros.ros.runtime.managed_node import LATCHED_QOS

EXAMPLE_PATH = Path(__file__).parents[2] / "examples" / "receptionist.py"
parametrize_graph = pytest.mark.parametrize("single_node", [False, True], ids=["four", "pipeline"])


def read_latched_present(harness):
    """Return the person ids by name, as a late subscriber receives them."""
    messages = harness.collect_messages(msg.Present, "present", LATCHED_QOS)
    return {item.name: item.person for item in harness.wait_until(lambda: messages)[0].people}


@parametrize_graph
def test_each_visit_publishes_events_once_and_present_is_latched(
    harness, portrait_frames, gallery_path, single_node
):
    harness.add_stages(single_node, gallery=gallery_path, leave_after=0.5)
    events, (camera, faces) = (
        harness.collect_messages(msg.Event, "events"),
        harness.connect_camera(),
    )
    assert read_latched_present(harness) == {}
    for image in portrait_frames[:20]:
        array = harness.publish_and_wait(camera, faces, image)
    visitors = read_latched_present(harness)
    assert visitors == {face.name: face.person for face in array.faces}
    assert set(visitors) == {ENROLLED_NAME, ""}
    for _ in range(20):
        harness.publish_and_wait(camera, faces, create_wall_image(640, 480))
    harness.spin_until_idle()
    assert read_latched_present(harness) == {}
    published_events = sorted((event.kind, event.name, event.person) for event in events)
    assert published_events == [
        (kind, *visitor)
        for kind in (msg.Event.ARRIVED, msg.Event.LEFT)
        for visitor in sorted(visitors.items())
    ]


def test_all_visits_end_when_the_camera_stops(harness, portrait_frames, monkeypatch):
    harness.add_stages(single_node=True, leave_after=0.5)
    events, (camera, faces) = (
        harness.collect_messages(msg.Event, "events"),
        harness.connect_camera(),
    )
    for image in portrait_frames[:10]:
        harness.publish_and_wait(camera, faces, image)
    monkeypatch.setattr("face_svm_ros.identification._CAMERA_TIMEOUT_S", 0.5)
    harness.wait_until(lambda: [event.kind for event in events].count(msg.Event.LEFT) == 2)
    assert read_latched_present(harness) == {}


@parametrize_graph
def test_distance_comes_from_depth_or_else_from_face_size(harness, portrait_frames, single_node):
    harness.add_stages(single_node)
    (camera, faces), depth_publisher = (
        harness.connect_camera(),
        harness.connect_publisher(Image, "depth"),
    )

    def get_left_face(depth, delay_s=0.0):
        stamp = 2000 + harness.nodes[-1].diagnostics.frame_count
        depth_publisher.publish(image_to_message(depth, create_header(stamp - delay_s)))
        harness.spin_until_idle()
        array = harness.publish_and_wait(
            camera, faces, image_to_message(portrait_frames[0], create_header(stamp))
        )
        return min(array.faces, key=lambda face: face.x)

    for depth in np.full((480, 640), 650, np.uint16), np.full((240, 320), 0.65, np.float32):
        face = get_left_face(depth)
        assert face.pose.position.z == pytest.approx(0.65)
        assert face.distance_stddev == pytest.approx(0.02 * face.distance)
    for face in get_left_face(depth, delay_s=0.2), get_left_face(depth * np.nan):
        assert face.distance > 0.8 and face.distance_stddev > 0.08 * face.distance
    get_left_face(np.zeros((4, 4), np.uint8))
    harness.wait_for_status(harness.nodes[-1].get_name(), lambda text, _: "16UC1 or 32FC1" in text)


@parametrize_graph
def test_max_rate_limits_processing_and_takes_the_newest_image(harness, single_node):
    harness.add_stages(single_node, max_rate=5.0)
    camera, faces = harness.connect_camera()
    harness.publish_and_wait(camera, faces, create_wall_image(64, 48))
    start_time = time.monotonic()
    for _ in range(50):
        camera.publish(
            last_message := image_to_message(
                create_wall_image(64, 48), harness.create_next_header()
            )
        )
        harness.spin_for(0.02)
    harness.wait_until(lambda: faces[-1].header == last_message.header)
    assert 3 <= len(faces) <= 5 * (time.monotonic() - start_time) + 2


def test_receptionist_greets_once_per_visit_and_enrolls_a_stranger(
    harness, media_directory, tmp_path
):
    assert len(EXAMPLE_PATH.read_text().splitlines()) < 50
    clips, gallery_path = media_directory / "intel/people", str(tmp_path / "gallery.db")
    enroller = create_enroller(Settings(gallery=gallery_path))
    for name, clip in ("Bea", "b/bird.mkv"), ("Cy", "c/book.mkv"):
        frames = ((frame.image, frame.stamp) for frame in open_source(clips / clip))
        enroller.add_embeddings(name, enroller.embed_recording(frames).embeddings)
    harness.add_stages(single_node=False, gallery=gallery_path, tracks_timeout=60.0)
    spec = importlib.util.spec_from_file_location("receptionist", EXAMPLE_PATH)
    spec.loader.exec_module(example := importlib.util.module_from_spec(spec))
    receptionist = example.Receptionist(namespace=harness.namespace)
    harness.executor.add_node(receptionist)
    speech, answers = (
        harness.collect_messages(String, "say"),
        harness.connect_publisher(String, "heard"),
    )
    camera, faces = harness.connect_camera()

    def play_visit(*clip_names):
        """Play the clips with one second of empty scene between them, and return the speech."""
        speech.clear()
        for name in clip_names:
            for frame in open_source(clips / f"{name}.mkv"):
                harness.publish_and_wait(camera, faces, frame.image)
                if receptionist.pending_arrival:
                    answers.publish(String(data="Dee"))
                    harness.wait_until(lambda: not receptionist.pending_arrival)
            for _ in range(30):
                harness.publish_and_wait(camera, faces, create_wall_image(640, 480))
        for _ in range(70):
            harness.publish_and_wait(camera, faces, create_wall_image(640, 480))
        return [item.data for item in speech]

    try:
        assert play_visit("b/milk", "b/please") == ["Hello, Bea!"]
        assert play_visit("d/eat", "d/night", "d/sister") == ["What is your name?", "Hello, Dee!"]
        assert play_visit("c/learn") == ["Hello, Cy!"]
        assert play_visit("d/night", "b/sorry") == ["Hello, Dee!", "Hello, Bea!"]
    finally:
        harness.executor.remove_node(receptionist)
        receptionist.enroll_client.destroy()
        receptionist.destroy_node()


def test_restarted_node_publishes_empty_present_before_any_image(harness):
    messages = harness.collect_messages(msg.Present, "present", LATCHED_QOS)
    harness.add_stages(single_node=True)
    assert harness.wait_until(lambda: messages)[0].people == []
