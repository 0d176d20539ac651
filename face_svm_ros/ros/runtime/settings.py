"""The parameters of each node. This module does not import ROS."""

import difflib
from collections.abc import Collection
from dataclasses import dataclass

from face_svm_ros.anonymization.settings import AnonymizationSettings
from face_svm_ros.detection.settings import DetectionSettings
from face_svm_ros.errors import InputError
from face_svm_ros.pan_tilt.settings import PanTiltSettings, SimulatorSettings
from face_svm_ros.parameters import Parameters, parameter
from face_svm_ros.pose.settings import PoseSettings
from face_svm_ros.recognition.settings import RecognitionSettings
from face_svm_ros.segmentation.settings import SegmentationSettings
from face_svm_ros.settings import Settings
from face_svm_ros.svm.settings import ModelSettings


@dataclass(frozen=True)
class NodeSettings(Parameters):
    autostart: bool = parameter(
        True,
        "Configure and activate at startup. Set it to false for a lifecycle manager.",
        live=False,
    )


@dataclass(frozen=True)
class CameraInputSettings(NodeSettings):
    max_rate: float = parameter(
        0.0,
        "Maximum rate at which images are processed; the newest is taken. 0: no limit.",
        unit="Hz",
        limits=(0, 1000),
    )


@dataclass(frozen=True)
class SegmentationNodeSettings(SegmentationSettings, CameraInputSettings):
    tracks_timeout: float = parameter(
        1.0,
        "Time after which a waiting image resets the stream if the last one has no tracks yet.",
        unit="s",
        limits=(0.05, 60),
    )
    compress_regions: bool = parameter(
        False, "Send `regions` as lossless PNG: about half the bytes, for more CPU."
    )


@dataclass(frozen=True)
class PoseNodeSettings(PoseSettings, NodeSettings):
    pass


@dataclass(frozen=True)
class DetectionNodeSettings(DetectionSettings, NodeSettings):
    pass


@dataclass(frozen=True)
class RecognitionNodeSettings(RecognitionSettings, NodeSettings):
    gallery_services: bool = parameter(
        True,
        "Advertise the action and services that enroll, list, rename and forget people.",
        live=False,
    )


@dataclass(frozen=True)
class SignalsNodeSettings(ModelSettings, NodeSettings):
    pass


@dataclass(frozen=True)
class PipelineNodeSettings(RecognitionNodeSettings, Settings, CameraInputSettings):
    pass


@dataclass(frozen=True)
class PresenceSettings(NodeSettings):
    cameras: str = parameter(
        "", "The namespaces of the cameras' recognition nodes, separated by commas.", live=False
    )


@dataclass(frozen=True)
class ViewerSettings(NodeSettings):
    window: bool = parameter(False, "Show the annotated image in a window too.", live=False)
    draw_signals: bool = parameter(
        True, "Subscribe to `face_signals` and draw them, while the annotated image is in use."
    )


@dataclass(frozen=True)
class AnonymizerSettings(AnonymizationSettings, CameraInputSettings):
    look_ahead: float = parameter(
        0.0,
        "Delay of the anonymized images, in which a face is also masked before its first "
        "detection. Use 0.5 for recording.",
        unit="s",
        limits=(0, 1),
        live=False,
    )


@dataclass(frozen=True)
class HriSettings(NodeSettings):
    id_prefix: str = parameter(
        "f", "Prefix of face ids, letters only. Give each camera its own.", live=False
    )


@dataclass(frozen=True)
class PanTiltNodeSettings(PanTiltSettings, NodeSettings):
    pass


@dataclass(frozen=True)
class SimulatorNodeSettings(SimulatorSettings, NodeSettings):
    pass


@dataclass(frozen=True)
class CameraSettings(NodeSettings):
    source: str = parameter(
        "0", "A webcam index in quotes, a video, a directory of frames or a bag.", live=False
    )
    source_topic: str = parameter("", "The image topic in a bag that has several.", live=False)
    source_depth: str = parameter("", "The bag's depth topic. Empty: none.", live=False)
    frame_id: str = parameter(
        "", "The images' `frame_id`. Empty: a bag's own, or `camera_optical_frame`.", live=False
    )
    loop: bool = parameter(False, "Restart at the end of the source. Otherwise the node exits.")
    speed: float = parameter(
        1.0,
        "Playback speed; 1 is real time. 0 waits for each frame's faces, so none is dropped.",
        limits=(0, 100),
        live=False,
    )
    publish_clock: bool = parameter(
        False, "Keep the recorded stamps and publish them on `/clock`.", live=False
    )
    record: str = parameter("", "A new bag to record `faces` in. Empty: none.", live=False)


NODE_SETTINGS: dict[str, type[NodeSettings]] = {
    "segmentation": SegmentationNodeSettings,
    "pose": PoseNodeSettings,
    "detection": DetectionNodeSettings,
    "recognition": RecognitionNodeSettings,
    "signals": SignalsNodeSettings,
    "pipeline": PipelineNodeSettings,
    "presence": PresenceSettings,
    "viewer": ViewerSettings,
    "anonymizer": AnonymizerSettings,
    "tf": NodeSettings,
    "hri": HriSettings,
    "vision": NodeSettings,
    "head": PanTiltNodeSettings,
    "head_simulator": SimulatorNodeSettings,
    "camera": CameraSettings,
}

PARAMETER_NAMES = frozenset(
    {"use_sim_time"}.union(*(node.get_specs() for node in NODE_SETTINGS.values()))
)
"""The parameter names of all nodes."""


def reject_misspelled_parameter(name: str, declared_names: Collection[str]) -> None:
    """Raise `InputError` if no node has `name` and it resembles one of `declared_names`."""
    if name in PARAMETER_NAMES:
        return
    close_matches = difflib.get_close_matches(name.lower(), PARAMETER_NAMES, n=1, cutoff=0.85)
    if close_matches and close_matches[0] in declared_names:
        raise InputError(f"there is no parameter {name}; did you mean {close_matches[0]}?")
