"""`faces` converted to ROS4HRI and vision_msgs."""

import importlib.util
import math
from dataclasses import replace

import numpy as np
import pytest
from harness import create_header
from sensor_msgs.msg import Image
from std_msgs.msg import String

from face_svm_ros import Face, FaceSignals, Identity, InputError, msg
from face_svm_ros.messages.faces import faces_to_message
from face_svm_ros.messages.signals import signals_to_message
from face_svm_ros.ros.conversions.images import image_from_message, image_to_message
from face_svm_ros.ros.conversions.message_types import MESSAGE_TYPES
from face_svm_ros.ros.nodes.hri import HriNode
from face_svm_ros.ros.nodes.vision import VisionNode
from face_svm_ros.ros.runtime.managed_node import LATCHED_QOS
from face_svm_ros.vision.camera import PinholeCameraModel
from face_svm_ros.vision.transforms import rotate_vector

HAS_MESSAGE_PACKAGES = all(map(importlib.util.find_spec, ("hri_msgs", "tf2_msgs", "vision_msgs")))
requires_message_packages = pytest.mark.skipif(
    not HAS_MESSAGE_PACKAGES, reason="hri_msgs, tf2_msgs and vision_msgs have no wheels"
)

# Prefixes of the RIHS01 hashes of the definitions of hri_msgs 2.0.0 and vision_msgs 4.1.1.
UPSTREAM_HASHES = {
    "hri_msgs/msg/IdsList": "7e0812d1ac945c98",
    "hri_msgs/msg/IdsMatch": "1c649d4a87ca2d4f",
    "hri_msgs/msg/NormalizedRegionOfInterest2D": "2e50c93f1ca166ee",
    "hri_msgs/msg/FacialLandmarks": "f1d6b0ba159f4d6b",
    "vision_msgs/msg/Detection2DArray": "214274120007f4a6",
    "vision_msgs/msg/Detection3DArray": "793f5eab9595ac1c",
}

LANDMARKS = (300, 200), (340, 220), (315, 240), (295, 255), (325, 270)
KNOWN_FACE = Face((270, 160, 100, 140), 0.9, 0, 0, -26, 2**40 + 1, "Zoë", Identity.KNOWN, 0.8)
KNOWN_FACE = replace(KNOWN_FACE, person="p4", landmarks=LANDMARKS)
EDGE_FACE = Face((-30, 40, 60, 75), 0.7, 0, 0, 0, 2**40 + 2)


def create_face_array(faces, stamp=5):
    return faces_to_message(
        faces, create_header(stamp), PinholeCameraModel.from_field_of_view(640, 480), MESSAGE_TYPES
    )


@pytest.mark.skipif(HAS_MESSAGE_PACKAGES, reason="the message packages are installed")
@pytest.mark.parametrize(
    ("node_class", "package"), [(HriNode, "hri_msgs"), (VisionNode, "vision_msgs")]
)
def test_missing_message_package_is_named_in_the_error(harness, node_class, package):
    with pytest.raises(InputError, match=f"{package} is missing"):
        harness.add_node(node_class)


@requires_message_packages
@pytest.mark.parametrize("name", UPSTREAM_HASHES)
@pytest.mark.smoke
def test_message_types_match_upstream_hashes(harness, name):
    topic = harness.node.create_publisher(MESSAGE_TYPES[name], "probe", 1).topic_name
    (info,) = harness.wait_until(lambda: harness.node.get_publishers_info_by_topic(topic))
    assert bytes(info.topic_type_hash.value).hex().startswith(UPSTREAM_HASHES[name])


@requires_message_packages
@pytest.mark.smoke
def test_hri_topics_and_frames_exist_only_while_the_face_is_tracked(harness):
    hri = harness.add_node(HriNode, id_prefix="eye")
    tracked = harness.collect_messages(
        MESSAGE_TYPES["hri_msgs/msg/IdsList"], "/humans/faces/tracked"
    )
    matches = harness.collect_messages(
        MESSAGE_TYPES["hri_msgs/msg/IdsMatch"], "/humans/candidate_matches"
    )
    frames = harness.collect_messages(MESSAGE_TYPES["tf2_msgs/msg/TFMessage"], "/tf")
    roi_type = MESSAGE_TYPES["hri_msgs/msg/NormalizedRegionOfInterest2D"]
    rois = harness.collect_messages(roi_type, "/humans/faces/eye2/roi")
    landmark_messages = harness.collect_messages(
        MESSAGE_TYPES["hri_msgs/msg/FacialLandmarks"], "/humans/faces/eye1/landmarks"
    )
    faces, array = (
        harness.connect_publisher(msg.FaceArray, "faces"),
        create_face_array([KNOWN_FACE, EDGE_FACE]),
    )
    harness.wait_until(
        lambda: faces.publish(array) or (rois and landmark_messages and frames and matches)
    )

    assert tracked[-1].ids == ["eye1", "eye2"]
    roi = rois[-1]
    assert (roi.xmin, roi.xmax, roi.ymin, roi.c) == pytest.approx((0, 30 / 640, 40 / 480, 0.7))
    assert roi.header == array.header
    points = {
        index: (point.x * 640, point.y * 480)
        for index, point in enumerate(landmark_messages[-1].landmarks)
        if point.c
    }
    assert (
        np.allclose([points.pop(index) for index in (68, 69, 30, 48, 54)], LANDMARKS) and not points
    )
    parents = {item.child_frame_id: item.header.frame_id for item in frames[-1].transforms}
    assert parents["face_eye1"] == "camera" and parents["gaze_eye1"] == "face_eye1"
    match = matches[0]
    assert (match.id1, match.id1_type, match.id2, match.id2_type) == ("eye1", 2, "p4", 1)
    assert match.confidence == pytest.approx(0.8)

    faces.publish(create_face_array([EDGE_FACE]))
    harness.wait_until(lambda: tracked[-1].ids == ["eye2"] and matches[-1].confidence == 0)
    faces.publish(create_face_array([replace(EDGE_FACE, person="s1", identity=Identity.STRANGER)]))
    harness.spin_until_idle()
    assert {item.id2 for item in matches} == {"p4"}, "strangers must get no match"
    assert not [item for item in hri.publishers if "eye1" in item.topic_name]
    harness.wait_until(lambda: tracked[-1].ids == [])  # After the timeout on `faces`.


@requires_message_packages
@pytest.mark.smoke
def test_hri_publishes_all_landmarks_and_the_gaze_frame(harness):
    signals_publisher = harness.node.create_publisher(msg.FaceSignalsArray, "face_signals", 1)
    hri = harness.add_node(HriNode)
    faces = harness.connect_publisher(msg.FaceArray, "faces")
    frames = harness.collect_messages(MESSAGE_TYPES["tf2_msgs/msg/TFMessage"], "/tf")
    landmark_messages = harness.collect_messages(
        MESSAGE_TYPES["hri_msgs/msg/FacialLandmarks"], "/humans/faces/f1/landmarks"
    )
    hri.on_tick()
    # A turned head on the optical axis, with eyes that look 30 degrees to image right.
    array = create_face_array(
        [replace(KNOWN_FACE, box=(270, 170, 100, 140), yaw_deg=-20, pitch_deg=10)]
    )
    signals = FaceSignals(
        tuple((200.0 + index, 100.0 + 2 * index) for index in range(70)), 30.0, 0.0
    )
    message = signals_to_message([KNOWN_FACE.track], [signals], array.header, MESSAGE_TYPES)
    signals_publisher.publish(message)
    harness.spin_until_idle()
    harness.wait_until(lambda: faces.publish(array) or (frames and landmark_messages))

    points = [
        (point.x * 640, point.y * 480) for point in landmark_messages[-1].landmarks if point.c
    ]
    assert np.allclose(points, signals.landmarks)
    direction = 0, 0, 1
    for item in reversed(frames[-1].transforms):  # The gaze frame, and then its parent.
        rotation = item.transform.rotation
        direction = rotate_vector((rotation.x, rotation.y, rotation.z, rotation.w), direction)
    assert direction == pytest.approx((0.5, 0, -math.sqrt(0.75)), abs=0.02)


@requires_message_packages
@pytest.mark.smoke
def test_hri_crops_are_computed_only_for_subscribers(harness):
    hri = harness.add_node(HriNode)
    faces = harness.connect_publisher(msg.FaceArray, "faces")
    camera = harness.node.create_publisher(Image, "image", 1)
    faces.publish(create_face_array([KNOWN_FACE]))
    harness.spin_until_idle()
    hri.on_tick()
    assert not camera.get_subscription_count()

    image = np.full((480, 640), 100, np.uint8)
    for x, y in LANDMARKS[:2]:
        image[y - 3 : y + 3, x - 3 : x + 3] = 255
    cropped, aligned = (
        harness.collect_messages(Image, f"/humans/faces/f1/{topic}")
        for topic in ("cropped", "aligned")
    )

    def publish_frame():
        camera.publish(image_to_message(image, create_header(5)))
        faces.publish(create_face_array([KNOWN_FACE]))
        return cropped and aligned

    harness.wait_until(publish_frame)
    for crops, eye_height_difference in (cropped, 20 * 128 / 140), (aligned, 0):
        square = image_from_message(crops[-1])[..., 0]
        assert square.shape == (128, 128) and not square[:, :17].any() and square[:, 20].all()
        rows, columns = np.nonzero(square > 200)
        right = columns > columns.mean()
        assert rows[right].mean() - rows[~right].mean() == pytest.approx(
            eye_height_difference, abs=1
        )


@requires_message_packages
@pytest.mark.smoke
def test_hri_name_is_latched_for_the_duration_of_the_visit(harness):
    harness.add_node(HriNode)
    present, topic = (
        harness.connect_publisher(msg.Present, "present", LATCHED_QOS),
        "/humans/persons/p4/name",
    )
    people = [msg.Visitor(person="p4", name="Zoë"), msg.Visitor(person="s1")]
    present.publish(msg.Present(people=people))
    harness.wait_until(lambda: harness.node.count_publishers(topic))
    names = harness.collect_messages(String, topic, LATCHED_QOS)
    assert harness.wait_until(lambda: names) == [String(data="Zoë")]
    assert not harness.node.count_publishers("/humans/persons/s1/name")
    present.publish(msg.Present())
    harness.wait_until(lambda: not harness.node.count_publishers(topic))


@requires_message_packages
@pytest.mark.smoke
def test_hri_launch_file_publishes_tracked_faces(harness, portrait_frames):
    harness.start_launch_file("hri", viewer="false", tf="false")
    tracked = harness.collect_messages(
        MESSAGE_TYPES["hri_msgs/msg/IdsList"], "/humans/faces/tracked"
    )
    camera, faces = harness.connect_camera()
    harness.wait_until(
        lambda: (
            harness.publish_and_wait(camera, faces, portrait_frames[0])
            and tracked
            and len(tracked[-1].ids) == 2
        )
    )


@requires_message_packages
@pytest.mark.smoke
def test_vision_msgs_boxes_are_given_by_center_and_size(harness):
    harness.add_node(VisionNode)
    arrays_2d = harness.collect_messages(
        MESSAGE_TYPES["vision_msgs/msg/Detection2DArray"], "detections_2d"
    )
    arrays_3d = harness.collect_messages(
        MESSAGE_TYPES["vision_msgs/msg/Detection3DArray"], "detections_3d"
    )
    faces, array = (
        harness.connect_publisher(msg.FaceArray, "faces"),
        create_face_array([KNOWN_FACE, EDGE_FACE]),
    )
    harness.wait_until(lambda: faces.publish(array) or (arrays_2d and arrays_3d))
    known, unnamed = arrays_2d[-1].detections
    center = known.bbox.center.position
    assert (center.x, center.y, known.bbox.size_x, known.bbox.size_y) == (320, 230, 100, 140)
    assert (known.id, known.header) == (str(KNOWN_FACE.track), array.header)
    assert [(result.hypothesis.class_id, result.hypothesis.score) for result in known.results] == [
        ("face", 0.9),
        ("p4", 0.8),
    ]
    assert len(unnamed.results) == 1
    head, eyes = arrays_3d[-1].detections[0], array.faces[0]
    assert head.results[0].pose.pose == eyes.pose
    assert head.results[0].pose.covariance[14] == pytest.approx(eyes.distance_stddev**2, rel=0.05)
    assert head.bbox.center.position.z - eyes.pose.position.z == pytest.approx(0.08, abs=0.005)
