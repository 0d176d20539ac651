"""An executor that uses less CPU than rclpy's, which rebuild their wait set twice per message."""

import queue
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.executors import SingleThreadedExecutor
from rclpy.guard_condition import GuardCondition
from rclpy.impl.implementation_singleton import rclpy_implementation

_RETRY_DELAY_S = 0.001


class GatedCallbackGroup(ReentrantCallbackGroup):
    """While the gate is closed, its subscriptions' messages stay in the middleware at no CPU cost.

    The callback of such a subscription takes a message and its message info.
    """

    is_open = True
    # Runs when a message is ready, and may close the gate.
    before_take: Callable[[], None] | None = None

    def can_execute(self, entity: Any) -> bool:
        return self.is_open


class WaitSetExecutor(SingleThreadedExecutor):
    """Runs every callback on the calling thread, which waits only on the gated subscriptions.

    A waiter thread waits on all other entities, and passes their callbacks over one at a time.
    """

    def __init__(self, max_subscriptions: int = 16) -> None:
        super().__init__()
        self._gated_wait_set = rclpy_implementation.WaitSet(
            max_subscriptions, 1, 0, 0, 0, 0, self.context.handle
        )
        self._handover_queue: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._handover_guard = GuardCondition(None, None, self.context)
        self._handover_done = threading.Semaphore(0)
        self._is_stopped = False

    def can_execute(self, entity: Any) -> bool:
        is_gated = isinstance(entity.callback_group, GatedCallbackGroup)
        return not is_gated and super().can_execute(entity)

    def spin_while(self, predicate: Callable[[], bool]) -> None:
        """`predicate` is evaluated after every wake-up."""
        with self.run_waiter_thread():
            while predicate() and not self._is_stopped:
                self.run_ready_callbacks()

    @contextmanager
    def run_waiter_thread(self) -> Iterator[None]:
        """Enter this once, around all calls of `run_ready_callbacks`."""
        with ExitStack() as stack:
            stack.callback(self._cancel_pending_tasks)
            pool = stack.enter_context(ThreadPoolExecutor(1, "services"))
            waiter = pool.submit(self._wait_for_ungated_entities)
            waiter.add_done_callback(self._on_waiter_exit)
            try:
                yield
            finally:
                self._is_stopped = True
                self._handover_done.release()
                self.create_task(lambda: None)  # Wakes the waiter thread.
        waiter.result()

    def run_ready_callbacks(self, timeout_ns: int = -1) -> int:
        """Wait once, without limit by default, and return the number of callbacks that ran."""
        callback_count = self._take_gated_messages(timeout_ns)
        if not self._handover_queue.empty():
            task = self._handover_queue.get()
            task()
            task.result()  # Raises the callback's exception, if any.
            self._handover_done.release()
            callback_count += 1
        return callback_count

    def _cancel_pending_tasks(self) -> None:
        """Each task wraps a coroutine, which warns if it is neither run nor closed."""
        while not self._handover_queue.empty():
            self._handover_queue.get().cancel()

    def _on_waiter_exit(self, _: object) -> None:
        self._is_stopped = True
        self._handover_guard.trigger()

    def _wait_for_ungated_entities(self) -> None:
        while not self._is_stopped:
            self._handover_queue.put(self.wait_for_ready_callbacks()[0])
            self._handover_guard.trigger()
            self._handover_done.acquire()

    def _take_gated_messages(self, timeout_ns: int) -> int:
        wait_set, message_count = self._gated_wait_set, 0
        subscriptions = [
            subscription
            for node in self.get_nodes()
            for subscription in node.subscriptions
            if _has_open_gate(subscription)
        ]
        with ExitStack() as handles:  # A callback may destroy any of the subscriptions.
            wait_set.clear_entities()
            wait_set.add_guard_condition(self._handover_guard.handle)
            for subscription in subscriptions:
                handles.enter_context(subscription.handle)
                wait_set.add_subscription(subscription.handle)
            wait_set.wait(timeout_ns)
            for index, subscription in enumerate(subscriptions):
                if wait_set.is_ready("subscription", index):
                    message_count += _handle_ready_subscription(subscription)
        return message_count


def take_message(subscription: Any) -> bool:
    """Run a gated subscription's callback on its next message. Return whether there was one."""
    taken = subscription.handle.take_message(subscription.msg_type, subscription.raw)
    if taken:
        subscription.callback(*taken)
    return bool(taken)


def _handle_ready_subscription(subscription: Any) -> bool:
    """Return whether a callback ran."""
    group = subscription.callback_group
    if not group.is_open:
        return False
    if group.before_take:
        group.before_take()
    if not group.is_open or take_message(subscription):
        return True
    # Fast DDS reports a message as ready while it awaits an earlier one.
    time.sleep(_RETRY_DELAY_S)
    return False


def _has_open_gate(subscription: Any) -> bool:
    group = subscription.callback_group
    return isinstance(group, GatedCallbackGroup) and group.is_open
