"""Rewrites a CAM++ network (Wang et al., 2023) in 8 bits.

onnxruntime's own quantiser returns to float, and transposes, around each of the 52 dense layers. It
also keeps the exported context mask, which is worked out for every frame although it changes once
in 100. That costs as much as the convolutions do.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper

from streamspk.arrays import Floats
from streamspk.nets.verifier.int8_graph import Coded, Int8Graph, channel_ranges

SEGMENT_FRAMES = 100
SIGNED = 128
INPUT_STEP = np.float32(28 / 255)  # mean-removed log-mel stays within 14 of zero


class NotCampplusError(Exception):
    """The graph is not laid out as CAM++."""


def _attributes(node: NodeProto) -> dict[str, Any]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


class _Rewriter:
    """Walks a float graph, and writes the same network into an `Int8Graph`."""

    def __init__(self, model: onnx.ModelProto, inputs: Sequence[Floats]) -> None:
        self.model = model
        self.nodes = list(model.graph.node)
        self.out = Int8Graph()
        self.arrays = {
            tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer
        }
        self.readers: dict[str, list[NodeProto]] = defaultdict(list)
        for node in self.nodes:
            for name in node.input:
                self.readers[name].append(node)
        if not any(
            _attributes(node).get("kernel_shape") == [SEGMENT_FRAMES] for node in self.nodes
        ):
            raise NotCampplusError
        layers = [
            node for node in self.nodes if node.op_type in {"Conv", "Add", "BatchNormalization"}
        ]
        watched = [name for name in map(self.result, layers) if self.readers[name]]
        self.ranges = channel_ranges(model, watched, inputs)

    def reader(self, tensor: str, operator: str) -> NodeProto | None:
        return next((node for node in self.readers[tensor] if node.op_type == operator), None)

    def follow(self, tensor: str, *operators: str) -> NodeProto:
        """The node that is reached from the tensor through those operators in turn."""
        for operator in operators:
            node = self.reader(tensor, operator)
            if node is None:
                raise NotCampplusError
            tensor = node.output[0]
        assert node is not None
        return node

    def result(self, node: NodeProto) -> str:
        """The node's output, after its ReLU if it has one."""
        return str((self.reader(node.output[0], "Relu") or node).output[0])

    def coding(self, node: NodeProto, by_channel: bool = True) -> Coded:
        """How to code the node's result. A channel that calibration found quiet keeps headroom."""
        peaks, means = self.ranges[self.result(node)]
        top = max(peaks.max(), 1e-6)
        exponent = 0.25 if by_channel else 0
        spans = np.asarray(top * np.maximum(peaks / top, 0.01) ** exponent, np.float32)
        zero = 0 if self.reader(node.output[0], "Relu") else SIGNED
        return Coded("", spans / np.float32(255 - zero), np.full_like(spans, zero), means)

    def parameters(self, conv: NodeProto) -> tuple[Floats, Floats]:
        """A convolution's weights and bias."""
        weights = self.arrays[conv.input[1]]
        has_bias = len(conv.input) > 2
        bias = self.arrays[conv.input[2]] if has_bias else np.zeros(len(weights), np.float32)
        return weights, bias

    def convolve(self, source: Coded, conv: NodeProto, order: Any = slice(None)) -> Coded:
        weights, bias = self.parameters(conv)
        return self.out.convolve(
            source, weights[:, order], bias, self.coding(conv), **_attributes(conv)
        )

    def normalise(self, source: Coded, norm: NodeProto) -> Coded:
        """Batch norm and ReLU in one pass, as a depthwise convolution."""
        gain, shift, mean, variance = (self.arrays[name] for name in norm.input[1:])
        gain = gain / np.sqrt(variance + _attributes(norm).get("epsilon", 1e-5))
        return self.out.convolve(
            source, gain[:, None, None], shift - mean * gain, self.coding(norm), group=len(gain)
        )

    def residual_front(self) -> tuple[Coded, NodeProto]:
        """The 2-D layers, as (1, time, band, channel), and the first 1-D layer."""
        coded_input = self.out.add(
            "QuantizeLinear", self.model.graph.input[0].name, INPUT_STEP, np.uint8(SIGNED)
        )
        image = self.out.add("Reshape", coded_input, np.array([0, 0, 0, 1]))
        last = Coded(image, *np.array([[INPUT_STEP], [SIGNED], [0]], np.float32))
        coded: dict[str, Coded] = {}
        for node in self.nodes:
            if node.op_type == "Conv":
                weights, bias = self.parameters(node)
                if weights.ndim == 3:
                    break
                was = _attributes(node)
                swapped = {"strides": was["strides"][::-1], "pads": was["pads"][::-1]}
                source = coded[node.input[0]] if coded else last
                last = self.out.convolve(
                    source, weights.swapaxes(2, 3), bias, self.coding(node, False), **swapped
                )
                coded[self.result(node)] = last
            elif node.op_type == "Add":
                last = self.coding(node, False)
                terms = [
                    x for n in node.input for x in (coded[n].name, coded[n].steps[0], coded[n].zero)
                ]
                last = replace(
                    last, name=self.out.add("QLinearAdd", *terms, last.steps[0], last.zero)
                )
                coded[self.result(node)] = last
        channels = len(last.steps)
        # The exported order is (channel, band).
        order = np.arange(weights.shape[1]).reshape(channels, -1).T.ravel()
        name = self.out.add("Reshape", last.name, np.array([0, 0, -1]))
        flat = Coded(
            name,
            *(np.resize(values, len(order)) for values in (last.steps, last.zeros, last.means)),
        )
        return self.convolve(flat, node, order), node

    def segments(self, frames: Coded) -> tuple[str, str]:
        """Each frame's segment (1, T), and the (S, T) matrix of clip mean plus segment mean."""
        add = self.out.add
        count = add("Gather", add("Shape", frames.name), np.int64(1))
        size = np.int64(SEGMENT_FRAMES)
        real = onnx.TensorProto.FLOAT
        index = add("Div", add("Range", np.int64(0), count, np.int64(1)), size)
        segments = add("Div", add("Range", np.int64(0), count, size), size)
        is_member = add("Equal", add("Reshape", segments, np.array([-1, 1])), index)
        member = add("Cast", is_member, to=real)
        # A product with ones, since ReduceSum is spelled differently from opset to opset.
        ones = add("Reshape", add("Cast", add("Equal", index, index), to=real), np.array([-1, 1]))
        own = add("Div", member, add("MatMul", member, ones))
        segment_of_frame = add("Reshape", index, np.array([1, -1]))
        return segment_of_frame, add("Add", own, add("Reciprocal", add("Cast", count, to=real)))

    def masked(self, hidden: Coded, tensor: str, segment: str, means: str) -> Coded:
        """A dense layer's new channels: a local convolution, times a mask made from the context."""
        add = self.out.add
        first = self.follow(tensor, "ReduceMean", "Add", "Conv")
        squeeze, squeeze_bias = self.parameters(first)
        excite, excite_bias = self.parameters(self.follow(first.output[0], "Relu", "Conv"))
        frames = add("DequantizeLinear", hidden.name, np.float32(1))
        context = add("Flatten", add("MatMul", means, frames), axis=2)
        squeezed = add("Gemm", context, squeeze[..., 0] * hidden.steps, squeeze_bias, transB=1)
        inner = add("Relu", squeezed)
        mask = add("Sigmoid", add("Gemm", inner, excite[..., 0], excite_bias, transB=1))
        mask_coding = np.float32(1 / 255), np.uint8(0)
        mask = add("Gather", add("QuantizeLinear", mask, *mask_coding), segment)
        local = self.convolve(hidden, self.follow(tensor, "Conv"))
        same = np.float32(1), np.uint8(SIGNED)
        return replace(local, name=add("QLinearMul", local.name, *same, mask, *mask_coding, *same))

    def rewrite(self) -> onnx.ModelProto:
        """The whole network: the 2-D front, the dense layers, and the pooling."""
        add = self.out.add
        stack, conv = self.residual_front()
        segment, means = self.segments(stack)
        for norm in self.nodes:
            if norm.op_type != "BatchNormalization" or not self.reader(norm.output[0], "Relu"):
                continue
            conv = self.follow(norm.output[0], "Relu", "Conv")
            hidden = self.convolve(self.normalise(stack, norm), conv)
            if self.reader(self.result(conv), "Conv"):
                new = self.masked(hidden, self.result(conv), segment, means)
                stack = self.out.join(stack, new)
            else:
                stack = hidden
        # Statistics pooling and the last layer stay as they were exported.
        frames = add(
            "Mul", add("DequantizeLinear", stack.name, np.float32(1), stack.zero), stack.steps
        )
        add("Transpose", frames, perm=[0, 2, 1], output=self.result(conv))
        made = {self.result(conv)}
        for node in self.nodes:
            if made.intersection(node.input):
                made.update(node.output)
                self.out.nodes.append(node)
        read = {name for node in self.out.nodes for name in node.input}
        self.out.constants += [
            tensor for tensor in self.model.graph.initializer if tensor.name in read
        ]
        return self.out.model(self.model)


def rewritten(simplified: onnx.ModelProto, inputs: Sequence[Floats]) -> onnx.ModelProto | None:
    """The 8-bit network, with ranges from the inputs. None if the graph is not CAM++'s."""
    try:
        return _Rewriter(simplified, inputs).rewrite()
    except (NotCampplusError, KeyError):
        return None
