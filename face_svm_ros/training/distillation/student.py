"""The embedding network, its input normalization, and its ONNX file."""

from pathlib import Path

import cv2
import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn

from face_svm_ros.errors import InputError
from face_svm_ros.recognition.preprocessing import MAX_INPUT_MAGNITUDE, NOISE_FLOOR, STUDENT_INPUT
from face_svm_ros.training.networks.layers import (
    ConvNorm,
    ConvolutionalNetwork,
    OutputLayer,
    ResidualBlock,
)

INPUT_SIZE = STUDENT_INPUT.size
INNER_FACE = (..., *STUDENT_INPUT.inner_face)
EMBEDDING_SIZE = 256
OUTPUT_SCALE = EMBEDDING_SIZE**0.5
"""The length of the output for a face whose teacher embedding is predicted exactly."""

_INPUT_CHANNELS, _STEM_CHANNELS = 2, 32
# Channels and residual blocks at 24, 12 and 6 pixels. OpenCV's Winograd convolution needs 12 pixels
# or more, and its depthwise convolution is slow.
_STAGES = (64, 1), (128, 4), (192, 1)


def create_blur_matrix(size: int, sigma: float, kernel_size: int = 0) -> Tensor:
    """Return M such that `M @ image @ M.T` equals OpenCV's Gaussian blur of `image`."""
    identity = np.eye(size, dtype=np.float32)
    return torch.from_numpy(cv2.GaussianBlur(identity, (1, kernel_size), sigma, sigmaY=sigma))


class Normalizer(nn.Module):
    """`STUDENT_INPUT.normalize_face` for a batch of faces."""

    def __init__(self) -> None:
        super().__init__()
        self.detail_blur, self.contrast_blur = (
            nn.Buffer(create_blur_matrix(INPUT_SIZE, sigma, kernel_size))
            for kernel_size, sigma in (STUDENT_INPUT.detail_kernel, STUDENT_INPUT.contrast_kernel)
        )

    def forward(self, faces: Tensor) -> Tensor:
        deviation, mean = torch.std_mean(faces[INNER_FACE], (1, 2), correction=0, keepdim=True)
        centered = faces - mean
        detail = centered - self.detail_blur @ centered @ self.detail_blur.T
        contrast = self.contrast_blur @ detail.abs() @ self.contrast_blur.T
        channels = [centered / (deviation + NOISE_FLOOR), detail / (contrast + NOISE_FLOOR)]
        inputs = torch.stack(channels, 3).clamp(-MAX_INPUT_MAGNITUDE, MAX_INPUT_MAGNITUDE)
        return inputs.permute(0, 3, 1, 2)  # Channels-last memory format.


class Student(ConvolutionalNetwork):
    """A residual network whose output is a least-squares estimate of the teacher's embedding.

    The output's length is therefore proportional to the expected cosine similarity with the
    teacher, and serves as the face's quality.
    """

    def __init__(self) -> None:
        layers = [ConvNorm(_INPUT_CHANNELS, _STEM_CHANNELS, 5, 2, 2), nn.ReLU()]
        width = _STEM_CHANNELS
        for channels, block_count in _STAGES:
            layers += [ConvNorm(width, channels, stride=2), nn.ReLU()]
            layers += [ResidualBlock(channels) for _ in range(block_count)]
            width = channels
        output = OutputLayer(width, EMBEDDING_SIZE, INPUT_SIZE >> (len(_STAGES) + 1), padding=0)
        nn.init.constant_(output.norm.weight, 0.4)
        super().__init__(*layers, output)

    def save_onnx(self, path: Path) -> None:
        graph = self.export_onnx((_INPUT_CHANNELS, INPUT_SIZE, INPUT_SIZE), EMBEDDING_SIZE)
        temporary_path = path.with_suffix(".partial")
        temporary_path.write_bytes(graph)
        temporary_path.replace(path)

    def load_onnx(self, path: Path) -> None:
        """Load the weights from a file that `save_onnx` wrote."""
        stored = {i.name: numpy_helper.to_array(i) for i in onnx.load(path).graph.initializer}
        arrays = self.get_arrays()
        if {k: v.shape for k, v in stored.items()} != {k: v.shape for k, v in arrays.items()}:
            raise InputError(f"{path} is not a network that this release's `face-svm train` made")
        for name, array in arrays.items():
            array.copy_(torch.tensor(stored[name]))
