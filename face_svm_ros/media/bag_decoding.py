"""Decoding of the image records of one bag topic."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import starmap
from typing import Any, NamedTuple

from face_svm_ros.errors import InputError
from face_svm_ros.media.bag_types import BagRecord
from face_svm_ros.media.decoder import KEY_FRAME_ERROR, ImageDecoder, is_video
from face_svm_ros.vision.tile import Pixels


class DecodedRecord(NamedTuple):
    time_ns: int
    message: Any  # None if it cannot be deserialized
    image: Pixels | None
    error: str  # why `image` is None


def decode_records(records: Iterable[BagRecord], decoder: ImageDecoder) -> Iterator[DecodedRecord]:
    """Yield one result for each record, in display order."""
    # B-frames reorder the images. Receive times are assigned in order, to keep them monotonic.
    times_ns: deque[int] = deque()

    def create_result(
        message: Any, image: Pixels | None, error: str = KEY_FRAME_ERROR
    ) -> DecodedRecord:
        return DecodedRecord(times_ns.popleft(), message, image, error if image is None else "")

    for record in records:
        times_ns.append(record.time_ns)
        message = None
        try:
            message = record.deserialize()
            if is_video(message):
                yield from starmap(create_result, decoder.decode_packet(message))
            else:
                yield from starmap(create_result, decoder.flush_packets())
                yield create_result(message, decoder.decode(message))
        except InputError as error:
            decoder.mark_packet_lost()
            yield create_result(message, None, str(error))
    yield from starmap(create_result, decoder.flush_packets())
