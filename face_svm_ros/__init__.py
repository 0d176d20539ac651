"""Face detection, head pose estimation and face recognition with support vector machines."""

import importlib
import os
import pkgutil
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from face_svm_ros.errors import InputError
    from face_svm_ros.face_signals import FaceSignals, Gesture
    from face_svm_ros.media.sources import open_source
    from face_svm_ros.pipeline import FacePipeline
    from face_svm_ros.results import Event, EventKind, Face, Identity, UndecidedReason
    from face_svm_ros.settings import Settings

__version__ = "0.2.0"
__all__ = [
    "Event",
    "EventKind",
    "Face",
    "FacePipeline",
    "FaceSignals",
    "Gesture",
    "Identity",
    "InputError",
    "Settings",
    "UndecidedReason",
    "open_source",
]
_MODULE_BY_NAME = {
    "Event": "results",
    "EventKind": "results",
    "Face": "results",
    "FacePipeline": "pipeline",
    "FaceSignals": "face_signals",
    "Gesture": "face_signals",
    "Identity": "results",
    "InputError": "errors",
    "Settings": "settings",
    "UndecidedReason": "results",
    "open_source": "media.sources",
}

# Keep the generated `msg` and `srv` packages importable when a checkout shadows an installed copy.
__path__ = pkgutil.extend_path(__path__, __name__)

# The ROS wheels install into `sys.prefix` but do not set AMENT_PREFIX_PATH.
if os.path.isdir(os.path.join(sys.prefix, "share", "ament_index")):
    os.environ.setdefault("AMENT_PREFIX_PATH", sys.prefix)


def __getattr__(name: str) -> Any:
    # Import lazily, so that importing a message type or running --help stays fast.
    if name in _MODULE_BY_NAME:
        return getattr(importlib.import_module(f"{__name__}.{_MODULE_BY_NAME[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
