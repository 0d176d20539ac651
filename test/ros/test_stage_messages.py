"""The CDR of the stage messages, against rclpy's generated serialization."""

import math

import numpy as np
import pytest
from harness import create_header
from hypothesis import given, settings
from hypothesis import strategies as st
from rclpy.serialization import deserialize_message, serialize_message

from face_svm_ros import InputError, msg
from face_svm_ros.ros.conversions import stage_messages
from face_svm_ros.ros.conversions.cdr import CdrReader
from face_svm_ros.ros.conversions.stage_messages import Envelope

pytestmark = pytest.mark.smoke

HEAD = msg.Head(x=1.0, y=2.0, height=60.0, width=40.0, roll=0.5, nod=0.25, turn=-0.125)
TRACK = msg.Track(track_id=2**40 + 7, head=HEAD, velocity_x=3.0, velocity_y=4.0, unseen=5.0)
FRAME = msg.Frame(ticket=2**62, elapsed=0.1, width=640, height=480, reset=True, whole=True)
CODECS = {
    msg.Regions: (
        stage_messages.deserialize_regions,
        lambda *arguments: stage_messages.serialize_regions(*arguments, use_png=False),
    ),
    msg.Candidates: (stage_messages.deserialize_candidates, stage_messages.serialize_candidates),
    msg.Detections: (stage_messages.deserialize_detections, stage_messages.serialize_detections),
    msg.Tracks: (stage_messages.deserialize_tracks, stage_messages.serialize_tracks),
}


def create_tile(column_count, x=6.0, y=7.0, step=1.5):
    pixels = list(range(3 * column_count))
    return msg.Tile(x=x, y=y, step=step, rows=3, columns=column_count, pixels=pixels)


def create_messages(frame_id, column_counts):
    """The lengths of `frame_id` and of the tiles change the padding of the fields after them."""
    header, tiles = create_header(12.5, frame_id), list(map(create_tile, column_counts))
    crops, tracks = [*tiles, msg.Tile()], [TRACK] * len(tiles)
    patch, common = create_tile(5, 0.0, 0.0, 1.0), {"header": header, "frame": FRAME}
    area = np.arange(4.0)
    return (
        msg.Regions(
            swept=[msg.SweepRegion(tile=tile, area=area, levels=[0, 2]) for tile in tiles],
            tracked=[msg.TrackRegion(track=TRACK, crop=tile) for tile in tiles],
            **common,
        ),
        msg.Candidates(
            candidates=[
                msg.Candidate(head=HEAD, patch=patch, track_id=8, crop=crop, pose_score=-0.5)
                for crop in crops
            ],
            **common,
        ),
        msg.Detections(
            detections=[
                msg.Detection(track_id=8, head=HEAD, score=0.5, coasting=not crop.pixels, crop=crop)
                for crop in crops
            ],
            tracks=tracks,
            **common,
        ),
        msg.Tracks(header=header, ticket=9, tracks=tracks),
    )


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(st.text("a/ü", max_size=9), st.lists(st.integers(1, 9), max_size=3))
def test_messages_survive_a_round_trip(frame_id, column_counts):
    for message in create_messages(frame_id, column_counts):
        deserialize, serialize = CODECS[type(message)]
        data, envelope = deserialize(serialize_message(message))
        assert envelope.to_header() == message.header
        assert deserialize_message(serialize(data, envelope), type(message)) == message


def test_fields_are_read_into_their_attributes():
    regions, candidates, detections, tracks = (
        CODECS[type(message)][0](serialize_message(message))
        for message in create_messages("eye", [4])
    )
    frame, (track,) = regions[0].frame, tracks[0]
    assert tracks[1] == Envelope(12, 500_000_000, "eye", 9)
    assert (frame.stamp, frame.elapsed, frame.width, frame.height) == (12.5, 0.1, 640, 480)
    assert (frame.reset, frame.is_still_image, frame.is_full_scan) == (True, False, True)
    assert (track.track_id, track.velocity, track.time_since_update) == (2**40 + 7, (3, 4), 5)
    head, tile = track.head, regions[0].track_regions[0].crop
    assert (head.x, head.y, head.height, head.width) == (1, 2, 60, 40)
    angles = head.roll, head.local_pitch, head.local_yaw
    assert list(map(math.radians, angles)) == pytest.approx([0.5, 0.25, -0.125])
    assert (tile.x, tile.y, tile.step, tile.pixels.shape, tile.pixels[1, 0]) == (
        6,
        7,
        1.5,
        (3, 4),
        4,
    )
    candidate, (detected, coasting) = candidates[0].candidates[0], detections[0].detections
    assert (candidate.track_id, candidate.pose_score, candidate.patch.shape) == (8, -0.5, (3, 5))
    assert (detected.score, detected.coasting) == (0.5, False)
    assert coasting.coasting and coasting.crop is None


def test_truncated_message_is_an_input_error():
    for message in create_messages("eye", [1]):
        deserialize, serialize = CODECS[type(message)]
        data = serialize(*deserialize(serialize_message(message)))
        for length in range(0, len(data), 7):
            with pytest.raises(InputError, match="truncated"):
                deserialize(data[:length])


def test_big_endian_data_is_read():
    reader = CdrReader(bytes([0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 1, 2]))
    assert (reader.read_fields("?"), reader.read_fields("I")) == ((True,), (258,))
