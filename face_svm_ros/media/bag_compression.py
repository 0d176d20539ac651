"""Decompression of bag data. Truncated input gives partial output instead of an error."""

import bz2
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import lz4.frame

from face_svm_ros.errors import InputError
from face_svm_ros.media.images import MAX_FILE_BYTES

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_DECOMPRESSORS: dict[bytes, Any] = {
    b"zstd": zstd.ZstdDecompressor,
    b"lz4": lz4.frame.LZ4FrameDecompressor,
    b"bz2": bz2.BZ2Decompressor,
}


def decompress_bytes(data: bytes | memoryview, compression: bytes) -> bytes:
    output = _DECOMPRESSORS[compression]().decompress(data, MAX_FILE_BYTES + 1)
    check_record_size(len(output))
    return output


def check_record_size(byte_count: int) -> None:
    if byte_count > MAX_FILE_BYTES:
        raise InputError(f"a message or chunk exceeds the limit of {MAX_FILE_BYTES:,} bytes")


def decompress_file(input_path: Path, output_path: Path) -> None:
    with (
        suppress(zstd.ZstdError, EOFError),
        zstd.open(input_path, "rb") as input_file,
        output_path.open("wb") as output_file,
    ):
        # Unlike `read1`, `read` discards its buffered output when it raises.
        output_file.writelines(iter(input_file.read1, b""))
