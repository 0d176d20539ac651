"""Trains the detector's network together with the linear SVC on its features. Needs PyTorch."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional
from tqdm import trange

from face_svm_ros.detection.verifier import INPUT_SIZE, Verifier, normalize_patch
from face_svm_ros.svm.arrays import Floats
from face_svm_ros.training.networks.layers import (
    ConvNorm,
    ConvolutionalNetwork,
    OutputLayer,
    ResidualBlock,
)
from face_svm_ros.training.networks.muon import NormalizedMuon
from face_svm_ros.vision.tile import Pixels

_FEATURE_COUNT = 64
_BATCH_SIZE = 128
_MUON_LEARNING_RATE, _ADAM_LEARNING_RATE = 0.012, 0.003
_WARMUP_STEP_COUNT = 50
_RESAMPLING_INTERVAL = 100  # Steps between updates of the sampling probabilities.
# A sample is drawn in proportion to its latest hinge loss. The lower limit revisits easy samples,
# and the upper one keeps wrong labels from dominating.
_PRIORITY_RANGE = 0.15, 1.0


class VerifierTrainer:
    """Minimizes a smoothed hinge loss, with online hard example mining."""

    def __init__(self, step_count: int, rng: np.random.Generator) -> None:
        torch.manual_seed(int(rng.integers(1 << 31)))
        self._step_count, self._step_index, self._rng = step_count, 0, rng
        self._network = ConvolutionalNetwork(
            *(ConvNorm(1, 24, 6, stride=3, padding=2), nn.ReLU()),
            *(ConvNorm(24, 48, stride=2), nn.ReLU(), ResidualBlock(48)),
            *(ConvNorm(48, 96, stride=2), nn.ReLU()),
            *(OutputLayer(96, _FEATURE_COUNT, 5, padding=0), nn.ReLU()),
        ).to(memory_format=torch.channels_last)
        self._svc = nn.Linear(_FEATURE_COUNT, 1)
        parameters = list(self._network.parameters())
        self._muon = NormalizedMuon(array for array in parameters if array.ndim > 1)
        vectors = [array for array in parameters if array.ndim == 1]
        self._adam = torch.optim.Adam([*vectors, *self._svc.parameters()])
        self._patches: list[Pixels] = []
        self._labels: list[int] = []
        self._losses: list[float] = []

    def add_sample(self, resized_patch: Pixels, label: int, output: float) -> None:
        """`label` is 1 or -1. Any SVC's `output` sets the sample's initial priority."""
        self._patches.append(resized_patch)
        self._labels.append(label)
        self._losses.append(1 - label * output)

    def run_steps(self, step_count: int) -> None:
        self._network.train()
        for index in trange(step_count, desc="detector: network", disable=None):
            if index % _RESAMPLING_INTERVAL == 0:
                priorities = np.clip(self._losses, *_PRIORITY_RANGE)
                probabilities = priorities / priorities.sum()
                shape = _RESAMPLING_INTERVAL, _BATCH_SIZE
                batches = iter(self._rng.choice(len(probabilities), shape, p=probabilities))
            self._run_step(next(batches))

    @torch.no_grad()
    def classify_patches(self, patches: list[Pixels]) -> Floats:
        """Return the SVC's output for each of the resized `patches`."""
        self._network.eval()
        return self._compute_outputs(patches).numpy()

    def create_verifier(self) -> Verifier:
        graph = self._network.export_onnx((1, INPUT_SIZE, INPUT_SIZE), _FEATURE_COUNT)
        (svc_weights,), (svc_bias,) = (array.detach().numpy() for array in self._svc.parameters())
        return Verifier(np.frombuffer(graph, np.uint8), svc_weights, float(svc_bias))

    def _compute_outputs(self, patches: list[Pixels]) -> Tensor:
        inputs = torch.from_numpy(np.array([normalize_patch(patch) for patch in patches]))
        return self._svc(self._network(inputs[..., None].permute(0, 3, 1, 2)))[:, 0]

    def _run_step(self, indices: NDArray[np.int64]) -> None:
        outputs = self._compute_outputs([self._patches[index] for index in indices])
        hinge = (1 - torch.tensor([self._labels[index] for index in indices]) * outputs).relu()
        self._network.zero_grad()
        self._svc.zero_grad()
        functional.huber_loss(hinge, torch.zeros_like(hinge)).backward()
        self._step_index += 1
        factor = min(self._step_index / _WARMUP_STEP_COUNT, 1 - self._step_index / self._step_count)
        self._adam.param_groups[0]["lr"] = _ADAM_LEARNING_RATE * factor
        self._adam.step()
        self._muon.step(_MUON_LEARNING_RATE * factor)
        for index, loss in zip(indices, hinge.tolist(), strict=True):
            self._losses[index] = loss
