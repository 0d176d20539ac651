"""`compressedDepth` messages, encoded here as compressed_depth_image_transport does."""

import itertools
import struct
from contextlib import suppress
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from face_svm_ros.errors import InputError
from face_svm_ros.media.depth_images import decode_depth

SAMPLES = arrays(np.uint16, array_shapes(min_dims=2, max_dims=2, max_side=12))


def encode_rvl(samples):
    values, previous, pixels = [], 0, samples.ravel().tolist()
    while pixels:
        zero_count = len(list(itertools.takewhile(lambda pixel: not pixel, pixels)))
        run = list(itertools.takewhile(bool, pixels[zero_count:]))
        pixels = pixels[zero_count + len(run) :]
        values += [zero_count, len(run)]
        for pixel in run:
            delta, previous = pixel - previous, pixel
            values.append(2 * delta if delta >= 0 else -2 * delta - 1)
    nibbles = ""
    for value in values:
        *leading_digits, last_digit = reversed(f"{value:o}")
        nibbles += "".join(f"{8 + int(digit):x}" for digit in leading_digits) + last_digit
    words = [int(nibbles[i : i + 8].ljust(8, "0"), 16) for i in range(0, len(nibbles), 8)]
    return struct.pack(f"<{2 + len(words)}I", *samples.shape[::-1], *words)


def create_message(samples, encoding, codec, scale=0.0, offset=0.0):
    payload = encode_rvl(samples) if codec == "rvl" else cv2.imencode(".png", samples)[1].tobytes()
    data = struct.pack("<iff", 0, scale, offset) + payload
    return SimpleNamespace(format=f"{encoding}; compressedDepth {codec}".strip(), data=data)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(SAMPLES, st.sampled_from(["png", "rvl", ""]))
def test_16uc1_is_lossless(samples, codec):
    np.testing.assert_array_equal(decode_depth(create_message(samples, "16UC1", codec)), samples)


@pytest.mark.parametrize("codec", ["png", "rvl"])
def test_32fc1_is_restored_from_inverse_depth(codec):
    expected_m, scale = np.array([[0.3, 0.87, np.nan], [np.nan, 2.5, 6.0]]), 100 * 101
    offset = 1 - scale / 10
    samples = np.nan_to_num(scale / expected_m + offset).astype(np.uint16)
    depth = decode_depth(create_message(samples, "32FC1", codec, scale, offset))
    np.testing.assert_allclose(depth, expected_m, rtol=1e-3)


@pytest.mark.parametrize("codec", ["png", "rvl"])
def test_truncated_data_is_rejected(codec):
    message = create_message(np.arange(900, 1000, dtype=np.uint16).reshape(10, 10), "16UC1", codec)
    for length in 0, 15, 20, len(message.data) - 24:
        with pytest.raises(InputError):
            decode_depth(SimpleNamespace(format=message.format, data=message.data[:length]))


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.integers(0, 8), st.sampled_from([1, 4, 2**31]), st.binary(max_size=60))
def test_random_rvl_data_is_decoded_or_rejected(width, height, payload):
    data = struct.pack("<12xII", width, height) + payload
    with suppress(InputError):
        depth = decode_depth(SimpleNamespace(format="16UC1; compressedDepth rvl", data=data))
        assert depth.shape == (height, width)


def test_8_bit_compression_is_rejected():
    data = cv2.imencode(".jpg", np.zeros((8, 8), np.uint8))[1]
    with pytest.raises(InputError, match="use compressedDepth"):
        decode_depth(SimpleNamespace(format="16UC1; jpeg compressed mono8", data=data))
