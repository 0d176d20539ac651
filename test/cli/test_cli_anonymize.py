import shutil
import stat
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from cli_helpers import run_cli
from PIL import ExifTags, Image

from face_svm_ros import open_source
from face_svm_ros.media.decoder import FFMPEG_PACKET, FOXGLOVE_VIDEO
from face_svm_ros.media.images import read_image, write_image
from face_svm_ros.media.scenes import create_sprites, create_wall_image

av = pytest.importorskip("av")
pytest.importorskip("rosbags")

from rosbags import rosbag1, rosbag2, typesys  # noqa: E402
from rosbags.convert.converter import LATCH  # noqa: E402

from face_svm_ros.media.bag_definitions import TopicDefinition, create_definition  # noqa: E402
from face_svm_ros.media.bag_reader import BagReader  # noqa: E402
from face_svm_ros.media.bag_types import (  # noqa: E402
    COMPRESSED_IMAGE,
    EVENT,
    get_typestore,
    make_header,
)
from face_svm_ros.media.bag_writer import BagWriter, create_image_message  # noqa: E402

PORTRAIT = create_wall_image(192, 96)
create_sprites(48)[0].draw(PORTRAIT, 48, 40)
FACE, BACKGROUND = np.s_[24:64, 32:64], np.s_[:, 144:]
HEADER = make_header(5, "camera")
STRING = "std_msgs/msg/String"


def run_anonymize(*arguments, exit_code=0):
    return run_cli("anonymize", *arguments, "--min-face", 40, exit_code=exit_code)


def assert_is_masked(image, original=PORTRAIT):
    assert image[FACE].max() <= 8
    assert cv2.absdiff(image[BACKGROUND], original[BACKGROUND]).mean() < 6


def create_message(message_type, *values):
    return get_typestore(message_type).types[message_type](*values)


def write_bag(path, messages_by_topic):
    with BagWriter(path) as writer:
        for topic, messages in messages_by_topic.items():
            for index, message in enumerate(messages):
                writer.write_message(topic, index * 10**8, message)


def read_messages(path, topic):
    return [record.deserialize() for record in BagReader(Path(path)).read_records([topic])]


def read_all_records(path):
    bag = BagReader(Path(path))
    return sorted(
        record._replace(data=bytes(record.data)) for record in bag.read_records(bag.topics)
    )


def read_connections(path):
    with rosbag2.Reader(path) as reader:
        return {each.topic: (each.msgtype, each.msgdef, each.ext) for each in reader.connections}


def test_bag_keeps_its_topics_stamps_and_qos_and_masks_every_camera():
    gray = cv2.cvtColor(PORTRAIT, cv2.COLOR_BGR2GRAY)
    infrared = (257 * gray.astype("<u2")).view(np.uint8)
    cameras = {
        "/left/image": create_image_message(PORTRAIT, HEADER),
        "/left/image/compressed": create_image_message(PORTRAIT, HEADER, 90),
        "/ir/image": replace(create_image_message(infrared, HEADER), width=192, encoding="16UC1"),
    }
    with BagWriter("in") as writer:
        custom = TopicDefinition("robot_msgs/msg/Charge", "float32 level\n", "RIHS01_ab", LATCH)
        writer.add_topic("/charge", custom)
        writer.add_topic("/empty", create_definition("face_svm_ros/msg/Regions"))
        writer.add_topic("/left/image", create_definition("sensor_msgs/msg/Image", LATCH))
        for time_ns in 10, 10**8:
            writer.write("/charge", custom.message_type, time_ns + 1, b"\0\1\0\0\0\0\x80?")
            for topic, message in cameras.items():
                writer.write_message(topic, time_ns, message)

    assert "6 images" in run_anonymize("in", "out")
    assert read_connections("out") == read_connections("in")
    assert "RIHS01_ab" in Path("out/metadata.yaml").read_text()
    for original, record in zip(read_all_records("in"), read_all_records("out"), strict=True):
        assert record[:3] == original[:3]
        if record.topic == "/charge":
            assert record == original
        else:
            messages = record.deserialize(), original.deserialize()
            assert replace(messages[0], data=None) == replace(messages[1], data=None)
    for topic in cameras:
        for frame in open_source("out", topic):
            assert_is_masked(frame.image, gray if topic == "/ir/image" else PORTRAIT)
    for path in Path("out/out.mcap"), Path("out.review.jpg"):
        assert stat.S_IMODE(path.stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("message_type", "encoder"), [(FFMPEG_PACKET, "libx264"), (FOXGLOVE_VIDEO, "libx265")]
)
def test_video_packets_are_encoded_again_and_undecodable_ones_omitted(
    encode_packets, caplog, message_type, encoder
):
    messages = []
    for index, packet in enumerate(encode_packets([PORTRAIT] * 12, encoder)):
        data, header = np.frombuffer(packet, np.uint8), make_header(index, "camera")
        fields = header, 192, 96, encoder, index, 0, False, data
        if message_type == FOXGLOVE_VIDEO:
            fields = header.stamp, "camera", data, "h265"
        messages.append(create_message(message_type, *fields))
    write_bag("in", {"/video": messages[:3] + messages[4:]})
    run_anonymize("in", "out")
    assert "omitted 1 messages on /video: a video packet is missing" in caplog.text
    frames = list(open_source("out").read_frames())
    assert [frame.stamp_ns for frame in frames] == [0, 1, 2, *range(5, 12)]
    for frame in frames:
        assert_is_masked(frame.image)


def test_corrupt_image_is_omitted_and_not_copied(caplog):
    valid = create_image_message(PORTRAIT, HEADER, 90)
    write_bag("in", {"/image": [replace(valid, data=valid.data[:-600]), valid]})
    run_anonymize("in", "out.mcap")
    assert "omitted 1 messages on /image: the JPEG data is truncated" in caplog.text
    assert len(read_messages("out.mcap", "/image")) == 1


def test_unsafe_topics_are_refused_by_name_until_dropped_or_copied():
    image = create_image_message(PORTRAIT, HEADER)
    depth = replace(image, width=288, encoding="16UC1")
    color_field = create_message("sensor_msgs/msg/PointField", "rgb", 0, 7, 1)
    cloud_fields = [HEADER, 1, 1, [color_field], False, 4, 4, np.zeros(4, np.uint8), True]
    cloud = create_message("sensor_msgs/msg/PointCloud2", *cloud_fields)
    messages = {
        "/x/range": depth,
        "/x/depth/image": replace(depth, encoding="mono16"),
        "/x/annotated_image/compressed": create_image_message(PORTRAIT, HEADER, 90),
        "/x/humans/faces/a/cropped": image,
        "/x/unknown": replace(image, encoding="yuv410"),
        "/x/image/zstd": create_message(COMPRESSED_IMAGE, HEADER, "zstd", np.ones(9, np.uint8)),
        "/x/points": cloud,
        "/x/embeddings": create_message("face_svm_ros/msg/VisitorEmbeddings", HEADER, "", 0.5, []),
    }
    definitions = {
        "/x/crops": TopicDefinition("robot_msgs/msg/Crop", "uint8[] pixels\n"),
        "/x/idl": TopicDefinition("robot_msgs/msg/Idl", "struct Idl {\n sequence<octet> a;\n};"),
        "/x/undefined": TopicDefinition("robot_msgs/msg/Undefined"),
        "/x/audio": TopicDefinition("robot_msgs/msg/AudioChunk", "int16[] samples\n"),
    }
    with BagWriter("in") as writer:
        for topic, message in messages.items():
            writer.write_message(topic, 0, message)
        for topic, definition in definitions.items():
            writer.add_topic(topic, definition)
            writer.write(topic, definition.message_type, 0, bytes(5000))
        writer.write_message("/lidar", 0, replace(cloud, fields=[replace(color_field, name="x")]))
        writer.write_message("/image", 0, image)

    output = run_anonymize("in", "out", exit_code=1)
    refused = {line.split(":")[0].strip() for line in output.splitlines() if line.startswith("  /")}
    assert refused == {*messages, *definitions}
    assert [path.name for path in Path().iterdir()] == ["in"]
    assert "/gsp matches no topic" in run_anonymize("in", "out", "--drop", "/gsp", exit_code=1)

    run_anonymize("in", "dropped", "--drop", "x/*")
    assert set(read_connections("dropped")) == {"/lidar", "/image"}
    run_anonymize("in", "copied", "--copy", "*")
    assert read_all_records("copied")[1:] == read_all_records("in")[1:]
    assert_is_masked(next(iter(open_source("copied", "/image"))).image)


def test_names_are_removed_from_results_markers_and_text(track_outputs, gallery, gallery_path):
    gallery.enrol("Grace Hopper", [create_sprites(100)[0].image])
    faces = next(each for each in read_messages(track_outputs.bag_path, "/faces") if each.faces)
    markers = read_messages(track_outputs.bag_path, "/face_markers")[-1]
    faces.faces[0].name, faces.faces[0].candidate = "Ada (Lovelace)", "李雷"
    markers.markers[-1].text = "Alan"
    event = create_message(EVENT, HEADER, 0, "p1", "Edsger", 1, "", 2, "")
    text = "Ada (Lovelace), 你好李雷, Alan, Edsger, Grace Hopper, Barbara. Alanine."
    messages = {
        "/faces": [faces],
        "/face_markers": [markers],
        "/events": [event],
        "/humans/persons/p2/name": [create_message(STRING, "Barbara")],
        "/speech": [create_message(STRING, text)],
    }
    write_bag("in", messages)
    run_anonymize("in", "out", "--drop", "/events", "--gallery", gallery_path)

    (speech,) = read_messages("out", "/speech")
    assert speech.data == "[name], 你好[name], [name], [name], [name], [name]. Alanine."
    (face,) = read_messages("out", "/faces")[0].faces
    assert (face.name, face.candidate, face.x) == ("", "", faces.faces[0].x)
    assert read_messages("out", "/face_markers")[0].markers[-1].text == ""
    assert read_messages("out", "/humans/persons/p2/name")[0].data == ""


def test_results_of_the_first_release_lose_their_names():
    path = Path(__file__).parents[1] / "recognition/released/faces.mcap"
    run_anonymize(path, "out")
    before, after = (
        [face.name for array in read_messages(bag, "/faces") for face in array.faces]
        for bag in (path, "out")
    )
    assert any(before) and after == [""] * len(before)


def test_ros1_bag_keeps_latching_and_a_custom_type_is_refused():
    store = typesys.get_typestore(typesys.Stores.ROS1_NOETIC)
    store.register(typesys.get_types_from_msg("int32 level", "robot_msgs/msg/Charge"))
    with rosbag1.Writer("in.bag") as writer:
        for topic, message_type in ("/text", STRING), ("/charge", "robot_msgs/msg/Charge"):
            connection = writer.add_connection(topic, message_type, typestore=store, latching=1)
            writer.write(connection, 1, bytes(4))
    assert "/charge: robot_msgs/msg/Charge cannot" in run_anonymize("in.bag", "out", exit_code=1)
    run_anonymize("in.bag", "out", "--drop", "/charge")
    assert read_connections("out")["/text"][2].offered_qos_profiles == LATCH


@pytest.mark.parametrize("name", ["service_events", "split", "zstd_files"])
def test_foreign_bag_without_images_is_copied_exactly(media_directory, name):
    path = media_directory / "bags" / name
    run_anonymize(path, "out")
    assert read_all_records("out") == read_all_records(path)
    with rosbag2.Reader(path) as reader:
        expected = {each.topic: each.ext for each in reader.connections}
    assert {topic: ext for topic, (*_, ext) in read_connections("out").items()} == expected


def test_video_loses_its_other_streams_and_metadata(caplog):
    with av.open("in.mkv", "w") as container:
        container.metadata["title"] = "Grace Hopper"
        streams = [container.add_stream("mpeg4", 10) for _ in range(2)]
        for stream in streams:
            stream.codec_context.width, stream.codec_context.height = 192, 96
        for stream in streams:
            for frame in [*(av.VideoFrame.from_ndarray(PORTRAIT, "bgr24") for _ in range(3)), None]:
                container.mux(stream.encode(frame))
    run_anonymize("in.mkv", "out.mkv")
    assert "omitted the other streams: video" in caplog.text
    assert b"Hopper" not in Path("out.mkv").read_bytes()
    with av.open("out.mkv") as container:
        assert len(container.streams) == 1
    frames = list(open_source("out.mkv"))
    assert [frame.stamp for frame in frames] == [0, 0.1, 0.2]
    for frame in frames:
        assert_is_masked(frame.image)


def test_directory_yields_only_masked_pixels(caplog):
    Path("in/day").mkdir(parents=True)
    exif = Image.Exif()
    exif[ExifTags.Base.Artist], exif[ExifTags.Base.Orientation] = "Grace Hopper", 6
    Image.fromarray(np.rot90(PORTRAIT[..., ::-1])).save("in/day/a.jpg", exif=exif)
    write_image(Path("in/b.png"), PORTRAIT)
    shutil.copy("in/b.png", "in/.hidden.png")
    Path("in/names.txt").write_text("Grace Hopper")
    Path("in/cut.jpg").write_bytes(Path("in/day/a.jpg").read_bytes()[:-600])

    assert "1 photographs could not be anonymized" in run_anonymize("in", "out", exit_code=1)
    assert "cut.jpg: the JPEG data is truncated" in caplog.text
    assert "omitted 2 files" in caplog.text
    files = sorted(path for path in Path("out").rglob("*") if path.is_file())
    assert files == [Path("out/b.png"), Path("out/day/a.jpg")]
    for file in files:
        assert_is_masked(read_image(file))
        assert b"Hopper" not in file.read_bytes()


def test_failed_run_leaves_no_output(monkeypatch):
    def raise_disk_full(*_):
        raise OSError(28, "No space left on device")

    write_bag("in", {"/image": [create_image_message(PORTRAIT, HEADER)]})
    monkeypatch.setattr(BagWriter, "write", raise_disk_full)
    assert "No space left" in run_anonymize("in", "out", exit_code=1)
    assert [path.name for path in Path().iterdir()] == ["in"]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["in/a.png", "in/a.png"], "is an input"),
        (["in", "existing"], "already exists"),
        (["in", "in/out"], "must be outside the input"),
        (["in", "out", "--contact-sheet", "out/sheet.jpg"], "must be outside out"),
        (["in/a.png", "out.mp4"], "must end in one of"),
        (["in", "out", "--keep", "Ada"], "not enrolled"),
        (["in", "out", "--gallery", "missing.db"], "missing.db: no such file"),
    ],
)
def test_invalid_arguments_change_no_file(arguments, expected):
    for name in "in", "existing":
        Path(name).mkdir()
    write_image(Path("in/a.png"), PORTRAIT)
    assert expected in run_anonymize(*arguments, exit_code=1)
    assert sorted(map(str, Path().rglob("*"))) == ["existing", "in", "in/a.png"]


def test_several_inputs_share_a_directory_and_one_failure_is_isolated():
    write_image(Path("a.png"), PORTRAIT)
    Path("b.mp4").write_text("not a video")
    output = run_anonymize("a.png", "b.mp4", "out", "--jobs", 1, exit_code=1)
    assert "1 of 2 recordings failed: b.mp4" in output
    assert [path.name for path in Path("out").iterdir()] == ["a.png"]
    assert_is_masked(read_image("out/a.png"))
    assert read_image("out.review.jpg")[60:160, 80:160].max() <= 8
