"""Restores the end marker that some cameras omit from a complete JPEG."""

import io
import random

from PIL import Image

from face_svm_ros.errors import InputError

_START_OF_SCAN, _END_OF_IMAGE = b"\xff\xda", b"\xff\xd9"
_RESTART_MARKERS = [bytes((0xFF, 0xD0 + index)) for index in range(8)]
_FILLER_BYTES = 64


def restore_end_marker(data: bytes) -> bytes:
    """Return `data` with an end marker. Raise `InputError` if image data is missing too.

    Decoders accept truncated data before an end marker. The data is complete if the decoded pixels
    do not depend on the bytes that follow it.
    """
    end_index = data.rfind(_END_OF_IMAGE)  # may be that of an EXIF thumbnail
    if end_index >= 0 and data.find(_START_OF_SCAN, end_index) < 0:
        return data
    data = data.removesuffix(_END_OF_IMAGE[:1])
    try:
        is_complete = _decode_with_filler(data, seed=0) == _decode_with_filler(data, seed=1)
    except (OSError, SyntaxError, ValueError):
        is_complete = False
    if not is_complete:
        raise InputError("the JPEG data is truncated or corrupt")
    return data + _END_OF_IMAGE


def _decode_with_filler(data: bytes, seed: int) -> bytes:
    filler = random.Random(seed).randbytes(_FILLER_BYTES).replace(b"\xff", b"\0")
    # The restart markers let the filler be decoded if `data` ends between two restart intervals.
    suffix = filler.join([b"", *_RESTART_MARKERS, _END_OF_IMAGE])
    with Image.open(io.BytesIO(data + suffix), formats=["JPEG"]) as image:
        if not image.info.get("progressive"):  # the 1/8 scale would ignore later scans
            image.draft(None, (1, 1))
        return image.tobytes()
