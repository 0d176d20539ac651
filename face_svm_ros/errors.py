"""The exception for invalid input, and its use for missing optional libraries."""

from collections.abc import Iterator
from contextlib import contextmanager

_PIP_INSTALL = "pip install --user --break-system-packages"
_INSTALL_COMMANDS = {
    **dict.fromkeys(("rosbags", "lz4", "backports"), f"{_PIP_INSTALL} rosbags"),
    "onnx": "sudo apt install python3-onnx",
    "av": "sudo apt install python3-av",
    "pillow_heif": f"{_PIP_INSTALL} --no-deps pillow-heif",
}


class InputError(ValueError):
    """An image, file, message or setting is invalid. The error message is meant for the user."""


def describe_os_error(error: OSError) -> str:
    prefix = f"{error.filename}: " if error.filename else ""
    return f"{prefix}{error.strerror or error}"


@contextmanager
def report_missing_libraries() -> Iterator[None]:
    """Raise an `InputError` with the install command if an optional library fails to import.

    These are the libraries that a colcon install may lack.
    """
    try:
        yield
    except ModuleNotFoundError as error:
        if (command := _INSTALL_COMMANDS.get((error.name or "").partition(".")[0])) is None:
            raise
        raise InputError(f"this needs {error.name}: {command}") from error
