"""The frame source for one camera topic of a bag."""

import itertools
from collections.abc import Iterator
from contextlib import suppress

from face_svm_ros.errors import InputError
from face_svm_ros.media.bag_decoding import decode_records
from face_svm_ros.media.bag_depth import attach_depth
from face_svm_ros.media.bag_reader import BagReader
from face_svm_ros.media.bag_types import COMPRESSED_IMAGE, IMAGE, BagRecord, get_stamp_ns
from face_svm_ros.media.camera_selector import select_camera_frames
from face_svm_ros.media.decoder import ImageDecoder, get_stamp_and_frame_id
from face_svm_ros.media.frames import (
    NANOSECONDS_PER_SECOND,
    Frame,
    FrameSource,
    UndecodableFrame,
    sanitize_fps,
)

_FPS_SAMPLE_COUNT = 30


class BagSource(FrameSource):
    def __init__(
        self, bag: BagReader, topic: str | None = None, depth_topic: str | None = None
    ) -> None:
        self.bag, self.name, self.files = bag, str(bag.path), bag.files
        self.topic, self._explicit_topic = bag.select_camera_topic(topic), topic or ""
        self._depth_topic = depth_topic and bag.select_topic(
            bag.list_topics(IMAGE, COMPRESSED_IMAGE), depth_topic, "image", "--depth"
        )
        self.frame_count = bag.topics[self.topic].message_count
        self.fps = sanitize_fps(self._measure_fps())

    @property
    def corruption_error(self) -> str:
        return "; ".join(self.bag.corruption_errors.values())

    def read_frames(self) -> Iterator[Frame | UndecodableFrame]:
        frames = select_camera_frames(self._decode_frames())
        if not self._depth_topic:
            return frames
        return attach_depth(frames, self.bag, self.topic, self._depth_topic)

    def _measure_fps(self) -> float:
        records = itertools.islice(self.bag.read_records([self.topic]), _FPS_SAMPLE_COUNT)
        times_ns = [record.time_ns for record in records]
        if not times_ns:
            return 0.0
        return (len(times_ns) - 1) * NANOSECONDS_PER_SECOND / max(times_ns[-1] - times_ns[0], 1)

    def _decode_frames(self) -> Iterator[Frame | UndecodableFrame]:
        info_topic = self.bag.find_camera_info_topic(self.topic)
        # Read ahead, because the first image is often recorded just before the first CameraInfo.
        camera_info = self.bag.read_first_message(info_topic) if info_topic else None

        def read_image_records() -> Iterator[BagRecord]:
            nonlocal camera_info
            for record in self.bag.read_records({self.topic, info_topic or self.topic}):
                if record.topic == info_topic:
                    with suppress(InputError):
                        camera_info = record.deserialize()
                else:
                    yield record

        decoded = decode_records(read_image_records(), ImageDecoder(self._explicit_topic))
        for index, (recorded_ns, message, image, error) in enumerate(decoded):
            stamp_ns = recorded_ns if message is None else get_stamp_ns(message)
            metadata = self.name, index, stamp_ns, recorded_ns
            if image is None:
                yield UndecodableFrame(*metadata, error)
            else:
                yield Frame(*metadata, image, get_stamp_and_frame_id(message)[1], camera_info)
