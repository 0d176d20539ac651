"""Every launch file, with the installed executables."""

import itertools
import os
import signal

import pytest
from harness import STAGE_NODE_NAMES, get_names, get_track_ids
from sensor_msgs.msg import Image, JointState

from face_svm_ros import FacePipeline, Settings
from face_svm_ros.media.bag_reader import BagReader
from face_svm_ros.media.bag_types import make_header
from face_svm_ros.media.bag_writer import BagWriter, create_image_message
from face_svm_ros.media.images import write_image
from face_svm_ros.media.scenes import ENROLLED_NAME
from face_svm_ros.messages.faces import faces_from_message
from face_svm_ros.msg import FaceArray, FaceSignalsArray, Regions
from face_svm_ros.ros.conversions.images import image_to_message
from face_svm_ros.ros.runtime.processes import stop_nodes


def start_image_stream(harness, topic, images):
    """Publish `images` in a loop, at a rate that a loaded machine can process."""
    camera, images = harness.node.create_publisher(Image, topic, 1), itertools.cycle(images)

    def publish_image():
        header = harness.create_next_header()
        header.frame_id = topic
        camera.publish(image_to_message(next(images), header))

    harness.node.create_timer(0.1, publish_image)


def wait_for_identification(harness, faces):
    """Return the next `FaceArray` in which only the left portrait is identified."""
    faces.clear()
    harness.wait_until(lambda: faces and get_names(faces[-1]) == [ENROLLED_NAME, ""])
    return faces[-1]


def assert_clean_shutdown(harness):
    stop_nodes(harness.processes)
    log = harness.read_log()
    assert log.count("process started") == log.count("finished cleanly") > 0, log


@pytest.fixture
def recording(tmp_path, portrait_frames):
    with BagWriter(tmp_path / "run 1") as bag:
        for index, image in enumerate(portrait_frames[:20]):
            stamp = 10**18 + index * 33_000_000
            bag.write_message(
                "/eye/image", stamp, create_image_message(image, make_header(stamp, "eye"))
            )
    return bag.path


def test_killed_nodes_respawn_and_no_track_switches_faces(harness, portrait_frames, params_file):
    harness.start_launch_file(
        "faces", params_file=params_file, image="eye/image_raw", viewer="false", signals="false"
    )
    faces, history = (
        harness.collect_messages(FaceArray, "faces"),
        harness.collect_messages(FaceArray, "faces"),
    )
    start_image_stream(harness, "eye/image_raw", portrait_frames)
    for node in STAGE_NODE_NAMES:
        before = get_track_ids(wait_for_identification(harness, faces))
        os.kill(*harness.get_launched_pids(node), signal.SIGKILL)
        harness.wait_until(lambda node=node: len(harness.get_launched_pids(node)) == 2)
        after = get_track_ids(wait_for_identification(harness, faces))
        # Only a restart of recognition preserves the track ids.
        assert after == before if node == "recognition" else not after & before
    observations = {
        (face.track_id, face.x < 280, face.name) for array in history for face in array.faces
    }
    assert not [name for _, is_left, name in observations if name and not is_left]
    assert len({track for track, *_ in observations}) == len(
        {(track, is_left) for track, is_left, _ in observations}
    )


def test_two_cameras_share_one_parameter_file_and_one_gallery(
    harness, portrait_frames, params_file
):
    arrays = []
    for side in ("left", "right"):
        harness.start_launch_file(
            "pipeline", namespace=f"{harness.namespace}/{side}", params_file=params_file
        )
        start_image_stream(harness, f"{side}/image", portrait_frames)
    for side in ("left", "right"):
        arrays.append(
            wait_for_identification(harness, harness.collect_messages(FaceArray, f"{side}/faces"))
        )
    assert [array.header.frame_id for array in arrays] == ["left/image", "right/image"]
    assert not get_track_ids(arrays[0]) & get_track_ids(arrays[1])
    assert_clean_shutdown(harness)


def test_graph_splits_into_camera_side_and_compute_side(harness, portrait_frames, params_file):
    for side in ("camera_side", "compute_side"):
        harness.start_launch_file(
            "faces", params_file=params_file, viewer="false", **{side: "false"}
        )
    start_image_stream(harness, "image", portrait_frames)
    wait_for_identification(harness, harness.collect_messages(FaceArray, "faces"))
    assert [len(harness.get_launched_pids(node)) for node in STAGE_NODE_NAMES] == [1] * 4
    regions = harness.collect_messages(Regions, "regions")
    assert harness.wait_until(lambda: regions)[0].tracked[0].crop.png
    signals = harness.collect_messages(FaceSignalsArray, "face_signals")
    assert len(harness.wait_until(lambda: signals)[-1].faces) == 2
    assert_clean_shutdown(harness)


@pytest.mark.smoke
def test_playback_records_the_same_results_as_an_offline_run(
    harness, recording, portrait_frames, params_file, gallery_path
):
    output = harness.directory / "out"
    launch = harness.start_launch_file(
        "playback", bag=recording, output=output, params_file=params_file
    )
    harness.wait_until(lambda: launch.poll() is not None)
    assert_clean_shutdown(harness)
    offline = FacePipeline(Settings(gallery=gallery_path))
    records = BagReader(output).read_records([f"{harness.namespace}/faces"])
    for image, record in zip(portrait_frames[:20], records, strict=True):
        array = record.deserialize()
        assert array.header == make_header(record.time_ns, "eye")
        expected = offline.process(image, record.time_ns / 10**9)
        for actual, face in zip(faces_from_message(array), expected, strict=True):
            assert (*actual.box, actual.name) == pytest.approx((*face.box, face.name))
    assert get_names(array) == [ENROLLED_NAME, ""]


def test_looped_bag_starts_new_tracks(harness, recording):
    faces = harness.collect_messages(FaceArray, "faces")
    harness.start_launch_file(
        "playback", bag=recording, loop="true", single_node="true", viewer="false"
    )
    harness.wait_until(lambda: len(faces) > 60)
    assert faces[-1].header == faces[-21].header
    assert len(get_track_ids(faces[-1]) | get_track_ids(faces[-21])) == 4


def test_invalid_parameter_shuts_down_the_launch_with_one_message(harness, params_file):
    params_file.write_text(params_file.read_text() + "    min_face: 4\n")
    launch = harness.start_launch_file(
        "faces", params_file=params_file, viewer="false", signals="false"
    )
    harness.wait_until(lambda: launch.poll() is not None)
    assert launch.returncode == 1
    assert (
        harness.read_log().count("min_face must be")
        == len(harness.get_launched_pids("segmentation"))
        == 1
    )


@pytest.mark.parametrize("viewer", [True, False])
def test_webcam_launch_file_plays_and_annotates_a_recording(
    harness, portrait_frames, tmp_path, viewer
):
    (tmp_path / "frames").mkdir()
    for index, image in enumerate(portrait_frames[:30]):
        write_image(tmp_path / "frames" / f"{index}.jpg", image)
    faces, annotated_images = (
        harness.collect_messages(FaceArray, "faces"),
        harness.collect_messages(Image, "annotated_image"),
    )
    harness.start_launch_file(
        "webcam", source=tmp_path / "frames", window="false", viewer=str(viewer).lower()
    )
    harness.wait_until(
        lambda: (annotated_images or not viewer) and faces and len(faces[-1].faces) == 2
    )
    assert len(harness.get_launched_pids("viewer")) == viewer
    assert_clean_shutdown(harness)


def test_simulated_head_turns_toward_the_face(harness):
    """The launch file includes head.launch.xml."""
    joints = harness.collect_messages(JointState, "joint_states")
    harness.start_launch_file("head_simulator", viewer="false")
    harness.wait_until(lambda: joints and joints[-1].position[0] > 0.3)
    assert_clean_shutdown(harness)
