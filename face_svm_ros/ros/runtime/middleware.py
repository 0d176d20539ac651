"""Middleware-specific configuration: localhost-only discovery, profiles and large images."""

import ctypes
import importlib.metadata
import importlib.util
import logging
import os
import random
from pathlib import Path

from face_svm_ros.errors import InputError

logger = logging.getLogger(__name__)

_FAST_DDS = "rmw_fastrtps_cpp"
_DEFAULT_PROFILE_NAMES = "DEFAULT_FASTDDS_PROFILES.xml", "DEFAULT_FASTRTPS_PROFILES.xml"
_DEFAULT_SEGMENT_SIZE, _IMAGE_SEGMENT_SIZE = 512 * 2**10, 32 * 2**20  # bytes
PROFILE_VARIABLES = "FASTDDS_DEFAULT_PROFILES_FILE", "FASTRTPS_DEFAULT_PROFILES_FILE"
_REMOTE_DISCOVERY_VARIABLES = (
    "ROS_STATIC_PEERS",
    "ROS_DISCOVERY_SERVER",
    "ROS2_EASY_MODE",
    "FASTDDS_ENVIRONMENT_FILE",
    *PROFILE_VARIABLES,
)
_IMAGE_LOSS_REMEDIES = {
    "fastrtps": "set FASTDDS_DEFAULT_PROFILES_FILE (on Jazzy, FASTRTPS_DEFAULT_PROFILES_FILE) to "
    "this package's config/fastdds_large_images.xml in the camera's own process",
    "cyclonedds": "raise net.core.rmem_max with sysctl, and SocketReceiveBufferSize in "
    "CYCLONEDDS_URI, to 10 MB on this computer",
    "zenoh": "check that a router (rmw_zenohd) is running, and enable Zenoh's shared memory",
}


def use_private_network() -> None:
    """Restrict this process and its children to localhost, on a random high domain id.

    This selects Fast DDS, since Zenoh ignores the discovery range and needs a router.
    """
    try:
        if importlib.util.find_spec("rclpy"):  # Otherwise `open_ros_session` reports the error.
            ctypes.CDLL(f"lib{_FAST_DDS}.so")
    except OSError as error:
        raise InputError(
            f"this needs ROS 2 with {_FAST_DDS}, so that no image leaves this computer"
        ) from error
    for name in _REMOTE_DISCOVERY_VARIABLES:
        os.environ.pop(name, None)
    os.environ.update(
        RMW_IMPLEMENTATION=_FAST_DDS,
        SKIP_DEFAULT_XML_FILE="1",
        ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST",
        # The ports of these domains lie above Linux's ephemeral range.
        ROS_DOMAIN_ID=str(random.SystemRandom().randint(215, 232)),
    )


def _is_jazzy() -> bool:
    return importlib.metadata.version("rclpy").startswith("7.")


def use_profile(path: Path) -> None:
    """Set the Fast DDS profile. Jazzy reads only the old variable, which later releases warn of."""
    os.environ[PROFILE_VARIABLES[_is_jazzy()]] = str(path)


def use_node_profile(publishes_images: bool = False) -> None:
    """Have Fast DDS load `fastdds_nodes.xml`, unless the user has configured its transports.

    With `publishes_images`, the shared-memory segment holds whole images, so none is resent.
    """
    path = Path(__file__).with_name("fastdds_nodes.xml")
    values = set(map(os.environ.get, (*PROFILE_VARIABLES, "FASTDDS_BUILTIN_TRANSPORTS")))
    if values <= {None, "", str(path)}:  # A parent process may have set `path`.
        use_profile(path)
        segment_size = _IMAGE_SEGMENT_SIZE if publishes_images else _DEFAULT_SEGMENT_SIZE
        os.environ["FACE_SVM_SHM_SEGMENT_SIZE"] = str(segment_size)
        default_profile = Path(_DEFAULT_PROFILE_NAMES[_is_jazzy()])
        is_fast_dds = "fastrtps" in (os.environ.get("RMW_IMPLEMENTATION") or _FAST_DDS)
        is_skipped = os.environ.get("SKIP_DEFAULT_XML_FILE") == "1"
        if is_fast_dds and not is_skipped and default_profile.is_file():
            logger.warning(
                "Fast DDS loads %s, whose default participant profile replaces this node's. "
                "Set SKIP_DEFAULT_XML_FILE=1 to ignore that file",
                default_profile.absolute(),
            )


def get_image_loss_advice(middleware: str, is_reliable: bool) -> str:
    """`middleware` is an rmw implementation's identifier, and `is_reliable` the camera's QoS."""
    remedies = (remedy for name, remedy in _IMAGE_LOSS_REMEDIES.items() if name in middleware)
    remedy = next(remedies, "send the images compressed")
    return f"To fix this, {remedy}" if is_reliable else f"Make the camera reliable, or {remedy}"
