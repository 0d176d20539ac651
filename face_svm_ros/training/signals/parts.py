"""Trains one part's network together with the linear SVMs on its features. Needs PyTorch."""

from collections import deque
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import trange

from face_svm_ros.signals.parts import EYES, FACE, MOUTH, Part, PartModel, normalize_patch
from face_svm_ros.svm.arrays import Floats
from face_svm_ros.training.networks.layers import (
    ConvNorm,
    ConvolutionalNetwork,
    OutputLayer,
    ResidualBlock,
)
from face_svm_ros.training.networks.muon import NormalizedMuon
from face_svm_ros.training.signals.augmentation import create_sample
from face_svm_ros.training.signals.dataset import TrainingFace
from face_svm_ros.vision.tile import Pixels

_PAIRS_PER_BATCH = 40  # A pair is two augmented copies of one face.
_STEP_COUNTS = {FACE.name: 14_000, EYES.name: 24_000, MOUTH.name: 16_000}
_FEATURE_COUNTS = {FACE.name: 128, EYES.name: 96, MOUTH.name: 64}
_MUON_LEARNING_RATE, _ADAM_LEARNING_RATE = 0.012, 0.003
_WARMUP_STEP_COUNT = 50
# Augmenting a pair costs more than training on it, so batches come from a buffer of recent ones.
_NEW_PAIRS_PER_STEP, _BUFFER_SIZE = 14, 8000
_EPSILON = 0.02  # Of the SVRs' loss, in standard deviations of the target.

# Weights in the loss. That of the landmarks is for their mean.
_CLASSIFIER_WEIGHT, _REGRESSOR_WEIGHT = 0.3, 0.5
_REGRESSOR_GAINS = {"gaze_x": 3.0}  # Eye contact needs a small fraction of this target's range.
_LANDMARK_WEIGHTS = {FACE.name: 6.0, EYES.name: 1.5, MOUTH.name: 2.0}
# For the difference between a pair's errors. A label's error cancels in it, and what remains is
# the jitter between frames, which the classifiers over time would take for motion.
_CONSISTENCY_WEIGHT = 0.5


def train_part_model(
    part: Part, faces: Sequence[TrainingFace], effort: float, rng: np.random.Generator
) -> PartModel:
    """Minimize the SVCs' hinge loss and the SVRs' epsilon-insensitive loss."""
    torch.manual_seed(int(rng.integers(1 << 31)))
    cumulative_weights = np.cumsum([face.weight for face in faces])

    buffer: deque[list[tuple[Pixels, Floats]]] = deque(maxlen=_BUFFER_SIZE)

    def add_pairs(count: int) -> None:
        for value in rng.uniform(0, cumulative_weights[-1], count):
            face = faces[int(cumulative_weights.searchsorted(value, "right"))]
            is_mirrored = rng.random() < 0.5
            buffer.append([create_sample(face, part, is_mirrored, rng) for _ in range(2)])

    def stack_pairs(indices: Iterable[int]) -> tuple[Tensor, Tensor]:
        patches, targets = zip(*(item for index in indices for item in buffer[index]), strict=True)
        inputs = torch.from_numpy(np.array([normalize_patch(patch) for patch in patches]))
        return inputs[..., None].permute(0, 3, 1, 2), torch.from_numpy(np.array(targets)).float()

    step_count = max(round(_STEP_COUNTS[part.name] * effort), 2)
    add_pairs(max(step_count // 8, _PAIRS_PER_BATCH))
    mean, scale = _compute_target_statistics(part, stack_pairs(range(len(buffer)))[1])
    network = _create_network(part).to(memory_format=torch.channels_last)
    svms = nn.Linear(_FEATURE_COUNTS[part.name], len(mean))
    nn.init.normal_(svms.weight, std=0.02)
    parameters = list(network.parameters())
    muon = NormalizedMuon(array for array in parameters if array.ndim > 1)
    adam = torch.optim.Adam(
        [*(array for array in parameters if array.ndim == 1), *svms.parameters()]
    )
    for step in trange(step_count, desc=f"signals: {part.name}", disable=None):
        add_pairs(_NEW_PAIRS_PER_STEP)
        inputs, targets = stack_pairs(rng.integers(len(buffer), size=_PAIRS_PER_BATCH))
        network.zero_grad()
        svms.zero_grad()
        _compute_loss(part, svms(network(inputs)), (targets - mean) / scale).backward()
        factor = min((step + 1) / _WARMUP_STEP_COUNT, 1 - step / step_count)
        adam.param_groups[0]["lr"] = _ADAM_LEARNING_RATE * factor
        adam.step()
        muon.step(_MUON_LEARNING_RATE * factor)
    graph = network.export_onnx((1, part.height, part.width), svms.in_features)
    weights, bias = svms.weight.detach() * scale[:, None], svms.bias.detach() * scale + mean
    return PartModel(np.frombuffer(graph, np.uint8), weights.numpy(), bias.numpy())


def _create_network(part: Part) -> ConvolutionalNetwork:
    relu, feature_count = nn.ReLU, _FEATURE_COUNTS[part.name]
    if part is FACE:
        return ConvolutionalNetwork(
            *(ConvNorm(1, 24, 6, stride=4), relu()),
            *(ConvNorm(24, 40, stride=2), relu(), ResidualBlock(40)),
            *(ConvNorm(40, 64, stride=2), relu(), ConvNorm(64, 64), relu()),
            OutputLayer(64, feature_count, 4, padding=0),
        )
    output_size = part.height // 8, part.width // 8
    middle = (ResidualBlock(24),) if part is EYES else ()
    return ConvolutionalNetwork(
        *(ConvNorm(1, 16, 4, stride=2), relu()),
        *(ConvNorm(16, 24, stride=2), relu(), *middle),
        *(ConvNorm(24, 40, stride=2), relu(), ConvNorm(40, 40), relu()),
        *(OutputLayer(40, feature_count, output_size, padding=0), relu()),
    )


def _compute_target_statistics(part: Part, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Return the mean and scale that standardize the SVRs' targets. Landmarks share one scale."""
    mean = targets.nanmean(dim=0).nan_to_num()
    scale = (targets - mean).square().nanmean(dim=0).sqrt().nan_to_num().clamp(min=1e-3)
    scale[len(part.output_names) :] = scale[len(part.output_names) :].mean()
    mean[: len(part.classifier_names)], scale[: len(part.classifier_names)] = 0, 1
    return mean, scale


def _compute_loss(part: Part, outputs: Tensor, targets: Tensor) -> Tensor:
    """Rows 2i and 2i + 1 are a pair."""
    classifier_count = len(part.classifier_names)
    is_labeled, targets = targets.isfinite(), targets.nan_to_num()
    hinge = ((1 - outputs * targets).relu() * is_labeled)[:, :classifier_count]
    errors = (outputs - targets) * is_labeled
    differences = (errors[::2] - errors[1::2]) * (is_labeled[::2] & is_labeled[1::2])
    return (
        _CLASSIFIER_WEIGHT * hinge.sum(dim=1).mean()
        + _compute_regression_loss(part, errors)
        + _CONSISTENCY_WEIGHT * _compute_regression_loss(part, differences)
    )


def _compute_regression_loss(part: Part, errors: Tensor) -> Tensor:
    classifier_count, scalar_count = len(part.classifier_names), len(part.output_names)
    losses = (errors.abs() - _EPSILON).relu().mean(dim=0)
    gains = torch.tensor([_REGRESSOR_GAINS.get(name, 1.0) for name in part.regressor_names])
    return (
        _REGRESSOR_WEIGHT * losses[classifier_count:scalar_count] @ gains
        + _LANDMARK_WEIGHTS[part.name] * losses[scalar_count:].mean()
    )
