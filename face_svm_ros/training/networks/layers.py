"""Convolutional building blocks, and their export to ONNX that OpenCV 4.6 can run."""

from typing import Any

import onnx
from onnx import helper, numpy_helper
from torch import Tensor, nn
from torch.nn import functional

_NORM_ARRAYS = "weight", "bias", "running_mean", "running_var"  # In the order of ONNX's inputs.
_OPSET, _IR_VERSION = 11, 6


class ConvNorm(nn.Module):
    def __init__(
        self,
        inputs: int,
        outputs: int,
        size: int | tuple[int, int] = 3,
        stride: int = 1,
        padding: int = 1,
    ) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(inputs, outputs, size, stride, padding, bias=False)
        self.norm = nn.BatchNorm2d(outputs, momentum=0.03)

    def forward(self, features: Tensor) -> Tensor:
        return self.norm(self.convolution(features))


class OutputLayer(ConvNorm):
    """A convolution as large as its input, computed as the faster matrix product."""

    def forward(self, features: Tensor) -> Tensor:
        operands = features, self.convolution.weight
        output = functional.linear(*(array.permute(0, 2, 3, 1).flatten(1) for array in operands))
        return self.norm(output.float()[:, :, None, None]).flatten(1)


class ResidualBlock(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first, self.second = ConvNorm(channels, channels), ConvNorm(channels, channels)
        nn.init.constant_(self.second.norm.weight, 0.4)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.second(self.first(features).relu())


class ConvolutionalNetwork(nn.Sequential):
    """A sequence of this module's layers and `nn.ReLU`."""

    def export_onnx(self, input_shape: tuple[int, ...], output_size: int) -> bytes:
        """Return the graph. Batch normalization stays a separate node, so that training can
        resume from it; OpenCV folds it into the convolutions when it reads the file.
        """
        nodes: list[onnx.NodeProto] = []

        def add_node(op_type: str, *inputs: str, **attributes: Any) -> str:
            name = "embedding" if op_type == "Flatten" else f"{op_type}{len(nodes)}"
            nodes.append(helper.make_node(op_type, inputs, [name], name, **attributes))
            return name

        def add_convolution(prefix: str, source: str) -> str:
            layer = self.get_submodule(f"{prefix}.convolution")
            assert isinstance(layer, nn.Conv2d)
            shape = {"kernel_shape": layer.kernel_size, "strides": layer.stride}
            weight = f"{prefix}.convolution.weight"
            output = add_node("Conv", source, weight, pads=layer.padding * 2, **shape)
            statistics = (f"{prefix}.norm.{name}" for name in _NORM_ARRAYS)
            return add_node("BatchNormalization", output, *statistics)

        output = "face"
        for name, layer in self.named_children():
            if isinstance(layer, ResidualBlock):
                hidden = add_node("Relu", add_convolution(f"{name}.first", output))
                output = add_node("Add", add_convolution(f"{name}.second", hidden), output)
            elif isinstance(layer, ConvNorm):
                output = add_convolution(name, output)
            else:
                output = add_node("Relu", output)
        # Weights rounded to half precision are as accurate, and compress to half the size.
        initializers = [
            numpy_helper.from_array((v.half().float() if v.ndim > 1 else v).cpu().numpy(), name)
            for name, v in self.get_arrays().items()
        ]
        inputs, outputs = (
            [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, (1, *shape))]
            for name, shape in (
                ("face", input_shape),
                (add_node("Flatten", output), (output_size,)),
            )
        )
        graph = helper.make_graph(nodes, "face_svm_ros", inputs, outputs, initializers)
        opsets = [helper.make_opsetid("", _OPSET)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
        return model.SerializeToString()

    def get_arrays(self) -> dict[str, Tensor]:
        return {name: value for name, value in self.state_dict().items() if value.ndim}
