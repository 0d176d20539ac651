"""The base class of all nodes: lifecycle, parameters, diagnostics and error handling."""

import traceback
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any, cast

from lifecycle_msgs.srv import ChangeState
from rclpy.clock import Clock, ClockType
from rclpy.event_handler import PublisherEventCallbacks, SubscriptionEventCallbacks
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.subscription import Subscription
from rclpy.timer import Timer

from face_svm_ros.errors import InputError, report_missing_libraries
from face_svm_ros.ros.runtime.diagnostics import DiagnosticsReporter
from face_svm_ros.ros.runtime.executor import GatedCallbackGroup
from face_svm_ros.ros.runtime.parameters import DeclaredSettings
from face_svm_ros.ros.runtime.settings import NODE_SETTINGS, NodeSettings

TICK_PERIOD_S = 0.5
"""The period of `on_tick`, in which nodes poll the ROS graph."""

OUTPUT_QUEUE_DEPTH = 10
"""The default history depth of the nodes' publishers, which are all reliable."""

LATCHED_QOS = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class ManagedNode[SettingsT: NodeSettings](LifecycleNode):
    """A subclass overrides `configure_node` and `activate_node`.

    Each pushes onto its `cleanup_stack` the callbacks that the opposite transition must run.
    """

    def __init__(self, name: str, throttle_clock: bool = True, **options: Any) -> None:
        super().__init__(name, **options)
        self.is_active = False
        self.is_finished = False  # The process should exit.
        self.error_message = ""  # Why the last transition failed, or the node finished early.
        self._is_started = False
        self.diagnostics = DiagnosticsReporter(self)
        settings_class = cast(type[SettingsT], NODE_SETTINGS[name])
        self._declared_settings = DeclaredSettings(self, settings_class, self._on_settings_changed)
        self._cleanup_stack, self._deactivation_stack = ExitStack(), ExitStack()
        self._steady_clock = Clock(clock_type=ClockType.STEADY_TIME)
        self.create_steady_timer(TICK_PERIOD_S, self._run_tick)

        # The stages take their time from image stamps, so a simulator's 1 kHz /clock is throttled.
        self._clock_gate = GatedCallbackGroup()
        for subscription in self.subscriptions:
            if throttle_clock and subscription.topic_name == "/clock":
                _throttle_subscription(subscription, self._clock_gate)
        for service in self.services:
            if service.srv_type is ChangeState:
                service.callback = partial(self._handle_change_state, service.callback)

    @property
    def settings(self) -> SettingsT:
        return self._declared_settings.current

    def configure_node(self, cleanup_stack: ExitStack) -> None:
        """Load models and files, and create publishers."""

    def activate_node(self, cleanup_stack: ExitStack) -> None:
        """Create subscriptions."""

    def apply_parameters(self) -> None:
        """Called when `settings` changes while the node is configured."""

    def on_tick(self) -> None:
        """Called every `TICK_PERIOD_S` while the node is active."""

    def create_publisher(self, *arguments: Any, **options: Any) -> Any:
        """Omit rclpy's default QoS event handlers, which add to the cost of every wait."""
        options.setdefault("event_callbacks", PublisherEventCallbacks(use_default_callbacks=False))
        return super().create_publisher(*arguments, **options)

    def create_managed_publisher(
        self, message_type: type, topic: str, qos: QoSProfile | int = OUTPUT_QUEUE_DEPTH
    ) -> Any:
        """Create a publisher that is destroyed on cleanup."""
        publisher = self.create_publisher(message_type, topic, qos)
        self._cleanup_stack.callback(self.destroy_publisher, publisher)
        return publisher

    def create_managed_subscription(
        self,
        message_type: type,
        topic: str,
        callback: Callable[[Any], None],
        qos: QoSProfile | int,
        **options: Any,
    ) -> Subscription:
        """Create a guarded subscription that is destroyed on deactivation."""
        subscription = self.create_guarded_subscription(
            message_type, topic, lambda message, _: callback(message), qos, **options
        )
        self._deactivation_stack.callback(self.destroy_subscription, subscription)
        return subscription

    def create_guarded_subscription(
        self,
        message_type: type,
        topic: str,
        callback: Callable[[Any, dict[str, Any]], None],
        qos: QoSProfile | int,
        gate: GatedCallbackGroup | None = None,
        raw: bool = False,  # `callback` takes the serialized message.
    ) -> Subscription:
        """Create a subscription that reports `callback`'s exceptions instead of raising them."""

        def handle_message(message: Any, info: dict[str, Any]) -> None:
            try:
                callback(message, info)
            except InputError as error:
                self.diagnostics.record_rejected_message(topic, str(error))
            except Exception:
                self.diagnostics.record_rejected_message(topic, traceback.format_exc())

        return self.create_subscription(
            message_type,
            topic,
            handle_message,
            qos,
            raw=raw,
            callback_group=gate or GatedCallbackGroup(),
            # `QosMatchingSubscription` resolves QoS mismatches, so rclpy's warning would mislead.
            event_callbacks=SubscriptionEventCallbacks(use_default_callbacks=False),
        )

    def create_steady_timer(self, period_s: float, callback: Callable[[], None]) -> Timer:
        """Create a timer that runs even while simulated time is paused."""
        return self.create_timer(period_s, callback, clock=self._steady_clock)

    def request_clock_update(self) -> None:
        """Take the next `/clock` message. Otherwise one is taken per tick."""
        self._clock_gate.is_open = True

    def request_exit(self, error_message: str = "") -> None:
        """Stop spinning after the current callback. An earlier error takes precedence."""
        self.is_finished, self.error_message = True, self.error_message or error_message

    def start(self) -> None:
        """Configure and activate, unless `autostart` is false."""
        if self.settings.autostart:
            for trigger in (self.trigger_configure, self.trigger_activate):
                if trigger() != TransitionCallbackReturn.SUCCESS:
                    raise InputError(self.error_message)
        self._is_started = True

    def close(self) -> None:
        self._release_resources()
        self.destroy_node()

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        succeeded = self._run_transition(self.configure_node, self._cleanup_stack)
        self._declared_settings.set_locked(succeeded)
        return _to_callback_return(succeeded)

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self.is_active = self._run_transition(self.activate_node, self._deactivation_stack)
        if self.is_active:
            self.get_logger().info("Active")
        return _to_callback_return(self.is_active)

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self.is_active = False
        self._deactivation_stack.close()
        return TransitionCallbackReturn.SUCCESS

    def on_cleanup(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._release_resources()
        return TransitionCallbackReturn.SUCCESS

    on_shutdown = on_error = on_cleanup

    def _handle_change_state(
        self, change_state: Callable[[Any, Any], Any], request: Any, response: Any
    ) -> Any:
        try:
            response = change_state(request, response)
        except RuntimeError:  # Jazzy's rclpy raises on a transition that is invalid in this state.
            response.success = False
        if not response.success and self.is_active and self.settings.autostart:
            self.get_logger().warning("Already active: a lifecycle manager needs autostart:=false")
        return response

    def _run_transition(
        self, transition: Callable[[ExitStack], None], cleanup_stack: ExitStack
    ) -> bool:
        try:
            with report_missing_libraries():
                transition(cleanup_stack)
            self.error_message = ""
        except Exception as error:  # rclpy would discard it.
            is_expected = isinstance(error, InputError | OSError)
            self.error_message = str(error) if is_expected else traceback.format_exc()
            if self._is_started:  # Otherwise `start` raises it.
                self.get_logger().error(self.error_message)
            cleanup_stack.close()
        return not self.error_message

    def _release_resources(self) -> None:
        self.is_active = False
        self._declared_settings.set_locked(False)
        self._deactivation_stack.close()
        self._cleanup_stack.close()

    def _on_settings_changed(self) -> None:
        if self._declared_settings.is_locked:
            self.apply_parameters()

    def _run_tick(self) -> None:
        self.request_clock_update()
        if self.is_active:
            self.on_tick()
        self.diagnostics.publish_report(self.is_active)


def _throttle_subscription(subscription: Subscription, gate: GatedCallbackGroup) -> None:
    """Make `subscription` take one message each time that `gate` is opened."""
    callback = subscription.callback

    def handle_message(message: Any, *_: Any) -> None:
        gate.is_open = False
        callback(message)

    subscription.callback, subscription.callback_group = handle_message, gate
    gate.add_entity(subscription)


def _to_callback_return(succeeded: bool) -> TransitionCallbackReturn:
    return TransitionCallbackReturn.SUCCESS if succeeded else TransitionCallbackReturn.FAILURE
