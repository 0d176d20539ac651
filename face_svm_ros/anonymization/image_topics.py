"""Masking of one image topic of a bag, in each message's own encoding."""

import re
from collections.abc import Generator, Iterator
from dataclasses import replace
from typing import Any

from face_svm_ros.anonymization.anonymizer import Anonymizer
from face_svm_ros.anonymization.masks import MaskedImage
from face_svm_ros.anonymization.settings import AnonymizationSettings
from face_svm_ros.anonymization.summary import Summary
from face_svm_ros.media.bag_decoding import DecodedRecord, decode_records
from face_svm_ros.media.bag_reader import BagReader, is_depth_message
from face_svm_ros.media.bag_types import BagRecord
from face_svm_ros.media.bag_writer import serialize_message
from face_svm_ros.media.decoder import ImageDecoder, detect_video_codec
from face_svm_ros.media.frames import NANOSECONDS_PER_SECOND
from face_svm_ros.media.masking import mask_compressed, mask_raw
from face_svm_ros.media.prefetch import prefetch_items
from face_svm_ros.vision.tile import Pixels

_INFRARED_TOPIC = re.compile(r"(^|[/_])(ir|infra[a-z]*\d*)([/_]|$)", re.IGNORECASE)


def decode_topic(bag: BagReader, topic: str) -> Iterator[DecodedRecord]:
    """Yield every message of `topic`. One that cannot be masked has an error and no image."""
    is_infrared = bool(_INFRARED_TOPIC.search(topic)) and "depth" not in topic.lower()
    decoder = ImageDecoder(topic if is_infrared else "")
    for decoded in decode_records(bag.read_records([topic]), decoder):
        message = decoded.message
        if not is_infrared and is_depth_message(message, topic):
            error = "depth shows the shape of faces, but they cannot be detected in it"
            yield decoded._replace(image=None, error=error)
        elif hasattr(message, "pts") and "bayer" in message.encoding.lower():
            yield decoded._replace(image=None, error="video of a Bayer mosaic cannot be encoded")
        else:
            yield decoded


def mask_topic(
    bag: BagReader, topic: str, settings: AnonymizationSettings, summary: Summary
) -> Generator[BagRecord, None, None]:
    """Yield the masked messages. `summary` counts the others, which are omitted."""

    def read_frames() -> Iterator[tuple[DecodedRecord, Pixels, float]]:
        for decoded in prefetch_items(decode_topic(bag.clone(), topic)):
            if decoded.image is None:
                summary.count_omitted(topic, decoded.error)
            else:
                yield decoded, decoded.image, decoded.time_ns / NANOSECONDS_PER_SECOND

    masker, start_ns = _MessageMasker(), None
    results = Anonymizer[DecodedRecord](settings).mask_stream(read_frames())
    for index, (decoded, image) in enumerate(results):
        start_ns = decoded.time_ns if start_ns is None else start_ns
        time_s = (decoded.time_ns - start_ns) / NANOSECONDS_PER_SECOND
        summary.count_image(image)
        summary.thumbnails.add_frame(image, f"{bag.path.name} {topic}", index, time_s)
        message = masker.mask_message(decoded.message, image)
        yield BagRecord(topic, message.__msgtype__, decoded.time_ns, serialize_message(message))


class _MessageMasker:
    def __init__(self) -> None:
        self._encoder: Any = None
        self._previous_pts = self._pts_step = 0

    def mask_message(self, message: Any, image: MaskedImage) -> Any:
        if codec := detect_video_codec(message):
            return self._encode_packet(message, codec, image.render_image())
        self._encoder = None
        if hasattr(message, "step"):
            encoding = message.encoding.replace("16UC1", "mono16")  # infrared
            layout = message.width, message.height, message.step, encoding
            return replace(message, data=mask_raw(message.data, *layout, image.mask))
        return replace(message, data=mask_compressed(message.data, image.mask))

    def _encode_packet(self, message: Any, codec: str, image: Pixels) -> Any:
        from face_svm_ros.media.packet_encoder import PacketEncoder  # PyAV is optional.

        # A decoder takes a gap in a frame counter for a loss, and waits for a key frame.
        pts = getattr(message, "pts", 0)
        has_gap = self._pts_step == 1 and pts - self._previous_pts > 1
        self._pts_step, self._previous_pts = pts - self._previous_pts, pts
        if has_gap or not (self._encoder and self._encoder.accepts_image(codec, image)):
            self._encoder = PacketEncoder(codec, image.shape)
        data, is_key_frame = self._encoder.encode_image(image)
        flags = {"flags": int(is_key_frame)} if hasattr(message, "flags") else {}
        return replace(message, data=data, **flags)
