"""The subscription to a node's `image` topic, in any supported transport, and its decoder."""

import importlib.util
from collections.abc import Callable
from typing import Any

from sensor_msgs.msg import CompressedImage, Image

from face_svm_ros.media.decoder import VIDEO_TRANSPORTS, ImageDecoder
from face_svm_ros.ros.conversions.message_types import MESSAGE_TYPES
from face_svm_ros.ros.inputs.subscription import QosMatchingSubscription, is_remapped
from face_svm_ros.ros.runtime.managed_node import ManagedNode


def create_image_subscription(
    node: ManagedNode, callback: Callable[[Any, dict[str, Any]], None], depth: int = 1
) -> QosMatchingSubscription:
    """Subscribe to `image` with any supported type, or else to an image_transport subtopic."""
    transports = {"compressed": CompressedImage} | {
        suffix: MESSAGE_TYPES[type_name]
        for suffix, type_name in VIDEO_TRANSPORTS.items()
        if importlib.util.find_spec(type_name.partition("/")[0])
    }
    topic = node.resolve_topic_name("image")
    candidates = [("image", message_type) for message_type in (Image, *transports.values())]
    candidates += [(f"{topic}/{suffix}", transports[suffix]) for suffix in transports]
    if "ffmpeg" in transports:  # OAK cameras publish this type under another transport's suffix.
        candidates.append((f"{topic}/compressed", transports["ffmpeg"]))
    return QosMatchingSubscription(node, candidates, callback, depth)


def create_image_decoder(node: ManagedNode) -> ImageDecoder:
    return ImageDecoder(node.resolve_topic_name("image") if is_remapped(node, "image") else "")
