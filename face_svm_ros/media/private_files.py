"""Creation of files that only their owner can read, for outputs that contain face images."""

import os
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

_PRIVATE_MODE = 0o600


def open_private_file(path: Path) -> BinaryIO:
    """Open `path` for writing, truncated and with mode 600. A device or pipe keeps its mode."""
    file = open(path, "wb", opener=_open_descriptor)  # noqa: SIM115
    restrict_file_mode(path)  # the file may have existed
    return file


def restrict_file_mode(path: Path) -> None:
    """Set the mode of a regular file to 600, unless it is another user's or on a FAT volume."""
    if path.is_file():
        with suppress(PermissionError):
            path.chmod(_PRIVATE_MODE)


def write_private_file(path: Path, data: bytes) -> None:
    with open_private_file(path) as file:
        file.write(data)


def _open_descriptor(path: str, flags: int) -> int:
    return os.open(path, flags, _PRIVATE_MODE)
