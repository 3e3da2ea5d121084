"""Writes ONNX graphs whose activations stay 8-bit and channels-last between convolutions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from streamspk.arrays import Floats
from streamspk.nets.runtime import open_session

# 7 bits. With 8, processors without VNNI saturate a pair of products, and give other results.
WEIGHT_LIMIT = 63
_BIAS_LIMIT = 2**30
_CONTRIB = "com.microsoft"


@dataclass(frozen=True)
class Coded:
    """A uint8 tensor that stands for (byte - zeros) * steps. Each array has a value a channel."""

    name: str
    steps: Floats
    zeros: Floats
    means: Floats  # on the calibration audio

    @property
    def zero(self) -> np.uint8:
        return np.uint8(self.zeros[0])


def channel_ranges(
    model: onnx.ModelProto, tensors: Sequence[str], inputs: Sequence[Floats]
) -> dict[str, tuple[Floats, Floats]]:
    """The largest magnitude and the mean of each channel (axis 1) of each tensor, on the inputs."""
    probed = onnx.ModelProto()
    probed.CopyFrom(model)
    probed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in tensors)
    session = open_session(probed.SerializeToString())
    ranges: dict[str, tuple[Floats, Floats]] = {}
    for features in inputs:
        values = session.run(tensors, {model.graph.input[0].name: features})
        for name, value in zip(tensors, values, strict=True):
            channels = value.reshape(value.shape[1], -1)
            peaks, means = ranges.get(name, (0, 0))
            ranges[name] = (
                np.maximum(np.abs(channels).max(1), peaks),
                means + channels.mean(1) / len(inputs),
            )
    return ranges


class Int8Graph:
    """Collects nodes and constants. Steps are folded into the weights, so every scale is 1."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._scalars: dict[tuple[str, float], str] = {}

    def add(self, operator: str, *inputs: Any, output: str | None = None, **attributes: Any) -> str:
        """Inputs are tensors' names or NumPy constants. Returns the output's name."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        output = output or f"int8/{operator}{len(self.nodes)}"
        domain = _CONTRIB if operator.startswith("QLinear") else None
        self.nodes.append(
            helper.make_node(operator, names, [output], output, domain=domain, **attributes)
        )
        return output

    def _constant(self, value: Any) -> str:
        name = f"int8/constant{len(self.constants)}"
        if value.ndim == 0:  # equal scalars share one constant
            known = self._scalars.setdefault((value.dtype.name, float(value)), name)
            if known != name:
                return known
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def convolve(
        self, source: Coded, weights: Floats, bias: Floats, target: Coded, **attributes: Any
    ) -> Coded:
        """Gives a tensor coded like `target`. With a zero of 0, its saturation is the ReLU."""
        ones = (1,) * (weights.ndim - 2)
        by_output = (-1, 1, *ones)
        by_input = by_output if attributes.get("group", 1) > 1 else (1, -1, *ones)
        weights = weights * source.steps.reshape(by_input) / target.steps.reshape(by_output)
        bias = bias / target.steps
        scales = np.abs(weights).reshape(len(weights), -1).max(1) / WEIGHT_LIMIT
        scales = np.maximum(scales, np.abs(bias) / _BIAS_LIMIT)
        scales = np.maximum(scales, 1e-20).astype(np.float32)
        exact = weights / scales.reshape(by_output)
        rounded = np.rint(exact)
        # After a ReLU, rounding errors add up to an offset (Nagel et al., 2019, bias correction).
        offsets = (rounded - exact) * (source.means / source.steps).reshape(by_input)
        # The operator knows one zero. The bias takes up the others, exactly but for padding.
        offsets += rounded * (source.zeros - source.zeros[0]).reshape(by_input)
        name = self.add(
            "QLinearConv",
            *(source.name, np.float32(1), source.zero),
            *(rounded.astype(np.int8), scales, np.int8(0)),
            *(np.float32(1), target.zero),
            np.rint(bias / scales - offsets.reshape(len(offsets), -1).sum(1)).astype(np.int32),
            channels_last=1,
            **attributes,
        )
        return replace(target, name=name)

    def join(self, *parts: Coded) -> Coded:
        """The parts' channels side by side, byte for byte."""
        arrays = [
            np.concatenate([getattr(part, field) for part in parts])
            for field in ("steps", "zeros", "means")
        ]
        return Coded(self.add("Concat", *(part.name for part in parts), axis=2), *arrays)

    def model(self, like: onnx.ModelProto) -> onnx.ModelProto:
        """The graph so far, with the interface and metadata of `like`."""
        graph = helper.make_graph(
            self.nodes, "int8", like.graph.input[:1], like.graph.output, self.constants
        )
        opsets = [entry for entry in like.opset_import if not entry.domain]
        opsets.append(helper.make_opsetid(_CONTRIB, 1))
        model = helper.make_model(graph, opset_imports=opsets, ir_version=like.ir_version)
        model.metadata_props.extend(like.metadata_props)
        return model
