"""One distillation step, on CUDA where it is available and otherwise on the CPU."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from face_svm_ros.training.distillation.dataset import DistillationDataset
from face_svm_ros.training.distillation.degradation import Degrader, crop_faces
from face_svm_ros.training.distillation.faces import FACE_HEIGHT, FACE_WIDTH, AlignedFaces
from face_svm_ros.training.distillation.loss import compute_loss
from face_svm_ros.training.distillation.student import Normalizer, Student
from face_svm_ros.training.distillation.synthesis import IdentitySynthesizer
from face_svm_ros.training.distillation.teacher import Teacher
from face_svm_ros.training.networks.muon import NormalizedMuon

_BATCH_SIZES = {"cuda": 1024, "cpu": 64}
_PHOTOGRAPH_SHARE = 5 / 16  # Of a batch; the rest are synthetic identities.
_NEW_SYNTHETIC_SHARE = 1 / 4  # Of the batch size: the faces that the teacher labels in each step.
_BUFFERED_STEP_COUNT = 512  # Steps until a synthetic face is overwritten.
_NEGATIVES_PER_FACE = 8
_LEARNING_RATE = 0.005  # Radians per step.
_NORM_LEARNING_RATE = 0.00125
_ROTATION_SAMPLE_COUNT = 4096


class Trainer:
    """Call `set_faces` once, and then `run_step` for each batch."""

    def __init__(self, teacher_path: Path, preprocessor: str, seed: int) -> None:
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.batch_size = _BATCH_SIZES[self.device.type]
        torch.manual_seed(seed)
        self.teacher = Teacher(teacher_path, preprocessor, self.device)
        self.student = Student().to(self.device).to(memory_format=torch.channels_last)
        self._synthesizer = IdentitySynthesizer(FACE_HEIGHT, FACE_WIDTH).to(self.device)
        self._degrader, self._normalizer = Degrader().to(self.device), Normalizer().to(self.device)
        parameters = list(self.student.parameters())
        self._muon = NormalizedMuon(p for p in parameters if p.ndim > 1)
        vectors = [p for p in parameters if p.ndim == 1]
        self._adam = torch.optim.Adam(vectors, betas=(0.9, 0.99), fused=True)
        is_cuda = self.device.type == "cuda"
        if is_cuda:
            torch.backends.cudnn.benchmark = True
            torch.set_float32_matmul_precision("high")
        options: dict[str, Any] = {"dynamic": False, "disable": not is_cuda}
        self.synthesize_faces = torch.compile(self._synthesize_faces, **options)
        self.augment_faces = torch.compile(self._augment_faces, **options)
        self.compute_batch_loss = torch.compile(self._compute_batch_loss, **options)

    def set_faces(self, faces: AlignedFaces, is_pretrained: bool) -> None:
        """Label `faces` with the teacher. A student that `is_pretrained` keeps its output space."""
        capacity = _BUFFERED_STEP_COUNT * round(_NEW_SYNTHETIC_SHARE * self.batch_size)
        self.dataset = DistillationDataset(faces, self.teacher, capacity, self.device)
        if is_pretrained:
            indices = torch.randperm(len(faces.images), device=self.device)[:_ROTATION_SAMPLE_COUNT]
            self.dataset.rotate_targets(indices, self.embed_faces(self.dataset.images[indices]))

    def run_step(self, learning_rate_factor: float) -> Tensor:
        """Train on one batch, and return its loss without waiting for the device."""
        dataset, photograph_count = self.dataset, round(_PHOTOGRAPH_SHARE * self.batch_size)
        with torch.no_grad():
            sources = dataset.sample_sources(round(_NEW_SYNTHETIC_SHARE * self.batch_size))
            dataset.add_synthetic(*self.synthesize_faces(sources))
            synthetic = dataset.sample_synthetic(self.batch_size - photograph_count)
            indices = torch.cat([dataset.sample_photographs(photograph_count), synthetic])
            inputs = self.augment_faces(dataset.images[indices])
            negatives = dataset.sample_photographs(_NEGATIVES_PER_FACE * self.batch_size)
        loss = self.compute_batch_loss(inputs, dataset.targets[indices], dataset.targets[negatives])
        self.student.zero_grad()
        loss.backward()
        self._adam.param_groups[0]["lr"] = _NORM_LEARNING_RATE * learning_rate_factor
        self._adam.step()
        self._muon.step(_LEARNING_RATE * learning_rate_factor)
        return loss.detach()

    @torch.no_grad()
    def embed_faces(self, faces: Tensor) -> Tensor:
        """Return the student's L2-normalized embeddings of undegraded faces."""
        self.student.eval()
        chunks = crop_faces(faces).split(self.batch_size)
        outputs = torch.cat([self.student(self._normalizer(chunk.float())) for chunk in chunks])
        self.student.train()
        return normalize(outputs)

    def _synthesize_faces(self, sources: Tensor) -> tuple[Tensor, Tensor]:
        faces = self._synthesizer(sources)
        return faces, self.teacher(faces)

    def _augment_faces(self, faces: Tensor) -> Tensor:
        return self._normalizer(self._degrader(faces))

    def _compute_batch_loss(self, inputs: Tensor, targets: Tensor, negatives: Tensor) -> Tensor:
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.device.type == "cuda"):
            outputs = self.student(inputs)
        return compute_loss(outputs.float(), targets, negatives)
