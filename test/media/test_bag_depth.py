"""Depth images that a bag holds beside the camera's."""

import struct
from dataclasses import replace

import cv2
import numpy as np
import pytest
from rosbags import rosbag1, typesys

from face_svm_ros import open_source
from face_svm_ros.media.bag_types import (
    CAMERA_INFO,
    COMPRESSED_IMAGE,
    IMAGE,
    get_typestore,
    make_header,
)
from face_svm_ros.media.bag_writer import BagWriter, create_image_message
from face_svm_ros.media.scenes import create_wall_image
from face_svm_ros.vision.camera import PinholeCameraModel


def create_depth_message(stamp_ns, depth_mm):
    """Return a big-endian 2x2 image whose rows are padded to 6 bytes."""
    data = np.full((2, 3), depth_mm, ">u2").view(np.uint8).ravel()
    return get_typestore().types[IMAGE](make_header(stamp_ns, ""), 2, 2, "16UC1", 1, 6, data)


def test_each_frame_is_paired_with_the_depth_image_of_its_stamp(tmp_path):
    with BagWriter(tmp_path / "run") as bag:
        for index in range(6):
            stamp_ns = index * 10**8
            image = create_image_message(create_wall_image(8, 6), make_header(stamp_ns, ""))
            bag.write_message("/image", stamp_ns, image)
            if index != 3:  # Each depth image is recorded 70 ms after its color image.
                depth = create_depth_message(stamp_ns + 10**6, 1000 + index)
                bag.write_message("/depth", stamp_ns + 7 * 10**7, depth)
    depths = [frame.depth for frame in open_source(bag.path, depth="/depth")]
    values = [None if depth is None else depth[1, 1] for depth in depths]
    assert values == [1000, 1001, 1002, None, 1004, 1005]
    assert all(frame.depth is None for frame in open_source(bag.path))


def write_bag(path, other_messages):
    """Write two images on /color/image_raw with stamp 0, each followed by `other_messages`."""
    image = create_image_message(create_wall_image(8, 6), make_header(0, "color"))
    with BagWriter(path) as bag:
        for topic, message in [("/color/image_raw", image), *other_messages.items()] * 2:
            bag.write_message(topic, 0, message)
    return path


def create_compressed_message(format, data):
    message_class = get_typestore().types[COMPRESSED_IMAGE]
    return message_class(make_header(0, "color"), format, np.frombuffer(data, np.uint8))


@pytest.mark.parametrize("depth_topic", ["/range/image_raw", "/range/image_raw/compressedDepth"])
def test_compressed_depth_is_read_and_transport_copies_are_ignored(tmp_path, depth_topic):
    png = cv2.imencode(".png", np.full((6, 8), 870, np.uint16))[1].tobytes()
    messages = {
        "/color/image_raw/zstd": create_compressed_message("zstd", b"?"),
        "/range/image_raw/zstd": create_compressed_message("zstd", b"?"),
        "/range/image_raw/compressedDepth": create_compressed_message(
            "16UC1; compressedDepth png", bytes(12) + png
        ),
    }
    source = open_source(write_bag(tmp_path / "run", messages), depth=depth_topic)
    assert source.topic == "/color/image_raw"
    assert [frame.depth[0, 0] for frame in source] == [870, 870]


@pytest.mark.parametrize(
    "message, cause",
    [
        (replace(create_depth_message(0, 870), header=make_header(0, "ir")), "frame_id 'ir'"),
        (create_depth_message(0, 1), "must be in millimeters"),
        (create_depth_message(10**9, 870), "no depth image is stamped within"),
        (replace(create_depth_message(0, 870), height=9), "too short"),
    ],
)
def test_unusable_depth_is_omitted_with_one_warning(tmp_path, caplog, message, cause):
    source = open_source(write_bag(tmp_path / "run", {"/depth": message}), depth="/depth")
    assert [frame.depth for frame in source] == [None, None]
    (warning,) = caplog.messages
    assert warning.startswith("/depth: ") and cause in warning


def create_realsense_messages(stream, pixels, encoding, focal_length):
    """Yield the topic and ROS 1 data of an image and its calibration, as librealsense writes."""
    store, header, (height, width) = get_typestore(), make_header(0, "1"), pixels.shape[:2]
    data = pixels.view(np.uint8).ravel()
    image = store.types[IMAGE](header, height, width, encoding, 0, pixels[0].nbytes, data)
    matrix = np.array([focal_length, 0, width / 2, 0, focal_length, height / 2, 0, 0, 1.0])
    roi = store.types["sensor_msgs/msg/RegionOfInterest"](0, 0, 0, 0, False)
    calibration = "Inverse Brown Conrady", np.full(5, 1e-3), matrix, np.zeros(9), np.zeros(12)
    info = store.types[CAMERA_INFO](header, height, width, *calibration, 0, 0, roi)
    for topic, message, message_type, suffix in (
        ("info/camera_info", info, CAMERA_INFO, b""),
        ("image/data", image, IMAGE, struct.pack("<f", 0.001)),
    ):
        data = store.cdr_to_ros1(store.serialize_cdr(message, message_type), message_type)
        yield f"/device_0/{stream}/{topic}", message_type, bytes(data) + suffix


def test_realsense_recording_gives_color_calibration_and_registered_depth(tmp_path):
    depth = np.pad(np.full((36, 48), 870, np.uint16), ((6, 6), (18, 18)), constant_values=2090)
    noetic = typesys.get_typestore(typesys.Stores.ROS1_NOETIC)
    with rosbag1.Writer(tmp_path / "a.bag") as writer:
        for stream in (
            ("sensor_0/Depth_0", depth, "mono16", 42),
            ("sensor_0/Infrared_1", np.zeros((48, 84), np.uint8), "8UC1", 42),
            ("sensor_1/Color_0", create_wall_image(64, 48), "rgb8", 61),
        ):
            for topic, message_type, data in create_realsense_messages(*stream):
                writer.write(writer.add_connection(topic, message_type, typestore=noetic), 1, data)
    (frame,) = open_source(tmp_path / "a.bag", depth="/device_0/sensor_0/Depth_0/image/data")
    assert frame.image.shape == (48, 64, 3)
    assert PinholeCameraModel.from_camera_info(frame.camera_info).fx == 61
    np.testing.assert_allclose(frame.depth, 0.87)


def test_mono16_on_a_depth_topic_is_not_a_second_camera(tmp_path):
    messages = {"/depth/image_raw": replace(create_depth_message(0, 870), encoding="mono16")}
    assert open_source(write_bag(tmp_path / "run", messages)).topic == "/color/image_raw"
