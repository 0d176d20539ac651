"""The parameters of anonymization."""

from dataclasses import dataclass, field

from face_svm_ros.parameters import parameter
from face_svm_ros.settings import Settings
from face_svm_ros.vision.settings import CameraRollSettings

_PIPELINE_SPECS = Settings.get_specs()


@dataclass(frozen=True)
class AnonymizationSettings(CameraRollSettings):
    """The limits have their own names, so that a `/**` section for tracking cannot raise them."""

    models: str = field(default="", metadata={"spec": _PIPELINE_SPECS["models"]})
    gallery: str = field(default="", metadata={"spec": _PIPELINE_SPECS["gallery"]})
    keep: str = parameter(
        "", "The enrolled person who stays visible while identified. Empty: nobody.", live=False
    )
    mask_min_face: int = parameter(
        20,
        "Minimum face height to search for. Doubling it about quarters the CPU time.",
        unit="px",
        limits=_PIPELINE_SPECS["min_face"].limits,
        live=False,
    )
    mask_min_score: float = parameter(
        0.02,
        "Score from which a possible face is masked. Lower values mask more faces and background.",
        limits=(0, 0.5),
        live=False,
    )

    def create_pipeline_settings(self) -> Settings:
        return Settings(models=self.models, gallery=self.gallery, camera_roll=self.camera_roll)
