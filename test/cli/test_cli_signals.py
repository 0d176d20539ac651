"""`--signals` and `--require-live`."""

import cv2
import numpy as np
import pytest
from cli_helpers import collect_json_lines

from face_svm_ros.media.bag_reader import BagReader
from face_svm_ros.media.scenes import load_collins_portrait
from face_svm_ros.messages.signals import signals_from_message

STILL_NAMES = "landmarks", "gaze_yaw_deg", "gaze_pitch_deg", "eye_contact", "eyes_open", "smiling"
STREAM_NAMES = "blink_count", "speaking", "gesture", "live"


def test_detect_adds_and_draws_the_signals_of_a_still_image():
    cv2.imwrite("in.png", load_collins_portrait())
    (plain,) = collect_json_lines("detect", "in.png", "--draw", "plain.png")
    (line,) = collect_json_lines("detect", "in.png", "--signals", "--draw", "signals.png")
    signals = line["faces"][0].pop("signals")
    assert line == plain
    assert list(signals) == [*STILL_NAMES, *STREAM_NAMES]
    assert [name for name in signals if signals[name] is None] == list(STREAM_NAMES)
    assert np.shape(signals["landmarks"]) == (70, 2)
    is_drawn = (cv2.imread("plain.png") != cv2.imread("signals.png")).any(axis=2)
    columns, rows = np.round(signals["landmarks"]).astype(int).T
    assert is_drawn[rows, columns].mean() > 0.7


def test_track_writes_signals_to_lines_and_bag_and_withholds_a_print(tmp_path):
    (tmp_path / "frames").mkdir()
    for index in range(12):
        cv2.imwrite(f"frames/{index}.jpg", load_collins_portrait())
    options = "--fps", 2, "--signals", "--require-live", "--bag", "out", "--no-images"
    lines = collect_json_lines("track", "frames", *options)
    face = lines[-1]["faces"][0]
    assert not any(line["events"] for line in lines)
    assert (face["reason"], face["signals"]["live"]) == ("not_live", False)
    records = list(BagReader(tmp_path / "out").read_records(["/face_signals"]))
    signals = signals_from_message(records[-1].deserialize())[face["track"]]
    assert len(records) == len(lines) and signals.live is False
    assert signals.gaze_yaw_deg == pytest.approx(face["signals"]["gaze_yaw_deg"], abs=0.01)
