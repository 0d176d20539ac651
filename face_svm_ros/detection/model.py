"""The face classifier: one SVC per pose bin."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from face_svm_ros.detection.verifier import Verifier
from face_svm_ros.stage_data import Candidate
from face_svm_ros.svm.arrays import Features, Floats
from face_svm_ros.svm.kernel_svm import KernelSvm
from face_svm_ros.svm.model_files import stored_as
from face_svm_ros.vision.head import Head
from face_svm_ros.vision.window import Window

POSE_BINS = ("frontal up", "frontal down", "profile up", "profile down")
PROFILE_YAW_DEG = 45.0
DOWN_TILT_DEG = 3.0

_ENSEMBLE_MARGIN = 2.5  # Outputs this close to the threshold are averaged over the ensemble.


def compute_tilt(head: Head) -> float:
    """Return how far `head` looks down, in degrees. In profile, that appears as image roll."""
    return head.to_euler_angles()[1] if abs(head.local_yaw) > PROFILE_YAW_DEG else head.local_pitch


def get_pose_bin(head: Head) -> int:
    """Return the index into `POSE_BINS`. Both profiles share bins, since patches are mirrored."""
    return 2 * (abs(head.local_yaw) > PROFILE_YAW_DEG) + (compute_tilt(head) > DOWN_TILT_DEG)


@dataclass
class DetectorModel:
    window: Window = stored_as("window")
    svm: KernelSvm = stored_as("views")  # One SVC output for each of `POSE_BINS`.
    pose_weight: float = stored_as("pose_weight")  # Of `Candidate.pose_score` in the output.
    threshold: float = stored_as("threshold")  # The output that maps to a score of 0.5.
    logit_scale: float = stored_as("slope")  # Logits per unit of output.
    # Further fits of `svm`, evaluated only near the threshold. For a model without `verifier`.
    ensemble: list[KernelSvm] = stored_as("second_opinions", default_factory=list)
    verifier: Verifier | None = stored_as("verifier", default=None)

    @staticmethod
    def migrate_format_1(arrays: dict[str, Any]) -> dict[str, Any]:
        return arrays | {"pose_weight": arrays["support_weight"]}

    def compute_outputs(self, features: Features, candidates: Sequence[Candidate]) -> Floats:
        """Return each candidate's SVC output for its pose bin, plus its weighted pose score."""
        bins = np.array([get_pose_bin(candidate.head) for candidate in candidates], int)
        pose_terms = self.pose_weight * np.array([candidate.pose_score for candidate in candidates])
        outputs = self.svm(features)[np.arange(len(bins)), bins]
        (rows,) = (abs(outputs + pose_terms - self.threshold) < _ENSEMBLE_MARGIN).nonzero()
        if len(rows):
            for svm in self.ensemble:
                outputs[rows] += svm(features[rows])[np.arange(len(rows)), bins[rows]]
            outputs[rows] /= 1 + len(self.ensemble)
        return outputs + pose_terms
