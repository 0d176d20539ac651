"""A baseline in a minimal rclpy node: `graph_baseline_node.py DATA NAME [--ros-args ...]`."""

import contextlib
import math
import sys
from pathlib import Path

import rclpy
from baselines import create_detector
from cv_bridge import CvBridge
from rclpy.executors import ExternalShutdownException
from sensor_msgs.msg import Image

from face_svm_ros.msg import Face, FaceArray
from face_svm_ros.ros.main import configure_allocator


def main() -> None:
    configure_allocator()  # This package's nodes do the same.
    rclpy.init()
    node, bridge = rclpy.create_node("baseline"), CvBridge()
    detector = create_detector(sys.argv[2], Path(sys.argv[1]))
    publisher = node.create_publisher(FaceArray, "faces", 10)

    def on_image(image: Image) -> None:
        message = FaceArray(header=image.header)
        for detection in detector(bridge.imgmsg_to_cv2(image), image.header.stamp.sec):
            face = Face(score=detection.score)
            face.x, face.y, face.width, face.height = detection.box
            angles = detection.yaw_deg, detection.pitch_deg, detection.roll_deg
            face.yaw, face.pitch, face.roll = map(math.radians, angles)
            message.faces.append(face)
        publisher.publish(message)

    node.create_subscription(Image, "image", on_image, 1)
    with contextlib.suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(node)


if __name__ == "__main__":
    main()
