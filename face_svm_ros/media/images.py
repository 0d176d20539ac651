"""Decoding of image messages and image files to uint8 BGR or grayscale."""

import io
import os
import re
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from face_svm_ros.errors import InputError, report_missing_libraries
from face_svm_ros.media.gain import AutoGain
from face_svm_ros.media.jpeg import restore_end_marker
from face_svm_ros.media.private_files import write_private_file
from face_svm_ros.vision.tile import Pixels

MAX_PIXELS = 120_000_000
MAX_FILE_BYTES = 8 * MAX_PIXELS  # uncompressed 16-bit RGBA

_FILE_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM")
_PLUGIN_ERRORS = ValueError, EOFError, SyntaxError, RuntimeError, OSError

# ROS names a Bayer pattern by its top-left 2x2 block; OpenCV by row 1, columns 1 and 2.
_BAYER_CONVERSIONS = {
    "bayer_rggb": cv2.COLOR_BayerBG2BGR,
    "bayer_bggr": cv2.COLOR_BayerRG2BGR,
    "bayer_gbrg": cv2.COLOR_BayerGR2BGR,
    "bayer_grbg": cv2.COLOR_BayerGB2BGR,
}
# Layout: (channel count, OpenCV conversion to BGR).
_CHANNEL_LAYOUTS: dict[str, tuple[int, int | None]] = {
    "mono": (1, None),
    "bgr": (3, None),
    "rgb": (3, cv2.COLOR_RGB2BGR),
    "bgra": (4, cv2.COLOR_BGRA2BGR),
    "rgba": (4, cv2.COLOR_RGBA2BGR),
    **{name: (1, conversion) for name, conversion in _BAYER_CONVERSIONS.items()},
}
# Encoding: (bytes per sample, channel count, OpenCV conversion to BGR).
_PACKED_ENCODINGS: dict[str, tuple[int, int, int | None]] = {
    **{
        f"{name}{8 * sample_bytes}": (sample_bytes, *layout)
        for name, layout in _CHANNEL_LAYOUTS.items()
        for sample_bytes in (1, 2)
    },
    "uyvy": (1, 2, cv2.COLOR_YUV2BGR_UYVY),
    "yuyv": (1, 2, cv2.COLOR_YUV2BGR_YUY2),
}
# Encoding: (chroma subsampling factor on both axes, whether V precedes U).
_PLANAR_ENCODINGS = {"nv12": (2, False), "nv21": (2, True), "nv24": (1, False)}
_ENCODING_ALIASES = {
    "yuv422": "uyvy",
    "yuv422_yuy2": "yuyv",
    "8uc1": "mono8",
    "8uc3": "bgr8",
    "8uc4": "bgra8",
    "16uc3": "bgr16",
    "16uc4": "bgra16",
}
_YUV422_BLACK = {"uyvy": (128, 16, 128, 16), "yuyv": (16, 128, 16, 128)}
_DEPTH_ENCODING_PATTERN = re.compile(r"^(16[us]c1|32fc1|64fc1)|compresseddepth")

ENCODINGS = (*_PACKED_ENCODINGS, *_PLANAR_ENCODINGS, *_ENCODING_ALIASES)

# (Y, U, V, 1) to (B, G, R) in limited-range BT.601, which OpenCV uses for the other YUV layouts.
_YUV_TO_BGR = np.array(
    ((1.164, 2.018, 0.0, -276.9), (1.164, -0.391, -0.813, 135.5), (1.164, 0.0, 1.596, -222.9))
)


class RawPlane(NamedTuple):
    rows: Pixels  # a view of the bytes of each row, without padding
    black: tuple[int, ...]  # the bytes of an opaque black pixel, or of two that share their chroma


def decode_raw(
    data: Any,
    width: int,
    height: int,
    step: int,
    encoding: str,
    is_bigendian: bool | int = False,
    gain: AutoGain | None = None,
) -> Pixels:
    """Decode the fields of a `sensor_msgs/Image`. The result may share memory with `data`."""
    _reject_depth_encoding(encoding)
    planes = view_raw_planes(np.frombuffer(data, np.uint8), width, height, step, encoding)
    name = _normalize_encoding(encoding)
    if name in _PLANAR_ENCODINGS:
        return _decode_planar(planes[0].rows, planes[1].rows, name)

    sample_bytes, channels, conversion = _PACKED_ENCODINGS[name]
    pixels = np.ascontiguousarray(planes[0].rows)
    if sample_bytes == 2:
        pixels = (gain or AutoGain()).apply(pixels.view(">u2" if is_bigendian else "<u2"))
    pixels = pixels.reshape((height, width, channels) if channels > 1 else (height, width))
    return pixels if conversion is None else _convert_color(pixels, conversion)


def view_raw_planes(
    buffer: Pixels, width: int, height: int, step: int, encoding: str
) -> list[RawPlane]:
    """Return the one plane of a packed encoding, or the luma and chroma planes."""
    name = _normalize_encoding(encoding)
    if name not in _PACKED_ENCODINGS and name not in _PLANAR_ENCODINGS:
        raise InputError(f"unknown image encoding {encoding!r}; supported: {', '.join(ENCODINGS)}")
    check_size(width, height)
    if name in _PLANAR_ENCODINGS:
        return _view_yuv_planes(buffer, width, height, step, name)
    sample_bytes, channels, _ = _PACKED_ENCODINGS[name]
    if channels == 2 and width % 2:
        raise InputError(f"a {name} image needs an even width, got {width}")
    row_bytes = width * channels * sample_bytes
    # Some drivers leave `step` at 0, or give it in pixels.
    if step < row_bytes and buffer.size == row_bytes * height:
        step = row_bytes
    black = (0,) * min(channels, 3) * sample_bytes + (0xFF,) * sample_bytes * (channels == 4)
    return [RawPlane(view_rows(buffer, height, row_bytes, step), _YUV422_BLACK.get(name, black))]


def decode_compressed(
    data: Any, format: str = "", gain: AutoGain | None = None, apply_orientation: bool = False
) -> Pixels:
    """Decode the fields of a `sensor_msgs/CompressedImage`.

    The codec is detected from `data`, because drivers spell it inconsistently. `format` is used
    only for image_transport's markers of depth, a Bayer mosaic and RGB channel order.
    """
    source_encoding, _, compression_format = format.lower().partition(";")
    _reject_depth_encoding(format)
    # By default EXIF orientation is ignored: the camera calibration refers to the unrotated image.
    orientation_flag = 0 if apply_orientation else cv2.IMREAD_IGNORE_ORIENTATION
    pixels = _decode_file(data, cv2.IMREAD_ANYCOLOR | orientation_flag, gain)
    if pixels.ndim == 3:
        is_rgb = "compressed rgb" in compression_format
        return _convert_color(pixels, cv2.COLOR_RGB2BGR) if is_rgb else pixels
    conversion = _BAYER_CONVERSIONS.get(source_encoding.strip().rstrip("0123456789"))
    # "mono" means that the mosaic was already converted to grayscale before compression.
    if conversion is None or "mono" in compression_format:
        return pixels
    return _convert_color(pixels, conversion)


def read_image(path: str | os.PathLike[str], gain: AutoGain | None = None) -> Pixels:
    """Read an image file as BGR, and apply its EXIF orientation."""
    try:
        if Path(path).stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"the file exceeds the limit of {MAX_FILE_BYTES:,} bytes")
        data = Path(path).read_bytes()
        if data[4:8] != b"ftyp":
            return _decode_file(data, cv2.IMREAD_COLOR, gain)
        brands = data[8 : int.from_bytes(data[:4])]
        return _decode_avif(data) if re.search(b"avi[fs]", brands) else _decode_heif(data)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def write_image(path: Path, image: Pixels) -> None:
    """Write `image` in the format given by the suffix of `path`."""
    if not cv2.haveImageWriter(f"image{path.suffix}"):
        raise InputError(f"{path}: unsupported image suffix {path.suffix!r}; use .jpg or .png")
    write_private_file(path, cv2.imencode(path.suffix, image)[1].tobytes())


def encode_jpeg(image: Pixels, quality: int) -> tuple[str, Pixels]:
    """Return the `format` and `data` of a `CompressedImage`."""
    encoding = "bgr8" if image.ndim == 3 else "mono8"
    data = cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, quality))[1].ravel()
    return f"{encoding}; jpeg compressed {encoding}", data


def check_size(width: int, height: int) -> None:
    if width < 1 or height < 1:
        raise InputError(f"the image is empty: {width}x{height}")
    if width * height > MAX_PIXELS:
        raise InputError(f"the image is {width}x{height}; the limit is {MAX_PIXELS:,} pixels")


def is_depth_encoding(encoding: str) -> bool:
    """Return whether an `Image.encoding` or a `CompressedImage.format` denotes depth."""
    return bool(_DEPTH_ENCODING_PATTERN.search(encoding.strip().lower()))


def is_single_channel_8_bit(encoding: str) -> bool:
    """Return whether `encoding` is an 8-bit grayscale or Bayer encoding."""
    return _PACKED_ENCODINGS.get(_normalize_encoding(encoding), ())[:2] == (1, 1)


def _normalize_encoding(encoding: str) -> str:
    name = encoding.strip().lower()
    return _ENCODING_ALIASES.get(name, name)


def _reject_depth_encoding(encoding: str) -> None:
    if is_depth_encoding(encoding):
        raise InputError(f"{encoding!r} is a depth image; use the camera's color or mono topic")


def view_rows(buffer: Pixels, row_count: int, row_bytes: int, step: int, offset: int = 0) -> Pixels:
    """Return a (row_count, row_bytes) view of `buffer`, whose rows start `step` bytes apart."""
    if step < row_bytes:
        raise InputError(f"the image's step is {step} bytes, but a row needs {row_bytes}")
    required_bytes = offset + step * (row_count - 1) + row_bytes
    if buffer.size < required_bytes:
        raise InputError(f"the image's data is too short: {buffer.size} bytes of {required_bytes}")
    return np.ndarray((row_count, row_bytes), np.uint8, buffer, offset, (step, 1))


def _view_yuv_planes(
    buffer: Pixels, width: int, height: int, step: int, encoding: str
) -> list[RawPlane]:
    subsampling, _ = _PLANAR_ENCODINGS[encoding]
    if width % subsampling or height % subsampling:
        raise InputError(
            f"an {encoding} image needs an even width and height, got {width}x{height}"
        )
    chroma_row_count, chroma_row_bytes = height // subsampling, 2 * width // subsampling
    # Drivers disagree on whether `step` covers both planes. A buffer of this size has no padding.
    if buffer.size == width * height + chroma_row_count * chroma_row_bytes:
        step = width
    luma = view_rows(buffer, height, width, step)
    chroma_step = 2 * step // subsampling
    chroma = view_rows(buffer, chroma_row_count, chroma_row_bytes, chroma_step, step * height)
    return [RawPlane(luma, (16,)), RawPlane(chroma, (128, 128))]


def _decode_planar(luma: Pixels, chroma: Pixels, encoding: str) -> Pixels:
    subsampling, is_v_first = _PLANAR_ENCODINGS[encoding]
    if subsampling == 1:
        return cv2.transform(np.dstack((luma, chroma.reshape(*luma.shape, 2))), _YUV_TO_BGR)
    conversion = cv2.COLOR_YUV2BGR_NV21 if is_v_first else cv2.COLOR_YUV2BGR_NV12
    return _convert_color(np.vstack((luma, chroma)), conversion)


def _convert_color(pixels: Pixels, conversion: int) -> Pixels:
    if conversion in _BAYER_CONVERSIONS.values() and min(pixels.shape) < 3:
        return pixels  # too small to demosaic
    return cv2.cvtColor(pixels, conversion)


def _decode_heif(data: bytes) -> Pixels:
    with report_missing_libraries():
        from pillow_heif import open_heif

    try:
        heif = open_heif(data)  # reads only the header; libheif applies the orientation
        check_size(*heif.size)
        return cv2.cvtColor(np.asarray(heif.to_pillow().convert("RGB")), cv2.COLOR_RGB2BGR)
    except _PLUGIN_ERRORS as error:
        raise InputError(f"the HEIC data cannot be decoded: {error}") from error


def _decode_avif(data: bytes) -> Pixels:
    if ".avif" not in Image.registered_extensions():
        raise InputError("AVIF needs Pillow 11.3 or later; upgrade it, or convert the file to JPEG")
    image = _open_header(data, ("AVIF",))
    try:
        upright: Any = ImageOps.exif_transpose(image)
        return cv2.cvtColor(np.asarray(upright.convert("RGB")), cv2.COLOR_RGB2BGR)
    except _PLUGIN_ERRORS as error:
        raise InputError(f"the AVIF data cannot be decoded: {error}") from error


def _open_header(data: Any, formats: tuple[str, ...]) -> Image.Image:
    """Check the image's size. Unlike OpenCV, Pillow can read it without decoding the pixels."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            header = Image.open(io.BytesIO(data), formats=formats)
    except Image.DecompressionBombError as error:
        raise InputError(f"the image exceeds the limit of {MAX_PIXELS:,} pixels") from error
    except _PLUGIN_ERRORS as error:
        raise InputError(f"not an image in a supported format ({', '.join(formats)})") from error
    check_size(*header.size)
    return header


def detect_file_format(data: Any) -> str:
    """Return Pillow's name for the format of an image file's contents."""
    return str(_open_header(data, _FILE_FORMATS).format)


def decode_file_samples(data: Any, imread_flags: int) -> NDArray[Any]:
    """Decode the contents of an image file to uint8 or uint16, as stored."""
    data = bytes(data)
    header = _open_header(data, _FILE_FORMATS)
    if header.format == "JPEG":
        data = restore_end_marker(data)
    try:
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), imread_flags | cv2.IMREAD_ANYDEPTH)
    except cv2.error as error:
        raise InputError(f"the {header.format} data cannot be decoded: {error.err}") from error
    if pixels is None:
        raise InputError(f"the {header.format} data is truncated or corrupt")
    if pixels.dtype not in (np.uint8, np.uint16):
        raise InputError(f"the image has dtype {pixels.dtype}; expected uint8 or uint16")
    return pixels


def _decode_file(data: Any, imread_flags: int, gain: AutoGain | None) -> Pixels:
    pixels = decode_file_samples(data, imread_flags)
    return pixels if pixels.dtype == np.uint8 else (gain or AutoGain()).apply(pixels)
