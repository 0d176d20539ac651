import resource
import struct
import threading
import time
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import av
import cv2
import numpy as np
import pytest

from face_svm_ros.errors import InputError
from face_svm_ros.media.frame_writers import open_frame_writer
from face_svm_ros.media.frames import Frame, UndecodableFrame
from face_svm_ros.media.sources import open_source


def write_frames(path, images, times=None):
    with open_frame_writer(path, 20) as write_frame:
        for index, image in enumerate(images):
            time_ns = round(1e9 * (times[index] if times else index / 20))
            write_frame(Frame("", index, time_ns, time_ns, image), image)


def encode_video(path, images, codec="libx264", options=None, pixel_aspect=1):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 25, options=options)
        stream.codec_context.height, stream.codec_context.width = images[0].shape[:2]
        stream.codec_context.sample_aspect_ratio = Fraction(pixel_aspect)
        for frame in [*(av.VideoFrame.from_ndarray(image, "bgr24") for image in images), None]:
            container.mux(stream.encode(frame))


@pytest.mark.parametrize(("name", "codec"), [("a.mts", "libx264"), ("a.mpg", "mpeg2video")])
def test_interlaced_video_gives_every_frame_without_combing(tmp_path, name, codec):
    interlaced = np.full((64, 64, 3), 60, np.uint8)
    interlaced[1::2] = 200
    encode_video(tmp_path / name, [interlaced] * 12, codec, {"flags": "+ildct+ilme"})
    images = np.array([frame.image for frame in open_source(tmp_path / name)])
    assert images.shape == (12, 64, 64, 3)
    assert np.abs(images.astype(int) - 60).max() < 15


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
@pytest.mark.parametrize(("pixel_aspect", "expected_shape"), [("2", (60, 80)), ("1/2", (120, 40))])
def test_anamorphic_video_is_resized_to_square_pixels(tmp_path, name, pixel_aspect, expected_shape):
    encode_video(tmp_path / name, [np.zeros((60, 40, 3), np.uint8)] * 2, pixel_aspect=pixel_aspect)
    assert {frame.image.shape[:2] for frame in open_source(tmp_path / name)} == {expected_shape}


@pytest.mark.parametrize("name", ["a.mp4", "a.mov", "a.mkv", "a.avi", "a.webm"])
def test_written_video_preserves_irregular_timestamps(tmp_path, name):
    times = [0, 0.05, 0.1, 2.0, 2.05, 5.0]
    write_frames(
        tmp_path / name,
        [np.full((32, 32, 3), 40 * n, np.uint8) for n in range(6)],
        [7 + t for t in times],
    )
    assert [frame.stamp for frame in open_source(tmp_path / name)] == pytest.approx(
        times, abs=0.002
    )


def test_directory_is_read_in_natural_order_and_undecodable_frame_keeps_its_index(tmp_path, caplog):
    for name in ("f10.png", "F9.PNG", "f1.png", ".hidden.png"):
        cv2.imwrite(str(tmp_path / name), np.zeros((4, 4), np.uint8))
    (tmp_path / "f2.png").write_text("broken")
    (tmp_path / "notes.txt").write_text("")
    source = open_source(tmp_path, fps=10)
    actual = [(Path(frame.source), frame.index, frame.stamp) for frame in source]
    expected = [("f1.png", 0, 0.0), ("F9.PNG", 2, 0.2), ("f10.png", 3, 0.3)]
    assert actual == [(tmp_path / name, index, stamp) for name, index, stamp in expected]
    assert "f2.png" in caplog.text
    assert [isinstance(frame, UndecodableFrame) for frame in source.read_frames()] == [
        False,
        True,
        False,
        False,
    ]


@pytest.mark.parametrize("name", ["a.mp4", "12:30 é.avi", "frames"])
def test_written_frames_can_be_read_twice_with_their_stamps(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    write_frames(tmp_path / name, [np.full((33 + n, 47, 3), 50 * n, np.uint8) for n in range(5)])
    source = open_source(name, fps=20)
    for _ in range(2):
        frames = list(source)
        assert [frame.stamp for frame in frames] == pytest.approx([0, 0.05, 0.1, 0.15, 0.2])
        assert [frame.image.mean() for frame in frames] == pytest.approx(range(0, 250, 50), abs=6)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_video_write_failure_raises_input_error(tmp_path, name):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
    try:
        with pytest.raises(InputError, match="incomplete"):
            write_frames(
                tmp_path / name,
                np.random.default_rng(0).integers(0, 256, (20, 99, 99, 3), np.uint8),
            )
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("has_rotation_property", [True, False])
def test_video_rotation_metadata_is_applied(tmp_path, monkeypatch, has_rotation_property):
    if not has_rotation_property:  # As in PyAV 11 and 12, which have only side data.
        monkeypatch.setattr("face_svm_ros.media.video._HAS_FRAME_ROTATION", False)
    image = np.zeros((32, 64, 3), np.uint8)
    image[:, :32] = 255
    write_frames(tmp_path / "a.mp4", [image])
    data = bytearray((tmp_path / "a.mp4").read_bytes())
    rotation_matrix = 0, 1 << 16, 0, -1 << 16, 0, 0, 0, 0, 1 << 30  # 90 degrees clockwise
    struct.pack_into(">9i", data, data.index(b"tkhd") + 44, *rotation_matrix)
    (tmp_path / "a.mp4").write_bytes(data)
    (frame,) = open_source(tmp_path / "a.mp4")
    np.testing.assert_allclose(frame.image.astype(int), np.rot90(image, -1), atol=10)


def test_network_camera_uses_system_clock_and_hides_credentials(caplog):
    jpeg = cv2.imencode(".jpg", np.zeros((32, 32, 3), np.uint8))[1].tobytes()

    class MjpegHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=f")
            self.end_headers()
            part = b"--f\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg)
            self.wfile.write((part + jpeg + b"\r\n") * 5)

    with HTTPServer(("127.0.0.1", 0), MjpegHandler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        start, address = time.time(), f"127.0.0.1:{server.server_port}/video"
        frames = list(open_source(f"http://ann:s3cret@{address}?token=s3cret"))
    assert [frame.source for frame in frames] == [f"http://{address}"] * 5
    assert all(start <= frame.stamp <= time.time() for frame in frames)
    assert "stopped after 5 frames" in caplog.text
    assert "s3cret" not in caplog.text


def test_truncated_video_gives_its_frames_and_a_warning(media_directory, tmp_path, caplog):
    data = (media_directory / "intel/people/a/no.mkv").read_bytes()
    (tmp_path / "truncated.mkv").write_bytes(data[: len(data) // 2])
    assert 10 < len(list(open_source(tmp_path / "truncated.mkv"))) < 50
    assert "truncated" in caplog.text


@pytest.mark.parametrize(
    ("name", "expected_error"),
    [
        ("absent.mp4", "no such file"),
        ("junk.mp4", "not a video"),
        ("junk.mcap", "not a bag"),
        ("junk.db3", "not a bag"),
        ("junk.bag", "not a bag"),
        ("junk.png", "no frame"),
        ("empty", "no images"),
    ],
)
def test_unusable_input_is_rejected_with_the_cause(tmp_path, name, expected_error):
    (tmp_path / "empty").mkdir()
    if name.startswith("junk"):
        (tmp_path / name).write_bytes(b"junk" * 100)
    with pytest.raises(InputError, match=expected_error):
        list(open_source(tmp_path / name))


def test_non_utf8_video_metadata_is_accepted(tmp_path):
    write_frames(tmp_path / "a.avi", [np.zeros((32, 32, 3), np.uint8)])
    (tmp_path / "a.avi").write_bytes((tmp_path / "a.avi").read_bytes().replace(b"Lavf", b"Zo\xeb!"))
    assert len(list(open_source(tmp_path / "a.avi"))) == 1
