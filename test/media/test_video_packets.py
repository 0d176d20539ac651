"""Video in the messages of a bag: packet loss, B-frames and ffmpeg_image_transport's encodings."""

from dataclasses import replace
from fractions import Fraction
from functools import cache

import cv2
import numpy as np
import pytest

from face_svm_ros import open_source
from face_svm_ros.media.bag_types import get_typestore, make_header
from face_svm_ros.media.bag_writer import BagWriter
from face_svm_ros.media.decoder import FFMPEG_PACKET, ImageDecoder
from face_svm_ros.media.frames import Frame
from face_svm_ros.media.images import decode_raw

av = pytest.importorskip("av")

FRAME_COUNT, GOP_SIZE = 60, 20
TEXTURE = cv2.resize(np.random.default_rng(0).integers(0, 256, (8, 40), np.uint8), (320, 64))
IMAGES = [np.dstack([TEXTURE[:, 3 * index : 3 * index + 64]] * 3) for index in range(FRAME_COUNT)]


def create_message(index, data, encoding):
    message_class = get_typestore(FFMPEG_PACKET).types[FFMPEG_PACKET]
    header, data = make_header(index, "camera"), np.frombuffer(data, np.uint8)
    return message_class(header, 64, 64, encoding, index, 0, False, data)


def encode_messages(frames, encoder="libx264", parameters="bframes=0", encoding=None):
    """Return messages in decoding order. Each has the index of its frame as its stamp."""
    context = av.CodecContext.create(encoder, "w")
    context.width, context.height, context.pix_fmt = 64, 64, "yuv420p"
    context.gop_size, context.time_base = GOP_SIZE, Fraction(1, 30)
    parameters = f"scenecut=0:repeat-headers=1:open-gop=0:b-adapt=0:qp=10:{parameters}"
    context.options = {"preset": "veryfast", f"{encoder[3:]}-params": parameters}
    for index, frame in enumerate(frames):
        frame.pts = index
    packets = [packet for frame in [*frames, None] for packet in context.encode(frame)]
    return [create_message(packet.pts, bytes(packet), encoding or encoder) for packet in packets]


@cache
def encode_images(*arguments):
    frames = [av.VideoFrame.from_ndarray(image, "bgr24") for image in IMAGES]
    return encode_messages(frames, *arguments)


def read_verified_stamps(path, messages):
    """Assert that each decoded image is the one of its stamp, and return the stamps."""
    with BagWriter(path) as writer:
        for time_ns, message in enumerate(messages):
            writer.write_message("/oak/image_raw/compressed", time_ns, message)
    frames = list(open_source(path, "/oak/image_raw").read_frames())
    indices = list(range(len(messages)))
    assert [frame.index for frame in frames] == [frame.recorded_ns for frame in frames] == indices
    frames = [frame for frame in frames if isinstance(frame, Frame)]
    for frame in frames:
        assert cv2.absdiff(frame.image, IMAGES[frame.stamp_ns]).mean() < 8, frame.stamp_ns
    return [frame.stamp_ns for frame in frames]


@pytest.mark.parametrize("encoder", ["libx264", "libx265"])
@pytest.mark.parametrize(
    "lost, has_pts",
    [(range(5, 10), False), ([20], False), ([0], False), ([41], False), (range(18, 22), True)],
)
def test_frames_after_a_loss_are_skipped_until_the_next_key_frame(tmp_path, encoder, lost, has_pts):
    """In the last case, H.264's `frame_num` has no gap."""
    messages = [
        message if has_pts else replace(message, pts=0)
        for message in encode_images(encoder)
        if message.pts not in lost
    ]
    next_key_frame = (lost[-1] // GOP_SIZE + 1) * GOP_SIZE
    expected = [*range(lost[0]), *range(next_key_frame, FRAME_COUNT)]
    assert read_verified_stamps(tmp_path / "run", messages) == expected


@pytest.mark.parametrize(
    "parameters",
    ["bframes=3", "bframes=2:b-pyramid=none:open-gop=1", "slices=3:cqm=jvt", "interlaced=1"],
)
def test_h264_features_lose_no_frame_and_keep_stamps(tmp_path, parameters):
    messages = encode_images("libx264", parameters)
    assert read_verified_stamps(tmp_path / "run", messages) == list(range(FRAME_COUNT))


def test_h265_b_frames_keep_their_stamps(tmp_path):
    messages = encode_images("libx265", "bframes=3")
    assert read_verified_stamps(tmp_path / "run", messages) == list(range(FRAME_COUNT))


@pytest.mark.parametrize("encoder", ["libx264", "libx265"])
def test_random_losses_among_b_frames_yield_no_corrupt_frame(tmp_path, encoder):
    messages, rng = encode_images(encoder, "bframes=3"), np.random.default_rng(0)
    for trial in range(8):
        lost = rng.choice(2 * GOP_SIZE, 2)
        remaining = [message for index, message in enumerate(messages) if index not in lost]
        stamps = read_verified_stamps(tmp_path / f"run{trial}", remaining)
        assert stamps == sorted(stamps)
        assert stamps[-GOP_SIZE:] == list(range(2 * GOP_SIZE, FRAME_COUNT))


@pytest.mark.parametrize("encoding", ["mono8", "bayer_rggb8", "bayer_gbrg8"])
def test_third_encoding_field_describes_the_luma_plane(encoding):
    luma = IMAGES[0][..., 0].copy()
    luma[::2, ::2] //= 2
    frame = av.VideoFrame.from_ndarray(np.pad(luma, ((0, 32), (0, 0))), "yuv420p")
    (message,) = encode_messages([frame], encoding=f"h264;yuv420p;{encoding};{encoding}")
    expected = decode_raw(luma, 64, 64, 64, encoding)
    assert cv2.absdiff(ImageDecoder().decode(message), expected).mean() < 2


def test_jpeg_in_an_ffmpeg_packet_is_read():
    message = create_message(0, cv2.imencode(".jpg", IMAGES[0])[1], "jpeg")
    assert cv2.absdiff(ImageDecoder().decode(message), IMAGES[0]).mean() < 8
