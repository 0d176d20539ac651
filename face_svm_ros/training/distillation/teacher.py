"""Runs an ArcFace-style ONNX embedding in PyTorch, so that it can label batches on the GPU."""

import operator
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn
from torch.nn import functional

from face_svm_ros.errors import InputError
from face_svm_ros.recognition.preprocessing import ARCFACE_SCALINGS, ARCFACE_SIZE


def _run_conv(x: Tensor, weight: Tensor, bias: Tensor | None = None, **attributes: Any) -> Tensor:
    return functional.conv2d(
        x,
        weight,
        bias,
        stride=attributes.get("strides", 1),
        padding=attributes.get("pads", [0, 0])[:2],
        dilation=attributes.get("dilations", 1),
        groups=attributes.get("group", 1),
    )


def _run_batch_norm(
    x: Tensor, weight: Tensor, bias: Tensor, mean: Tensor, variance: Tensor, **attributes: Any
) -> Tensor:
    return functional.batch_norm(
        x, mean, variance, weight, bias, eps=attributes.get("epsilon", 1e-5)
    )


def _run_gemm(x: Tensor, weight: Tensor, *bias: Tensor, **attributes: Any) -> Tensor:
    return functional.linear(x, weight if attributes.get("transB") else weight.T, *bias)


_OPERATORS: dict[str, Callable[..., Tensor]] = {
    "Add": operator.add,
    "BatchNormalization": _run_batch_norm,
    "Concat": lambda *inputs, axis: torch.cat(inputs, axis),
    "Conv": _run_conv,
    "Div": operator.truediv,
    "Dropout": lambda x, *_, **__: x,
    "Flatten": lambda x, **_: x.flatten(1),
    "Gemm": _run_gemm,
    "GlobalAveragePool": lambda x: x.mean((2, 3), keepdim=True),
    "Identity": lambda x: x,
    "MatMul": operator.matmul,
    "Mul": operator.mul,
    "PRelu": lambda x, slope: functional.prelu(x, slope.flatten()),
    "Relu": torch.relu,
    "Reshape": lambda x, _, **__: x.flatten(1),  # Embeddings reshape only to flatten.
    "Sigmoid": torch.sigmoid,
    "Sub": operator.sub,
}


class Teacher(nn.Module):
    """Maps gray faces in the ArcFace template to L2-normalized embeddings."""

    def __init__(self, path: Path, preprocessor: str, device: torch.device) -> None:
        """`preprocessor` is a key of `ARCFACE_SCALINGS`."""
        super().__init__()
        graph = onnx.load(path).graph
        if unsupported := sorted({node.op_type for node in graph.node} - _OPERATORS.keys()):
            raise InputError(
                f"the teacher {path} uses the operators {unsupported}; "
                f"training supports {sorted(_OPERATORS)}"
            )
        self._scale, self._offset = ARCFACE_SCALINGS[preprocessor]
        self._dtype = torch.float16 if device.type == "cuda" else torch.float32
        self._weights: dict[str, Tensor] = {}
        for initializer in graph.initializer:
            weight = torch.tensor(numpy_helper.to_array(initializer)).to(device, self._dtype)
            self._weights[initializer.name] = _to_channels_last(weight)
        self._input_name = next(i.name for i in graph.input if i.name not in self._weights)
        self._output_name = graph.output[0].name
        self._nodes = [
            (
                _OPERATORS[node.op_type],
                list(node.input),
                {each.name: helper.get_attribute_value(each) for each in node.attribute},
                node.output[0],
            )
            for node in graph.node
        ]

    @torch.no_grad()
    def forward(self, faces: Tensor) -> Tensor:
        inputs = (faces[:, None, :ARCFACE_SIZE] * self._scale + self._offset).to(self._dtype)
        values = {self._input_name: _to_channels_last(inputs.expand(-1, 3, -1, -1))}
        values.update(self._weights)
        for function, input_names, attributes, output_name in self._nodes:
            values[output_name] = function(*[values[name] for name in input_names], **attributes)
        return functional.normalize(values[self._output_name].flatten(1).float())


def _to_channels_last(tensor: Tensor) -> Tensor:
    return tensor.contiguous(memory_format=torch.channels_last) if tensor.ndim == 4 else tensor
