"""A subscription to an external topic that matches the QoS of its publishers."""

from collections.abc import Callable, Sequence
from typing import Any

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription
from sensor_msgs.msg import CameraInfo

from face_svm_ros.ros.conversions.message_types import get_type_name
from face_svm_ros.ros.runtime.executor import GatedCallbackGroup
from face_svm_ros.ros.runtime.managed_node import ManagedNode


def is_remapped(node: ManagedNode, topic: str) -> bool:
    return node.resolve_topic_name(topic) != node.resolve_topic_name(topic, only_expand=True)


class QosMatchingSubscription:
    """Subscribes to the first of `candidates` (a topic and its type) that has a publisher.

    It is reliable if all publishers are, because a best-effort subscriber loses large messages. No
    QoS event reports a publisher that starts late or restarts, so call `poll` periodically.
    """

    def __init__(
        self,
        node: ManagedNode,
        candidates: Sequence[tuple[str, type]],
        callback: Callable[[Any, dict[str, Any]], None],
        depth: int = 1,
        latched: bool = False,  # Use transient-local durability if all publishers offer it.
        raw: bool = False,
    ) -> None:
        self.gate = GatedCallbackGroup()
        self.topic = candidates[0][0]
        self.publishers: frozenset[bytes] = frozenset()
        self.is_reliable = True
        self._node, self._candidates, self._callback = node, candidates, callback
        self._depth, self._latched, self._raw = depth, latched, raw
        self._subscription: Subscription | None = None
        self._configuration: tuple[Any, ...] = ()

    @property
    def is_paused(self) -> bool:
        return not self.gate.is_open

    def set_paused(self, is_paused: bool) -> None:
        """While paused, messages stay in the middleware's queue."""
        self.gate.is_open = not is_paused

    def set_depth(self, depth: int) -> None:
        """Change the queue depth. This takes effect at the next `poll`."""
        self._depth = depth

    def poll(self, enabled: bool = True) -> None:
        """Resubscribe if the publishers' QoS has changed. Unsubscribe if not `enabled`."""
        if not enabled:
            self.close()
            self.publishers = frozenset()
            return
        (self.topic, message_type), endpoints = self._find_published_candidate()
        self.publishers = frozenset(bytes(endpoint.endpoint_gid) for endpoint in endpoints)
        profiles = [endpoint.qos_profile for endpoint in endpoints]
        self.is_reliable = all(qos.reliability != ReliabilityPolicy.BEST_EFFORT for qos in profiles)
        durabilities = {qos.durability for qos in profiles}
        is_latched = self._latched and durabilities == {DurabilityPolicy.TRANSIENT_LOCAL}
        configuration = self.topic, message_type, self.is_reliable, is_latched, self._depth
        if configuration == self._configuration:
            return
        self.close()
        qos = QoSProfile(depth=self._depth)
        if not self.is_reliable:
            qos.reliability = ReliabilityPolicy.BEST_EFFORT
        if is_latched:
            qos.durability = DurabilityPolicy.TRANSIENT_LOCAL
        self._subscription = self._node.create_guarded_subscription(
            message_type, self.topic, self._callback, qos, self.gate, self._raw
        )
        self._configuration = configuration

    def close(self) -> None:
        if self._subscription:
            self._node.destroy_subscription(self._subscription)
        self._subscription, self._configuration = None, ()

    def _find_published_candidate(self) -> tuple[tuple[str, type], list[Any]]:
        for topic, message_type in self._candidates:
            resolved_topic = self._node.resolve_topic_name(topic)
            endpoints = [
                endpoint
                for endpoint in self._node.get_publishers_info_by_topic(resolved_topic)
                if endpoint.topic_type == get_type_name(message_type)
            ]
            if endpoints:
                return (topic, message_type), endpoints
        # Subscribe anyway: a discovery server only reports publishers of subscribed topics.
        return self._candidates[0], []


class CameraInfoSubscription(QosMatchingSubscription):
    """Takes one message per `poll`: drivers publish it with every image, but it rarely changes."""

    def __init__(
        self,
        node: ManagedNode,
        topics: Sequence[str],
        on_message: Callable[[CameraInfo], None] = lambda _: None,
    ) -> None:
        candidates = [(topic, CameraInfo) for topic in topics]
        super().__init__(node, candidates, self._store_message, latched=True)
        self.message: CameraInfo | None = None  # The latest.
        self._on_message = on_message

    def poll(self, enabled: bool = True) -> None:
        super().poll(enabled)
        self.set_paused(False)

    def _store_message(self, message: CameraInfo, _: Any) -> None:
        self.set_paused(True)
        self.message = message
        self._on_message(message)
