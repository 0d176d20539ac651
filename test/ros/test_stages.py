"""The four nodes and `pipeline`, one frame at a time."""

import copy
import itertools
import math
import re
from dataclasses import astuple

import cv2
import numpy as np
import pytest
from harness import create_header, get_names, get_track_ids
from sensor_msgs.msg import CameraInfo, Image
from sklearn.datasets import load_sample_image
from std_srvs.srv import Trigger

from face_svm_ros import FacePipeline, Settings, msg
from face_svm_ros.media.scenes import ENROLLED_NAME, create_wall_image
from face_svm_ros.messages.faces import faces_from_message, stamp_to_seconds
from face_svm_ros.results import get_track_number
from face_svm_ros.ros.conversions.images import camera_to_message, image_to_message
from face_svm_ros.ros.nodes.segmentation import SegmentationNode
from face_svm_ros.vision.camera import PinholeCameraModel

parametrize_graph = pytest.mark.parametrize("single_node", [False, True], ids=["four", "pipeline"])


@pytest.mark.parametrize(
    "single_node, use_png",
    [(False, False), (False, True), pytest.param(True, False, marks=pytest.mark.smoke)],
)
def test_nodes_publish_the_same_results_as_an_offline_run(
    harness, portrait_frames, gallery_path, single_node, use_png
):
    harness.add_stages(single_node, gallery=gallery_path, compress_regions=use_png)
    camera, faces = harness.connect_camera()
    offline, track_names = FacePipeline(Settings(gallery=gallery_path)), set()
    for image in [
        *portrait_frames[:30],
        *[create_wall_image(640, 480)] * 20,
        *portrait_frames[90:120],
    ]:
        array = harness.publish_and_wait(camera, faces, image)
        expected = offline.process(image, stamp_to_seconds(array.header.stamp))
        for actual, face in zip(faces_from_message(array), expected, strict=True):
            assert actual.box == pytest.approx(face.box)
            assert astuple(actual)[1:5] == pytest.approx(astuple(face)[1:5], abs=1e-6)
            assert get_track_number(actual.track) == face.track
            assert astuple(actual)[6:10] == pytest.approx(astuple(face)[6:10])
            assert re.sub(r"\d+_", "", actual.person or "") == (face.person or "")
            assert np.allclose(actual.landmarks, face.landmarks)
            assert astuple(actual)[12:] == pytest.approx(astuple(face)[12:])
            track_names.add((face.track, face.name))
    # One track before the gap, and one after it.
    assert len({track for track, name in track_names if name == ENROLLED_NAME}) == 2


@parametrize_graph
def test_empty_scene_gives_an_empty_array_with_the_image_header(harness, single_node):
    harness.add_stages(single_node)
    image = image_to_message(create_wall_image(320, 200), create_header(12.5, "left_eye"))
    array = harness.publish_and_wait(*harness.connect_camera(), image)
    assert array == msg.FaceArray(header=image.header, image_width=320, image_height=200)


@parametrize_graph
def test_stamp_jumps_reset_tracks_and_repeated_stamps_do_not(harness, portrait_frames, single_node):
    harness.add_stages(single_node)
    camera, faces = harness.connect_camera()
    first, repeated, unstamped, looped, jumped = (
        get_track_ids(
            harness.publish_and_wait(
                camera, faces, image_to_message(portrait_frames[0], create_header(stamp))
            )
        )
        for stamp in (50, 50, 0, 1, 5000)
    )
    assert first == repeated == unstamped
    assert len(first | looped | jumped) == 6


def test_mirroring_negates_yaw_roll_and_x(harness, portrait_frames):
    harness.add_stages(single_node=True)
    camera, faces = harness.connect_camera()
    image = portrait_frames[45]  # The left portrait has a roll of 18 degrees.
    original, mirrored = (
        harness.publish_and_wait(
            camera, faces, image_to_message(pixels, create_header(stamp))
        ).faces
        for pixels, stamp in ((image, 10), (image[:, ::-1], 0))
    )
    original, mirrored = (
        min(original, key=lambda face: face.x),
        max(mirrored, key=lambda face: face.x),
    )
    assert math.degrees(original.roll) == pytest.approx(18, abs=6)
    assert (mirrored.yaw, mirrored.pitch, mirrored.roll) == pytest.approx(
        (-original.yaw, original.pitch, -original.roll), abs=0.12
    )
    assert original.pose.position.x < 0 < mirrored.pose.position.x
    assert original.looking


def test_camera_info_sets_the_distance_and_an_empty_one_is_ignored(harness, portrait_frames):
    harness.add_stages(single_node=True)
    camera, faces = harness.connect_camera()
    info = harness.connect_publisher(CameraInfo, "camera_info")

    def get_distance(array):
        return min(array.faces, key=lambda face: face.x).pose.position.z

    uncalibrated_distance = get_distance(
        harness.publish_and_wait(camera, faces, portrait_frames[0])
    )
    assert 0.7 < uncalibrated_distance < 1.3  # 100 px at 60 degrees
    telephoto_camera = PinholeCameraModel(640, 480, 1108, 1108, 319.5, 239.5)
    for message, factor in (
        (camera_to_message(telephoto_camera, create_header(0)), 2),
        (CameraInfo(), 1),
    ):
        info.publish(message)
        expected = pytest.approx(factor * uncalibrated_distance, rel=0.15)
        harness.wait_until(
            lambda expected=expected: (
                get_distance(harness.publish_and_wait(camera, faces, portrait_frames[0]))
                == expected
            )
        )


@parametrize_graph
def test_reset_background_service_restores_suppressed_clutter(harness, single_node):
    """At this `min_score`, the flower image gives false detections, which are static."""
    harness.add_stages(single_node, learn_background="streams", min_score=0.02, tracks_timeout=60.0)
    camera, faces = harness.connect_camera()
    clutter_image = cv2.resize(load_sample_image("flower.jpg")[..., ::-1], (640, 480))
    stamps = itertools.count(1, 0.1)

    def detect_track_ids():
        message = image_to_message(clutter_image, create_header(next(stamps)))
        return get_track_ids(harness.publish_and_wait(camera, faces, message))

    history = [detect_track_ids() for _ in range(50)]
    ids_before_learning, ids_after_learning = history[20], history[-1]
    assert ids_after_learning < ids_before_learning
    assert harness.call_service(Trigger, "reset_background").success
    assert detect_track_ids() == ids_before_learning  # The tracks themselves are not reset.


def test_segmentation_takes_tracks_with_the_next_image(harness, portrait_frames):
    node = harness.add_node(SegmentationNode, tracks_timeout=60.0)
    node.on_tick = lambda: None
    regions = harness.collect_messages(msg.Regions, "regions")
    camera, tracks = (
        harness.connect_publisher(Image, "image"),
        harness.connect_publisher(msg.Tracks, "tracks"),
    )

    def publish_images(count):
        for _ in range(count):
            camera.publish(
                image_to_message(portrait_frames[0], header := harness.create_next_header())
            )
            harness.spin_until_idle()
        return header

    def publish_response():
        tracks.publish(msg.Tracks(ticket=regions[-1].frame.ticket))
        harness.spin_until_idle()

    publish_images(1)
    publish_response()
    assert node._publish_time is not None, "an early response must not wake the node"
    newest_header = publish_images(3)
    assert len(regions) == 2
    publish_response()
    assert len(regions) == 3 and regions[-1].header == newest_header


def test_missing_stage_is_reported(harness, portrait_frames):
    harness.add_node(SegmentationNode, tracks_timeout=0.1)
    regions = harness.collect_messages(msg.Regions, "regions")
    camera = harness.connect_publisher(Image, "image")
    for _ in range(2):
        camera.publish(image_to_message(portrait_frames[0], harness.create_next_header()))
        harness.wait_for_status(
            "segmentation", lambda text, _: "check that the pose and detection" in text
        )
    harness.wait_until(lambda: len(regions) == 2)
    assert regions[1].frame.reset


def test_slow_response_keeps_the_tracks_if_no_image_is_waiting(harness, portrait_frames):
    harness.add_node(SegmentationNode, tracks_timeout=0.1)
    regions = harness.collect_messages(msg.Regions, "regions")
    camera = harness.connect_publisher(Image, "image")
    tracks = harness.connect_publisher(msg.Tracks, "tracks")
    camera.publish(image_to_message(portrait_frames[0], create_header(100.0)))
    harness.wait_for_status("segmentation", lambda text, _: "No response on" in text)
    harness.wait_until(lambda: regions)
    tracks.publish(msg.Tracks(ticket=regions[0].frame.ticket))
    harness.spin_until_idle()
    camera.publish(image_to_message(portrait_frames[1], create_header(100.03)))
    harness.wait_until(lambda: len(regions) == 2)
    assert not regions[1].frame.reset


INVALID_VALUES = {
    float: (math.nan, math.inf, -1.0, 0.0, 0.02, 9e5, 1e300),
    int: (0, 1, 999_999),
    bool: (True,),
}


def iterate_scalar_fields(message):
    """Yield each scalar field of `message`, recursively, as its owner and its name."""
    for name in message.get_fields_and_field_types():
        value = getattr(message, name)
        for item in value[:1] if isinstance(value, list) else [value]:
            if hasattr(item, "get_fields_and_field_types"):
                yield from iterate_scalar_fields(item)
            elif type(item) in INVALID_VALUES:
                yield message, name


@pytest.mark.parametrize(
    "topic, message_type, node",
    [
        ("regions", msg.Regions, "pose"),
        ("candidates", msg.Candidates, "detection"),
        ("detections", msg.Detections, "recognition"),
        ("tracks", msg.Tracks, "segmentation"),
    ],
)
def test_malformed_message_is_rejected_or_processed_safely(
    harness, portrait_frames, gallery_path, topic, message_type, node
):
    """Each scalar field of a valid message is set to each invalid value in turn."""
    harness.add_stages(single_node=False, gallery=gallery_path)
    messages = harness.collect_messages(message_type, topic)
    camera, faces = harness.connect_camera()
    for image in portrait_frames[:10]:
        harness.publish_and_wait(camera, faces, image)
    valid_message = max(messages[1:], key=lambda message: len(list(iterate_scalar_fields(message))))
    (receiver,) = (candidate for candidate in harness.nodes if candidate.get_name() == node)
    harness.spin_until_idle()
    receiver.on_tick()  # Segmentation takes the last frame's tracks, and then has none in flight.
    reasons = []
    record_rejection = receiver.diagnostics.record_rejected_message

    def record_reason(rejected_topic, reason):
        reasons.append(reason)
        record_rejection(rejected_topic, reason)

    receiver.diagnostics.record_rejected_message = record_reason
    publisher = harness.connect_publisher(message_type, topic)
    for index, (owner, name) in enumerate(iterate_scalar_fields(valid_message)):
        for value in INVALID_VALUES[type(getattr(owner, name))]:
            invalid_message = copy.deepcopy(valid_message)
            setattr(*list(iterate_scalar_fields(invalid_message))[index], value)
            publisher.publish(invalid_message)
            harness.spin_until_idle()
    assert "Traceback" not in "\n".join(reasons)
    for array in faces:
        assert np.isfinite([getattr(*field) for field in iterate_scalar_fields(array)]).all()
    harness.wait_for_status(
        node, lambda text, values: topic in text and int(values["refused"]) > 10
    )
    harness.publish_until(
        camera, faces, portrait_frames, lambda array: ENROLLED_NAME in get_names(array)
    )
