"""The parameters of the recognition stage."""

import os
from dataclasses import dataclass
from pathlib import Path

from face_svm_ros.parameters import parameter
from face_svm_ros.svm.settings import ModelSettings
from face_svm_ros.vision.settings import LocalizationSettings


def get_default_gallery_path() -> Path:
    ros_home = Path(os.environ.get("ROS_HOME") or "~/.ros").expanduser()
    return ros_home / "face_svm_ros" / "gallery.db"


@dataclass(frozen=True)
class RecognitionSettings(LocalizationSettings, ModelSettings):
    gallery: str = parameter(
        "", "Path of the gallery file. Empty: $ROS_HOME/face_svm_ros/gallery.db.", live=False
    )
    recogniser: str = parameter(
        "default",
        "`paper` is Li et al.'s closed-set identification, for comparison only: it gives every "
        "frontal face the nearest enrolled name, strangers included.",
        choices=("default", "paper"),
        live=False,
    )
    match_margin: float = parameter(
        0.0,
        "Added to the score that a face needs for a name. Above 0, fewer people are named, rightly "
        "or wrongly; below 0, more.",
        limits=(-0.3, 1),
    )
    update_gallery: bool = parameter(
        False,
        "Store new views of enrolled people who match with a wide margin. This stores faces "
        "without asking; `face-svm forget --learned` removes them.",
    )
    require_live: bool = parameter(
        False,
        "A face stays undecided, and does not arrive, until its `live` signal is true. That stops "
        "a printed photograph, but not a replayed video. Nobody is named in a still image.",
    )
    leave_after: float = parameter(
        3.0, "Time without a detection after which a person has left.", unit="s", limits=(0, 3600)
    )
    remember_strangers: float = parameter(
        300.0,
        "Time for which a stranger's embedding stays in memory after leaving, so that they get "
        "the same id on returning.",
        unit="s",
        limits=(0, 86400),
    )

    def get_gallery_path(self) -> Path:
        return Path(self.gallery).expanduser() if self.gallery else get_default_gallery_path()
