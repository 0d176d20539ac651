"""Fits SVCs and SVRs with a fixed budget of support vectors.

An exact solver keeps a fraction of all samples as support vectors, which is too slow to train and
to evaluate. This one minimizes the same primal objective (hinge or epsilon-insensitive loss, plus
the norm in the kernel's feature space) by stochastic gradient descent. As in reduced-set methods,
it optimizes the positions of a few hundred support vectors, and also the kernel's metric. The last
steps freeze the quantized kernel and solve the remaining convex problem.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from face_svm_ros.svm.arrays import Features, Floats
from face_svm_ros.svm.kernel_svm import SUPPORT_VECTOR_SCALE, KernelSvm

_BATCH_SIZE = 256
_PROJECTION_CHUNK_SIZE = 4096
_FROZEN_KERNEL_FRACTION = 0.04  # Of the steps.


@dataclass(frozen=True)
class SvmTrainingConfig:
    dimension_count: int  # Of the kernel's input space. A multiple of 8 is fastest.
    support_vector_count: int
    epoch_count: float
    component_count: int = 512  # Principal components that the metric maps to the dimensions.
    learning_rate_factor: float = 1.0
    noise_sigma: float = 0.3  # Added to the principal components, to reduce overfitting.
    metric_decay: float = 2e-4  # Weight decay per step, which keeps the kernel wide.
    regularization: float = 1e-6  # 1 / (C * sample count)


def fit_budgeted_svms(
    features: Features,
    targets: Floats,
    classifier_count: int,
    config: SvmTrainingConfig,
    rng: np.random.Generator,
    epsilon: float = 0.02,
    description: str = "fitting",
) -> Iterator[KernelSvm]:
    """Yield fitted SVMs indefinitely, each with a new random initialization from `rng`.

    Each has one output for each column of `targets`, in which NaN marks samples to ignore. The
    first `classifier_count` columns are SVCs, with targets of 1 and -1. The others are SVRs: scale
    their targets to a standard deviation of about 1, since they share the kernel and `epsilon`.
    """
    mean, basis = _fit_pca_basis(features, config.component_count, rng)
    samples = np.empty((len(features), basis.shape[1]), np.float16)  # The largest array.
    for start in range(0, len(features), _PROJECTION_CHUNK_SIZE):
        chunk = slice(start, start + _PROJECTION_CHUNK_SIZE)
        samples[chunk] = (features[chunk] - mean) @ basis
    while True:
        trainer = _BudgetedSvmTrainer(
            samples, targets.astype(np.float32), classifier_count, epsilon, config, rng
        )
        yield trainer.fit_svm(mean, basis, description)


def quantize_rows(matrix: Floats) -> tuple[Floats, Floats]:
    """Return `matrix` as integers from -127 to 127, and the scale of each row."""
    scale = np.abs(matrix).max(axis=1) / 127
    return np.rint(matrix / scale[:, None]), scale


def _fit_pca_basis(
    features: Features, component_count: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Return the mean and a partially whitening basis. Full whitening would amplify noise."""
    subset = features[rng.permutation(len(features))[:20_000]].astype(np.float32)
    mean = subset.mean(axis=0)
    subset -= mean
    variances, axes = np.linalg.eigh(subset.T @ subset / len(subset))
    variances = np.maximum(variances[::-1][:component_count], 1e-3)
    gain = variances**-0.3
    gain /= np.sqrt(np.mean(variances * gain**2))
    return mean, (axes[:, ::-1][:, :component_count] * gain).astype(np.float32)


class _Adam:
    """Updates `parameters` in place."""

    def __init__(self, parameters: Floats, learning_rate: float, weight_decay: float = 0.0) -> None:
        self.step_count = 0
        self._parameters = parameters
        self._learning_rate, self._weight_decay = learning_rate, weight_decay
        self._first_moment = np.zeros_like(parameters)
        self._second_moment = np.zeros_like(parameters)

    def apply_gradient(self, gradient: Floats, learning_rate_factor: float) -> None:
        self.step_count += 1
        self._first_moment += 0.1 * (gradient - self._first_moment)
        gain = max(0.01, 1 / self.step_count)
        self._second_moment += gain * (gradient * gradient - self._second_moment)
        self._parameters *= 1 - self._weight_decay * learning_rate_factor
        step_size = self._learning_rate * learning_rate_factor
        self._parameters -= step_size * self._first_moment / (np.sqrt(self._second_moment) + 1e-8)


class _BudgetedSvmTrainer:
    def __init__(
        self,
        samples: Floats,
        targets: Floats,
        classifier_count: int,
        epsilon: float,
        config: SvmTrainingConfig,
        rng: np.random.Generator,
    ) -> None:
        self._samples, self._targets, self._classifier_count = samples, targets, classifier_count
        self._epsilon, self._config, self._rng = epsilon, config, rng
        component_count = samples.shape[1]
        dimension_count = min(config.dimension_count, component_count)
        self._metric = np.eye(component_count, dimension_count, dtype=np.float32)
        rms_norm = float(np.sqrt(np.square(samples[:4096] @ self._metric).sum(1).mean()))
        self._metric *= 0.8 / rms_norm
        initial_indices = rng.integers(len(samples), size=config.support_vector_count)
        self._support_vectors = samples[initial_indices] @ self._metric
        self._weights = np.zeros((config.support_vector_count, targets.shape[1]), np.float32)
        self._bias = np.zeros(targets.shape[1], np.float32)
        noise_shape = 16 * _BATCH_SIZE, component_count
        self._noise_pool = config.noise_sigma * rng.standard_normal(noise_shape, np.float32)
        self._optimizers = (
            _Adam(self._weights, 2e-2),
            _Adam(self._bias, 1e-2),
            _Adam(self._support_vectors, 4e-3),
            _Adam(self._metric, 2.5e-4, weight_decay=config.metric_decay),
        )
        self._epoch_indices: NDArray[np.intp] = np.empty(0, np.intp)
        self._gram_matrix = self._compute_kernel(self._support_vectors)
        self._running_loss = 0.0

    def fit_svm(self, mean: Floats, basis: Floats, description: str) -> KernelSvm:
        """Return an SVM on raw features, given that the samples are `(features - mean) @ basis`."""
        step_count = max(int(self._config.epoch_count * len(self._samples) / _BATCH_SIZE), 200)
        freeze_step = int(step_count * (1 - _FROZEN_KERNEL_FRACTION))
        with tqdm(total=step_count, desc=description, disable=None) as progress:
            for step in range(step_count):
                if step == freeze_step:
                    projection, scale = quantize_rows((basis @ self._metric).T)
                    self._support_vectors[:] = self._quantize_vectors() / SUPPORT_VECTOR_SCALE
                schedule = min(step / 50 + 0.02, 1.5 * (1 - step / step_count), 1)
                self._run_step(self._config.learning_rate_factor * schedule, step >= freeze_step)
                progress.set_postfix_str(f"loss {self._running_loss:.3f}", refresh=False)
                progress.update()
        offset, support_vectors = -scale * (projection @ mean), self._quantize_vectors()
        return KernelSvm(projection, scale, offset, support_vectors, self._weights, self._bias)

    def _quantize_vectors(self) -> Floats:
        return np.rint(self._support_vectors * SUPPORT_VECTOR_SCALE)

    def _compute_kernel(self, projected: Floats) -> Floats:
        exponent = projected @ (2 * self._support_vectors).T
        exponent -= np.square(projected).sum(axis=1, keepdims=True)
        exponent -= np.square(self._support_vectors).sum(axis=1)
        return np.exp(np.maximum(exponent, -30, out=exponent), out=exponent)

    def _sample_batch(self) -> tuple[Floats, Floats]:
        """Return the next samples, with noise added, and their targets."""
        if len(self._epoch_indices) < _BATCH_SIZE:
            self._epoch_indices = self._rng.permutation(len(self._samples))
        indices = self._epoch_indices[:_BATCH_SIZE]
        self._epoch_indices = self._epoch_indices[_BATCH_SIZE:]
        samples = self._samples[indices].astype(np.float32)
        start = self._rng.integers(len(self._noise_pool) - _BATCH_SIZE)
        samples += self._noise_pool[start : start + len(indices)]
        return samples, self._targets[indices]

    def _run_step(self, learning_rate_factor: float, is_kernel_frozen: bool) -> None:
        samples, targets = self._sample_batch()
        projected, vectors = samples @ self._metric, self._support_vectors
        kernel = self._compute_kernel(projected)
        output_gradient = self._compute_loss_gradient(kernel @ self._weights + self._bias, targets)

        if self._optimizers[0].step_count % 50 == 0:  # The support vectors change slowly.
            self._gram_matrix = self._compute_kernel(vectors)
        penalty_gradient = self._config.regularization * (self._gram_matrix @ self._weights)
        gradients = [kernel.T @ output_gradient + penalty_gradient, output_gradient.sum(axis=0)]
        if not is_kernel_frozen:
            # Twice the gradient by the kernel's exponent, for each sample and support vector.
            pair_gradient = output_gradient @ (2 * self._weights).T
            pair_gradient *= kernel
            vector_sums, sample_sums = pair_gradient.sum(axis=0), pair_gradient.sum(axis=1)
            gradients.append(pair_gradient.T @ projected - vector_sums[:, None] * vectors)
            projected_gradient = pair_gradient @ vectors - sample_sums[:, None] * projected
            gradients.append(samples.T @ projected_gradient)
        for optimizer, gradient in zip(self._optimizers, gradients, strict=False):
            optimizer.apply_gradient(gradient, learning_rate_factor)

    def _compute_loss_gradient(self, outputs: Floats, targets: Floats) -> Floats:
        """Return the mean loss's derivative by each output, and update the running loss."""
        errors = outputs - targets
        losses = np.abs(errors) - self._epsilon
        classifiers = np.s_[:, : self._classifier_count]
        losses[classifiers] = 1 - outputs[classifiers] * targets[classifiers]
        is_active = losses > 0  # False for a NaN target.
        batch_loss = float(losses[is_active].sum()) / len(errors)
        self._running_loss += 0.02 * (batch_loss - self._running_loss)
        return np.where(is_active, np.sign(errors), 0).astype(np.float32) / len(errors)
