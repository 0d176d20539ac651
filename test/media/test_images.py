import io
import re
import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image

from face_svm_ros.errors import InputError
from face_svm_ros.media.gain import AutoGain
from face_svm_ros.media.images import ENCODINGS, decode_compressed, decode_raw, read_image
from face_svm_ros.media.masking import mask_compressed, mask_raw

deterministic = settings(max_examples=300, derandomize=True, deadline=None, database=None)

WIDTH, HEIGHT = 48, 32
QUADRANT_COLORS = np.array(
    [[(200, 40, 30), (30, 190, 60)], [(40, 50, 220), (150, 150, 150)]], np.uint8
)
TEST_IMAGE = QUADRANT_COLORS.repeat(HEIGHT // 2, axis=0).repeat(WIDTH // 2, axis=1)
ENCODINGS_16_BIT = [name for name in ENCODINGS if "16" in name]


def encode_planes(encoding, bits=16, is_bigendian=False):
    """Return each plane of `TEST_IMAGE` as rows of bytes, as sensor_msgs and V4L2 define them."""
    blue, green, red = np.moveaxis(TEST_IMAGE.astype(float), 2, 0)
    gray = 0.299 * red + 0.587 * green + 0.114 * blue
    y, u, v = (
        16 + gray * 219 / 255,
        128 + (blue - gray) / 1.772 * 224 / 255,
        128 + (red - gray) / 1.402 * 224 / 255,
    )
    channel = {"b": blue, "g": green, "r": red, "a": np.full_like(red, 255)}
    layout = {"8uc1": "mono", "8uc3": "bgr", "8uc4": "bgra", "16uc3": "bgr", "16uc4": "bgra"}.get(
        encoding, encoding.rstrip("168")
    )
    if layout == "mono":
        stacks = [[gray]]
    elif layout.startswith("bayer"):
        mosaic = np.empty_like(gray)
        for (row, column), letter in zip(np.ndindex(2, 2), layout[-4:], strict=True):
            mosaic[row::2, column::2] = channel[letter][row::2, column::2]
        stacks = [[mosaic]]
    elif encoding in ("uyvy", "yuv422"):
        stacks = [[u[:, ::2], y[:, ::2], v[:, ::2], y[:, 1::2]]]
    elif encoding in ("yuyv", "yuv422_yuy2"):
        stacks = [[y[:, ::2], u[:, ::2], y[:, 1::2], v[:, ::2]]]
    elif encoding.startswith("nv"):
        subsampled = [u[::2, ::2], v[::2, ::2]]
        stacks = [[y], {"nv12": subsampled, "nv21": subsampled[::-1], "nv24": [u, v]}[encoding]]
    else:
        stacks = [[channel[letter] for letter in layout]]
    arrays = [np.dstack(stack).round() for stack in stacks]
    if encoding in ENCODINGS_16_BIT:
        arrays = [
            (array * 2 ** (bits - 8)).astype(">u2" if is_bigendian else "<u2") for array in arrays
        ]
        if layout.endswith("a"):
            arrays[0][..., 3] = 65535
    else:
        arrays = [array.astype(np.uint8) for array in arrays]
    return [array.reshape(len(array), -1).view(np.uint8) for array in arrays]


def create_raw_fields(encoding, padding=0, **options):
    """Return (data, width, height, step, encoding), with `padding` bytes after each row."""
    planes = encode_planes(encoding, **options)
    pad_widths = [padding * plane.shape[1] // planes[0].shape[1] for plane in planes]
    padded = [
        np.pad(plane, ((0, 0), (0, pad_width)), constant_values=255)
        for plane, pad_width in zip(planes, pad_widths, strict=True)
    ]
    return b"".join(map(np.ndarray.tobytes, padded)), WIDTH, HEIGHT, padded[0].shape[1], encoding


def assert_matches_test_image(image, tolerance=2):
    assert image.dtype == np.uint8
    assert image.shape[:2] == (HEIGHT, WIDTH)
    expected = (
        QUADRANT_COLORS if image.ndim == 3 else cv2.cvtColor(QUADRANT_COLORS, cv2.COLOR_BGR2GRAY)
    )
    quadrant_centers = image[HEIGHT // 4 :: HEIGHT // 2, WIDTH // 4 :: WIDTH // 2]
    np.testing.assert_allclose(quadrant_centers.astype(int), expected, atol=tolerance)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_encoding_decodes_to_the_same_colors_with_any_padding(encoding):
    unpadded = decode_raw(*create_raw_fields(encoding))
    assert_matches_test_image(unpadded)
    assert (unpadded.ndim == 2) == (encoding in ("mono8", "mono16", "8uc1"))
    for padding in (1, 7, 64):
        np.testing.assert_array_equal(decode_raw(*create_raw_fields(encoding, padding)), unpadded)


@pytest.mark.parametrize("encoding", ENCODINGS_16_BIT)
def test_16_bit_encodings_accept_lower_bit_depths_in_either_byte_order(encoding):
    for bits in (10, 12, 14, 16):
        for is_bigendian in (False, True):
            assert_matches_test_image(
                decode_raw(
                    *create_raw_fields(encoding, 3, bits=bits, is_bigendian=is_bigendian),
                    is_bigendian,
                )
            )


@pytest.mark.parametrize("encoding", ["bgr8", "rgb8", "bgra8", "rgba8", "mono8"])
def test_raw_decoding_matches_cv_bridge(encoding):
    bridge = pytest.importorskip("cv_bridge").CvBridge()
    image = pytest.importorskip("sensor_msgs.msg").Image(width=WIDTH, height=HEIGHT)
    data, _, _, image.step, image.encoding = create_raw_fields(encoding)
    image.data = data = np.random.default_rng(0).bytes(len(data))
    actual = decode_raw(data, WIDTH, HEIGHT, image.step, encoding)
    expected = bridge.imgmsg_to_cv2(image, "bgr8" if actual.ndim == 3 else "mono8")
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(
    "encoding",
    [name for name in ENCODINGS if name.startswith(("bgr", "rgb", "mono", "bayer", "yuv"))],
)
def test_raw_decoding_matches_rosbags_image(encoding):
    rosbags_image = pytest.importorskip("rosbags.image")
    from face_svm_ros.media.bag_types import IMAGE, get_typestore, make_header

    data, _, _, step, _ = create_raw_fields(encoding)
    noise = np.random.default_rng(0).integers(0, 256, len(data), np.uint8)
    image = get_typestore().types[IMAGE](
        make_header(0, ""), HEIGHT, WIDTH, encoding, 0, step, noise
    )
    actual = decode_raw(noise, WIDTH, HEIGHT, step, encoding)
    expected = rosbags_image.message_to_cvimage(image, "bgr8" if actual.ndim == 3 else "mono8")
    np.testing.assert_allclose(
        actual.astype(int), expected, atol=2 if encoding in ENCODINGS_16_BIT else 0
    )


@pytest.mark.parametrize(
    ("encoding", "step"), [("bgr8", 0), ("yuyv", WIDTH), ("nv21", WIDTH * 3 // 2)]
)
def test_wrong_step_is_ignored_if_the_buffer_has_no_padding(encoding, step):
    assert_matches_test_image(
        decode_raw(create_raw_fields(encoding)[0], WIDTH, HEIGHT, step, encoding)
    )


@pytest.mark.parametrize(
    ("size", "layout", "expected_error"),
    [
        (0, (0, 0, 0, "bgr8"), "empty"),
        (47, (4, 4, 12, "bgr8"), "too short: 47 bytes of 48"),
        (23, (4, 4, 4, "nv12"), "too short"),
        (64, (4, 4, 8, "bgr8"), "step is 8"),
        (32, (4, 4, 8, "16UC1"), "depth"),
        (64, (4, 4, 16, "32FC1"), "depth"),
        (16, (4, 4, 4, "h264"), "unknown image encoding 'h264'"),
        (12, (3, 2, 6, "yuyv"), "even width"),
        (1, (60000, 60000, 60000, "mono8"), "limit"),
    ],
)
def test_invalid_raw_frame_is_rejected_with_the_cause(size, layout, expected_error):
    with pytest.raises(InputError, match=expected_error):
        decode_raw(bytes(size), *layout)


@deterministic
@given(
    st.binary(max_size=400),
    *[st.integers(0, 6)] * 2,
    st.integers(0, 50),
    st.sampled_from(ENCODINGS),
)
def test_arbitrary_raw_message_is_decoded_at_its_size_or_rejected(
    data, width, height, step, encoding
):
    for buffer in (data, data.ljust(2000, b"x")):
        try:
            image = decode_raw(buffer, width, height, step, encoding)
        except InputError:
            continue
        assert image.dtype == np.uint8
        assert image.shape in ((height, width), (height, width, 3))


def encode_file(suffix, image=TEST_IMAGE):
    return cv2.imencode(suffix, image)[1].tobytes()


@pytest.mark.parametrize(
    "format",
    ["", "jpg", "JPEG", "png", "mjpeg", "rgb8; jpeg compressed bgr8", "bgr8; jpeg compressed"],
)
def test_codec_is_detected_regardless_of_format_string(format):
    assert_matches_test_image(decode_compressed(encode_file(".jpg"), format), tolerance=4)


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_compressed_decoding_matches_cv_bridge(suffix):
    bridge = pytest.importorskip("cv_bridge").CvBridge()
    image = pytest.importorskip("sensor_msgs.msg").CompressedImage(data=encode_file(suffix))
    actual = decode_compressed(image.data, suffix[1:])
    np.testing.assert_array_equal(actual, bridge.compressed_imgmsg_to_cv2(image, "bgr8"))


def test_image_transport_format_markers_are_applied():
    swapped = encode_file(".png", TEST_IMAGE[..., ::-1])
    assert_matches_test_image(decode_compressed(swapped, "rgb8; png compressed rgb8"))
    mosaic = encode_file(".png", encode_planes("bayer_grbg8")[0])
    demosaiced = decode_compressed(mosaic, "bayer_grbg8; png compressed ")
    assert demosaiced.ndim == 3
    assert_matches_test_image(demosaiced)
    gray = cv2.cvtColor(TEST_IMAGE, cv2.COLOR_BGR2GRAY)
    converted = decode_compressed(encode_file(".png", gray), "bayer_grbg8; png compressed mono8")
    np.testing.assert_array_equal(converted, gray)
    png_16_bit = encode_file(".png", TEST_IMAGE.astype(np.uint16) << 4)
    assert_matches_test_image(decode_compressed(png_16_bit, "bgr16; png compressed bgr16"))
    with pytest.raises(InputError, match="depth"):
        decode_compressed(bytes(12) + png_16_bit, "16UC1; compressedDepth png")


@deterministic
@given(
    st.sampled_from([".jpg", ".png", ".bmp", ".tiff", ".webp", ".ppm"]),
    st.lists(st.tuples(st.integers(0, 200), st.integers(0, 255)), max_size=3),
    st.none() | st.integers(0, 700),
)
def test_corrupt_image_is_decoded_or_rejected(suffix, changes, end):
    data = bytearray(encode_file(suffix))
    for index, value in changes:
        data[index % len(data)] = value
    try:
        image = decode_compressed(bytes(data[:end]))
    except InputError:
        assert changes or end is not None
    else:
        assert image.dtype == np.uint8
        assert image.shape[2:] in ((), (3,))


def create_png_with_size_header(width, height):
    png = encode_file(".png")
    header = b"IHDR" + struct.pack(">II", width, height) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


@pytest.mark.parametrize("side", [11_000, 30_000])
def test_pixel_limit_is_checked_before_decoding(side):
    # Decoding this file would report corruption instead.
    with pytest.raises(InputError, match="limit"):
        decode_compressed(create_png_with_size_header(side, side))


def test_exif_orientation_applies_to_files_but_not_to_messages(tmp_path):
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = 6  # Orientation: display rotated 90 degrees clockwise
    Image.fromarray(np.rot90(TEST_IMAGE)[..., ::-1]).save(file, "JPEG", exif=exif, quality=98)
    (tmp_path / "Zoë.jpg").write_bytes(file.getvalue())
    assert_matches_test_image(read_image(tmp_path / "Zoë.jpg"), tolerance=4)
    assert decode_compressed(file.getvalue(), "jpeg").shape == (WIDTH, HEIGHT, 3)


@pytest.mark.parametrize("content", [None, b"", b"not an image", encode_file(".png")[:80]])
def test_read_error_includes_the_file_name(tmp_path, content):
    if content is not None:
        (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(InputError, match=r"a\.png: \w"):
        read_image(tmp_path / "a.png")


@pytest.mark.parametrize(("side", "value"), [(1, 65535), (40, 65535), (8, 30000)])
def test_highlights_do_not_affect_the_gain(side, value):
    ramp = np.tile(np.linspace(0, 990, 160).astype("<u2"), (120, 1))
    highlighted = ramp.copy()
    highlighted[:side, :side] = value
    expected, actual = (
        decode_raw(image.tobytes(), 160, 120, 320, "mono16") for image in (ramp, highlighted)
    )
    assert expected.max() > 240 and actual[0, 0] == 255
    np.testing.assert_array_equal(actual[side:], expected[side:])


def test_gain_changes_smoothly_with_illumination():
    gain, ramp = AutoGain(), np.tile(np.linspace(0, 1, 160), (120, 1))
    levels = [*[1000, 1060] * 10, *np.geomspace(1000, 9000, 80), *np.geomspace(9000, 300, 200)]
    means = np.array([gain.apply((ramp * level).astype(np.uint16)).mean() for level in levels])
    assert np.abs(np.diff(np.log(means))).max() < 0.1
    assert 15 < means.min() < means.max() < 170


def test_heic_orientation_is_applied():
    """The file stores `TEST_IMAGE` rotated by 90 degrees, with orientation metadata."""
    pytest.importorskip("pillow_heif")
    assert_matches_test_image(read_image(Path(__file__).with_name("rotated.heic")), tolerance=8)


@pytest.mark.skipif(".avif" not in Image.registered_extensions(), reason="Pillow lacks AVIF")
def test_avif_is_read_upright(tmp_path):
    rgb, exif = np.zeros((32, 64, 3), np.uint8), Image.Exif()
    rgb[:, :32, 0], exif[ExifTags.Base.Orientation] = 255, 6
    Image.fromarray(rgb).save(tmp_path / "a.avif", exif=exif, subsampling="4:4:4")
    expected = np.rot90(rgb[..., ::-1], -1)
    np.testing.assert_allclose(read_image(tmp_path / "a.avif").astype(int), expected, atol=10)
    (tmp_path / "a.avif").write_bytes((tmp_path / "a.avif").read_bytes()[:-20])
    with pytest.raises(InputError, match="AVIF"):
        read_image(tmp_path / "a.avif")


@pytest.mark.parametrize(
    "options", [(), (cv2.IMWRITE_JPEG_PROGRESSIVE, 1), (cv2.IMWRITE_JPEG_RST_INTERVAL, 2)]
)
def test_jpeg_may_lack_its_end_marker_but_no_image_data(tmp_path, options):
    image = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
    data = cv2.imencode(".jpg", image, options)[1].tobytes()
    expected = decode_compressed(data)
    for missing_bytes in 1, 2:
        (tmp_path / "a.jpg").write_bytes(data[:-missing_bytes])
        np.testing.assert_array_equal(read_image(tmp_path / "a.jpg"), expected)
        np.testing.assert_array_equal(decode_compressed(data[:-missing_bytes]), expected)
    restart_indices = [match.start() for match in re.finditer(b"\xff[\xd0-\xd7]", data)]
    for length in *range(700, len(data) - 10, 37), *restart_indices:
        with pytest.raises(InputError, match="JPEG data is truncated"):
            decode_compressed(data[:length])


def create_random_mask(seed):
    blocks = np.random.default_rng(seed).random((HEIGHT // 8, WIDTH // 8)) < 0.5
    return blocks.repeat(8, axis=0).repeat(8, axis=1)


@pytest.mark.parametrize("padding", [0, 6])
def test_raw_mask_blackens_exactly_its_pixels_in_every_encoding(padding):
    for seed, encoding in enumerate(ENCODINGS):
        data, *layout = create_raw_fields(encoding, padding)
        mask = create_random_mask(seed)
        masked_data = mask_raw(data, *layout, mask)
        assert len(masked_data) == len(data)
        original, masked = (decode_raw(each, *layout) for each in (data, masked_data))
        # Demosaicing mixes adjacent pixels.
        kernel = np.ones((5, 5) if "bayer" in encoding else (1, 1), np.uint8)
        inside, outside = (cv2.erode(each.view(np.uint8), kernel) > 0 for each in (mask, ~mask))
        assert not masked[inside].any(), encoding
        assert np.array_equal(masked[outside], original[outside]), encoding


def test_raw_mask_zeroes_the_padding():
    data, *layout = create_raw_fields("mono8", padding=6)
    masked = mask_raw(data, *layout, np.zeros((HEIGHT, WIDTH), bool))
    assert not masked.reshape(HEIGHT, -1)[:, WIDTH:].any()


@pytest.mark.parametrize(
    ("suffix", "channels", "dtype"),
    [
        (".jpg", 1, np.uint8),
        (".png", 4, np.uint16),
        (".bmp", 3, np.uint8),
        (".tiff", 1, np.uint16),
        (".webp", 3, np.uint8),
        (".pgm", 1, np.uint8),
        (".ppm", 3, np.uint8),
    ],
)
def test_compressed_mask_keeps_the_format_and_omits_appended_data(suffix, channels, dtype):
    image, mask = np.full((HEIGHT, WIDTH, channels), 200, dtype), create_random_mask(0)
    data = cv2.imencode(suffix, image)[1].tobytes()
    masked_data = mask_compressed(data + b"thumbnail", mask)
    assert masked_data[:2].tobytes() == data[:2] and b"thumbnail" not in masked_data.tobytes()
    masked = np.atleast_3d(cv2.imdecode(masked_data, cv2.IMREAD_UNCHANGED))
    assert (masked.shape, masked.dtype) == (image.shape, dtype)
    assert not masked[mask, :3].any() and (masked[~mask] == 200).all()
    assert (masked[mask, 3:] == np.iinfo(dtype).max).all()
