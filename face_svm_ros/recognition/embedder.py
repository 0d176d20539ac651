"""Converts a face crop to an embedding: align, run the network, and assess the quality."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from face_svm_ros.recognition.alignment import (
    AffineCamera,
    Aligner,
    compute_features,
    frontalize_face,
    project_landmarks,
)
from face_svm_ros.recognition.face_crop import FaceCrop
from face_svm_ros.recognition.network import Network
from face_svm_ros.recognition.preprocessing import ARCFACE_LANDMARKS, PREPROCESSORS
from face_svm_ros.recognition.projection import Whitening
from face_svm_ros.recognition.quality import (
    MIN_MATCH_QUALITY,
    REJECTION_LIMITS,
    QualityIssue,
    estimate_quality,
    find_image_issue,
    is_profile,
)
from face_svm_ros.svm.arrays import Floats
from face_svm_ros.svm.kernel_svm import KernelSvm
from face_svm_ros.svm.model_files import stored_as
from face_svm_ros.vision.tile import Tile


class FaceEmbedding(NamedTuple):
    face: FaceCrop
    vector: Floats  # Unit length from an embedder; `IdentityModel` then weights it.
    quality: float = 1.0  # 1 for a clear face.
    issue: QualityIssue | None = None  # If set, the face is neither enrolled nor rejected.
    landmarks: Floats | None = None  # In the order of `Face.landmarks`.

    @property
    def gated_vector(self) -> Floats:
        """The vector to match: zero, which matches nobody, if the quality is too low."""
        return self.vector * (self.quality >= MIN_MATCH_QUALITY)

    @property
    def is_rejectable(self) -> bool:
        """Whether the image quality and the pose are good enough to report a stranger."""
        return not (self.issue or REJECTION_LIMITS.find_issue(self.face.head))


class FaceEmbedder(Protocol):
    def compute_embedding(self, face: FaceCrop) -> FaceEmbedding: ...

    def compute_landmarks(self, face: FaceCrop) -> Floats | None: ...


@dataclass
class AligningEmbedder(ABC):
    aligner: Aligner = stored_as("aligner")
    # Its output is positive if the eyes, nose or mouth are occluded.
    occlusion_classifier: KernelSvm = stored_as("cover")

    def compute_embedding(self, face: FaceCrop) -> FaceEmbedding:
        camera = self.aligner(face)
        vector, quality, issue = self._encode_face(face.crop, camera)
        if not is_profile(face.head) and self._is_occluded(face.crop, camera):
            issue = QualityIssue.COVERED
        return FaceEmbedding(face, vector, quality, issue, project_landmarks(camera))

    def compute_landmarks(self, face: FaceCrop) -> Floats:
        return project_landmarks(self.aligner(face))

    def _is_occluded(self, crop: Tile, camera: AffineCamera) -> bool:
        return bool(self.occlusion_classifier(compute_features(crop, camera)).sum() > 0)

    @abstractmethod
    def _encode_face(
        self, crop: Tile, camera: AffineCamera
    ) -> tuple[Floats, float, QualityIssue | None]:
        """Return the unit vector, the quality, and the image's issue."""


@dataclass
class NetworkEmbedder(AligningEmbedder):
    """The shipped network, or any ArcFace-style one."""

    preprocessor: str = stored_as("preprocessor")  # A key of `PREPROCESSORS`.
    network_hash: str = stored_as("network_hash")
    whitening: Whitening = stored_as("whitening")
    # The output's L2 norm for a high-quality face; 0 if the norm does not indicate quality.
    reference_length: float = stored_as("reference_length")
    network: Network = field(init=False, repr=False)

    def __post_init__(self) -> None:
        if self.preprocessor not in PREPROCESSORS:
            raise ValueError(
                f"preprocessor must be one of {list(PREPROCESSORS)}, got {self.preprocessor!r}"
            )

    def attach_network(self, network: Network) -> None:
        """Set `network` and warm it up, since its first inference would stall a stream."""
        self.network = network
        blank = Tile(np.zeros((1, 1), np.uint8))
        network(PREPROCESSORS[self.preprocessor](blank, ARCFACE_LANDMARKS))

    def _encode_face(
        self, crop: Tile, camera: AffineCamera
    ) -> tuple[Floats, float, QualityIssue | None]:
        output = self.network(PREPROCESSORS[self.preprocessor](crop, project_landmarks(camera)))
        issue = find_image_issue(frontalize_face(crop, camera))
        if not self.reference_length:
            return self.whitening(output), estimate_quality(issue), issue
        quality = min(float(np.linalg.norm(output)) / self.reference_length, 1.0)
        if quality < MIN_MATCH_QUALITY:
            issue = issue or QualityIssue.BLURRED
        elif issue is QualityIssue.BADLY_LIT:  # The network is trained for poor exposure.
            issue = None
        return self.whitening(output), quality, issue
