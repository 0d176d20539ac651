"""Reading of topics and messages from rosbag2 and ROS 1 bags, including truncated ones."""

import copy
import logging
import re
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import yaml
from rosbags import rosbag1, rosbag2
from rosbags.serde import SerdeError

from face_svm_ros.errors import InputError
from face_svm_ros.media.bag_compression import check_record_size, decompress_bytes, decompress_file
from face_svm_ros.media.bag_recovery import (
    has_write_ahead_log,
    recover_mcap_records,
    recover_ros1_records,
    recover_sqlite_records,
)
from face_svm_ros.media.bag_types import CAMERA_INFO, CAMERA_TYPES, BagRecord, get_typestore
from face_svm_ros.media.images import is_depth_encoding
from face_svm_ros.media.paths import BAG_SUFFIXES, get_natural_sort_key, is_bag
from face_svm_ros.media.topics import get_base_topic, list_camera_info_topics, list_transport_topics

logger = logging.getLogger(__name__)

ANNOTATED_TOPIC = "annotated_image"

_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"  # unambiguous, because CDR data starts with a zero byte
_REALSENSE_COLOR_TOPIC = re.compile(r"/device_\d+/sensor_\d+/Color_\d+/image/data")
_REALSENSE_SUFFIX_BYTES = 4  # its recorder appends a float32, `depth_units`, to each `Image`
_ROS2_RECOVERY_READERS = {".mcap": recover_mcap_records, ".db3": recover_sqlite_records}

_MessageCounts = Counter[tuple[str, str]]  # by (topic, message type)


@dataclass(frozen=True)
class TopicInfo:
    message_type: str
    message_count: int


class BagReader:
    """Reads a bag directory or one storage file. Only the requested topics are deserialized."""

    def __init__(self, path: Path) -> None:
        if not is_bag(path):
            raise InputError(f"{path} is not a bag")
        self.path = path.parent if path.name == "metadata.yaml" else path
        self.corruption_errors: dict[Path, str] = {}  # why each file is only partially readable
        try:
            self.files, counts = self._parse_metadata()
        except (OSError, yaml.YAMLError, LookupError, TypeError, ValueError):
            # A recorder writes metadata.yaml at shutdown, so it is missing after a crash.
            self.files = self._list_files()
            counts = sum(map(self._count_messages, self.files), Counter())
        self.topics = {
            topic: TopicInfo(message_type, count) for (topic, message_type), count in counts.items()
        }
        if self.corruption_errors and not self.topics:
            raise InputError(f"{self.path} is not a bag, or is corrupt before its first message")

    def read_records(self, topics: Collection[str]) -> Iterator[BagRecord]:
        """Yield the messages on `topics` in recording order, serialized as CDR."""
        for file in self.files:
            with self._open_file(file) as (uncompressed_file, reader):
                records = _read_file_records(uncompressed_file, reader, topics)
                for record in self._stop_at_corruption(file, records):
                    if record.topic in topics:
                        data = _convert_to_cdr(record, _is_ros1(uncompressed_file))
                        yield record._replace(data=data)

    def read_first_message(self, topic: str) -> Any:
        """Return the first message on `topic`, or None if it is missing or unreadable."""
        with suppress(InputError):
            for record in self.read_records([topic]):
                return record.deserialize()
        return None

    def list_topics(self, *message_types: str) -> list[str]:
        """Return the non-empty topics that have one of `message_types`."""
        return sorted(
            topic
            for topic, info in self.topics.items()
            if info.message_type in message_types and info.message_count
        )

    def list_camera_topics(self) -> list[str]:
        """Return the image topics, except depth, annotated images and compressed duplicates."""
        image_topics = self.list_topics(*CAMERA_TYPES)
        # RealSense's recorder also stores infrared, confidence and fisheye streams as images.
        image_topics = list(filter(_REALSENSE_COLOR_TOPIC.fullmatch, image_topics)) or image_topics
        topics = [
            next(topic for topic in list_transport_topics(base_topic) if topic in image_topics)
            for base_topic in sorted(set(map(get_base_topic, image_topics)))
            if base_topic.rpartition("/")[2] != ANNOTATED_TOPIC
        ]
        return [topic for topic in topics if len(topics) == 1 or not self._is_depth_topic(topic)]

    def select_camera_topic(self, requested: str | None = None) -> str:
        """Return the `requested` image topic, or by default the only camera topic."""
        choices = self.list_topics(*CAMERA_TYPES) if requested else self.list_camera_topics()
        return self.select_topic(choices, requested, "camera", "--topic")

    def select_topic(
        self, choices: list[str], requested: str | None, description: str, option: str
    ) -> str:
        """Return the `requested` topic or its transport, or by default the only one in `choices`.

        Otherwise raise an `InputError` that lists the valid values of the command-line `option`.
        """
        matches = choices
        if requested:
            topics_by_name = {topic.strip("/"): topic for topic in choices}
            names = list_transport_topics(requested.strip("/"))
            matches = [topics_by_name[name] for name in names if name in topics_by_name][:1]
        if len(matches) == 1:
            return matches[0]
        if not choices:
            topics = ", ".join(sorted(self.topics)) or "none"
            raise InputError(f"{self.path} has no {description} messages; its topics: {topics}")
        cause = (
            f"no {description} topic {requested}" if requested else f"several {description} topics"
        )
        raise InputError(f"{self.path} has {cause}; give {option} one of: {', '.join(choices)}")

    def find_camera_info_topic(self, image_topic: str, excluded: str | None = None) -> str | None:
        topics = set(self.list_topics(CAMERA_INFO)) - {excluded}
        return next((name for name in list_camera_info_topics(image_topic) if name in topics), None)

    def clone(self) -> Self:
        """Return a reader with its own decompression cache, for concurrent reading."""
        reader = copy.copy(self)
        vars(reader).pop("_cache_directory", None)
        return reader

    def read_metadata(self) -> Any:
        """Return the unvalidated contents of metadata.yaml."""
        document = yaml.safe_load((self.path / "metadata.yaml").read_bytes())
        return document["rosbag2_bagfile_information"]

    def read_connections(self) -> Iterator[Any]:
        """Yield the `rosbags` connections of each file that has an index or summary section."""
        for file in self.files:
            path = self._get_uncompressed_path(file)
            with suppress(Exception), _create_reader(path) as reader:
                yield from reader.connections

    def _is_depth_topic(self, topic: str) -> bool:
        return is_depth_message(self.read_first_message(topic), topic)

    def _parse_metadata(self) -> tuple[list[Path], _MessageCounts]:
        metadata = self.read_metadata()
        # Before metadata version 4, these paths start with the bag directory's name.
        files = [self.path / Path(name).name for name in metadata["relative_file_paths"]]
        counts: _MessageCounts = Counter()
        for entry in metadata["topics_with_message_count"]:
            topic = entry["topic_metadata"]
            counts[topic["name"], topic["type"]] += int(entry["message_count"])
        if missing := [file.name for file in files if not file.is_file()]:
            message = f"{self.path} lists missing files: {', '.join(missing)}"
            self.corruption_errors[self.path] = message
            logger.warning("%s", message)
            raise FileNotFoundError
        if not counts.total() or not set(self._list_files()) <= set(files):
            raise ValueError("metadata.yaml is stale")
        return files, counts

    def _list_files(self) -> list[Path]:
        if not self.path.is_dir():
            return [self.path]
        files = {file for file in self.path.iterdir() if file.name.lower().endswith(BAG_SUFFIXES)}
        # `ros2 bag play` leaves a decompressed copy next to each compressed file.
        copies = {file.with_suffix("") for file in files if file.suffix == ".zstd"}
        return sorted(
            (file for file in files - copies if file.is_file() and not file.name.startswith(".")),
            key=get_natural_sort_key,
        )

    def _count_messages(self, file: Path) -> _MessageCounts:
        counts: _MessageCounts = Counter()
        with self._open_file(file) as (uncompressed_file, reader):
            if reader is None:
                records = self._stop_at_corruption(
                    file, _read_file_records(uncompressed_file, None, ())
                )
                counts.update((record.topic, record.message_type) for record in records)
            else:
                for connection in reader.connections:
                    counts[connection.topic, connection.msgtype] += connection.msgcount
        return counts

    @contextmanager
    def _open_file(self, file: Path) -> Iterator[tuple[Path, Any]]:
        """Yield the uncompressed file's path and its `rosbags` reader.

        The reader is None if `rosbags` cannot open the file, or would miss messages in it.
        """
        path = self._get_uncompressed_path(file)
        path.open("rb").close()  # raise a permission error here, so it is not taken for corruption
        with ExitStack() as stack:
            reader = None
            if not has_write_ahead_log(path):
                with suppress(Exception):  # `rosbags` raises many exception types on corrupt files
                    candidate = stack.enter_context(_create_reader(path))
                    if path.suffix != ".mcap" or _has_message_index(candidate):
                        reader = candidate
            yield path, reader

    def _get_uncompressed_path(self, file: Path) -> Path:
        return self._decompress_to_cache(file) if file.suffix == ".zstd" else file

    def _decompress_to_cache(self, file: Path) -> Path:
        """Return a temporary uncompressed copy. The latest is cached, since files are reopened."""
        cached_file = Path(self._cache_directory.name, file.stem)
        if not cached_file.exists():
            for stale_file in cached_file.parent.iterdir():
                stale_file.unlink()
            partial_file = cached_file.with_name("partial")
            decompress_file(file, partial_file)
            partial_file.rename(cached_file)
        return cached_file

    @cached_property
    def _cache_directory(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="face-svm-")

    def _stop_at_corruption(self, file: Path, records: Iterator[BagRecord]) -> Iterator[BagRecord]:
        """Yield `records`. Corruption ends them with a warning; I/O and size errors are raised."""
        try:
            yield from records
        except InputError as error:
            raise InputError(f"{file}: {error}") from error
        except Exception as error:
            # SQLite's I/O errors have no errno.
            if getattr(error, "errno", None) or "disk I/O error" in str(error):
                raise InputError(f"{file} cannot be read: {error}") from error
            if file not in self.corruption_errors:
                cause = f" ({error})" if str(error) else ""
                self.corruption_errors[file] = message = f"{file} is truncated or corrupt{cause}"
                logger.warning("%s; using the messages before that point", message)


def is_depth_message(message: Any, topic: str) -> bool:
    encoding = getattr(message, "encoding", "") or getattr(message, "format", "")
    is_named_depth = encoding.startswith("mono16") and "depth" in topic.lower()
    return is_named_depth or is_depth_encoding(encoding)


def _create_reader(path: Path) -> Any:
    return (rosbag1 if _is_ros1(path) else rosbag2).Reader(path)


def _read_file_records(file: Path, reader: Any, topics: Collection[str]) -> Iterator[BagRecord]:
    """Yield the records on `topics`. If `reader` is None, recover the records on all topics."""
    if reader is None:
        yield from _ROS2_RECOVERY_READERS.get(file.suffix.lower(), recover_ros1_records)(file)
        return
    connections = [connection for connection in reader.connections if connection.topic in topics]
    if not connections:
        return
    if file.suffix == ".mcap":
        check_record_size(max(chunk.uncompressed_size for chunk in reader.storage.chunks))
    with closing(reader.messages(connections)) as messages:
        for connection, time_ns, data in messages:
            yield BagRecord(connection.topic, connection.msgtype, time_ns, data)


def _convert_to_cdr(record: BagRecord, is_ros1: bool) -> bytes | memoryview:
    try:
        if is_ros1:
            return _convert_ros1_to_cdr(record)
        if record.data[:4] == _ZSTD_MAGIC:
            return decompress_bytes(record.data, b"zstd")
    except Exception:  # keep reading the bag; `BagRecord.deserialize` rejects the empty message
        return b""
    return record.data


def _convert_ros1_to_cdr(record: BagRecord) -> memoryview:
    convert = get_typestore(record.message_type).ros1_to_cdr
    try:
        return convert(record.data, record.message_type)
    except SerdeError:
        return convert(record.data[:-_REALSENSE_SUFFIX_BYTES], record.message_type)


def _has_message_index(mcap_reader: Any) -> bool:
    """Return False for unindexed files, such as those of rosbag2's `fastwrite` profile."""
    return any(chunk.channel_count for chunk in mcap_reader.storage.chunks)


def _is_ros1(file: Path) -> bool:
    return file.suffix.lower() not in _ROS2_RECOVERY_READERS
