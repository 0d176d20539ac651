"""Classification and listing of image, video and bag files by name."""

import re
from pathlib import Path

from face_svm_ros.errors import InputError

OPENCV_IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".pgm", ".ppm"}
)
BAG_SUFFIXES = (".mcap", ".db3", ".bag", ".bag.active", ".mcap.zstd", ".db3.zstd")
VIDEO_CODECS = {
    ".mp4": "mpeg4",
    ".mov": "mpeg4",
    ".mkv": "mpeg4",
    ".avi": "mjpeg",
    ".webm": "libvpx",
}
"""The FFmpeg encoder for each writable video suffix."""

_IMAGE_SUFFIXES = OPENCV_IMAGE_SUFFIXES | {".heic", ".heif", ".avif"}


def is_image(path: Path) -> bool:
    return path.suffix.lower() in _IMAGE_SUFFIXES


def is_bag(path: Path) -> bool:
    """Return whether `path` is a bag directory, its metadata.yaml, or a storage file."""
    if path.is_dir():
        return any(
            file.name.lower().endswith(BAG_SUFFIXES) and file.is_file() for file in path.iterdir()
        )
    return path.is_file() and (
        path.name == "metadata.yaml" or path.name.lower().endswith(BAG_SUFFIXES)
    )


def list_images(directory: Path, recursive: bool = False) -> list[Path]:
    """Return the non-hidden images in natural order. Raise `InputError` if there are none."""
    files = [
        file
        for file in directory.glob("**/*" if recursive else "*")
        if is_image(file)
        and not any(part.startswith(".") for part in file.parts[len(directory.parts) :])
        and not file.is_dir()
    ]
    if not files:
        raise InputError(f"{directory} contains no images")
    return sorted(files, key=get_natural_sort_key)


def get_natural_sort_key(path: Path) -> tuple[list[list[str | int]], Path]:
    """Return a key that sorts frame9 before frame10."""
    token_lists = (re.split(r"(\d+)", part.casefold()) for part in path.parts)
    key = [
        [int(token) if token.isdecimal() else token for token in tokens] for tokens in token_lists
    ]
    return key, path
