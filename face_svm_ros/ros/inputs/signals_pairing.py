"""Pairs each `FaceArray` with the signals that have the same header."""

import time
from collections import deque
from collections.abc import Callable
from typing import Any

from face_svm_ros import msg
from face_svm_ros.errors import InputError
from face_svm_ros.face_signals import FaceSignals
from face_svm_ros.messages.signals import signals_from_message
from face_svm_ros.ros.inputs.subscription import QosMatchingSubscription
from face_svm_ros.ros.runtime.managed_node import ManagedNode

_BUFFER_SIZE = 4
_WAIT_TIMEOUT_S = 0.25  # Checked at each `poll`.


class SignalsSynchronizer:
    """Calls `on_pair` with every `FaceArray`, in order, and the signals of each of its faces.

    The signals are unknown if `face_signals` has no publisher, or misses that image.
    """

    def __init__(
        self, node: ManagedNode, on_pair: Callable[[Any, list[FaceSignals]], None]
    ) -> None:
        self._node, self._on_pair = node, on_pair
        self._subscription = QosMatchingSubscription(
            node, [("face_signals", msg.FaceSignalsArray)], self._on_signals, _BUFFER_SIZE
        )
        self._signals: deque[tuple[Any, dict[int, FaceSignals]]] = deque(maxlen=_BUFFER_SIZE)
        self._pending_faces: Any = None
        self._pending_time = 0.0
        self._is_stalled = False  # No faces wait until the next signals arrive.

    def poll(self, enabled: bool) -> None:
        """Subscribe only while `enabled`, since the signals are computed only for subscribers."""
        self._subscription.poll(enabled)
        if time.monotonic() - self._pending_time > _WAIT_TIMEOUT_S:
            self._flush_faces()

    def add_faces(self, faces: Any) -> None:
        self._flush_faces()
        self._pending_faces, self._pending_time = faces, time.monotonic()
        if self._is_stalled or not self._subscription.publishers or self._has_signals():
            self._flush_faces()

    def close(self) -> None:
        self._subscription.close()

    def _on_signals(self, message: msg.FaceSignalsArray, _: Any) -> None:
        self._signals.append((message.header, signals_from_message(message)))
        self._is_stalled = False
        if self._pending_faces and self._has_signals():
            self._flush_faces()

    def _has_signals(self) -> bool:
        return any(header == self._pending_faces.header for header, _ in self._signals)

    def _flush_faces(self) -> None:
        faces, self._pending_faces = self._pending_faces, None
        if faces is None:
            return
        matches = [signals for header, signals in self._signals if header == faces.header]
        self._is_stalled = not matches and bool(self._subscription.publishers)
        signals = matches[-1] if matches else {}
        try:
            self._on_pair(
                faces, [signals.get(face.track_id, FaceSignals()) for face in faces.faces]
            )
        except InputError as error:
            self._node.diagnostics.record_rejected_message("faces", str(error))
