"""The presence node: several cameras' `visitor_embeddings` to one `events` and `present`."""

import time
from contextlib import ExitStack
from functools import partial
from typing import Any

from rclpy.exceptions import NameValidationException
from std_msgs.msg import Header

from face_svm_ros import msg
from face_svm_ros.errors import InputError
from face_svm_ros.presence.merger import VisitorMerger
from face_svm_ros.results import Event
from face_svm_ros.ros.conversions.visits import VisitPublisher, visitor_embeddings_from_message
from face_svm_ros.ros.runtime.managed_node import OUTPUT_QUEUE_DEPTH, ManagedNode
from face_svm_ros.ros.runtime.settings import PresenceSettings

_CAMERA_TIMEOUT_S = 5.0  # A running recognition node publishes on every tick.


class PresenceNode(ManagedNode[PresenceSettings]):
    def __init__(self, **options: Any) -> None:
        super().__init__("presence", **options)

    def configure_node(self, cleanup_stack: ExitStack) -> None:
        namespaces = self.settings.cameras.replace(",", " ").split()
        if not namespaces:
            raise InputError("cameras is empty; give each camera's namespace, as in left,right")
        try:
            self._topics = {self._resolve_camera_topic(namespace) for namespace in namespaces}
        except (NameValidationException, RuntimeError) as error:
            raise InputError(f"cameras has an invalid namespace: {error}") from error
        if self.resolve_topic_name("visitor_embeddings") in self._topics:
            raise InputError(
                f"cameras has this node's own namespace, {self.get_namespace()}, so both would "
                "publish `events`; give each camera another one"
            )
        self._visit_publisher = VisitPublisher(self)

    def activate_node(self, cleanup_stack: ExitStack) -> None:
        self._merger, self._header = VisitorMerger(), Header()
        self._receive_times = dict.fromkeys(self._topics, time.monotonic())
        self._models: dict[str, str] = {}  # The fingerprint of each topic that has not timed out.
        self._publish_visits([])
        cleanup_stack.callback(self._remove_all_cameras)
        for topic in self._topics:
            callback = partial(self._on_visitors, topic)
            self.create_managed_subscription(
                msg.VisitorEmbeddings, topic, callback, OUTPUT_QUEUE_DEPTH
            )

    def on_tick(self) -> None:
        for topic, receive_time in self._receive_times.items():
            if time.monotonic() - receive_time > _CAMERA_TIMEOUT_S:
                self.diagnostics.add_warning(topic, f"No messages on {topic}")
                self._remove_camera(topic)

    def _resolve_camera_topic(self, namespace: str) -> str:
        return self.resolve_topic_name(f"{namespace.rstrip('/')}/visitor_embeddings")

    def _on_visitors(self, topic: str, message: msg.VisitorEmbeddings) -> None:
        update = visitor_embeddings_from_message(message)
        for other_topic, model in self._models.items():
            if model != message.model and other_topic != topic:
                raise InputError(f"its identity model differs from that of {other_topic}")
        self._models[topic], self._receive_times[topic] = message.model, time.monotonic()
        self._header = message.header
        self._publish_visits(self._merger.update_camera(topic, update))

    def _remove_camera(self, topic: str) -> None:
        self._models.pop(topic, None)
        self._publish_visits(self._merger.remove_camera(topic))

    def _remove_all_cameras(self) -> None:
        for topic in self._topics:
            self._remove_camera(topic)

    def _publish_visits(self, events: list[Event]) -> None:
        self._visit_publisher.publish_visits(events, self._merger.get_visitors(), self._header)
