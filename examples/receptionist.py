"""Greets people, confirms near misses and enrolls strangers, on the topics `say` and `heard`."""

import signal
import sys

import rclpy.action
import rclpy.node
from std_msgs.msg import String

from face_svm_ros.action import Enroll
from face_svm_ros.msg import Event


class Receptionist(rclpy.node.Node):
    def __init__(self, **options) -> None:
        super().__init__("receptionist", **options)
        self.pending_arrival: Event | None = None
        self.speech_publisher = self.create_publisher(String, "say", 10)
        self.enroll_client = rclpy.action.ActionClient(self, Enroll, "enroll")
        self.create_subscription(Event, "events", self.on_event, 100)
        self.create_subscription(String, "heard", self.on_answer, 10)
        self.create_timer(0.2, lambda: None)  # Python handles a signal only when spin wakes.

    def on_event(self, event: Event) -> None:
        if event.kind != Event.LEFT and event.name:
            self.speech_publisher.publish(String(data=f"Hello, {event.name}!"))
        elif event.kind == Event.ARRIVED:
            self.pending_arrival = event
            question = f"Are you {event.candidate}?" if event.candidate else "What is your name?"
            self.speech_publisher.publish(String(data=question))

    def on_answer(self, answer: String) -> None:
        event, self.pending_arrival = self.pending_arrival, None
        if event and event.candidate and not answer.data.strip().lower().startswith("yes"):
            self.on_event(Event(kind=Event.ARRIVED, person=event.person))  # Ask for the name.
        elif event:  # On success, a NAMED event triggers the greeting.
            goal = Enroll.Goal(name=event.candidate or answer.data, person=event.person, samples=5)
            self.enroll_client.send_goal_async(goal).add_done_callback(self.on_goal_response)

    async def on_goal_response(self, goal_future) -> None:
        if not (result := (await goal_future.result().get_result_async()).result).success:
            self.speech_publisher.publish(String(data=f"Sorry: {result.message}."))


if __name__ == "__main__":
    for signal_number in signal.SIGINT, signal.SIGTERM:  # rclpy's handler can leave spin blocked.
        signal.signal(signal_number, lambda *_: sys.exit())
    rclpy.init(signal_handler_options=rclpy.SignalHandlerOptions.NO)
    rclpy.spin(Receptionist())
