import shutil
import signal
import subprocess

import cv2
import numpy as np
import pytest
from cli_helpers import collect_json_lines, run_cli, run_evaluation, start_cli
from PIL import ImageGrab
from rosbags.highlevel import AnyReader

from face_svm_ros.media.bag_reader import BagReader
from face_svm_ros.media.bag_types import make_header
from face_svm_ros.media.bag_writer import BagWriter, create_image_message
from face_svm_ros.media.sources import open_source


def test_json_lines_video_bag_and_draft_are_consistent(clip_path, clip_images, track_outputs):
    lines, video_path, bag_path, truth_path = track_outputs
    frame_count = len(clip_images)
    assert [line["frame"] for line in lines] == list(range(frame_count))
    assert [face["track"] for line in lines for face in line["faces"]] == [1] * frame_count
    events = [event for line in lines for event in line["events"]]
    visitor = {"person": "s1", "name": None, "identity": "stranger", "candidate": None}
    assert events == [{"kind": "arrived", **visitor}]
    last_face = lines[-1]["faces"][0]
    assert (last_face["person"], len(last_face["landmarks"])) == ("s1", 5)
    assert len(list(open_source(video_path))) == frame_count

    with AnyReader([bag_path]) as reader:  # uses only the bag's own type definitions
        last_messages = {
            connection.topic: reader.deserialize(data, connection.msgtype)
            for connection, _, data in reader.messages()
        }
    face_array = last_messages["/faces"]
    assert face_array.faces[0].x == pytest.approx(last_face["box"][0], abs=0.01)
    assert last_messages["/face_poses"].poses[0] == face_array.faces[0].pose
    assert last_messages["/face_markers"].markers
    assert last_messages["/annotated_image/compressed"].header == face_array.header

    for inputs in ([clip_path], [bag_path], [clip_path, "--recorded", bag_path]):
        metrics = run_evaluation(*inputs, "--truth", truth_path)[0]["figures"]
        assert metrics["scored_frames"] == frame_count
        assert metrics["recall"] == metrics["precision"] == 1
        assert metrics["pose_error"] < 0.05


def test_video_converted_to_a_bag_gives_identical_results(clip_path, track_outputs):
    run_cli("bag", clip_path, "clip.mcap")
    expected_lines = [line | {"source": "clip.mcap"} for line in track_outputs.lines]
    assert collect_json_lines("track", "clip.mcap") == expected_lines
    truth_option = "--truth", track_outputs.truth_path
    assert run_evaluation("clip.mcap", *truth_option) == run_evaluation(clip_path, *truth_option)


def test_several_inputs_give_the_same_lines_in_input_order(clip_path, track_outputs, tmp_path):
    shutil.copy(clip_path, "copy.mkv")
    inputs = "copy.mkv", "missing.mkv", clip_path
    options = "--bag", "{name}.mcap", "--no-images", "--jobs", 1
    lines = collect_json_lines("track", *inputs, *options, exit_code=1)
    copy_lines = [line | {"source": "copy.mkv"} for line in track_outputs.lines]
    assert lines == copy_lines + track_outputs.lines
    for name in ("copy", "milk"):
        topics = BagReader(tmp_path / f"{name}.mcap").topics
        assert set(topics) == {"/faces", "/face_poses", "/face_markers", "/events"}
    assert "{name}" in run_cli("track", *inputs, "--draw", "one.mp4", exit_code=2)
    assert "is an input" in run_cli("track", *inputs, "--draw", "{name}.mkv", exit_code=1)


@pytest.mark.parametrize("step_ns", [0, -33_000_000], ids=["constant", "decreasing"])
def test_invalid_stamps_and_corrupt_frames_do_not_stop_tracking(clip_images, step_ns):
    with BagWriter("input") as bag:
        for index, image in enumerate(clip_images[:20]):
            message = create_image_message(image, make_header(step_ns * (index - 20), ""), 90)
            message.data = message.data[:50] if index == 7 else message.data
            bag.write_message("/image/compressed", index * 33_000_000, message)
    lines = collect_json_lines("track", "input")
    assert [len(line["faces"]) for line in lines] == [1] * 7 + [0] + [1] * 12
    assert "error" in lines[7]
    assert len({face["track"] for line in lines for face in line["faces"]}) == 1


@pytest.mark.skipif(not shutil.which("Xvfb") or not shutil.which("xdotool"), reason="needs Xvfb")
def test_window_shows_frames_until_q_is_pressed(media_directory, monkeypatch):
    pytest.importorskip("tkinter")
    video_path = media_directory / "intel/no_faces/bottle.mp4"
    first_image = next(iter(open_source(video_path))).image
    xvfb_command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-screen", "0", "1024x768x24"]
    with subprocess.Popen(xvfb_command, stdout=subprocess.PIPE, text=True) as server:
        try:
            monkeypatch.setenv("DISPLAY", f":{server.stdout.readline().strip()}")
            with start_cli("track", video_path, "--show") as process:
                for _ in range(5):
                    process.stdout.readline()
                screenshot = np.asarray(ImageGrab.grab((0, 0, *first_image.shape[1::-1])))
                subprocess.run(["xdotool", "mousemove", "99", "99", "key", "q"], check=True)
                remaining_lines = process.stdout.readlines()
        finally:
            server.terminate()
    assert cv2.absdiff(screenshot[..., ::-1], first_image).mean() < 5
    assert process.returncode == 0
    assert len(remaining_lines) < open_source(video_path).frame_count / 2


def test_sigint_leaves_complete_output_files(media_directory, tmp_path):
    video_path = media_directory / "intel/no_faces/bottle.mp4"
    with start_cli("track", video_path, "--bag", "out", "--draw", "out.mp4") as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        line_count = 1 + len(process.stdout.readlines())
    assert process.returncode == 1
    assert line_count < open_source(video_path).frame_count
    assert BagReader(tmp_path / "out").topics["/faces"].message_count == line_count
    assert len(list(open_source("out.mp4"))) == line_count
