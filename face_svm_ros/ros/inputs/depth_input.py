"""The `depth` input of the recognition, signals and pipeline nodes."""

import itertools
import math
import statistics
import time
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from face_svm_ros.errors import InputError
from face_svm_ros.media.depth_images import decode_depth
from face_svm_ros.media.topics import list_camera_info_topics
from face_svm_ros.messages.faces import stamp_to_seconds
from face_svm_ros.ros.inputs.subscription import (
    CameraInfoSubscription,
    QosMatchingSubscription,
    is_remapped,
)
from face_svm_ros.ros.runtime.managed_node import ManagedNode
from face_svm_ros.stage_data import Detections
from face_svm_ros.vision.depth import (
    DEPTH_FALLBACK_NOTE,
    DEPTH_SKEW_ERROR,
    MAX_DEPTH_SKEW_S,
    DepthImage,
)
from face_svm_ros.vision.depth_registration import CameraView, register_depth

_BUFFER_SIZE = 6
_SYNCHRONIZED_SKEW_S = MAX_DEPTH_SKEW_S / 2  # A depth image this near is worth waiting for.
_WAIT_TIMEOUT_S = 0.05
_MAX_CONSECUTIVE_TIMEOUTS = 3  # Then no image waits, until a depth image arrives in time again.
_WARNING_DELAY_S = 3.0  # Allows for discovery.


class _Request(NamedTuple):
    stamp: float
    view: CameraView
    callback: Callable[[DepthImage | None], None]


class DepthInput:
    """Supplies each image's registered depth, and warns when there is none."""

    def __init__(self, node: ManagedNode[Any]) -> None:
        self._node, self._topic = node, node.resolve_topic_name("depth")
        candidates: list[tuple[str, type]] = [("depth", Image), ("depth", CompressedImage)]
        candidates.append((f"{self._topic}/compressedDepth", CompressedImage))
        self._subscription = QosMatchingSubscription(node, candidates, self._on_depth, depth=2)
        info_topics = [
            topic
            for topic in list_camera_info_topics(self._topic)
            if node.resolve_topic_name(topic) != node.resolve_topic_name("camera_info")
        ]
        self._info_subscription = CameraInfoSubscription(node, info_topics)
        self._messages: deque[tuple[float, Any]] = deque(maxlen=_BUFFER_SIZE)  # With their stamps.
        self._pending_request: _Request | None = None
        self._request_stamp = self._request_time = -math.inf  # Of the latest request.
        self._timeout_count = 0
        self._match_time = self._message_time = time.monotonic()
        self._error_message = ""  # Why the latest matching depth image was rejected.
        self._timer = node.create_steady_timer(_WAIT_TIMEOUT_S, self._on_timeout)
        self._timer.cancel()
        self.poll()

    def poll(self) -> None:
        self._subscription.poll()
        self._info_subscription.poll(enabled=bool(self._subscription.publishers))
        if cause := self._explain_missing_depth():
            self._node.diagnostics.add_warning(
                "depth", f"{self._topic}: {cause}. {DEPTH_FALLBACK_NOTE}"
            )

    def request_face_depth(
        self,
        detections: Detections,
        header: Any,
        camera_info: CameraInfo | None,
        callback: Callable[[DepthImage | None], None],
    ) -> None:
        """Like `request_depth`, but an image without faces gets no depth and does not wait."""
        frame = detections.frame
        if detections.detections:
            view = CameraView(frame.width, frame.height, header.frame_id, camera_info)
            self.request_depth(frame.stamp, view, callback)
        else:
            self.flush()
            callback(None)

    def request_depth(
        self, stamp: float, view: CameraView, callback: Callable[[DepthImage | None], None]
    ) -> None:
        """Call `callback` with the depth for this image: now, or later if it is about to arrive."""
        self.flush()
        now = time.monotonic()
        if now - self._request_time > _WARNING_DELAY_S:  # Depth was not needed in the meantime.
            self._match_time = now
        self._request_stamp, self._request_time = stamp, now
        if self._is_depth_expected(stamp):
            self._pending_request = _Request(stamp, view, callback)
            self._timer.reset()
        else:
            callback(self._get_depth(stamp, view))

    def flush(self) -> None:
        """Complete the pending request, if any, with the depth images received so far."""
        if request := self._pending_request:
            self._pending_request = None
            self._timer.cancel()
            depth = self._get_depth(request.stamp, request.view)
            self._timeout_count += self._find_nearest(request.stamp)[0] > _SYNCHRONIZED_SKEW_S
            request.callback(depth)

    def close(self) -> None:
        self._subscription.close()
        self._info_subscription.close()
        self._node.destroy_timer(self._timer)

    def _is_depth_expected(self, stamp: float) -> bool:
        if self._find_nearest(stamp)[0] <= _SYNCHRONIZED_SKEW_S:
            self._timeout_count = 0
            return False
        if not self._subscription.publishers or self._timeout_count >= _MAX_CONSECUTIVE_TIMEOUTS:
            return False
        stamps = [depth_stamp for depth_stamp, _ in self._messages]
        if len(stamps) < 2:
            return bool(stamps)
        period_s = statistics.median_low(b - a for a, b in itertools.pairwise(stamps))
        # The last depth image may have been lost, or may still be queued.
        next_stamps = stamps[-1] + period_s, stamps[-1] + 2 * period_s
        return any(abs(next_stamp - stamp) <= _SYNCHRONIZED_SKEW_S for next_stamp in next_stamps)

    def _find_nearest(self, stamp: float) -> tuple[float, Any]:
        """Return the skew in seconds and the message."""
        skews = ((abs(depth_stamp - stamp), message) for depth_stamp, message in self._messages)
        return min(skews, key=lambda pair: pair[0], default=(math.inf, None))

    def _get_depth(self, stamp: float, view: CameraView) -> DepthImage | None:
        skew_s, message = self._find_nearest(stamp)
        if skew_s > MAX_DEPTH_SKEW_S:
            return None
        self._match_time, self._error_message = time.monotonic(), ""
        try:
            depth = decode_depth(message)
            camera_info = self._info_subscription.message
            return register_depth(depth, message.header.frame_id, camera_info, view)
        except InputError as error:
            self._error_message = str(error)
            return None

    def _explain_missing_depth(self) -> str:
        now = time.monotonic()
        is_silent = now - self._message_time > _WARNING_DELAY_S
        if not self._subscription.publishers:
            is_missing = is_silent and (self._messages or is_remapped(self._node, "depth"))
            return "it has no publisher of Image or compressedDepth" if is_missing else ""
        if now - self._request_time > _WARNING_DELAY_S:
            return ""
        if self._request_time - self._match_time > _WARNING_DELAY_S:
            return "its publisher is silent" if is_silent else DEPTH_SKEW_ERROR
        return self._error_message

    def _on_depth(self, message: Any, _: Any) -> None:
        stamp, self._message_time = stamp_to_seconds(message.header.stamp), time.monotonic()
        self._messages.append((stamp, message))
        is_synchronized = abs(stamp - self._request_stamp) <= _SYNCHRONIZED_SKEW_S
        if is_synchronized and self._message_time - self._request_time < _WAIT_TIMEOUT_S:
            self._timeout_count = 0
        if stamp >= self._request_stamp - _SYNCHRONIZED_SKEW_S:
            self.flush()

    def _on_timeout(self) -> None:
        try:
            self.flush()
        except InputError as error:
            self._node.diagnostics.record_rejected_message("detections", str(error))
