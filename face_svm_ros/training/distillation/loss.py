"""The distillation loss."""

from torch import Tensor
from torch.nn.functional import normalize

from face_svm_ros.training.distillation.dataset import SAME_PERSON_SIMILARITY
from face_svm_ros.training.distillation.degradation import GROUP_SIZE
from face_svm_ros.training.distillation.student import EMBEDDING_SIZE, OUTPUT_SCALE

_HARD_NEGATIVE_COUNT = 16
_IMPOSTOR_MARGIN = 0.03  # By this much, a similarity may exceed the teacher's without penalty.
_IMPOSTOR_WEIGHT = 0.4


def compute_loss(outputs: Tensor, targets: Tensor, negatives: Tensor) -> Tensor:
    """Return the squared error, plus penalties for impostors that are closer than the teacher's.

    The impostors are `negatives` (other faces' targets), the rest of the batch, and the faces that
    share a simulated room.
    """
    embeddings = normalize(outputs)
    groups, group_targets = (t.view(-1, GROUP_SIZE, EMBEDDING_SIZE) for t in (embeddings, targets))
    penalty = (
        _penalize_impostors(embeddings @ negatives.T, targets @ negatives.T, _HARD_NEGATIVE_COUNT)
        + _penalize_impostors(embeddings @ embeddings.T, targets @ targets.T, GROUP_SIZE)
        + _penalize_impostors(groups @ groups.mT, group_targets @ group_targets.mT, GROUP_SIZE // 2)
    )
    squared_error = (outputs / OUTPUT_SCALE - targets).square().sum(1).mean()
    return squared_error / 2 + _IMPOSTOR_WEIGHT * penalty


def _penalize_impostors(actual: Tensor, expected: Tensor, count: int) -> Tensor:
    """Return the mean excess over `expected` of the `count` highest similarities in each row."""
    hardest = actual.masked_fill(expected > SAME_PERSON_SIMILARITY, -1).topk(count, sorted=False)
    return (hardest.values - expected.gather(-1, hardest.indices) - _IMPOSTOR_MARGIN).relu().mean()
