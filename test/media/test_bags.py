import shutil
import sqlite3
import struct
import subprocess
import sys
import tracemalloc
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from rosbags import rosbag1, rosbag2, typesys
from rosbags.highlevel import AnyReader
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin

from face_svm_ros.errors import InputError
from face_svm_ros.media import bag_compression
from face_svm_ros.media.bag_compression import zstd
from face_svm_ros.media.bag_reader import BagReader
from face_svm_ros.media.bag_types import (
    CAMERA_TYPES,
    COMPRESSED_IMAGE,
    IMAGE,
    get_typestore,
    make_header,
)
from face_svm_ros.media.bag_writer import BagWriter, create_image_message
from face_svm_ros.media.decoder import FFMPEG_PACKET, FOXGLOVE_VIDEO
from face_svm_ros.media.frames import UndecodableFrame
from face_svm_ros.media.sources import open_source

FRAME_COUNT = 24
IMAGES = np.random.default_rng(0).integers(0, 256, (FRAME_COUNT, 120, 200, 3), np.uint8)
MCAP, SQLITE = StoragePlugin.MCAP, StoragePlugin.SQLITE3


def create_message(index, **options):
    header = make_header(10**9 + index * 10**8, "camera")
    return create_image_message(IMAGES[index], header, **options)


def write_ros2_bag(path, storage, mode=CompressionMode.NONE, indices=range(FRAME_COUNT)):
    writer = rosbag2.Writer(path, version=9, storage_plugin=storage)
    writer.set_compression(mode, CompressionFormat.ZSTD)
    with writer:
        connection = writer.add_connection("/cam/image_raw", IMAGE, typestore=get_typestore(IMAGE))
        unparsable = writer.add_connection(
            "/odd", "odd/srv/Odd_Event", msgdef="?!", rihs01="RIHS01_0"
        )
        for index in indices:
            writer.write(
                connection,
                index * 10**8,
                get_typestore(IMAGE).serialize_cdr(create_message(index), IMAGE),
            )
            writer.write(unparsable, index * 10**8, b"?")
    return next(file for file in path.iterdir() if file.name != "metadata.yaml")


def write_ros1_bag(path, compression=None, indices=range(FRAME_COUNT)):
    writer = rosbag1.Writer(path)
    if compression:
        writer.set_compression(rosbag1.Writer.CompressionFormat[compression])
    writer.chunk_threshold = 200_000
    with writer:
        noetic, store = typesys.get_typestore(typesys.Stores.ROS1_NOETIC), get_typestore(IMAGE)
        connection = writer.add_connection("/cam/image_raw", IMAGE, typestore=noetic)
        for index in indices:
            data = store.cdr_to_ros1(store.serialize_cdr(create_message(index), IMAGE), IMAGE)
            writer.write(connection, index * 10**8, data)
    return path


def count_verified_frames(path):
    """Assert that the frames of the bag are a prefix of `IMAGES`, and return their number."""
    frames = list(open_source(path))
    for index, frame in enumerate(frames):
        assert (frame.index, frame.frame_id) == (index, "camera")
        assert frame.stamp_ns == 10**9 + index * 10**8
        assert np.array_equal(frame.image, IMAGES[index])
    return len(frames)


def truncate_file(file, fraction):
    file.write_bytes(file.read_bytes()[: int(file.stat().st_size * fraction)])


ROS2_FORMATS = [
    (SQLITE, CompressionMode.NONE),
    (SQLITE, CompressionMode.MESSAGE),
    (SQLITE, CompressionMode.FILE),
    (MCAP, CompressionMode.NONE),
    (MCAP, CompressionMode.STORAGE),
    (MCAP, CompressionMode.FILE),
]


@pytest.mark.parametrize(("storage", "mode"), ROS2_FORMATS)
def test_rosbag2_is_read_from_directory_or_file_and_after_truncation(
    tmp_path, caplog, storage, mode
):
    file = write_ros2_bag(tmp_path / "run", storage, mode)
    for path in (file.parent, file, file.parent / "metadata.yaml"):
        assert count_verified_frames(path) == FRAME_COUNT
    assert open_source(file).frame_count == FRAME_COUNT
    assert open_source(file).fps == pytest.approx(10)
    assert not caplog.text

    (file.parent / "metadata.yaml").unlink()
    for fraction, min_count in ((0.9, 18), (0.5, 8)):  # cumulative: the second leaves 45%
        caplog.clear()
        truncate_file(file, fraction)
        assert min_count <= count_verified_frames(file.parent) < FRAME_COUNT
        assert caplog.text.count("truncated") == 1


@pytest.mark.parametrize("compression", [None, "LZ4", "BZ2"])
def test_ros1_bag_is_read_complete_and_after_truncation(tmp_path, caplog, compression):
    file = write_ros1_bag(tmp_path / "run.bag", compression)
    assert count_verified_frames(file) == FRAME_COUNT
    assert not caplog.text
    truncate_file(file, 0.6)
    assert 12 <= count_verified_frames(file.rename(tmp_path / "run.bag.active")) < FRAME_COUNT
    assert "truncated" in caplog.text


@pytest.mark.parametrize("storage", [SQLITE, MCAP])
def test_reading_stops_at_zero_filled_blocks(tmp_path, caplog, storage):
    file = write_ros2_bag(tmp_path / "run", storage)
    size = file.stat().st_size
    file.write_bytes(file.read_bytes()[: size // 2].ljust(size, b"\0"))
    assert 10 <= count_verified_frames(file) <= 13
    assert "truncated" in caplog.text


def test_unindexed_mcap_may_have_out_of_order_messages(tmp_path, caplog):
    """rosbag2's `fastwrite` profile writes no chunks, and messages in arrival order."""

    def pack_string(text):
        return struct.pack("<I", len(text)) + text.encode()

    records = [
        (1, pack_string("ros2") + pack_string("")),
        (3, struct.pack("<H", 1) + pack_string(IMAGE) + pack_string("ros2msg") + pack_string("")),
        (
            4,
            struct.pack("<HH", 1, 1) + pack_string("/image") + pack_string("cdr") + pack_string(""),
        ),
    ]
    for index, time_ns in enumerate((10, 30, 20, 40)):
        data = get_typestore(IMAGE).serialize_cdr(create_message(index), IMAGE)
        records.append((5, struct.pack("<HIQQ", 1, index, time_ns, time_ns) + data))
    records += [(15, bytes(4)), (2, bytes(20))]
    body = b"".join(struct.pack("<BQ", opcode, len(data)) + data for opcode, data in records)
    (tmp_path / "fast.mcap").write_bytes(b"\x89MCAP0\r\n" + body + b"\x89MCAP0\r\n")
    assert count_verified_frames(tmp_path / "fast.mcap") == 4
    assert not caplog.text


@pytest.mark.parametrize("bag_format", ["sqlite", "mcap", "zstd mcap", "ros1"])
def test_randomly_corrupted_bag_is_read_or_rejected(tmp_path, bag_format):
    if bag_format == "ros1":
        file = write_ros1_bag(tmp_path / "run.bag", indices=range(2))
    else:
        mode = CompressionMode.STORAGE if "zstd" in bag_format else CompressionMode.NONE
        file = write_ros2_bag(
            tmp_path / "run", SQLITE if bag_format == "sqlite" else MCAP, mode, range(2)
        )
    original, rng, outcomes = np.fromfile(file, np.uint8), np.random.default_rng(0), set()
    for _ in range(80):
        corrupted = original.copy()
        # Corrupt bytes near both ends of the file, where the headers and indices are.
        corrupted[rng.normal(0, rng.choice((200, 5000)), 4).astype(int)] = rng.integers(0, 256, 4)
        corrupted.tofile(file)
        try:
            outcomes.add(len(list(open_source(file))))
        except InputError:
            outcomes.add("rejected")
    assert 2 in outcomes
    assert outcomes <= {1, 2, "rejected"}


def test_messages_in_the_write_ahead_log_are_read(tmp_path):
    file = write_ros2_bag(tmp_path / "run", SQLITE, indices=range(2))
    recorder = sqlite3.connect(file)
    recorder.execute("PRAGMA journal_mode=WAL")
    with recorder:
        data = get_typestore(IMAGE).serialize_cdr(create_message(2), IMAGE)
        recorder.execute("INSERT INTO messages VALUES (NULL, 1, 200000000, ?)", (data,))
    shutil.copytree(
        file.parent, tmp_path / "crashed", ignore=shutil.ignore_patterns("*.yaml", "*-shm")
    )
    recorder.close()
    assert count_verified_frames(tmp_path / "crashed") == 3


def test_split_bag_without_metadata_is_read_in_order_without_duplicates(tmp_path):
    directory = tmp_path / "run #1? 50%"
    directory.mkdir()
    complete_file = write_ros2_bag(tmp_path / "complete", SQLITE)
    for part in range(FRAME_COUNT // 2):  # over 10 files, so that lexical order would be wrong
        part_file = shutil.copy(complete_file, directory / f"run_{part}.db3")
        with closing(sqlite3.connect(part_file)) as database, database:
            database.execute("PRAGMA synchronous=OFF")
            database.execute("DELETE FROM messages WHERE timestamp / 200000000 != ?", (part,))
    compressed = zstd.compress((directory / "run_0.db3").read_bytes())
    (directory / "run_0.db3.zstd").write_bytes(compressed)
    assert count_verified_frames(directory) == FRAME_COUNT


def write_messages(path, messages):
    with BagWriter(path) as writer:
        for time_ns, (topic, message) in enumerate(messages):
            writer.write_message(topic, time_ns, message)
    return path


def test_single_camera_is_selected_or_choices_are_listed(tmp_path):
    left_messages = [
        ("/left/image", create_message(0)),
        ("/left/image/compressed", create_message(0, jpeg_quality=50)),
        ("/left/range", replace(create_message(0), encoding="16UC1")),
    ]
    assert open_source(write_messages(tmp_path / "one", left_messages)).topic == "/left/image"
    two_cameras = write_messages(
        tmp_path / "two", [*left_messages, ("/right/image", create_message(1))]
    )
    with pytest.raises(InputError, match=r"give --topic one of: /left/image, /right/image$"):
        open_source(two_cameras)
    with pytest.raises(InputError, match=r"no camera topic /up.*/right/image"):
        open_source(two_cameras, "/up")
    assert np.array_equal(next(iter(open_source(two_cameras, "right/image"))).image, IMAGES[1])


def test_invalid_messages_do_not_affect_other_frames(tmp_path):
    with BagWriter(tmp_path / "run.mcap") as writer:
        writer.write_message("/image", 0, replace(create_message(0), height=500))
        writer.write("/image", IMAGE, 1, b"\0\1\0\0junk")
        writer.write_message(
            "/image", 2, create_image_message(IMAGES[0, :9, :7, 0], make_header(0, ""))
        )
    short, junk, good = open_source(tmp_path / "run.mcap").read_frames()
    assert isinstance(short, UndecodableFrame)
    assert "too short" in short.error
    assert "not a valid sensor_msgs/msg/Image" in junk.error
    assert (good.index, good.image.shape) == (2, (9, 7))


def test_written_bag_has_definitions_survives_an_exception_and_is_not_overwritten(tmp_path):
    path = tmp_path / "run.mcap"
    with pytest.raises(KeyboardInterrupt), BagWriter(path) as writer:
        writer.write_message("/image", 5, create_message(0))
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == [path]
    with AnyReader([path]) as reader:  # uses only the bag's own type definitions
        ((connection, _, data),) = reader.messages()
        assert reader.deserialize(data, connection.msgtype).width == 200
    with pytest.raises(InputError, match="already exists"):
        BagWriter(path)


def test_memory_use_is_independent_of_bag_size(tmp_path):
    peaks = []
    for count in (60, 600):
        path = write_messages(tmp_path / str(count), [("/image", create_message(0))] * count)
        tracemalloc.start()
        assert sum(1 for _ in open_source(path)) == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 1_000_000  # the larger bag has 39 MB more image data


@pytest.mark.parametrize(
    ("name", "expected_count"),
    [
        ("empty", 0),
        ("service_events", 10),
        ("split", 52),
        ("talker_mcap", 20),
        ("zstd_files", 775),
        ("zstd_messages", 1127),
    ],
)
def test_bags_recorded_by_rosbag2_give_every_message(media_directory, caplog, name, expected_count):
    bag = BagReader(media_directory / "bags" / name)
    records = list(bag.read_records(bag.topics))
    assert len(records) == expected_count
    assert all(
        record.deserialize().data for record in records if record.message_type.endswith("/String")
    )
    assert not caplog.text
    with pytest.raises(InputError, match="has no camera messages; its topics"):
        open_source(bag.path)


def test_third_party_image_bags_are_read(media_directory):
    assert [frame.image.shape for frame in open_source(media_directory / "bags/images.bag")] == [
        (2, 2)
    ] * 3
    (frame,) = open_source(media_directory / "bags/ros1_pi_camera.bag")
    assert frame.image.shape == (960, 1280, 3)
    assert frame.camera_info.k[0] == pytest.approx(1014.343)


@pytest.mark.parametrize("name", ["talker_mcap/talker.mcap", "ros1_pi_camera.bag"])
def test_real_recording_without_its_index_gives_the_same_messages(media_directory, tmp_path, name):
    original = BagReader(media_directory / "bags" / name)
    (tmp_path / original.path.name).write_bytes(original.path.read_bytes()[:-60])
    recovered = BagReader(tmp_path / original.path.name)
    contents = [
        sorted((*record[:3], bytes(record.data)) for record in bag.read_records(original.topics))
        for bag in (original, recovered)
    ]
    assert len(contents[0]) > 10
    assert contents[0] == contents[1]


def test_modules_used_by_nodes_import_no_bag_or_report_library():
    code = (
        "import sys; from face_svm_ros.media import display, drawing, images, sources;"
        "print({'rosbags', 'lz4', 'matplotlib', 'jinja2'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_16uc1_is_infrared_only_on_an_explicit_non_depth_topic(tmp_path):
    levels = IMAGES[0, ..., 0].astype("<u2") * 4
    message = replace(
        create_message(0), encoding="16UC1", step=400, data=levels.view(np.uint8).ravel()
    )
    path = write_messages(tmp_path / "ir", [("/ir/image", message)])
    (frame,) = open_source(path, "/ir/image")
    assert np.array_equal(frame.image, IMAGES[0, ..., 0])
    depth = write_messages(tmp_path / "depth", [("/depth/image", message)])
    for source in open_source(path), open_source(depth, "/depth/image"):
        with pytest.raises(InputError, match="is a depth image"):
            list(source)


def test_only_the_first_frame_id_on_a_shared_topic_is_read(tmp_path, caplog):
    other = replace(create_message(1), header=make_header(0, "other"))
    source = open_source(
        write_messages(tmp_path / "two", [("/image", create_message(0)), ("/image", other)] * 3)
    )
    assert [frame.frame_id for frame in source] == ["camera"] * 3
    assert "two cameras share this topic; using 'camera' and not 'other'" in caplog.text


@pytest.mark.parametrize(
    ("camera_order", "expected_order"),
    [
        ("01" * 8, "0" * 8),
        ("001" * 5, "0" * 10),
        ("011" * 5, "0" * 5),
        ("0000100000000", "0000100000000"),
        ("0000000011111111", "0000000011111111"),
    ],
)
def test_interleaved_cameras_with_one_frame_id_are_distinguished_from_a_scene_cut(
    tmp_path, caplog, camera_order, expected_order
):
    source = open_source(
        write_messages(tmp_path / "two", [("/image", create_message(int(n))) for n in camera_order])
    )
    assert "".join(str(int((frame.image != IMAGES[0]).any())) for frame in source) == expected_order
    assert ("two cameras share" in caplog.text) == (camera_order != expected_order)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a file that gives a read error")
def test_io_error_is_not_reported_as_corruption(tmp_path):
    file = write_ros2_bag(tmp_path / "run", MCAP)
    source = open_source(file)
    file.unlink()
    file.symlink_to("/proc/self/mem")  # reading at offset 0 fails with EIO
    with pytest.raises(InputError, match=r"cannot be read: .*Input/output error"):
        list(source)


@pytest.mark.parametrize("fraction", [0.9, 1])
def test_oversized_chunk_is_not_reported_as_corruption(tmp_path, monkeypatch, fraction):
    file = write_ros2_bag(tmp_path / "run", MCAP, CompressionMode.STORAGE)
    truncate_file(file, fraction)
    monkeypatch.setattr(bag_compression, "MAX_FILE_BYTES", 100_000)
    with pytest.raises(InputError, match="exceeds the limit of 100,000 bytes"):
        open_source(file)


@pytest.mark.parametrize(("encoder", "format"), [("libx264", "h264"), ("libx265", "h265")])
@pytest.mark.parametrize("message_type", CAMERA_TYPES[1:])
def test_video_packets_are_decoded_from_the_first_key_frame(
    tmp_path, encode_packets, message_type, encoder, format
):
    messages, message_class = [], get_typestore(message_type).types[message_type]
    images = [np.full((64, 64, 3), 20 * n, np.uint8) for n in range(12)]
    for index, packet in list(enumerate(encode_packets(images, encoder)))[2:]:
        header, data = make_header(index, "camera"), np.frombuffer(packet, np.uint8)
        fields = {
            COMPRESSED_IMAGE: (header, format, data),
            FFMPEG_PACKET: (header, 64, 64, encoder, index, 0, False, data),
            FOXGLOVE_VIDEO: (header.stamp, "camera", data, format),
        }
        messages.append(("/image/ffmpeg", message_class(*fields[message_type])))
    frames = list(open_source(write_messages(tmp_path / "run", messages)))
    assert [(frame.stamp_ns, frame.frame_id) for frame in frames] == [
        (n, "camera") for n in range(5, 12)
    ]
    assert [frame.image.mean() for frame in frames] == pytest.approx(range(100, 240, 20), abs=5)
