"""Parameter definitions, from which the ROS declarations, YAML files and docs are derived."""

import os
from dataclasses import dataclass, field, fields
from numbers import Real
from typing import Any

from face_svm_ros.errors import InputError


@dataclass(frozen=True)
class ParameterSpec:
    """A parameter's description, default and valid values."""

    default: Any
    doc: str
    unit: str = ""
    limits: tuple[float, float] | None = None
    choices: tuple[Any, ...] = ()
    live: bool = True  # Whether it can be changed at run time.

    def validate(self, name: str, value: Any) -> Any:
        """Return `value` converted to the parameter's type. Raise `InputError` if it is invalid."""
        value_type = type(self.default)
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        if value_type in (int, float) and isinstance(value, Real) and not isinstance(value, bool):
            value = value_type(value) if value_type is float or float(value).is_integer() else value
        if not isinstance(value, value_type) or isinstance(value, bool) != (value_type is bool):
            raise InputError(f"{name} must be of type {value_type.__name__}, got {value!r}")
        if self.limits and not self.limits[0] <= value <= self.limits[1]:
            low, high = self.limits
            raise InputError(f"{name} must be from {low:g} to {high:g}, got {value!r}")
        if self.choices and value not in self.choices:
            raise InputError(f"{name} must be one of {list(self.choices)}, got {value!r}")
        return value


def parameter[Value](default: Value, doc: str, **options: Any) -> Value:
    """Declare a field of a `Parameters` class. `options` are the fields of `ParameterSpec`."""
    return field(default=default, metadata={"spec": ParameterSpec(default, doc, **options)})


@dataclass(frozen=True)
class Parameters:
    """A validated, immutable set of parameters. Change one with `dataclasses.replace`."""

    def __post_init__(self) -> None:
        for name, spec in self.get_specs().items():
            object.__setattr__(self, name, spec.validate(name, getattr(self, name)))

    def get_read_only_changes(self, requested: "Parameters") -> list[str]:
        """Return the names of the parameters that differ in `requested` and are not live."""
        read_only = (name for name, spec in self.get_specs().items() if not spec.live)
        return [name for name in read_only if getattr(requested, name) != getattr(self, name)]

    @classmethod
    def get_specs(cls) -> dict[str, ParameterSpec]:
        return {item.name: item.metadata["spec"] for item in fields(cls)}
