"""Photographs and recent synthetic faces on the training device, each with its target embedding."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import normalize

from face_svm_ros.errors import InputError
from face_svm_ros.recognition.preprocessing import ARCFACE_LANDMARKS
from face_svm_ros.training.distillation.faces import FACE_WIDTH, AlignedFaces
from face_svm_ros.training.distillation.student import EMBEDDING_SIZE
from face_svm_ros.training.distillation.synthesis import SOURCE_COUNT

SAME_PERSON_SIMILARITY = 0.4
"""Two faces above this teacher similarity are never treated as different people."""

_PERSON_MEAN_SHARE = 0.45  # Of the target, for a person with many photographs.
_MIN_LABEL_SIMILARITY = 0.25  # With the person's other photographs; below it, the name is noise.
_WHITENING_EXPONENT = 0.15
_POSE_WEIGHT_PER_PIXEL = 0.08  # Of nose offset. Turned faces are rare, so they are oversampled.
_PARTNER_COUNT, _PARTNER_CANDIDATE_COUNT = 128, 32768
_CHUNK_SIZE = 256


class DistillationDataset:
    """Holds the photographs, followed by a ring buffer of synthetic faces.

    Each synthetic face is sampled a few times before it is overwritten, which saves teacher runs.
    """

    def __init__(
        self,
        faces: AlignedFaces,
        teacher: Callable[[Tensor], Tensor],
        synthetic_capacity: int,
        device: torch.device,
    ) -> None:
        images, person_ids, weights, noses = (torch.tensor(a, device=device) for a in faces)
        noses = noses.float() - noses.new_tensor([(FACE_WIDTH - 1) / 2, ARCFACE_LANDMARKS[2, 1]])
        is_mirrored = noses[:, 0] < 0  # All noses point one way, so that any two faces can blend.
        images[is_mirrored], noses[:, 0] = images[is_mirrored].flip(2), noses[:, 0].abs()
        chunks = (chunk.float() for chunk in images.split(_CHUNK_SIZE))
        embeddings = normalize(torch.cat([teacher(c) + teacher(c.flip(2)) for c in chunks]))
        if not embeddings.isfinite().all():
            raise InputError("the teacher's embeddings are not finite")
        self._mean = embeddings.mean(0)
        embeddings = normalize(embeddings - self._mean)
        self._projection = _fit_projection(embeddings)
        targets = normalize(_blend_person_means(embeddings, person_ids) @ self._projection)
        self._partners = _find_partners(embeddings, noses)
        weights = weights.double() * (1 + _POSE_WEIGHT_PER_PIXEL * noses.norm(dim=1))
        self._cumulative_weights = weights.cumsum(0) / weights.sum()
        self.photograph_count, self._synthetic_count = len(images), 0
        self._synthetic_capacity = synthetic_capacity
        self.images, self.targets = (
            torch.cat([tensor, tensor.new_zeros(synthetic_capacity, *tensor.shape[1:])])
            for tensor in (images, targets)
        )

    def project_embeddings(self, embeddings: Tensor) -> Tensor:
        """Convert teacher embeddings to targets."""
        return normalize((embeddings - self._mean) @ self._projection)

    def rotate_targets(self, indices: Tensor, embeddings: Tensor) -> None:
        """Rotate the target space to fit a trained student's `embeddings` of the faces `indices`.

        The principal axes are arbitrary up to a rotation, so they differ from run to run.
        """
        left, _, right = torch.linalg.svd((self.targets[indices].T @ embeddings).double())
        rotation = (left @ right).float()
        self._projection, self.targets = self._projection @ rotation, self.targets @ rotation

    def sample_photographs(self, count: int) -> Tensor:
        """Return indices of `images`, in proportion to the faces' weights."""
        quantiles = torch.rand(count, dtype=torch.float64, device=self.images.device)
        indices = torch.searchsorted(self._cumulative_weights, quantiles)
        return indices.clamp(max=self.photograph_count - 1)

    def sample_synthetic(self, count: int) -> Tensor:
        """Return indices of `images`, among the synthetic faces that have been added."""
        stop = self.photograph_count + min(self._synthetic_count, self._synthetic_capacity)
        return torch.randint(self.photograph_count, stop, (count,), device=self.images.device)

    def sample_sources(self, count: int) -> Tensor:
        """Return `count` sets of photographs of different people in a similar pose."""
        seeds = self.sample_photographs(count)[:, None]
        shape = count, SOURCE_COUNT - 1
        columns = torch.randint(self._partners.shape[1], shape, device=seeds.device)
        return self.images[torch.cat([seeds, self._partners[seeds, columns]], 1)]

    def add_synthetic(self, images: Tensor, teacher_embeddings: Tensor) -> None:
        """Overwrite the oldest synthetic faces. `len(images)` must divide the capacity."""
        start = self.photograph_count + self._synthetic_count % self._synthetic_capacity
        self.images[start : start + len(images)] = images
        self.targets[start : start + len(images)] = self.project_embeddings(teacher_embeddings)
        self._synthetic_count += len(images)


def _fit_projection(embeddings: Tensor) -> Tensor:
    """Return the principal axes, partly whitened. A smaller teacher is padded with zeros."""
    variances, axes = torch.linalg.eigh((embeddings.T @ embeddings).double())
    gains = (variances + 1e-3 * variances.mean()) ** -_WHITENING_EXPONENT
    projection = (axes * gains)[:, -EMBEDDING_SIZE:].float()
    return torch.nn.functional.pad(projection, (0, EMBEDDING_SIZE - projection.shape[1]))


def _blend_person_means(embeddings: Tensor, person_ids: Tensor) -> Tensor:
    """Move each embedding toward the mean of its person's other photographs."""
    _, indices, counts = person_ids.unique(return_inverse=True, return_counts=True)
    sums = embeddings.new_zeros(len(counts), embeddings.shape[1]).index_add_(0, indices, embeddings)
    others = normalize(sums[indices] - embeddings)
    is_consistent = (embeddings * others).sum(1) > _MIN_LABEL_SIMILARITY
    share = _PERSON_MEAN_SHARE * (counts[indices] - 1) / (counts[indices] + 0.5) * is_consistent
    return torch.lerp(embeddings, others, share[:, None])


def _find_partners(embeddings: Tensor, noses: Tensor) -> Tensor:
    """Return, for each face, other people in a similar pose: half most similar, half random."""
    partners, count = [], min(_PARTNER_COUNT // 2, len(embeddings) // 4 + 1)
    for chunk, chunk_noses in zip(embeddings.split(1024), noses.split(1024), strict=True):
        candidates = torch.randperm(len(embeddings), device=chunk.device)[:_PARTNER_CANDIDATE_COUNT]
        similarity = chunk @ embeddings[candidates].T
        pose_distance = torch.cdist(chunk_noses, noses[candidates])
        pose_distance.masked_fill_(similarity > SAME_PERSON_SIMILARITY, 1e3)
        scores = (
            similarity - 0.03 * pose_distance,
            torch.rand_like(similarity) - 0.3 * pose_distance,
        )
        partners.append(candidates[torch.cat([each.topk(count).indices for each in scores], 1)])
    return torch.cat(partners)
