"""Sequential readers for bag files that `rosbags` cannot open because they lack an index.

A recorder writes the index last, so a recording that was interrupted by a power loss has none.
Each reader yields the messages before the corrupt part, and then raises an exception.
"""

import io
import sqlite3
import struct
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import BinaryIO

from face_svm_ros.media.bag_compression import check_record_size, decompress_bytes
from face_svm_ros.media.bag_types import BagRecord
from face_svm_ros.media.frames import NANOSECONDS_PER_SECOND
from face_svm_ros.media.images import MAX_FILE_BYTES

_MCAP_FOOTER, _MCAP_SCHEMA, _MCAP_CHANNEL, _MCAP_MESSAGE, _MCAP_CHUNK = 2, 3, 4, 5, 6
_ROS1_MESSAGE, _ROS1_BAG_HEADER, _ROS1_CHUNK, _ROS1_CONNECTION = b"\2", b"\3", b"\5", b"\7"
_MAX_UNFINISHED_CHUNK_BYTES = 2**26


def recover_sqlite_records(path: Path) -> Iterator[BagRecord]:
    # Immutable mode needs no write access, but it ignores the write-ahead log.
    mode = "mode=ro" if has_write_ahead_log(path) else "immutable=1"
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?{mode}", uri=True)) as database:
        database.execute("PRAGMA writable_schema=ON")  # accepts a truncated file
        topics = {row[0]: row[1:] for row in database.execute("SELECT id, name, type FROM topics")}
        query = "SELECT topic_id, timestamp, data FROM messages ORDER BY id"
        for topic_id, time_ns, data in database.execute(query):
            topic, message_type = topics[topic_id]
            yield BagRecord(topic, message_type, time_ns, data)
        (page_count,) = database.execute("PRAGMA page_count").fetchone()
        (page_size,) = database.execute("PRAGMA page_size").fetchone()
    if not has_write_ahead_log(path) and path.stat().st_size != page_count * page_size:
        raise EOFError


def has_write_ahead_log(path: Path) -> bool:
    log_path = path.with_name(f"{path.name}-wal")
    return log_path.exists() and log_path.stat().st_size > 0


def recover_mcap_records(path: Path) -> Iterator[BagRecord]:
    schema_names: dict[int, str] = {}
    channels: dict[int, tuple[str, str]] = {}  # id: (topic, message type)
    with path.open("rb") as file:
        if file.read(8) != b"\x89MCAP0\r\n":
            raise ValueError("not an MCAP file")
        for opcode, body in _parse_mcap_records(file):
            if opcode == _MCAP_FOOTER:
                return
            if opcode == _MCAP_SCHEMA:
                (schema_id,) = _read_struct(body, "<H")
                schema_names[schema_id] = _read_length_prefixed(body).decode()
            elif opcode == _MCAP_CHANNEL:
                channel_id, schema_id = _read_struct(body, "<HH")
                topic = _read_length_prefixed(body).decode()
                channels[channel_id] = topic, schema_names.get(schema_id, "")
            elif opcode == _MCAP_MESSAGE:
                channel_id, _, time_ns, _ = _read_struct(body, "<HIQQ")
                yield BagRecord(*channels[channel_id], time_ns, body.read())
    raise EOFError


def _parse_mcap_records(file: BinaryIO) -> Iterator[tuple[int, BinaryIO]]:
    """Yield (opcode, body), with each chunk replaced by the records in it."""
    while (opcode := file.read(1)).strip(b"\0"):  # unwritten disk blocks read as zeros
        (size,) = _read_struct(file, "<Q")
        if opcode[0] != _MCAP_CHUNK:
            yield opcode[0], io.BytesIO(_read_record_body(file, size))
            continue
        _read_exactly(file, 28)  # start time, end time, uncompressed size and CRC
        compression = _read_length_prefixed(file)
        (size,) = _read_struct(file, "<Q")
        if compression:  # the records of an uncompressed chunk follow inline
            yield from _parse_mcap_records(_decompress_chunk(file, size, compression))


def recover_ros1_records(path: Path) -> Iterator[BagRecord]:
    connections: dict[bytes, tuple[str, str]] = {}  # id: (topic, message type)
    index_offset = 0
    with path.open("rb") as file:
        if file.read(13) != b"#ROSBAG V2.0\n":
            raise ValueError("not a ROS 1 bag of version 2.0")
        for header, data in _parse_ros1_records(file):
            if header[b"op"] == _ROS1_BAG_HEADER:
                index_offset = int.from_bytes(header[b"index_pos"], "little")
            elif header[b"op"] == _ROS1_CONNECTION:
                message_type = _parse_ros1_fields(data)[b"type"].decode().replace("/", "/msg/")
                connections[header[b"conn"]] = header[b"topic"].decode(), message_type
            elif header[b"op"] == _ROS1_MESSAGE:
                seconds, nanoseconds = struct.unpack("<II", header[b"time"])
                time_ns = seconds * NANOSECONDS_PER_SECOND + nanoseconds
                yield BagRecord(*connections[header[b"conn"]], time_ns, data)
        if not 0 < index_offset <= file.tell():
            raise EOFError


def _parse_ros1_records(file: BinaryIO) -> Iterator[tuple[dict[bytes, bytes], bytes]]:
    """Yield (header fields, data), with each chunk replaced by the records in it."""
    while length_prefix := file.read(4):
        header = _parse_ros1_fields(_read_exactly(file, int.from_bytes(length_prefix, "little")))
        (size,) = _read_struct(file, "<I")
        if header[b"op"] != _ROS1_CHUNK:
            yield header, _read_record_body(file, size)
        elif header[b"compression"] != b"none":
            size = size or _MAX_UNFINISHED_CHUNK_BYTES  # it is 0 until the chunk is finished
            yield from _parse_ros1_records(_decompress_chunk(file, size, header[b"compression"]))


def _parse_ros1_fields(data: bytes) -> dict[bytes, bytes]:
    stream, fields = io.BytesIO(data), {}
    while stream.tell() < len(data):
        name, _, value = _read_length_prefixed(stream).partition(b"=")
        fields[name] = value
    return fields


def _decompress_chunk(file: BinaryIO, size: int, compression: bytes) -> BinaryIO:
    return io.BytesIO(decompress_bytes(file.read(min(size, MAX_FILE_BYTES)), compression))


def _read_exactly(file: BinaryIO, size: int) -> bytes:
    if size > MAX_FILE_BYTES:
        # The size limit is exceeded only if the file has that many bytes left. If not, the size
        # field is corrupt.
        offset = file.tell()
        check_record_size(min(size, file.seek(0, io.SEEK_END) - offset))
        raise EOFError
    if len(data := file.read(size)) < size:
        raise EOFError
    return data


def _read_record_body(file: BinaryIO, size: int) -> bytes:
    """Read `size` bytes. Raise `EOFError` if they end in unwritten, zero-filled disk blocks."""
    data, lookahead = _read_exactly(file, size), file.read(4)
    file.seek(-len(lookahead), io.SEEK_CUR)
    if lookahead == bytes(4) and data.endswith(b"\0"):
        raise EOFError
    return data


def _read_struct(file: BinaryIO, struct_format: str) -> tuple[int, ...]:
    return struct.unpack(struct_format, _read_exactly(file, struct.calcsize(struct_format)))


def _read_length_prefixed(file: BinaryIO) -> bytes:
    return _read_exactly(file, *_read_struct(file, "<I"))
