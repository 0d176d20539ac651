"""Decoding of depth messages: raw, or compressed by image_transport as PNG or RVL."""

import struct
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from face_svm_ros.errors import InputError
from face_svm_ros.media.images import check_size, decode_file_samples, view_rows
from face_svm_ros.vision.depth import DepthImage

_DEPTH_DTYPES = {"16uc1": "u2", "mono16": "u2", "32fc1": "f4"}
_CONFIG_HEADER = struct.Struct("<4xff")  # the scale and offset that quantize inverse depth
_RVL_HEADER = struct.Struct("<II")  # width and height
_MAX_RVL_NIBBLES_PER_VALUE = 10  # enough for a run of `MAX_PIXELS`
_MAX_RVL_BYTES_PER_PIXEL = 4


def decode_depth(message: Any) -> DepthImage:
    """Decode an `Image` or a `CompressedImage`. The result may share memory with `message`."""
    is_raw = hasattr(message, "step")
    description = message.encoding if is_raw else message.format
    encoding, _, compression = description.lower().partition(";")
    type_code = _DEPTH_DTYPES.get(encoding.strip())
    if type_code is None:
        raise InputError(f"depth must be 16UC1 or 32FC1, got {description!r}")
    buffer = np.frombuffer(message.data, np.uint8)
    if is_raw:
        check_size(message.width, message.height)
        dtype = np.dtype((">" if message.is_bigendian else "<") + type_code)
        row_bytes = message.width * dtype.itemsize
        return view_rows(buffer, message.height, row_bytes, message.step).view(dtype)
    if "compresseddepth" not in compression:
        return _decode_png(buffer)
    if buffer.size < _CONFIG_HEADER.size + _RVL_HEADER.size:
        raise InputError(f"the compressedDepth data is truncated: {buffer.size} bytes")
    decode_samples = _decode_rvl if "rvl" in compression else _decode_png
    samples = decode_samples(buffer[_CONFIG_HEADER.size :])
    if type_code == "u2":
        return samples
    scale, offset = _CONFIG_HEADER.unpack_from(buffer.data)
    with np.errstate(all="ignore"):  # a non-finite depth is an invalid pixel
        return np.where(samples, scale / (samples.astype(np.float32) - offset), np.float32("nan"))


def _decode_png(buffer: NDArray[np.uint8]) -> NDArray[np.uint16]:
    samples = decode_file_samples(buffer, cv2.IMREAD_ANYCOLOR)
    if samples.ndim != 2 or samples.dtype != np.uint16:
        raise InputError("compressed depth must have one channel of 16 bits; use compressedDepth")
    return samples


def _decode_rvl(buffer: NDArray[np.uint8]) -> NDArray[np.uint16]:
    """Decode runs of: a zero count, a nonzero count, and a zigzag delta for each nonzero pixel."""
    width, height = _RVL_HEADER.unpack_from(buffer.data)
    check_size(width, height)
    pixel_count = width * height
    values = _decode_rvl_integers(
        buffer[_RVL_HEADER.size :][: _MAX_RVL_BYTES_PER_PIXEL * pixel_count + 4]
    )
    count_indices, decoded_count, index, items = [], 0, 0, values.data
    while decoded_count < pixel_count and index + 2 <= len(items):
        count_indices += [index, index + 1]
        decoded_count += items[index] + items[index + 1]
        index += 2 + items[index + 1]
    if decoded_count != pixel_count or index > len(items):
        raise InputError(f"the RVL data of a {width}x{height} image is truncated or corrupt")
    zigzag = np.delete(values[:index], count_indices)
    is_nonzero = np.repeat(np.tile([False, True], len(count_indices) // 2), values[count_indices])
    samples = np.zeros(pixel_count, np.uint16)
    samples[is_nonzero] = np.cumsum((zigzag >> 1) ^ -(zigzag & 1), dtype=np.int32)
    return samples.reshape(height, width)


def _decode_rvl_integers(buffer: NDArray[np.uint8]) -> NDArray[np.int32]:
    """Each nibble holds a continuation bit and 3 bits of a value, least significant first.

    The nibbles fill little-endian 32-bit words from the most significant end.
    """
    octets = buffer[: buffer.size // 4 * 4].view("<u4").astype(">u4").view(np.uint8)
    nibbles = np.stack((octets >> 4, octets & 15), axis=1).ravel()
    last_indices = np.flatnonzero(nibbles < 8)
    lengths = np.diff(last_indices, prepend=-1)
    max_length = lengths.max(initial=0)
    if max_length > _MAX_RVL_NIBBLES_PER_VALUE:
        raise InputError(f"the RVL data is corrupt: a value has {max_length} nibbles")
    values, longer = nibbles[last_indices].astype(np.int32), np.flatnonzero(lengths > 1)
    for offset in range(1, max_length):
        values[longer] = values[longer] << 3 | nibbles[last_indices[longer] - offset] & 7
        longer = longer[lengths[longer] > offset + 1]
    return values
