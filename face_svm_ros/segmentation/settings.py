"""The parameters of the segmentation stage."""

from dataclasses import dataclass

from face_svm_ros.parameters import Parameters, parameter


@dataclass(frozen=True)
class SegmentationSettings(Parameters):
    min_face: int = parameter(
        40,
        "Minimum face height to detect. Halving it quadruples the cost of the scan.",
        unit="px",
        limits=(16, 4000),
    )
    sweep_frames: int = parameter(
        9,
        "Number of frames over which one scan of the whole image is spread. Fewer frames detect "
        "new faces sooner and use more CPU.",
        limits=(1, 100),
    )
    use_motion: bool = parameter(True, "Scan regions without motion less often.")
    use_skin: bool = parameter(True, "Scan moving skin-colored regions first.")
    skin_only: bool = parameter(
        False, "Scan only skin-colored regions, as Li et al. did. Misses faces under colored light."
    )
