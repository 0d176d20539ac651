"""The parameters of the detection stage."""

from dataclasses import dataclass

from face_svm_ros.parameters import parameter
from face_svm_ros.svm.settings import ModelSettings


@dataclass(frozen=True)
class DetectionSettings(ModelSettings):
    min_score: float = parameter(
        0.5,
        "Score threshold for reporting a new face. Lower values raise recall and false positives.",
        limits=(0, 1),
    )
    max_faces: int = parameter(256, "Maximum number of faces reported per image.", limits=(1, 1024))
    coast_time: float = parameter(
        0.4, "How long a track is kept after its last detection.", unit="s", limits=(0, 10)
    )
    learn_background: str = parameter(
        "never",
        "When to learn the scene's static clutter and suppress detections on it. A low-scoring "
        "face that is completely motionless is learned too. `always` includes still images.",
        choices=("never", "streams", "always"),
    )
