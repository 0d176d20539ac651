"""Prints the CPU time of a lifecycle node that only relays messages, on each executor."""

import multiprocessing
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.experimental import EventsExecutor
from rclpy.lifecycle import LifecycleNode
from rclpy.task import Future
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from face_svm_ros.ros.conversions.images import image_to_message
from face_svm_ros.ros.runtime.executor import GatedCallbackGroup, WaitSetExecutor
from face_svm_ros.ros.runtime.middleware import use_private_network

RATE_HZ, MESSAGE_COUNT, WARM_UP_COUNT = 30, 200, 10
EXECUTORS: dict[str, Callable[[], Any]] = {
    "WaitSetExecutor": WaitSetExecutor,
    "EventsExecutor": EventsExecutor,
    "SingleThreadedExecutor": SingleThreadedExecutor,
}


def relay_messages(name: str, results: Any) -> None:
    rclpy.init(signal_handler_options=rclpy.SignalHandlerOptions.NO)
    node, executor, cpu_times_s = LifecycleNode(name), EXECUTORS[name](), []
    publisher = node.create_publisher(Image, f"{name}/output", 10)

    def on_message(message: Image, _: Any = None) -> None:
        publisher.publish(message)
        cpu_times_s.append(time.process_time())
        if len(cpu_times_s) == WARM_UP_COUNT + MESSAGE_COUNT + 1:
            cpu_ms = 1000 * (cpu_times_s[-1] - cpu_times_s[WARM_UP_COUNT]) / MESSAGE_COUNT
            results.put(f"| {name} | {cpu_ms:.2f} |")

    node.create_subscription(Image, "input", on_message, 10, callback_group=GatedCallbackGroup())
    executor.add_node(node)
    if isinstance(executor, WaitSetExecutor):
        executor.spin_while(lambda: rclpy.ok())
    else:
        executor.spin_until_future_complete(Future(), 60.0)


def main() -> None:
    """The relays run at the same time, so that they see the same load."""
    use_private_network()
    context = multiprocessing.get_context("spawn")
    results = context.Queue()
    for name in EXECUTORS:
        context.Process(target=relay_messages, args=(name, results), daemon=True).start()
    rclpy.init(signal_handler_options=rclpy.SignalHandlerOptions.NO)
    node = rclpy.create_node("source")
    publisher = node.create_publisher(Image, "input", 10)
    message = image_to_message(np.zeros((150, 200), np.uint8), Header())
    for _ in range(3 * MESSAGE_COUNT):
        if results.qsize() == len(EXECUTORS):
            break
        publisher.publish(message)
        time.sleep(1 / RATE_HZ)
    print("| Executor | CPU ms per 30 KB message |")
    print(*sorted(results.get() for _ in range(results.qsize())), sep="\n")


if __name__ == "__main__":
    main()
