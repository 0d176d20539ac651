"""Anonymization of a bag: all topics keep their types, stamps and QoS."""

import heapq
from collections.abc import Callable, Collection, Generator, Iterable
from contextlib import ExitStack, closing
from pathlib import Path

from face_svm_ros.anonymization.image_topics import mask_topic
from face_svm_ros.anonymization.names import (
    MARKER_TYPES,
    NAMED_RESULT_TYPES,
    NameRedactor,
    collect_names,
    iterate_nested_messages,
)
from face_svm_ros.anonymization.settings import AnonymizationSettings
from face_svm_ros.anonymization.summary import Summary
from face_svm_ros.anonymization.topics import TopicAction, plan_topics
from face_svm_ros.errors import InputError
from face_svm_ros.gallery.storage import GalleryFile
from face_svm_ros.media.bag_definitions import create_definition, read_definitions
from face_svm_ros.media.bag_reader import BagReader
from face_svm_ros.media.bag_types import COMPRESSED_IMAGE, BagRecord
from face_svm_ros.media.bag_writer import BagWriter, serialize_message


def anonymize_bag(
    input_path: Path,
    output_path: Path,
    settings: AnonymizationSettings,
    drop_patterns: Collection[str],
    copy_patterns: Collection[str],
    monitor: Callable[[Iterable[BagRecord]], Iterable[BagRecord]],
) -> Summary:
    bag, summary = BagReader(input_path), Summary()
    definitions = read_definitions(bag)
    actions = plan_topics(bag, definitions, drop_patterns, copy_patterns)
    gallery = GalleryFile(settings.create_pipeline_settings().get_gallery_path())
    redactor = NameRedactor(collect_names(bag) | {person.name for person in gallery.list_people()})
    streams = [_copy_topics(bag, actions, redactor, summary)] + [
        mask_topic(bag, topic, settings, summary)
        for topic, action in actions.items()
        if action is TopicAction.MASK
    ]
    with BagWriter(output_path) as writer, ExitStack() as stack:
        for topic, action in actions.items():
            definition = definitions[topic]
            if action is TopicAction.REDACT and definition.message_type in NAMED_RESULT_TYPES:
                # The results of an earlier release are written in the current layout.
                definition = create_definition(definition.message_type, definition.qos_profiles)
            if action is not TopicAction.DROP:
                writer.add_topic(topic, definition)
        merged = heapq.merge(
            *(stack.enter_context(closing(stream)) for stream in streams),
            key=lambda record: record.time_ns,
        )
        for record in monitor(merged):
            if record.message_type != definitions[record.topic].message_type:
                raise InputError(f"{record.topic} has several types; omit it with --drop")
            writer.write(*record)
    return summary


def _copy_topics(
    bag: BagReader, actions: dict[str, TopicAction], redactor: NameRedactor, summary: Summary
) -> Generator[BagRecord, None, None]:
    topics = {
        topic
        for topic, action in actions.items()
        if action in (TopicAction.COPY, TopicAction.REDACT)
    }
    for record in bag.read_records(topics):
        if not record.data:
            summary.count_omitted(record.topic, "it is corrupt, or has no ROS 2 equivalent")
        elif actions[record.topic] is TopicAction.COPY:
            yield record
        else:
            try:
                yield _redact_record(record, redactor)
            except InputError as error:
                summary.count_omitted(record.topic, str(error))


def _redact_record(record: BagRecord, redactor: NameRedactor) -> BagRecord:
    message = record.deserialize()
    if record.message_type in MARKER_TYPES and any(
        item.__msgtype__ == COMPRESSED_IMAGE and len(item.data)
        for item in iterate_nested_messages(message)
    ):
        raise InputError("a marker has a texture, which may show a face")
    if redactor.redact_message(message) or record.message_type in NAMED_RESULT_TYPES:
        return record._replace(data=serialize_message(message))
    return record
