"""Pairs the frames of a bag with the images of its depth topic."""

import logging
import math
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

from face_svm_ros.errors import InputError
from face_svm_ros.media.bag_reader import BagReader
from face_svm_ros.media.bag_types import get_stamp_ns
from face_svm_ros.media.depth_images import decode_depth
from face_svm_ros.media.frames import NANOSECONDS_PER_SECOND, Frame, UndecodableFrame
from face_svm_ros.vision.depth import DEPTH_FALLBACK_NOTE, DEPTH_SKEW_ERROR, MAX_DEPTH_SKEW_S
from face_svm_ros.vision.depth_registration import CameraView, register_depth

logger = logging.getLogger(__name__)

_BUFFER_SIZE = 16
_LOOKAHEAD_NS = NANOSECONDS_PER_SECOND // 10  # depth is often recorded after its image


def attach_depth(
    frames: Iterator[Frame | UndecodableFrame], bag: BagReader, camera_topic: str, depth_topic: str
) -> Iterator[Frame | UndecodableFrame]:
    """Give each frame its registered depth image. Log each cause of unusable depth once."""

    @cache
    def log_once(cause: str) -> None:
        logger.warning("%s: %s. %s", depth_topic, cause, DEPTH_FALLBACK_NOTE)

    info_topic = bag.find_camera_info_topic(depth_topic, bag.find_camera_info_topic(camera_topic))
    camera_info = bag.read_first_message(info_topic) if info_topic else None
    has_match = False
    for frame, message in _match_stamps(frames, bag, depth_topic):
        has_match = has_match or message is not None
        if isinstance(frame, Frame) and message is not None:
            height, width = frame.image.shape[:2]
            view = CameraView(width, height, frame.frame_id, frame.camera_info)
            try:
                depth = decode_depth(message)
                depth = register_depth(depth, message.header.frame_id, camera_info, view)
                frame = replace(frame, depth=depth)
            except InputError as error:
                log_once(str(error))
        yield frame
    if not has_match:
        log_once(DEPTH_SKEW_ERROR)


def _match_stamps(
    frames: Iterator[Frame | UndecodableFrame], bag: BagReader, depth_topic: str
) -> Iterator[tuple[Frame | UndecodableFrame, Any]]:
    """Yield each frame with the nearest depth message within `MAX_DEPTH_SKEW_S`, or with None."""
    records = bag.read_records([depth_topic])
    buffer: deque[tuple[int, Any]] = deque(maxlen=_BUFFER_SIZE)  # (stamp_ns, message)
    last_recorded_ns = -math.inf
    for frame in frames:
        horizon_ns = frame.recorded_ns + _LOOKAHEAD_NS
        while last_recorded_ns < horizon_ns and (record := next(records, None)):
            last_recorded_ns = record.time_ns
            with suppress(InputError):
                message = record.deserialize()
                buffer.append((get_stamp_ns(message), message))
        skew_ns, message = min(
            ((abs(stamp_ns - frame.stamp_ns), message) for stamp_ns, message in buffer),
            key=lambda pair: pair[0],
            default=(math.inf, None),
        )
        yield frame, message if skew_ns <= MAX_DEPTH_SKEW_S * NANOSECONDS_PER_SECOND else None
