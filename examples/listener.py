"""Turns to whoever speaks, and publishes their nod as "yes" and their shake as "no" on `heard`."""

import signal
import sys

import rclpy.node
from rclpy.parameter import Parameter
from rclpy.parameter_client import AsyncParameterClient
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import String

from face_svm_ros.msg import Attention, FaceSignals, FaceSignalsArray

ANSWERS = {FaceSignals.GESTURE_NOD: "yes", FaceSignals.GESTURE_SHAKE: "no"}


class Listener(rclpy.node.Node):
    def __init__(self, **options) -> None:
        super().__init__("listener", **options)
        self.target_id, self.gestures = 0, {}
        self.head_parameters = AsyncParameterClient(self, "head")
        self.answer_publisher = self.create_publisher(String, "heard", 10)
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self.create_subscription(Attention, "attention", self.on_attention, latched)
        self.create_subscription(FaceSignalsArray, "face_signals", self.on_signals, 10)
        self.create_timer(0.5, self.configure_head)  # Repeats, since the head node may restart.

    def configure_head(self) -> None:
        if self.head_parameters.services_are_ready():
            self.head_parameters.set_parameters([Parameter("follow", value="speaking")])

    def on_attention(self, attention: Attention) -> None:
        self.target_id = attention.track_id

    def on_signals(self, array: FaceSignalsArray) -> None:
        previous = self.gestures.get(self.target_id)
        self.gestures = {face.track_id: face.gesture for face in array.faces}
        gesture = self.gestures.get(self.target_id)
        if gesture != previous and gesture in ANSWERS:  # A gesture lasts for many messages.
            self.answer_publisher.publish(String(data=ANSWERS[gesture]))


if __name__ == "__main__":
    for signal_number in signal.SIGINT, signal.SIGTERM:  # rclpy's handler can leave spin blocked.
        signal.signal(signal_number, lambda *_: sys.exit())
    rclpy.init(signal_handler_options=rclpy.SignalHandlerOptions.NO)
    rclpy.spin(Listener())
