"""`face-svm bag` on the results of earlier releases."""

from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from rosbags.rosbag2 import Reader
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from face_svm_ros.cli import main
from face_svm_ros.media import bag_types
from face_svm_ros.media.bag_reader import BagReader
from face_svm_ros.media.bag_writer import BagWriter, create_image_message

DEFINITIONS_0_2_0 = {
    "Face": "uint64 track_id, float64 score, bool coasting, float64[7] box_and_angles, "
    "string name, uint8 identity, float64 confidence, float64[8] pose_and_stddev, bool looking, "
    "string person, float64[10] landmarks, float64 distance",
    "FaceArray": "std_msgs/Header header, uint32 width, uint32 height, Face[] faces",
    "Event": "std_msgs/Header header, uint8 kind, string person, string name, uint64 track_id, "
    "string was",
    "Visitor": "string person, string name, uint64 track_id",
    "Present": "std_msgs/Header header, Visitor[] people",
}


def convert_bag(input_path, output_path):
    """Return the output's messages by topic, read strictly as the current types."""
    result = CliRunner().invoke(main, ["bag", str(input_path), str(output_path)])
    assert result.exit_code == 0, result.output
    store, messages = bag_types.get_typestore(), {}
    with Reader(output_path) as reader:
        for connection, _, data in reader.messages():
            assert connection.digest == store.hash_rihs01(connection.msgtype)
            message = store.deserialize_cdr(data, connection.msgtype)
            messages.setdefault(connection.topic, []).append(message)
    return messages


def test_results_bag_of_0_1_0_is_converted_whole(tmp_path):
    path = Path(__file__).parents[1] / "recognition/released/faces.mcap"
    messages = convert_bag(path, tmp_path / "new")
    expected_counts = {topic: info.message_count for topic, info in BagReader(path).topics.items()}
    assert {topic: len(items) for topic, items in messages.items()} == expected_counts
    names = {face.name for face in messages["/faces"][-1].faces}
    assert names == {"Grace Hopper", "Eileen Collins"}


@pytest.mark.parametrize("has_camera", [False, True])
def test_results_of_0_2_0_are_converted_for_any_string_lengths(tmp_path, has_camera):
    store, rng = get_typestore(Stores.ROS2_JAZZY), np.random.default_rng(0)
    for name, fields in DEFINITIONS_0_2_0.items():
        store.register(get_types_from_msg(fields.replace(", ", "\n"), f"face_svm_ros/msg/{name}"))
    face, array, event, visitor, present = (
        store.types[f"face_svm_ros/msg/{name}"] for name in DEFINITIONS_0_2_0
    )
    names = [["n" * length for length in rng.integers(0, 30, count % 4)] for count in range(100)]
    with BagWriter(tmp_path / "old") as writer:
        for index, row in enumerate(names):
            header, zeros = bag_types.make_header(index, "camera"), np.zeros
            faces = [
                face(1, 1, False, zeros(7), name, 2, 0, zeros(8), False, "p1", zeros(10), 1.5)
                for name in row
            ]
            for topic, message in {
                "/faces": array(header, 640, 480, faces),
                "/events": event(header, 1, "p1", "".join(row), 7, "s1"),
                "/present": present(header, [visitor("p1", name, 1) for name in row]),
            }.items():
                data = store.serialize_cdr(message, message.__msgtype__)
                writer.write(topic, message.__msgtype__, index, data)
        if has_camera:
            writer.write_message("/cam", 0, create_image_message(zeros((8, 8), np.uint8), header))
    messages = convert_bag(tmp_path / "old", tmp_path / "new")
    assert ("/image" in messages) == has_camera
    assert [[item.name for item in array.faces] for array in messages["/faces"]] == names
    assert [[item.name for item in array.people] for array in messages["/present"]] == names
    faces = [item for array in messages["/faces"] for item in array.faces]
    assert {(item.person, item.distance, item.candidate) for item in faces} == {("p1", 1.5, "")}
    events = {(bool(item.name), item.identity, item.was) for item in messages["/events"]}
    assert events == {(True, 2, "s1"), (False, 0, "s1")}
