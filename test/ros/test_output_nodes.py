"""The nodes that turn `faces` into annotated images, markers, tf frames and head commands."""

import math
from dataclasses import replace

import numpy as np
import pytest
from geometry_msgs.msg import PointStamped, PoseArray
from harness import HAS_TF, create_header
from rclpy.parameter import Parameter
from sensor_msgs.msg import Image, JointState
from trajectory_msgs.msg import JointTrajectory
from visualization_msgs.msg import Marker, MarkerArray

from face_svm_ros import Face
from face_svm_ros.messages.faces import faces_to_message
from face_svm_ros.msg import FaceArray
from face_svm_ros.results import Identity
from face_svm_ros.ros.conversions.images import image_from_message, image_to_message
from face_svm_ros.ros.conversions.message_types import MESSAGE_TYPES
from face_svm_ros.ros.nodes.head import PanTiltNode
from face_svm_ros.ros.nodes.tf import TfNode
from face_svm_ros.ros.nodes.viewer import ViewerNode
from face_svm_ros.vision.camera import PinholeCameraModel

NEAR_FACE = Face((400, 300, 120, 150), 0.9, 0, 0, 0, track=2**40 + 1)  # At the lower right.
FAR_FACE = Face(
    (60, 40, 60, 75), 0.9, 0, 0, 0, track=2**40 + 2, name="Zoë", identity=Identity.KNOWN
)
FAR_FACE = replace(FAR_FACE, person="p4")


def create_two_faces(header):
    return faces_to_message(
        [NEAR_FACE, FAR_FACE],
        header,
        PinholeCameraModel.from_field_of_view(640, 480),
        MESSAGE_TYPES,
    )


def test_viewer_subscribes_only_while_it_has_subscribers(harness):
    viewer = harness.add_node(ViewerNode)
    faces = harness.node.create_publisher(FaceArray, "faces", 10)
    camera = harness.node.create_publisher(Image, "image", 10)
    viewer.on_tick()
    assert not camera.get_subscription_count() and not faces.get_subscription_count()

    annotated_images = []
    subscription = harness.node.create_subscription(
        Image, "annotated_image", annotated_images.append, 10
    )
    harness.wait_until(lambda: camera.get_subscription_count() and faces.get_subscription_count())
    for stamp, order in ((1, 1), (2, -1)):  # Either may arrive first.
        image = image_to_message(np.zeros((480, 640), np.uint8), create_header(stamp))
        for publisher, message in ((camera, image), (faces, create_two_faces(image.header)))[
            ::order
        ]:
            publisher.publish(message)
            harness.spin_until_idle()
        assert annotated_images[-1].header == image.header
        drawn = image_from_message(annotated_images[-1]).any(axis=2)
        assert drawn[300, 400:520].all() and not drawn[200:260].any()
    harness.node.destroy_subscription(subscription)
    harness.wait_until(lambda: not camera.get_subscription_count())


@pytest.mark.smoke
def test_viewer_publishes_poses_and_markers(harness):
    harness.add_node(ViewerNode)
    poses = harness.collect_messages(PoseArray, "face_poses")
    markers = harness.collect_messages(MarkerArray, "face_markers")
    array = create_two_faces(create_header(5))
    harness.connect_publisher(FaceArray, "faces").publish(array)
    harness.wait_until(lambda: poses and markers)
    assert poses == [PoseArray(header=array.header, poses=[face.pose for face in array.faces])]
    delete_all, *face_markers = markers[0].markers
    assert delete_all.action == Marker.DELETEALL
    assert [marker.text for marker in face_markers if marker.type == Marker.TEXT_VIEW_FACING] == [
        "#1",
        "Zoë",
    ]
    assert [marker.pose for marker in face_markers if marker.type == Marker.ARROW] == poses[0].poses
    # RViz rejects an array in which two markers share these.
    assert len({(marker.ns, marker.id) for marker in markers[0].markers}) == 5


@pytest.mark.skipif(not HAS_TF, reason="tf2_msgs has no wheel; .ci/jazzy generates it")
@pytest.mark.parametrize("topic", ["/tf", "tf"])
@pytest.mark.smoke
def test_each_face_is_a_child_of_the_camera_frame(harness, topic):
    harness.add_node(TfNode, remap=[f"/tf:={topic}"])
    tf_messages = harness.collect_messages(MESSAGE_TYPES["tf2_msgs/msg/TFMessage"], topic)
    faces, array = (
        harness.connect_publisher(FaceArray, "faces"),
        create_two_faces(create_header(5, "left_optical")),
    )
    faces.publish(create_two_faces(create_header(4, "")))
    faces.publish(array)
    (message,) = harness.wait_until(lambda: tf_messages)
    frames = {frame.child_frame_id: frame for frame in message.transforms}
    for name, face in zip(("face_1", "face_p4"), array.faces, strict=True):
        frame = frames[f"{harness.namespace[1:]}/{name}"]
        assert frame.header == array.header
        assert frame.transform.translation.z == face.pose.position.z
        assert frame.transform.rotation == face.pose.orientation
    harness.wait_for_status("tf", lambda text, _: "no frame_id" in text)


def test_head_requires_joint_states_and_switches_targets(harness):
    head = harness.add_node(PanTiltNode, pan_joint="yaw", tilt_joint="pitch", max_age=10.0)
    targets = harness.collect_messages(PointStamped, "look_at")
    commands = harness.collect_messages(JointTrajectory, "joint_trajectory")
    faces, joints = (
        harness.connect_publisher(FaceArray, "faces"),
        harness.connect_publisher(JointState, "joint_states"),
    )

    def publish_frame(positions=(9.0, 0.0, 0.0)):
        now = create_header(harness.node.get_clock().now().nanoseconds / 1e9)
        for header in create_header(now.stamp.sec - 1), now:
            joints.publish(
                JointState(header=header, name=["wheel", "pitch", "yaw"], position=positions)
            )
            harness.spin_until_idle()
        faces.publish(array := create_two_faces(now))
        harness.spin_until_idle()
        return array

    for positions in ((), (0.0, math.nan, math.nan)):
        array = publish_frame(positions)
    assert targets[-1] == PointStamped(header=array.header, point=array.faces[0].pose.position)
    assert not commands
    harness.wait_for_status("head", lambda text, _: "no joint states for yaw and pitch" in text)

    publish_frame()
    (command,) = commands
    start, goal = command.points
    # joint_trajectory_controller requires this of a trajectory that starts immediately.
    assert (
        command.joint_names == ["yaw", "pitch"] and command.header.stamp == create_header(0).stamp
    )
    assert start.time_from_start.nanosec == 0 < goal.time_from_start.nanosec
    assert goal.positions[0] < 0 < goal.positions[1]

    head.set_parameters([Parameter("follow", value="person"), Parameter("person", value="Zoë")])
    publish_frame()
    pan, tilt = commands[-1].points[-1].positions
    assert tilt < 0 < pan


@pytest.mark.parametrize("node_class, name", [(PanTiltNode, "head"), (ViewerNode, "viewer")])
def test_faces_with_nan_are_rejected(harness, node_class, name):
    harness.add_node(node_class)
    harness.collect_messages(PoseArray, "face_poses")
    array = create_two_faces(create_header(1))
    array.faces[0].pose.position.x = math.nan
    harness.connect_publisher(FaceArray, "faces").publish(array)
    harness.wait_for_status(name, lambda text, values: "NaN" in text and values["refused"] == "1")
