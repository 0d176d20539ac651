"""Reads and writes CDR, the wire format of ROS messages, without building message objects.

rclpy builds each nested message field by field, in Python, at both ends of a topic.

A `layout` is a `struct` format without a byte order. Only its start is aligned, so its fields must
not increase in size.
"""

import struct
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from face_svm_ros.errors import InputError

_LITTLE_ENDIAN_PREFIX = b"\0\1\0\0"
_PREFIX_SIZE = len(_LITTLE_ENDIAN_PREFIX)  # Alignment is relative to its end.


@cache
def _compile_layout(byte_order: str, layout: str) -> tuple[struct.Struct, int]:
    """Return the `Struct` and its alignment."""
    return struct.Struct(byte_order + layout), struct.calcsize("<" + layout.lstrip("0123456789")[0])


class CdrWriter:
    def __init__(self) -> None:
        self._chunks = [_LITTLE_ENDIAN_PREFIX]
        self._offset = 0

    def write_fields(self, layout: str, *values: Any) -> None:
        fields, alignment = _compile_layout("<", layout)
        padding = -self._offset % alignment
        self._chunks += bytes(padding), fields.pack(*values)
        self._offset += padding + fields.size

    def write_bytes(self, data: bytes) -> None:
        """Write a `uint8[]`."""
        self.write_fields("I", len(data))
        self._chunks.append(data)
        self._offset += len(data)

    def write_sequence[Item](
        self, items: Sequence[Item], write_item: Callable[["CdrWriter", Item], None]
    ) -> None:
        self.write_fields("I", len(items))
        for item in items:
            write_item(self, item)

    def to_bytes(self) -> bytes:
        return b"".join(self._chunks)


class CdrReader:
    """Raises `InputError` if the data ends early."""

    def __init__(self, data: bytes) -> None:
        self._byte_order = "<" if data.startswith(_LITTLE_ENDIAN_PREFIX[:2]) else ">"
        self._data, self._offset = memoryview(data)[_PREFIX_SIZE:], 0

    def read_fields(self, layout: str) -> tuple[Any, ...]:
        fields, alignment = _compile_layout(self._byte_order, layout)
        self._offset += -self._offset % alignment
        return fields.unpack(self._read_slice(fields.size))

    def read_bytes(self) -> memoryview:
        """Read a `uint8[]`, without copying it."""
        return self._read_slice(*self.read_fields("I"))

    def read_sequence[Item](self, read_item: Callable[["CdrReader"], Item]) -> list[Item]:
        return [read_item(self) for _ in range(*self.read_fields("I"))]

    def _read_slice(self, size: int) -> memoryview:
        start, self._offset = self._offset, self._offset + size
        if self._offset > len(self._data):
            raise InputError("the message is truncated, or has another definition")
        return self._data[start : self._offset]
