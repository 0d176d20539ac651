"""Reading of pipeline settings from the nodes' ROS 2 parameter files, without rclpy."""

import logging
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from face_svm_ros.errors import InputError
from face_svm_ros.ros.runtime.settings import (
    NODE_SETTINGS,
    PARAMETER_NAMES,
    PipelineNodeSettings,
    reject_misspelled_parameter,
)
from face_svm_ros.settings import Settings

logger = logging.getLogger(__name__)

MAX_FILE_BYTES = 2**18
MAX_NESTING_DEPTH = 32

_PARAMETERS_KEY = "ros__parameters"

_Section = tuple[str, dict[Any, Any]]  # (node name pattern, parameters)


def read_settings(path: str | os.PathLike[str]) -> Settings:
    parameters = read_parameters(path)
    names = parameters.keys() & Settings.get_specs()
    return Settings(**{name: parameters[name] for name in names})


def read_parameters(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Return the file's values for `PipelineNodeSettings`, from any namespace.

    Sections of other packages' nodes are ignored. A misspelled parameter name is an error.
    """
    try:
        sections = list(_iterate_sections(_load_yaml(Path(path)), ""))
        if not sections:
            raise InputError(f"no parameters; they belong under `/**:` and `{_PARAMETERS_KEY}:`")
        return _merge_sections(sections)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path}{line}: not valid YAML: {error.problem}") from error
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{path}: {error}") from error


def _load_yaml(path: Path) -> Any:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"a parameter file may have at most {MAX_FILE_BYTES:,} bytes")
    data, depth = path.read_bytes(), 0
    for event in yaml.parse(data, yaml.SafeLoader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_NESTING_DEPTH:
            raise InputError(f"nested deeper than {MAX_NESTING_DEPTH} levels")
        if isinstance(event, yaml.AliasEvent):
            raise InputError(f"ROS does not read YAML aliases such as *{event.anchor}")
    return yaml.safe_load(data)


def _iterate_sections(tree: Any, pattern: str) -> Iterator[_Section]:
    """Yield the sections under `tree`. Namespaces may be nested, or joined with slashes."""
    for key, value in tree.items() if isinstance(tree, dict) else ():
        if key == _PARAMETERS_KEY and pattern and isinstance(value or {}, dict):
            yield pattern, value or {}
        elif isinstance(value, dict) and key != _PARAMETERS_KEY:
            yield from _iterate_sections(value, f"{pattern}/{str(key).strip('/')}")
        else:
            raise InputError(
                f"{key} is not in the form `NODE:`, `{_PARAMETERS_KEY}:`, `name: value`"
            )


def _merge_sections(sections: list[_Section]) -> dict[str, Any]:
    specs = PipelineNodeSettings.get_specs()
    del specs["autostart"]  # may differ between nodes, and has no effect offline
    values: dict[str, Any] = {}
    specific_values: dict[str, tuple[str, Any]] = {}  # name: first (pattern, value) outside `/**`
    for pattern, parameters in sections:
        node_name = pattern.rpartition("/")[2]
        if node_name not in ("*", "**", *NODE_SETTINGS):
            if names := sorted(parameters.keys() & Settings.get_specs()):
                logger.warning("%s is not a face_svm_ros node; ignoring its %s", pattern, names[0])
            continue
        for name, value in parameters.items():
            _check_parameter_name(str(name), node_name)
            if name not in specs:
                continue
            value = specs[name].validate(name, _coerce_number(value, specs[name].default))
            values[name] = value  # as in rclpy, the last section wins, even if it is more general
            if pattern == "/**":
                continue
            first_pattern, first_value = specific_values.setdefault(name, (pattern, value))
            if first_value != value:
                raise InputError(
                    f"{name} differs between {first_pattern} and {pattern}; "
                    "give a file with the parameters of one camera"
                )
    return values


def _coerce_number(value: Any, default: Any) -> Any:
    """Convert numbers such as 5e-1, which ROS parses as a float but PyYAML as a string."""
    if isinstance(value, str) and type(default) in (int, float):
        with suppress(ValueError):
            return float(value)
    return value


def _check_parameter_name(name: str, node_name: str) -> None:
    reject_misspelled_parameter(name, PARAMETER_NAMES)
    node_settings = NODE_SETTINGS.get(node_name)
    if name not in PARAMETER_NAMES:
        logger.warning("%s is not a face_svm_ros parameter; ignoring it", name)
    elif node_settings and name not in ("use_sim_time", *node_settings.get_specs()):
        raise InputError(f"the {node_name} node has no parameter {name}")
