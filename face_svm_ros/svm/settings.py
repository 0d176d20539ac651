"""The model selection parameters, shared by the pose, detection and recognition stages."""

from dataclasses import dataclass

from face_svm_ros.parameters import Parameters, parameter


@dataclass(frozen=True)
class ModelSettings(Parameters):
    models: str = parameter(
        "",
        "Directory of models trained with `face-svm train`. Empty: the shipped models.",
        live=False,
    )
    recipe: str = parameter(
        "default",
        "`paper` selects the detector of Li et al., for comparison. It is much slower and less "
        "accurate.",
        choices=("default", "paper"),
        live=False,
    )
