"""Visits to and from messages."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from face_svm_ros import msg
from face_svm_ros.errors import InputError
from face_svm_ros.messages.faces import event_to_message, visitor_from_message, visitor_to_message
from face_svm_ros.results import Event, Visitor
from face_svm_ros.ros.conversions.message_types import MESSAGE_TYPES
from face_svm_ros.ros.runtime.managed_node import LATCHED_QOS, ManagedNode
from face_svm_ros.stage_data import VisitorEmbeddings

_EVENT_QUEUE_DEPTH = 100


class VisitPublisher:
    """Publishes `events`, and `present` when it changes."""

    def __init__(self, node: ManagedNode) -> None:
        self._events = node.create_managed_publisher(msg.Event, "events", _EVENT_QUEUE_DEPTH)
        self._present = node.create_managed_publisher(msg.Present, "present", LATCHED_QOS)
        self._visitors: list[Visitor] | None = None

    def publish_visits(self, events: Sequence[Event], visitors: list[Visitor], header: Any) -> bool:
        """Return whether `visitors` have changed."""
        for event in events:
            self._events.publish(event_to_message(event, header, MESSAGE_TYPES))
        has_changed, self._visitors = visitors != self._visitors, visitors
        if has_changed:
            people = [visitor_to_message(visitor, MESSAGE_TYPES) for visitor in visitors]
            self._present.publish(msg.Present(header=header, people=people))
        return has_changed


def visitor_embeddings_to_message(
    update: VisitorEmbeddings, fingerprint: str, header: Any
) -> msg.VisitorEmbeddings:
    people = [
        msg.VisitorEmbedding(
            visitor=visitor_to_message(visitor, MESSAGE_TYPES),
            embedding=list(map(float, update.embeddings.get(visitor.person, ()))),
        )
        for visitor in update.visitors
    ]
    return msg.VisitorEmbeddings(
        header=header, model=fingerprint, match_threshold=update.match_threshold, people=people
    )


def visitor_embeddings_from_message(message: msg.VisitorEmbeddings) -> VisitorEmbeddings:
    embeddings = {
        item.visitor.person: np.array(item.embedding) for item in message.people if item.embedding
    }
    total = message.match_threshold + sum(float(vector.sum()) for vector in embeddings.values())
    if not math.isfinite(total):
        raise InputError("match_threshold and every embedding must be finite")
    visitors = [visitor_from_message(item.visitor) for item in message.people]
    return VisitorEmbeddings(visitors, embeddings, message.match_threshold)
