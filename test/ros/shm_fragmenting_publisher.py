"""Kills the subscriber of `image`, publishes more on it, then publishes larger messages on `later`.

The messages that the dead subscriber never takes fragment Fast DDS's default segment into free
blocks of 38 and 47 KB. Usage: shm_fragmenting_publisher.py SUBSCRIBER_PID --ros-args ...
"""

import os
import signal
import sys
import time

import numpy as np
import rclpy
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from face_svm_ros.ros.conversions.images import image_to_message
from face_svm_ros.ros.main import open_ros_session
from face_svm_ros.ros.runtime.shm_ports import reserve_stale_shm_ports


def create_image_message(byte_count):
    return image_to_message(np.zeros((1, byte_count), np.uint8), Header())


with open_ros_session(sys.argv[2:]) as stop_event:
    with reserve_stale_shm_ports():
        node = rclpy.create_node("sender")
    image_publisher, later_publisher = (
        node.create_publisher(Image, topic, 1) for topic in ("image", "later")
    )
    while not (
        image_publisher.get_subscription_count() and later_publisher.get_subscription_count()
    ):
        if stop_event.wait(0.1):
            sys.exit()
    os.kill(int(sys.argv[1]), signal.SIGKILL)
    time.sleep(0.2)
    for _ in range(13):
        image_publisher.publish(create_image_message(38_000))
    while not stop_event.wait(0.1):
        later_publisher.publish(create_image_message(60_000))
    node.destroy_node()
