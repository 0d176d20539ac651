"""Saves and loads trained models: dataclasses of arrays and scalars, as versioned .npz files."""

import itertools
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import field, fields, is_dataclass
from functools import partial
from pathlib import Path
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np

from face_svm_ros.errors import InputError

FORMAT_VERSION = 3
"""A model class whose arrays differed in format 1 converts them in its `migrate_format_1`.

Format 3 differs from 2 only in the identity model, which has its own migration.
"""

SHIPPED_MODEL_DIRECTORY = Path(__file__).parents[1] / "models"
MAX_MODEL_BYTES = 256 << 20

_KEY_METADATA = "stored_as"


def stored_as(key: str, **field_options: Any) -> Any:
    """Declare a dataclass field that model files store under `key`.

    Every `__init__` field of a stored model needs one, so that renaming a field cannot change the
    file format. The keys of nested models are joined with dots. `field_options` are passed to
    `dataclasses.field`.
    """
    return field(metadata={_KEY_METADATA: key}, **field_options)


def find_model_path(model_directory: str | Path, name: str) -> Path:
    """Return the path of model `name` in `model_directory`, or else of the shipped model.

    A user's directory therefore only needs the models that were retrained.
    """
    if model_directory:
        directory = Path(model_directory).expanduser()
        if not any(directory.glob("*.npz")):
            raise InputError(f"{directory} is not a directory that contains models (.npz files)")
        if (directory / f"{name}.npz").exists():
            return directory / f"{name}.npz"
    return SHIPPED_MODEL_DIRECTORY / f"{name}.npz"


def select_model_directory(output_directory: Path) -> str:
    """Return `output_directory` if it has a model yet, or else "" for the shipped models."""
    return str(output_directory) if any(output_directory.glob("*.npz")) else ""


def save_model(model: Any, path: Path) -> None:
    temporary_path = path.with_suffix(".partial")
    with temporary_path.open("wb") as file:
        np.savez_compressed(file, format_version=FORMAT_VERSION, **dict(flatten_model(model)))
    temporary_path.replace(path)


def load_model[Model](model_class: type[Model], path: Path) -> Model:
    return build_model(model_class, read_arrays(path), path)


def read_arrays(path: Path) -> dict[str, Any]:
    with report_model_errors(path):
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_MODEL_BYTES:
                raise ValueError(f"uncompressed size exceeds {MAX_MODEL_BYTES >> 20} MB")
        with np.load(path, allow_pickle=False) as file:
            return dict(file)


def build_model[Model](
    model_class: type[Model],
    arrays: dict[str, Any],
    path: Path,
    implementations: Mapping[Any, type] = {},
) -> Model:
    """Construct a model from the `arrays` that were read from `path`.

    `implementations` maps each protocol that a field is annotated with to the class to construct.
    """
    with report_model_errors(path):
        if (version := arrays["format_version"].item()) not in range(1, FORMAT_VERSION + 1):
            raise ValueError(
                f"format_version is {version}; this release reads versions 1 to {FORMAT_VERSION}"
            )
        if version == 1:
            arrays = getattr(model_class, "migrate_format_1", dict)(arrays)
        return _unflatten_model(model_class, arrays, "", implementations)


@contextmanager
def report_model_errors(path: Path) -> Iterator[None]:
    """Convert the errors that a missing or corrupt model file causes to `InputError`."""
    try:
        yield
    except (
        OSError,
        EOFError,
        KeyError,
        ValueError,
        RuntimeError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise InputError(f"cannot use the model {path}: {error}") from error


def flatten_model(model: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the key and the value of each stored field, in declaration order."""
    for name, key in _iterate_stored_fields(type(model)):
        value = getattr(model, name)
        if is_dataclass(value):
            yield from flatten_model(value, f"{prefix}{key}.")
        elif isinstance(value, list):
            for index, item in enumerate(value):
                yield from flatten_model(item, f"{prefix}{key}.{index}.")
        elif value is not None:
            yield prefix + key, value


def _unflatten_model(
    model_class: Any,
    arrays: Mapping[str, Any],
    prefix: str,
    implementations: Mapping[Any, type] = {},
) -> Any:
    values = {}
    type_hints = get_type_hints(model_class)
    for name, key in _iterate_stored_fields(model_class):
        field_type = implementations.get(type_hints[name], type_hints[name])
        if isinstance(field_type, UnionType):  # An optional nested model.
            if _has_prefix(arrays, f"{prefix}{key}."):
                values[name] = _unflatten_model(get_args(field_type)[0], arrays, f"{prefix}{key}.")
        elif is_dataclass(field_type):
            values[name] = _unflatten_model(field_type, arrays, f"{prefix}{key}.")
        elif get_origin(field_type) is list:
            values[name] = _unflatten_list(get_args(field_type)[0], arrays, f"{prefix}{key}.")
        else:
            array = arrays[prefix + key]
            values[name] = array if array.ndim else array.item()
    return model_class(**values)


def _unflatten_list(item_class: Any, arrays: Mapping[str, Any], prefix: str) -> list[Any]:
    item_prefixes = itertools.takewhile(
        partial(_has_prefix, arrays),
        (f"{prefix}{index}." for index in itertools.count()),
    )
    return [_unflatten_model(item_class, arrays, item_prefix) for item_prefix in item_prefixes]


def _has_prefix(arrays: Mapping[str, Any], prefix: str) -> bool:
    return any(key.startswith(prefix) for key in arrays)


def _iterate_stored_fields(model_class: Any) -> Iterator[tuple[str, str]]:
    """Yield the name and the key of each `__init__` field."""
    for model_field in fields(model_class):
        if not model_field.init:
            continue
        if _KEY_METADATA not in model_field.metadata:
            raise TypeError(
                f"{model_class.__name__}.{model_field.name} must be declared with stored_as()"
            )
        yield model_field.name, model_field.metadata[_KEY_METADATA]
