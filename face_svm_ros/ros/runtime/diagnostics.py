"""A node's warnings and counters, in the log and on `/diagnostics`."""

import time

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

_MIN_REPORT_INTERVAL_S = 0.9  # Every second tick.
_MIN_LOG_INTERVAL_S = 10.0  # Between two log lines with the same key.
_WARNING_LIFETIME_S = 3.0  # How long a warning stays in the diagnostics.


class DiagnosticsReporter:
    def __init__(self, node: Node) -> None:
        self.frame_count = 0
        self._dropped_count = self._rejected_count = 0
        self._extra_values: dict[str, str] = {}
        self._node = node
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._latencies_s: list[float] = []
        self._last_report_time, self._last_report_frame_count = time.monotonic(), 0
        self._warnings: dict[str, tuple[float, str]] = {}
        self._last_log_times: dict[str, float] = {}

    def record_frame(self, stamp: float) -> None:
        """Record that the result for the image with this `stamp` has been published."""
        self.frame_count += 1
        self._latencies_s.append(time.time() - stamp)

    def record_dropped_frames(self, count: int = 1) -> None:
        """Record frames that were replaced by a newer one or lost in transport."""
        self._dropped_count += count

    def record_rejected_message(self, topic: str, reason: str) -> None:
        self._rejected_count += 1
        resolved_topic = self._node.resolve_topic_name(topic)
        self.add_warning(topic, f"Skipped a message on {resolved_topic}: {reason}")

    def set_value(self, key: str, value: str) -> None:
        """Add a node-specific entry to every report."""
        self._extra_values[key] = value

    def add_warning(self, key: str, text: str) -> None:
        """Replace the warning with the same `key`, and log it at a throttled rate."""
        now = time.monotonic()
        self._warnings[key] = now, text
        if now - self._last_log_times.get(key, -_MIN_LOG_INTERVAL_S) >= _MIN_LOG_INTERVAL_S:
            self._last_log_times[key] = now
            self._node.get_logger().warning(text)

    def publish_report(self, is_active: bool) -> None:
        now = time.monotonic()
        elapsed_s = now - self._last_report_time
        if elapsed_s < _MIN_REPORT_INTERVAL_S:
            return
        values = {
            "rate_hz": f"{(self.frame_count - self._last_report_frame_count) / elapsed_s:.1f}",
            "frames": str(self.frame_count),
            "dropped": str(self._dropped_count),
            "refused": str(self._rejected_count),
            **self._extra_values,
        }
        latencies_s, self._latencies_s = self._latencies_s, []
        if latencies_s and not self._node.get_parameter("use_sim_time").value:
            values["latency_ms"] = f"{1000 * sum(latencies_s) / len(latencies_s):.1f}"
            values["max_latency_ms"] = f"{1000 * max(latencies_s):.1f}"
        self._last_report_time, self._last_report_frame_count = now, self.frame_count

        warnings = [
            text
            for warning_time, text in self._warnings.values()
            if now - warning_time < _WARNING_LIFETIME_S
        ]
        status = DiagnosticStatus(
            level=DiagnosticStatus.WARN if warnings else DiagnosticStatus.OK,
            name=f"face_svm_ros: {self._node.get_fully_qualified_name()}",
            message="; ".join(warnings) or ("Active" if is_active else "Not active"),
            values=[KeyValue(key=key, value=value) for key, value in values.items()],
        )
        array = DiagnosticArray(status=[status])
        array.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(array)
