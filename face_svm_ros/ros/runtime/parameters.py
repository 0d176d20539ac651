"""ROS parameters, declared from a settings class."""

from collections.abc import Callable
from dataclasses import replace

from rcl_interfaces.msg import (
    FloatingPointRange,
    IntegerRange,
    ParameterDescriptor,
    SetParametersResult,
)
from rclpy.node import Node
from rclpy.parameter import Parameter

from face_svm_ros.errors import InputError
from face_svm_ros.parameters import Parameters, ParameterSpec
from face_svm_ros.ros.runtime.settings import reject_misspelled_parameter


class DeclaredSettings[SettingsT: Parameters]:
    """Keeps `current` equal to a node's parameters, and rejects invalid values."""

    def __init__(
        self, node: Node, settings_class: type[SettingsT], on_change: Callable[[], None]
    ) -> None:
        self.is_locked = False  # While locked, only live parameters may change.
        self._specs, self._on_change = settings_class.get_specs(), on_change
        for name in node._parameter_overrides:  # rclpy silently ignores undeclared ones.
            reject_misspelled_parameter(name, self._specs)
        # Declare the ranges last: the settings' error messages are clearer than rclpy's.
        values = {
            name: node.declare_parameter(name, spec.default, _create_dynamic_descriptor()).value
            for name, spec in self._specs.items()
        }
        self.current = settings_class(**values)
        for name, spec in self._specs.items():
            node.set_descriptor(name, _create_descriptor(spec))
        node.add_on_set_parameters_callback(self._validate_parameters)
        node.add_post_set_parameters_callback(self._apply_parameters)

    def set_locked(self, is_locked: bool) -> None:
        self.is_locked = is_locked

    def _merge_parameters(self, parameters: list[Parameter]) -> SettingsT:
        values = {
            parameter.name: parameter.value
            for parameter in parameters
            if parameter.name in self._specs
        }
        return replace(self.current, **values)

    def _validate_parameters(self, parameters: list[Parameter]) -> SetParametersResult:
        try:
            requested = self._merge_parameters(parameters)
        except InputError as error:
            return SetParametersResult(successful=False, reason=str(error))
        if self.is_locked and (read_only_names := self.current.get_read_only_changes(requested)):
            reason = f"{read_only_names[0]} can only change while the node is unconfigured"
            return SetParametersResult(successful=False, reason=reason)
        return SetParametersResult(successful=True)

    def _apply_parameters(self, parameters: list[Parameter]) -> None:
        self.current = self._merge_parameters(parameters)
        self._on_change()


def _create_dynamic_descriptor() -> ParameterDescriptor:
    """Dynamic typing accepts 1 for 1.0. `ParameterSpec.validate` rejects other type mismatches."""
    return ParameterDescriptor(dynamic_typing=True)


def _create_descriptor(spec: ParameterSpec) -> ParameterDescriptor:
    constraints = [f"One of {list(spec.choices)}."] if spec.choices else []
    if not spec.live:
        constraints.append("Changes only while the node is unconfigured.")
    descriptor = _create_dynamic_descriptor()
    descriptor.description = spec.doc + (f" Unit: {spec.unit}." if spec.unit else "")
    descriptor.additional_constraints = " ".join(constraints)
    if spec.limits and isinstance(spec.default, float):
        low, high = map(float, spec.limits)
        descriptor.floating_point_range = [FloatingPointRange(from_value=low, to_value=high)]
    elif spec.limits:
        low, high = map(int, spec.limits)
        descriptor.integer_range = [IntegerRange(from_value=low, to_value=high, step=1)]
    return descriptor
