"""Writes the two nets as ONNX graphs that run on a stream.

A graph takes any number of whole blocks. Each layer's last inputs, and the GRU's state, are further
inputs and outputs. An output's sums are taken in one order however many blocks there are, so the
way that audio is cut changes no bit.
"""

import math
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from streamspk.arrays import Floats
from streamspk.features.filterbank import BANDS, CELL_FRAMES
from streamspk.nets.embedding import EmbeddingNet
from streamspk.nets.layers import Layer, Stack
from streamspk.nets.segmentation import SegmentationNet
from streamspk.npz import fits_half

_INPUT = "log_bands"
_END = 1 << 62  # of a slice


def _tensor(name: str, shape: Any = None) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)


class _Graph:
    """Collects nodes, constants and memories."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._inputs = [_tensor(_INPUT, ["frames", BANDS])]
        self.next_memories: list[str] = []

    def add(self, operator: str, *inputs: Any, outputs: int = 1, **attributes: Any) -> Any:
        """Inputs are tensors' names or constants. Returns the output's name, or a list of them."""
        given = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        names = [f"{operator}{len(self._nodes)}.{number}" for number in range(outputs)]
        self._nodes.append(helper.make_node(operator, given, names, **attributes))
        return names[0] if outputs == 1 else names

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        is_half = fits_half(array)
        name = f"constant{len(self._constants)}"
        self._constants.append(
            numpy_helper.from_array(array.astype("f2") if is_half else array, name)
        )
        return str(self.add("Cast", name, to=onnx.TensorProto.FLOAT)) if is_half else name

    def memory(self, *shape: int) -> str:
        """An input that is 0 at first. Add what replaces it to `next_memories`."""
        self._inputs.append(_tensor(f"memory{len(self._inputs)}", shape))
        return str(self._inputs[-1].name)

    def steps(self, x: str, axis: int, first: int, dropped: int = 0, stride: int = 1) -> str:
        """The steps of `x` from `first` on, without the last `dropped`."""
        return str(self.add("Slice", x, [first], [-dropped or _END], [axis], [stride]))

    def after_history(self, x: str, axis: int, *shape: int) -> str:
        """`x` after the last steps of the call before, which have that shape."""
        if not shape[axis]:
            return x
        joined: str = self.add("Concat", self.memory(*shape), x, axis=axis)
        self.next_memories.append(self.steps(joined, axis, -shape[axis]))
        return joined

    def file(self, output: str) -> NDArray[np.uint8]:
        outputs = [_tensor(name) for name in (output, *self.next_memories)]
        graph = helper.make_graph(self._nodes, "streamspk", self._inputs, outputs, self._constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        return np.frombuffer(model.SerializeToString(), np.uint8)


def _over_bands(graph: _Graph, x: str, layer: Layer, bands: int) -> str:
    """(1, channels, steps, bands) in and out."""
    shape = layer.shape
    kernel = layer.weights.reshape(shape.steps, shape.bands, -1, shape.channels)
    x = graph.after_history(x, 2, 1, kernel.shape[2], shape.history, bands)
    sums = graph.add(
        "Conv",
        x,
        kernel.transpose(3, 2, 0, 1),
        layer.bias,
        pads=[0, shape.bands // 2] * 2,
        strides=[shape.stride, shape.band_stride],
        dilations=[shape.dilation, 1],
    )
    return str(graph.add("Relu", sums))


def _over_steps(graph: _Graph, x: str, layer: Layer) -> str:
    """(steps, channels) in and out."""
    shape = layer.shape
    x = graph.after_history(x, 0, shape.history, len(layer.weights) // shape.steps)
    reach = (shape.steps - 1) * shape.dilation
    taps = [
        graph.steps(x, 0, first, reach - first, shape.stride)
        for first in range(0, reach + 1, shape.dilation)
    ]
    patches = graph.add("Concat", *taps, axis=1) if reach or shape.stride > 1 else x
    y: str = graph.add("Relu", graph.add("Gemm", patches, layer.weights, layer.bias))
    return graph.add("Add", y, taps[shape.steps // 2]) if shape.residual else y


def _stack(graph: _Graph, stack: Stack) -> str:
    """The last layer's (steps, channels)."""
    x: str = graph.add("Reshape", _INPUT, [1, 1, -1, BANDS])
    bands = BANDS
    channels = 1
    for layer in (layer for layer in stack.layers if layer.shape.bands):
        x = _over_bands(graph, x, layer, bands)
        bands = (bands - 1) // layer.shape.band_stride + 1
        channels = layer.shape.channels
    x = graph.add("Reshape", graph.add("Transpose", x, perm=[0, 2, 3, 1]), [-1, bands * channels])
    for layer in (layer for layer in stack.layers if not layer.shape.bands):
        x = _over_steps(graph, x, layer)
    return x


def embedding_graph(net: EmbeddingNet) -> NDArray[np.uint8]:
    """Its output is (cells, dimensions)."""
    graph = _Graph()
    x = _stack(graph, net.stack)
    count = CELL_FRAMES // math.prod(layer.shape.stride for layer in net.stack.layers)
    steps = graph.add("Reshape", x, [-1, count * len(net.head)])
    cells = graph.add("Sum", *graph.add("Split", steps, axis=1, outputs=count))
    return graph.file(graph.add("MatMul", cells, net.head))


def segmentation_graph(net: SegmentationNet) -> NDArray[np.uint8]:
    """Its output is (cells, outputs) log odds."""
    hidden = len(net.gates_back)

    def update_first(gates: Floats) -> Floats:
        reset, update, new = np.split(gates, 3, axis=1)
        return np.concatenate((update, reset, new), axis=1)

    graph = _Graph()
    states, last = graph.add(
        "GRU",
        graph.add("Unsqueeze", _stack(graph, net.stack), [1]),
        update_first(net.gates_in).T[None],
        update_first(net.gates_back).T[None],
        update_first(net.gates_bias).reshape(1, -1),
        "",
        graph.memory(1, 1, hidden),
        outputs=2,
        hidden_size=hidden,
        linear_before_reset=1,
    )
    graph.next_memories.append(last)
    rows = graph.add("Reshape", states, [-1, hidden])
    return graph.file(graph.add("Gemm", rows, net.head[:-1], net.head[-1]))
