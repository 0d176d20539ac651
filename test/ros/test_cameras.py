"""Camera input with any QoS and encoding, and late, silent or faulty cameras."""

from array import array
from fractions import Fraction

import cv2
import numpy as np
import pytest
from harness import create_header, get_track_ids
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CompressedImage, Image

from face_svm_ros.media.decoder import VIDEO_TRANSPORTS
from face_svm_ros.msg import FaceArray
from face_svm_ros.ros.conversions.images import image_from_message, image_to_message
from face_svm_ros.ros.inputs.camera_input import VIDEO_QUEUE_DEPTH, CameraInput
from face_svm_ros.ros.nodes.pipeline import PipelineNode
from face_svm_ros.vision.head import Head


def create_raw_message(header, encoding, rows, width=640, height=480, padding=0, **fields):
    rows = np.pad(rows.reshape(len(rows), -1).view(np.uint8), ((0, 0), (0, padding)))
    layout = {"width": width, "height": height, "step": rows.shape[1], "encoding": encoding}
    return Image(header=header, data=array("B", rows.tobytes()), **layout, **fields)


def create_compressed_message(header, image, suffix=".jpg", format="jpeg"):
    data = array("B", cv2.imencode(suffix, image)[1].tobytes())
    return CompressedImage(header=header, format=format, data=data)


def iterate_encodings(image):
    """Yield the encoding, pixel rows and other message fields of `image` in each camera format."""
    gray = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    planar = cv2.cvtColor(image, cv2.COLOR_BGR2YUV_I420)
    y, (u, v) = planar[:480], planar[480:].reshape(2, 240, 320)
    tall_u, tall_v = u.repeat(2, axis=0), v.repeat(2, axis=0)
    mosaic = image[..., 1].copy()
    mosaic[::2, ::2], mosaic[1::2, 1::2] = image[::2, ::2, 2], image[1::2, 1::2, 0]
    yield "rgb8", image[..., ::-1].copy(), {}
    yield "bgra8", cv2.cvtColor(image, cv2.COLOR_BGR2BGRA), {}
    yield "bgr8", image, {"padding": 7}
    yield "mono8", gray, {}
    yield "mono16", gray.astype("<u2") * 4, {}
    yield "mono16", (gray.astype("<u2") * 16).byteswap(), {"is_bigendian": 1}
    yield "yuv422_yuy2", np.dstack((y[:, ::2], tall_u, y[:, 1::2], tall_v)), {}
    yield "uyvy", np.dstack((tall_u, y[:, ::2], tall_v, y[:, 1::2])), {"padding": 32}
    yield "nv21", np.vstack((y, np.dstack((v, u)).reshape(240, 640))), {}
    yield "bayer_rggb8", mosaic, {}
    yield "bayer_rggb16", mosaic.astype("<u2") * 256, {}


def assert_same_boxes(array, expected):
    def get_heads(faces_message):
        return sorted(
            Head.from_box((face.x, face.y, face.width, face.height), 0, 0, 0)
            for face in faces_message.faces
        )

    assert len(expected.faces) == 2
    for head, expected_head in zip(get_heads(array), get_heads(expected), strict=True):
        assert head.compute_iou(expected_head) > 0.8


def wait_for_video_queue(harness, camera):
    """Wait until the node has resubscribed with a longer queue, after a video's first packet."""

    def has_video_queue():
        subscriptions = harness.nodes[0].subscriptions
        depths = [
            sub.qos_profile.depth for sub in subscriptions if sub.topic_name == camera.topic_name
        ]
        return depths == [VIDEO_QUEUE_DEPTH] and camera.get_subscription_count()

    harness.wait_until(has_video_queue)


@pytest.fixture
def pipeline_node(harness):
    harness.add_stages(single_node=True)
    return harness.nodes[0]


@pytest.fixture
def no_sequence_numbers(monkeypatch):
    """Deliver camera messages as Cyclone DDS does."""
    on_message = CameraInput._on_message
    info = {"publication_sequence_number": None}
    monkeypatch.setattr(
        CameraInput, "_on_message", lambda self, message, _: on_message(self, message, info)
    )


def test_every_encoding_gives_the_same_boxes(harness, pipeline_node, portrait_frames):
    camera, faces = harness.connect_camera()
    expected = harness.publish_and_wait(camera, faces, portrait_frames[0])
    for encoding, rows, fields in iterate_encodings(portrait_frames[0]):
        header = harness.create_next_header()
        header.stamp.sec += 10 * pipeline_node.diagnostics.frame_count  # The gap resets the tracks.
        assert_same_boxes(
            harness.publish_and_wait(
                camera, faces, create_raw_message(header, encoding, rows, **fields)
            ),
            expected,
        )


def test_every_encoding_decodes_to_the_original_image(harness, portrait_frames):
    gray = cv2.cvtColor(portrait_frames[0], cv2.COLOR_BGR2GRAY)
    for encoding, rows, fields in iterate_encodings(portrait_frames[0]):
        image = image_from_message(
            create_raw_message(harness.create_next_header(), encoding, rows, **fields)
        )
        error = cv2.absdiff(image, gray if "mono" in encoding else portrait_frames[0])
        is_lossy = encoding.startswith(("yuv", "uyvy", "nv", "bayer"))
        assert error.mean() < 2.5 if is_lossy else not error.any(), encoding


@pytest.mark.parametrize("topic", ["image", "image/compressed"])
def test_compressed_only_camera_is_read(harness, portrait_frames, topic):
    faces = harness.collect_messages(FaceArray, "faces")
    camera = harness.node.create_publisher(CompressedImage, topic, 10)
    harness.add_stages(single_node=True)
    for suffix, format in ((".jpg", "jpg"), (".jpg", "bgr8; jpeg compressed "), (".png", "")):
        message = create_compressed_message(
            harness.create_next_header(), portrait_frames[0], suffix, format
        )
        assert len(harness.publish_and_wait(camera, faces, message).faces) == 2
    message.data = message.data[:2000]
    camera.publish(message)
    harness.wait_for_status("pipeline", lambda text, _: "PNG data is truncated" in text)


@pytest.mark.parametrize("single_node, node", [(False, "segmentation"), (True, "pipeline")])
def test_invalid_frames_are_counted_and_later_frames_are_processed(
    harness, portrait_frames, capfd, single_node, node
):
    harness.add_stages(single_node)
    camera, faces = harness.connect_camera()
    image, header = portrait_frames[0], harness.create_next_header()
    invalid_messages = [
        create_raw_message(header, "bgr8", image[:-1]),
        Image(),
        create_raw_message(header, "32FC1", np.zeros((480, 640), np.float32)),
        create_raw_message(header, "jpeg2000", image),
        create_raw_message(header, "bgr8", image, width=2**31, height=2**31),
    ]
    for message in invalid_messages:
        camera.publish(message)
        harness.spin_until_idle()
    harness.wait_for_status(node, lambda _, values: values["refused"] == str(len(invalid_messages)))
    (log_line,) = (line for line in capfd.readouterr().err.splitlines() if "Skipped" in line)
    assert f"{harness.namespace}/image: the image's data is too short" in log_line
    for tiny_image in (image[:1, :1], image[:3, :, 0], image[:, :1], image[:31, :57]):
        assert not harness.publish_and_wait(camera, faces, tiny_image).faces
    assert len(harness.publish_and_wait(camera, faces, image[:477, :639]).faces) == 2


def test_camera_that_reconnects_with_another_qos_gets_new_tracks(
    harness, pipeline_node, portrait_frames
):
    faces, seen_track_ids = harness.collect_messages(FaceArray, "faces"), set()
    for count, qos in enumerate((qos_profile_sensor_data, 10, qos_profile_sensor_data), 1):
        camera = harness.connect_publisher(Image, "image", qos)
        reliability = camera.qos_profile.reliability

        def has_matching_qos(reliability=reliability):
            subscriptions = harness.node.get_subscriptions_info_by_topic(
                f"{harness.namespace}/image"
            )
            return [subscription.qos_profile.reliability for subscription in subscriptions] == [
                reliability
            ]

        harness.wait_until(has_matching_qos)
        seen_track_ids |= get_track_ids(harness.publish_and_wait(camera, faces, portrait_frames[0]))
        assert len(seen_track_ids) == 2 * count
        harness.node.destroy_publisher(camera)


def test_silence_warning_lists_available_image_topics(harness, pipeline_node, monkeypatch):
    monkeypatch.setattr("face_svm_ros.ros.inputs.camera_monitor._SILENCE_TIMEOUT_S", 0.1)
    harness.node.create_publisher(Image, "camera/image_raw", 1)
    status = harness.wait_for_status("pipeline", lambda text, _: "No images" in text)
    assert f"No images on {harness.namespace}/image: it has no publisher" in status.message
    assert f"{harness.namespace}/camera/image_raw" in status.message
    assert status.level == status.WARN


def test_best_effort_frame_loss_warning_names_the_large_image_profile(harness):
    """With default settings, Fast DDS loses best-effort frames of this size between processes."""
    harness.spawn_node("pipeline", min_face=1000)
    camera = harness.connect_publisher(Image, "image", qos_profile_sensor_data)
    image = image_to_message(np.zeros((2160, 3840, 3), np.uint8), harness.create_next_header())
    harness.node.create_timer(0.1, lambda: camera.publish(image))
    harness.wait_for_status(
        "pipeline", lambda text, _: "fastdds_large_images.xml in the camera's own" in text
    )


@pytest.mark.parametrize("single_node, node", [(False, "segmentation"), (True, "pipeline")])
def test_only_the_newest_queued_frame_is_processed(harness, portrait_frames, single_node, node):
    harness.add_stages(single_node)
    camera, faces = harness.connect_camera()
    harness.publish_and_wait(camera, faces, portrait_frames[0])
    faces.clear()
    burst = [
        image_to_message(image, harness.create_next_header()) for image in portrait_frames[1:9]
    ]
    for message in burst:
        camera.publish(message)
    status = harness.wait_for_status(node, lambda _, values: values["dropped"] == "7")
    harness.spin_until_idle()
    assert [array.header for array in faces] == [burst[-1].header]
    assert status.level == status.OK


@pytest.mark.parametrize("frame_id", ["other", "camera"])
def test_two_cameras_on_one_topic_share_no_track(harness, pipeline_node, portrait_frames, frame_id):
    (first, faces), second = harness.connect_camera(), harness.connect_publisher(Image, "image")
    harness.wait_until(lambda: len(pipeline_node._camera_input.subscription.publishers) == 2)
    harness.publish_and_wait(first, faces, portrait_frames[0])
    headers = {first: [], second: []}
    for camera in [second, first] * 5:
        header = harness.create_next_header()
        header.frame_id = frame_id if camera is second else header.frame_id
        headers[camera].append(header)
        camera.publish(image_to_message(portrait_frames[0], header))
        harness.spin_until_idle()
    harness.wait_for_status("pipeline", lambda text, _: "two cameras share" in text.lower())
    first_ids, second_ids = (
        {
            track
            for array in faces
            if array.header in camera_headers[1:]
            for track in get_track_ids(array)
        }
        for camera_headers in headers.values()
    )
    assert first_ids and not first_ids & second_ids


def test_second_camera_with_another_frame_id_does_not_reset_tracks(
    harness, pipeline_node, portrait_frames
):
    (first, faces), second = harness.connect_camera(), harness.connect_publisher(Image, "image")
    harness.wait_until(lambda: len(pipeline_node._camera_input.subscription.publishers) == 2)
    expected_ids = get_track_ids(harness.publish_and_wait(first, faces, portrait_frames[0]))
    for _ in range(4):
        second.publish(image_to_message(portrait_frames[0], create_header(1000, "other")))
        harness.spin_until_idle()
        assert (
            get_track_ids(harness.publish_and_wait(first, faces, portrait_frames[0]))
            == expected_ids
        )


def test_infrared_is_read_from_a_remapped_topic(harness, portrait_frames):
    harness.add_node(PipelineNode, remap=["image:=ir/image_raw"])
    faces, camera = (
        harness.collect_messages(FaceArray, "faces"),
        harness.connect_publisher(Image, "ir/image_raw"),
    )
    levels = portrait_frames[0][..., 1].astype("<u2") * 4
    assert (
        len(
            harness.publish_and_wait(
                camera, faces, create_raw_message(harness.create_next_header(), "16UC1", levels)
            ).faces
        )
        == 2
    )


@pytest.mark.parametrize("single_node", [False, True])
def test_burst_of_video_packets_is_decoded_without_loss(
    harness, portrait_frames, encode_packets, single_node
):
    faces = harness.collect_messages(FaceArray, "faces")
    camera = harness.node.create_publisher(CompressedImage, "image", 30)
    harness.add_stages(single_node)
    video = [
        CompressedImage(header=harness.create_next_header(), format="h264", data=array("B", data))
        for data in encode_packets(portrait_frames[:10])
    ]
    harness.publish_and_wait(camera, faces, video[0])
    wait_for_video_queue(harness, camera)
    for message in video[5:]:
        camera.publish(message)
    harness.wait_until(lambda: faces[-1].header == video[-1].header)
    assert len(faces[-1].faces) == 2


@pytest.mark.parametrize(
    "transport, suffix", [*((name, name) for name in VIDEO_TRANSPORTS), ("ffmpeg", "compressed")]
)
@pytest.mark.smoke
def test_installed_video_transports_are_read(
    harness, portrait_frames, encode_packets, transport, suffix
):
    package, _, name = VIDEO_TRANSPORTS[transport].split("/")
    message_type = getattr(pytest.importorskip(f"{package}.msg"), name)
    faces = harness.collect_messages(FaceArray, "faces")
    camera = harness.node.create_publisher(message_type, f"image/{suffix}", 30)
    harness.add_stages(single_node=True)
    harness.wait_until(camera.get_subscription_count)
    for index, data in enumerate(
        encode_packets(portrait_frames[:10])[3:]
    ):  # Starts between two key frames.
        header = harness.create_next_header()
        fields = {"header": header, "encoding": "libx264"}
        if transport == "foxglove":
            fields = {"timestamp": header.stamp, "frame_id": header.frame_id, "format": "h264"}
        camera.publish(message_type(data=array("B", data), **fields))
        if index == 0:
            wait_for_video_queue(harness, camera)
    harness.wait_until(lambda: faces and faces[-1].header == header)
    assert len(faces[-1].faces) == 2


@pytest.mark.parametrize(
    "b_frame_count, lost, expected", [(0, 3, [1, 2, 8, 9]), (2, None, range(1, 8))]
)
def test_video_frames_keep_their_headers_and_losses_need_no_sequence_numbers(
    harness, no_sequence_numbers, portrait_frames, b_frame_count, lost, expected
):
    av = pytest.importorskip("av")
    encoder = av.CodecContext.create("libx264", "w")
    encoder.width, encoder.height, encoder.pix_fmt = 64, 48, "yuv420p"
    encoder.gop_size, encoder.time_base = 8, Fraction(1, 30)
    encoder.options = {"x264-params": f"scenecut=0:b-adapt=0:bframes={b_frame_count}"}
    images = [image[::10, ::10].copy() for image in portrait_frames[:10]]
    frames = [av.VideoFrame.from_ndarray(image, "bgr24") for image in images]
    for index, frame in enumerate(frames):
        frame.pts = index
    packets = [packet for frame in [*frames, None] for packet in encoder.encode(frame)]
    faces = harness.collect_messages(FaceArray, "faces")
    camera = harness.node.create_publisher(CompressedImage, "image", 30)
    harness.add_stages(single_node=True)
    harness.wait_until(camera.get_subscription_count)
    for packet in packets:
        if packet.pts != lost:
            data = array("B", bytes(packet))
            camera.publish(
                CompressedImage(header=create_header(packet.pts), format="h264", data=data)
            )
        if packet.pts == 0:
            wait_for_video_queue(harness, camera)
        harness.spin_until_idle()
    assert [message.header.stamp.sec for message in faces] == [0, *expected]


def test_two_cameras_are_detected_without_sequence_numbers(
    harness, no_sequence_numbers, portrait_frames
):
    harness.add_stages(single_node=True)
    (first, faces), second = harness.connect_camera(), harness.connect_publisher(Image, "image")
    harness.wait_until(lambda: len(harness.nodes[0]._camera_input.subscription.publishers) == 2)
    views = [(first, portrait_frames[0]), (second, portrait_frames[0][:, ::-1] // 2 + 9)] * 3
    track_ids = [
        get_track_ids(harness.publish_and_wait(camera, faces, image)) for camera, image in views
    ]
    assert not track_ids[-1] & track_ids[-2] and not track_ids[-1] & track_ids[-3]
    harness.wait_for_status(
        "pipeline", lambda text, _: "Two cameras share" in text and "has 2 publishers" in text
    )
