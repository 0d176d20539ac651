"""Writing of rosbag2 bags in MCAP format, with the type definitions that viewers need."""

import shutil
import tempfile
from pathlib import Path
from typing import Any, Self

import numpy as np
from rosbags.interfaces import Connection
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer

from face_svm_ros.errors import InputError
from face_svm_ros.media.bag_definitions import TopicDefinition, create_definition
from face_svm_ros.media.bag_types import COMPRESSED_IMAGE, IMAGE, get_typestore
from face_svm_ros.media.images import encode_jpeg
from face_svm_ros.media.private_files import restrict_file_mode
from face_svm_ros.vision.tile import Pixels


class BagWriter:
    """Creates a bag directory, or a single file if `path` ends in `.mcap`.

    The bag stays readable if the `with` block exits with an exception or on Ctrl-C.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        check_bag_path(self.path)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        directory = self.path
        if self.path.suffix == ".mcap":  # `rosbags` writes only directories
            directory = Path(
                tempfile.mkdtemp(prefix=f"{self.path.name}.", dir=self.path.parent), "bag"
            )
        # Humble cannot read the QoS format of metadata version 9.
        self._writer = Writer(directory, version=8, storage_plugin=StoragePlugin.MCAP)
        self._writer.set_compression(CompressionMode.STORAGE, CompressionFormat.ZSTD)
        self._writer.open()
        for storage_file in directory.iterdir():
            restrict_file_mode(storage_file)
        self._connections: dict[str, Connection] = {}

    def add_topic(self, topic: str, definition: TopicDefinition) -> None:
        """Declare `topic` before its first message. Otherwise it gets its type's defaults."""
        connection = self._writer.add_connection(
            topic,
            definition.message_type,
            msgdef=definition.text,
            rihs01="unknown",  # `rosbags` requires a hash, but bags before Iron have none
            serialization_format=definition.serialization_format,
            offered_qos_profiles=definition.qos_profiles,
        )._replace(digest=definition.type_hash)
        self._connections[topic] = self._writer.connections[-1] = connection

    def write(self, topic: str, message_type: str, time_ns: int, data: bytes | memoryview) -> None:
        """Write a message that is already serialized as CDR."""
        if topic not in self._connections:
            self.add_topic(topic, create_definition(message_type))
        self._writer.write(self._connections[topic], max(time_ns, 0), data)

    def write_message(self, topic: str, time_ns: int, message: Any) -> None:
        """Write an instance of a class in `get_typestore().types`."""
        self.write(topic, message.__msgtype__, time_ns, serialize_message(message))

    def close(self) -> None:
        if self._writer.storage is None:
            return
        self._writer.close()
        if (directory := self._writer.path) != self.path:
            (directory / "bag.mcap").rename(self.path)
            shutil.rmtree(directory.parent)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def serialize_message(message: Any) -> memoryview:
    return get_typestore(message.__msgtype__).serialize_cdr(message, message.__msgtype__)


def check_bag_path(path: Path) -> None:
    if path.exists():
        raise InputError(f"{path} already exists, and a bag is never overwritten")
    if path.suffix in (".bag", ".db3"):
        raise InputError(f"{path}: bags are written as MCAP; give a directory or a .mcap file")


def create_image_message(image: Pixels, header: Any, jpeg_quality: int | None = None) -> Any:
    """Return an `Image`, or a `CompressedImage` if `jpeg_quality` is given, for `BagWriter`."""
    types = get_typestore(IMAGE).types
    if jpeg_quality:
        return types[COMPRESSED_IMAGE](header, *encode_jpeg(image, jpeg_quality))
    encoding = "bgr8" if image.ndim == 3 else "mono8"
    height, width = image.shape[:2]
    return types[IMAGE](header, height, width, encoding, 0, image[0].size, np.ravel(image))
