"""The type definitions and QoS profiles of a bag's topics, for copying them to another bag."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import yaml
from rosbags.convert.converter import LATCH
from rosbags.interfaces import ConnectionExtRosbag1, Qos
from rosbags.rosbag2 import ReaderError
from rosbags.rosbag2.metadata import parse_qos

from face_svm_ros.media.bag_reader import BagReader
from face_svm_ros.media.bag_types import get_typestore


@dataclass(frozen=True)
class TopicDefinition:
    message_type: str
    text: str = ""  # the .msg or IDL source of the type and its dependencies; empty if unknown
    type_hash: str = ""
    qos_profiles: Sequence[Qos] = ()
    serialization_format: str = "cdr"


def create_definition(message_type: str, qos_profiles: Sequence[Qos] = ()) -> TopicDefinition:
    """Return the current definition of `message_type`, or an empty one for an unknown type."""
    store = get_typestore(message_type)
    if message_type not in store.types:
        return TopicDefinition(message_type, qos_profiles=qos_profiles)
    text, _ = store.generate_msgdef(message_type, ros_version=2)
    return TopicDefinition(message_type, text, store.hash_rihs01(message_type), qos_profiles)


def read_definitions(bag: BagReader) -> dict[str, TopicDefinition]:
    """Prefer the storage files, then metadata.yaml, then the current definition of the type."""
    definitions = {
        topic: create_definition(info.message_type) for topic, info in bag.topics.items()
    }
    recorded_hashes = {}
    with suppress(OSError, yaml.YAMLError, ReaderError, LookupError, TypeError, ValueError):
        for entry in bag.read_metadata()["topics_with_message_count"]:
            fields = entry["topic_metadata"]
            topic, qos_profiles = fields["name"], parse_qos(fields.get("offered_qos_profiles", []))
            definitions[topic] = replace(definitions[topic], qos_profiles=qos_profiles)
            recorded_hashes[topic] = fields.get("type_description_hash") or ""
    for connection in bag.read_connections():
        if (definition := definitions.get(connection.topic)) is None:
            continue
        if isinstance(connection.ext, ConnectionExtRosbag1):
            definition = replace(definition, qos_profiles=LATCH if connection.ext.latching else ())
        else:
            definition = TopicDefinition(
                definition.message_type,
                connection.msgdef.data or definition.text,
                connection.digest or recorded_hashes.get(connection.topic, ""),
                connection.ext.offered_qos_profiles or definition.qos_profiles,
                connection.ext.serialization_format,
            )
        definitions[connection.topic] = definition
    return definitions
