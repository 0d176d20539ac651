"""The `depth` input with the timing, transports and faults of real drivers."""

from array import array

import cv2
import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from harness import create_header
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from face_svm_ros.messages.faces import stamp_to_seconds
from face_svm_ros.ros.conversions.images import camera_to_message, image_to_message
from face_svm_ros.ros.nodes.pipeline import PipelineNode
from face_svm_ros.vision.camera import PinholeCameraModel

DEPTH = np.full((48, 64), 650, np.uint16)
MODULE = "face_svm_ros.ros.inputs.depth_input"


def has_measured_depth(faces_message):
    return faces_message.faces[0].pose.position.z == pytest.approx(0.65)


def connect_depth(harness, topic="depth", message_type=Image):
    publisher = harness.connect_publisher(message_type, topic)
    harness.nodes[-1].on_tick()
    return publisher


def wait_for_warning(harness, text):
    harness.nodes[-1].on_tick()
    harness.wait_for_status("pipeline", lambda message, _: text in message)


@pytest.mark.parametrize("single_node, rate_hz", [(True, 15), (False, 30)])
def test_depth_that_follows_its_image_is_used(
    harness, portrait_frames, monkeypatch, single_node, rate_hz
):
    monkeypatch.setattr(f"{MODULE}._WAIT_TIMEOUT_S", 60)
    harness.add_stages(single_node)
    (camera, faces), depth_publisher = harness.connect_camera(), connect_depth(harness)
    for index in range(6):
        header = create_header(1000 + index / rate_hz)
        camera.publish(image_to_message(portrait_frames[0], header))
        harness.spin_until_idle()
        depth_publisher.publish(image_to_message(DEPTH + index, header))
        harness.spin_until_idle()
    distances_m = [message.faces[0].pose.position.z for message in faces[1:]]
    assert distances_m == pytest.approx([0.651, 0.652, 0.653, 0.654, 0.655])


def test_images_do_not_wait_for_depth_that_never_starts_or_has_stopped(
    harness, portrait_frames, monkeypatch
):
    monkeypatch.setattr(f"{MODULE}._WAIT_TIMEOUT_S", 60)
    harness.add_stages(single_node=True)
    (camera, faces), depth_publisher = harness.connect_camera(), connect_depth(harness)
    is_immediate = []
    for index in range(9):
        header = create_header(1000 + index / 15)
        if index in (2, 3):
            depth_publisher.publish(image_to_message(DEPTH, header))
            harness.spin_until_idle()
        camera.publish(image_to_message(portrait_frames[0], header))
        harness.spin_until_idle()
        is_immediate.append(len(faces) == index + 1)
    assert is_immediate == [True] * 4 + [False] * 2 + [True] * 3


def test_image_is_published_without_depth_after_the_timeout(harness, portrait_frames):
    harness.add_stages(single_node=True)
    (camera, faces), depth_publisher = harness.connect_camera(), connect_depth(harness)
    depth_publisher.publish(image_to_message(DEPTH, create_header(999.9)))
    harness.spin_until_idle()
    camera.publish(image_to_message(portrait_frames[0], create_header(1000)))
    assert not has_measured_depth(harness.wait_until(lambda: faces)[0])


@pytest.mark.parametrize("topic", ["depth", "depth/compressedDepth"])
def test_compressed_depth_is_read(harness, portrait_frames, topic):
    depth_publisher = harness.node.create_publisher(CompressedImage, topic, 10)
    harness.add_stages(single_node=True)
    camera, faces = harness.connect_camera()
    harness.wait_until(depth_publisher.get_subscription_count)
    data = array("B", bytes(12) + cv2.imencode(".png", DEPTH)[1].tobytes())
    depth_publisher.publish(
        CompressedImage(header=create_header(1000), format="16UC1; compressedDepth png", data=data)
    )
    harness.spin_until_idle()
    assert has_measured_depth(harness.publish_and_wait(camera, faces, portrait_frames[0]))


def test_unaligned_depth_is_used_only_with_its_camera_info(harness, portrait_frames):
    harness.add_node(PipelineNode, remap=["depth:=stereo/image_rect_raw"])
    camera, faces = harness.connect_camera()
    depth_publisher = connect_depth(harness, "stereo/image_rect_raw")
    # The color camera sees only the central 650 mm region of the wider depth image.
    depth = np.pad(DEPTH, ((144, 144), (192, 192)), constant_values=2090)

    def measure_faces(stamp):
        depth_publisher.publish(image_to_message(depth, create_header(stamp, "stereo")))
        harness.spin_until_idle()
        image = image_to_message(portrait_frames[0], create_header(stamp))
        return harness.publish_and_wait(camera, faces, image)

    face = measure_faces(1000).faces[0]
    assert face.distance_stddev > 0.08 * face.distance
    wait_for_warning(harness, "depth has frame_id 'stereo' and the image 'camera'")
    for topic, model in (
        ("camera_info", PinholeCameraModel.from_field_of_view(640, 480)),
        ("stereo/camera_info", PinholeCameraModel(448, 336, 50.0, 50.0, 223.5, 167.5)),
    ):
        harness.connect_publisher(CameraInfo, topic).publish(
            camera_to_message(model, create_header(1000))
        )
        harness.spin_until_idle()
    assert has_measured_depth(measure_faces(1000.1))


def test_each_cause_of_missing_depth_has_a_warning(harness, portrait_frames, monkeypatch):
    monkeypatch.setattr(f"{MODULE}._WARNING_DELAY_S", 0.6)
    harness.add_node(PipelineNode, remap=["depth:=aligned"])
    camera, faces = harness.connect_camera()
    wait_for_warning(harness, "/aligned: it has no publisher")
    depth_publisher = connect_depth(harness, "aligned")
    reports = harness.collect_messages(DiagnosticArray, "/diagnostics")

    def publish_until_warning(text, depth=None, delay_s=0):
        def publish_pair():
            header = harness.create_next_header()
            if depth is not None:
                depth_header = create_header(stamp_to_seconds(header.stamp) - delay_s)
                depth_publisher.publish(image_to_message(depth, depth_header))
            harness.publish_and_wait(camera, faces, image_to_message(portrait_frames[0], header))
            harness.spin_for(0.05)
            return any(text in report.status[0].message for report in reports)

        harness.wait_until(publish_pair)

    publish_until_warning("its publisher is silent")
    publish_until_warning("no depth image is stamped within 0.05 s", DEPTH, delay_s=500)
    publish_until_warning("32FC1 in meters", DEPTH.astype(np.float32))
