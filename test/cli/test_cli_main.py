"""Help, error reporting and optional dependencies, which all commands share."""

import subprocess
import sys

import cv2
import numpy as np
import pytest
from cli_helpers import run_cli

from face_svm_ros.cli import COMMANDS


def test_help_lists_every_command_without_importing_slow_libraries():
    code = (
        "import sys; from face_svm_ros.cli import COMMANDS, main\n"
        "for arguments in [[], *([name] for name in COMMANDS)]:\n"
        "    main([*arguments, '--help'], standalone_mode=False)\n"
        "print({'numpy', 'cv2', 'rclpy', 'rosbags', 'tqdm'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert output.endswith("set()\n")
    assert all(f"\n  {name} " in output for name in COMMANDS)


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        ("detect a.png --draw a.png", "would be overwritten"),
        ("detect . --draw .", "would be overwritten"),
        ("detect --output b.png a.png", "--output is for JSON lines"),
        ("detect a.png --min-score 2", "min_score must be from 0 to 1"),
        ("track . --draft-truth truth.csv", "already exists"),
        ("track . --draw out.xyz", "a video ending in"),
        ("track absent.mp4 --output truth.csv", "no such file"),
        ("track . --output other.mp4", "--output is for JSON lines"),
        ("track . --output same --draft-truth same", "two outputs"),
        ("track . --fps nan", "frame rate"),
        ("detect /dev/null", "use `face-svm track`"),
        ("bag . ros1.bag", "written as MCAP"),
        ("evaluate . --recorded truth.csv", "is not a bag"),
        ("track . --show", "window"),
        ("bag . truth.csv", "already exists"),
        ("evaluate . --truth truth.csv --json truth.csv", "would be overwritten"),
    ],
)
def test_input_error_prints_one_line_and_modifies_no_file(
    tmp_path, monkeypatch, arguments, expected_error
):
    monkeypatch.delenv("DISPLAY", raising=False)
    for name in ("a.png", "b.png"):
        cv2.imwrite(name, np.zeros((60, 60), np.uint8))
    (tmp_path / "truth.csv").write_text("frame,x,y,w,h\n0,1,1,9,9\n")
    original_contents = {file: file.read_bytes() for file in tmp_path.iterdir()}
    (line,) = run_cli(*arguments.split(), exit_code=1).splitlines()
    assert expected_error in line
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == original_contents


@pytest.mark.parametrize(
    ("library", "name"), [("rosbags", "a.mcap"), ("av", "a.mp4"), ("pillow_heif", "a.heic")]
)
def test_missing_library_prints_install_advice_without_traceback(tmp_path, library, name):
    (tmp_path / name).write_bytes(b"\0\0\0\x18ftypheic")
    code = f"import sys; sys.modules[{library!r}] = None; from face_svm_ros.cli import main; main()"
    command = [sys.executable, "-c", code, "track", name]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert f"this needs {library}" in result.stderr and " install " in result.stderr
