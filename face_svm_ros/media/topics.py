"""The naming conventions of image topics, for bags and for subscriptions."""

from collections.abc import Collection
from fnmatch import fnmatchcase

# image_transport's topic suffixes, by descending preference. "zstd" cannot be decoded.
_TRANSPORTS = "compressedDepth", "compressed", "ffmpeg", "foxglove", "zstd"


def get_base_topic(topic: str) -> str:
    """Return `topic` without its image_transport suffix."""
    base_topic, _, suffix = topic.rpartition("/")
    return base_topic if suffix in _TRANSPORTS else topic


def list_transport_topics(topic: str) -> list[str]:
    """Return `topic` and its image_transport subtopics, by descending preference."""
    return [topic, *(f"{topic}/{suffix}" for suffix in _TRANSPORTS)]


def list_camera_info_topics(image_topic: str) -> list[str]:
    """Return the topics that may hold the calibration of `image_topic`, by descending priority."""
    base_topic = get_base_topic(image_topic)
    if base_topic.endswith("/image/data"):  # written by RealSense's recorder
        return [f"{base_topic.removesuffix('/image/data')}/info/camera_info"]
    namespace = base_topic[: base_topic.rfind("/") + 1]
    return [f"{namespace}camera_info", f"{base_topic}/camera_info"]


def matches_topic(patterns: Collection[str], topic: str) -> bool:
    """Return whether a shell-style pattern matches `topic`. A leading slash is optional."""
    return any(fnmatchcase(topic.lstrip("/"), pattern.lstrip("/")) for pattern in patterns)
