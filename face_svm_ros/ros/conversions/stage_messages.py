"""Stage data to and from the serialized messages between the nodes, which are validated on input.

The fields are in the order of the files in msg/.
"""

import math
from typing import Any, NamedTuple

import cv2
import numpy as np
from builtin_interfaces.msg import Time
from std_msgs.msg import Header

from face_svm_ros.errors import InputError
from face_svm_ros.media.images import decode_compressed
from face_svm_ros.messages.faces import stamp_to_seconds
from face_svm_ros.ros.conversions.cdr import CdrReader, CdrWriter
from face_svm_ros.stage_data import (
    Candidate,
    Candidates,
    Detection,
    Detections,
    FrameInfo,
    Regions,
    SweepRegion,
    Track,
    TrackRegion,
)
from face_svm_ros.vision.head import Head
from face_svm_ros.vision.regions import LEVEL_SCALES
from face_svm_ros.vision.tile import Tile

_MAX_COORDINATE = 1e6  # Pixels; larger than any image.
_FRAME_LAYOUT, _HEAD_LAYOUT, _TILE_LAYOUT = "d2I3?", "7d", "3d2I"
_EMPTY_TILE = Tile(np.zeros((0, 0), np.uint8), 0.0, 0.0, 0.0)


class Envelope(NamedTuple):
    """Identifies the image that a message belongs to."""

    sec: int
    nanosec: int
    frame_id: str
    sequence_number: int

    @classmethod
    def from_header(cls, header: Header, sequence_number: int) -> "Envelope":
        return cls(header.stamp.sec, header.stamp.nanosec, header.frame_id, sequence_number)

    def to_header(self) -> Header:
        return Header(stamp=Time(sec=self.sec, nanosec=self.nanosec), frame_id=self.frame_id)


def serialize_regions(regions: Regions, envelope: Envelope, use_png: bool) -> bytes:
    def write_sweep_region(writer: CdrWriter, region: SweepRegion) -> None:
        _write_tile(writer, region.tile, use_png)
        writer.write_fields("4d", *region.area)
        writer.write_bytes(bytes(region.levels))

    def write_track_region(writer: CdrWriter, region: TrackRegion) -> None:
        _write_track(writer, region.track)
        _write_tile(writer, region.crop, use_png)

    writer = _start_writing(envelope, regions.frame)
    writer.write_sequence(regions.sweep_regions, write_sweep_region)
    writer.write_sequence(regions.track_regions, write_track_region)
    return writer.to_bytes()


def deserialize_regions(data: bytes) -> tuple[Regions, Envelope]:
    reader, envelope = _start_reading(data)
    frame = _read_frame(reader, envelope)
    sweep_regions = reader.read_sequence(_read_sweep_region)
    return Regions(frame, sweep_regions, reader.read_sequence(_read_track_region)), envelope


def serialize_candidates(candidates: Candidates, envelope: Envelope) -> bytes:
    writer = _start_writing(envelope, candidates.frame)
    writer.write_sequence(candidates.candidates, _write_candidate)
    return writer.to_bytes()


def deserialize_candidates(data: bytes) -> tuple[Candidates, Envelope]:
    reader, envelope = _start_reading(data)
    frame = _read_frame(reader, envelope)
    return Candidates(frame, reader.read_sequence(_read_candidate)), envelope


def serialize_detections(detections: Detections, envelope: Envelope) -> bytes:
    writer = _start_writing(envelope, detections.frame)
    writer.write_sequence(detections.detections, _write_detection)
    writer.write_sequence(detections.tracks, _write_track)
    return writer.to_bytes()


def deserialize_detections(data: bytes) -> tuple[Detections, Envelope]:
    reader, envelope = _start_reading(data)
    frame, detections = _read_frame(reader, envelope), reader.read_sequence(_read_detection)
    return Detections(frame, detections, reader.read_sequence(_read_track)), envelope


def serialize_tracks(tracks: list[Track], envelope: Envelope) -> bytes:
    writer = _start_writing(envelope)
    writer.write_sequence(tracks, _write_track)
    return writer.to_bytes()


def deserialize_tracks(data: bytes) -> tuple[list[Track], Envelope]:
    reader, envelope = _start_reading(data)
    return reader.read_sequence(_read_track), envelope


def _start_writing(envelope: Envelope, frame: FrameInfo | None = None) -> CdrWriter:
    """Write the header and the `ticket`, which is also the first field of a `Frame`."""
    writer = CdrWriter()
    writer.write_fields("iI", envelope.sec, envelope.nanosec)
    writer.write_bytes(envelope.frame_id.encode() + b"\0")
    writer.write_fields("Q", envelope.sequence_number)
    if frame:
        flags = frame.reset, frame.is_still_image, frame.is_full_scan
        writer.write_fields(_FRAME_LAYOUT, frame.elapsed, frame.width, frame.height, *flags)
    return writer


def _start_reading(data: bytes) -> tuple[CdrReader, Envelope]:
    reader = CdrReader(data)
    sec, nanosec = reader.read_fields("iI")
    frame_id = str(reader.read_bytes()[:-1], errors="replace")
    return reader, Envelope(sec, nanosec, frame_id, *reader.read_fields("Q"))


def _read_frame(reader: CdrReader, envelope: Envelope) -> FrameInfo:
    frame = FrameInfo(stamp_to_seconds(envelope), *reader.read_fields(_FRAME_LAYOUT))
    _check_range("Frame.elapsed", (frame.elapsed,), 1e-9, 1e10)
    _check_range("Frame.width and height", (frame.width, frame.height), 1, _MAX_COORDINATE)
    return frame


def _read_sweep_region(reader: CdrReader) -> SweepRegion:
    tile, area, levels = _read_tile(reader), reader.read_fields("4d"), tuple(reader.read_bytes())
    _check_range("SweepRegion.area's position", area[:2], -_MAX_COORDINATE, _MAX_COORDINATE)
    _check_range("SweepRegion.area's size", area[2:], 0, _MAX_COORDINATE)
    _check_range("SweepRegion.levels", levels, 0, len(LEVEL_SCALES) - 1)
    _check_range("the length of SweepRegion.levels", (len(levels),), 0, len(LEVEL_SCALES))
    return SweepRegion(tile, area, levels)


def _read_track_region(reader: CdrReader) -> TrackRegion:
    track, crop = _read_track(reader), _read_tile(reader)
    # Crops are resized to a fixed face height, so a tiny face would enlarge one without bound.
    height = track.head.height / crop.step
    _check_range("the head height in TrackRegion.crop", (height,), 4, _MAX_COORDINATE)
    return TrackRegion(track, crop)


def _write_candidate(writer: CdrWriter, candidate: Candidate) -> None:
    _write_head(writer, candidate.head)
    _write_tile(writer, Tile(candidate.patch))
    writer.write_fields("Q", candidate.track_id)
    _write_tile(writer, candidate.crop or _EMPTY_TILE)
    writer.write_fields("d", candidate.pose_score)


def _read_candidate(reader: CdrReader) -> Candidate:
    head, patch = _read_head(reader), _read_tile(reader).pixels
    (track_id,), crop = reader.read_fields("Q"), _read_optional_tile(reader)
    (pose_score,) = reader.read_fields("d")
    _check_range("Candidate.pose_score", (pose_score,), -_MAX_COORDINATE, _MAX_COORDINATE)
    return Candidate(head, patch, pose_score, track_id, crop)


def _write_detection(writer: CdrWriter, detection: Detection) -> None:
    writer.write_fields("Q", detection.track_id)
    _write_head(writer, detection.head)
    writer.write_fields("d?", detection.score, detection.coasting)
    _write_tile(writer, detection.crop or _EMPTY_TILE)


def _read_detection(reader: CdrReader) -> Detection:
    (track_id,), head = reader.read_fields("Q"), _read_head(reader)
    score, coasting = reader.read_fields("d?")
    _check_range("Detection.score", (score,), 0, 1)
    return Detection(track_id, head, score, coasting, _read_optional_tile(reader))


def _write_head(writer: CdrWriter, head: Head) -> None:
    angles = map(math.radians, (head.roll, head.local_pitch, head.local_yaw))
    writer.write_fields(_HEAD_LAYOUT, head.x, head.y, head.height, head.width, *angles)


def _read_head(reader: CdrReader) -> Head:
    x, y, height, width, *angles = reader.read_fields(_HEAD_LAYOUT)
    _check_range("Head's position and angles", (x, y, *angles), -_MAX_COORDINATE, _MAX_COORDINATE)
    _check_range("Head.height and width", (height, width), 0.01, _MAX_COORDINATE)
    return Head(x, y, height, width, *map(math.degrees, angles))


def _write_track(writer: CdrWriter, track: Track) -> None:
    writer.write_fields("Q", track.track_id)
    _write_head(writer, track.head)
    writer.write_fields("3d", *track.velocity, track.time_since_update)


def _read_track(reader: CdrReader) -> Track:
    (track_id,), head = reader.read_fields("Q"), _read_head(reader)
    velocity_x, velocity_y, time_since_update = reader.read_fields("3d")
    _check_range("Track.velocity_x and velocity_y", (velocity_x, velocity_y), -1e9, 1e9)
    _check_range("Track.unseen", (time_since_update,), 0, 1e10)
    return Track(track_id, head, (velocity_x, velocity_y), time_since_update)


def _write_tile(writer: CdrWriter, tile: Tile, use_png: bool = False) -> None:
    writer.write_fields(_TILE_LAYOUT, tile.x, tile.y, tile.step, *tile.pixels.shape)
    writer.write_bytes((cv2.imencode(".png", tile.pixels)[1] if use_png else tile.pixels).tobytes())
    writer.write_fields("?", use_png)


def _read_optional_tile(reader: CdrReader) -> Tile | None:
    x, y, step, rows, columns = reader.read_fields(_TILE_LAYOUT)
    data, (is_png,) = reader.read_bytes(), reader.read_fields("?")
    if not data:
        return None
    pixels = decode_compressed(data) if is_png else np.frombuffer(data, np.uint8).copy()
    if pixels.size != rows * columns:
        raise InputError(f"a tile of {columns}x{rows} has {pixels.size} pixels")
    _check_range("Tile.x and y", (x, y), -_MAX_COORDINATE, _MAX_COORDINATE)
    _check_range("Tile.step", (step,), 0.1, _MAX_COORDINATE)
    return Tile(pixels.reshape(rows, columns), x, y, step)


def _read_tile(reader: CdrReader) -> Tile:
    if tile := _read_optional_tile(reader):
        return tile
    raise InputError("a required tile has no pixels")


def _check_range(description: str, values: Any, low: float, high: float) -> None:
    for value in values:
        if not low <= value <= high:
            raise InputError(f"{description} must be from {low:g} to {high:g}, got {value}")
