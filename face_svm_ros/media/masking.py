"""Filling of image regions with opaque black, in the image's own encoding."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from face_svm_ros.media.images import decode_file_samples, detect_file_format, view_raw_planes
from face_svm_ros.vision.tile import Pixels

Mask = NDArray[np.bool_]
"""True for each pixel to fill. It is constant in each 2x2 block, which may share its chroma."""

_SUFFIXES_BY_FORMAT = {"MPO": ".jpg", "PPM": ".pnm"}  # other formats' names are valid suffixes


def mask_pixels(image: NDArray[Any], mask: Mask) -> NDArray[Any]:
    """Return a masked copy of a grayscale, BGR or BGRA image with unsigned samples."""
    masked = cv2.copyTo(image, (~mask).view(np.uint8), np.zeros(image.shape, image.dtype))
    if image.shape[2:] == (4,):
        masked[mask, 3] = np.iinfo(image.dtype).max
    return masked


def mask_raw(data: Any, width: int, height: int, step: int, encoding: str, mask: Mask) -> Pixels:
    """Return the masked `data` of a `sensor_msgs/Image`.

    Padding is zeroed, because that of a cropped image can hold the rest of the frame.
    """
    source = np.frombuffer(data, np.uint8)
    output, layout = np.zeros_like(source), (width, height, step, encoding)
    planes = zip(view_raw_planes(source, *layout), view_raw_planes(output, *layout), strict=True)
    for source_plane, (rows, black) in planes:
        rows[:] = source_plane.rows
        cells = rows.reshape(len(rows), -1, len(black))  # a view: only the last axis is split
        cells[mask[:: height // cells.shape[0], :: width // cells.shape[1]]] = black
    return output


def mask_compressed(data: Any, mask: Mask) -> Pixels:
    """Return the masked `data` of a `CompressedImage`, without metadata or further images."""
    file_format = detect_file_format(data)
    samples = mask_pixels(decode_file_samples(data, cv2.IMREAD_UNCHANGED), mask)
    return cv2.imencode(_SUFFIXES_BY_FORMAT.get(file_format, f".{file_format}"), samples)[1].ravel()
