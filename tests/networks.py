"""Small ONNX speaker networks, generated so that the verifier's tests need no download."""

import numpy as np
import onnx
from onnx import helper, numpy_helper


class Builder:
    """Collects an ONNX graph's nodes and constants."""

    def __init__(self, seed=0):
        self.nodes = []
        self.constants = []
        self.rng = np.random.default_rng(seed)

    def add(self, operator, *inputs, **attributes):
        names = []
        for value in inputs:
            if not isinstance(value, str):
                self.constants.append(
                    numpy_helper.from_array(np.asarray(value), f"c{len(self.constants)}")
                )
                value = self.constants[-1].name
            names.append(value)
        self.nodes.append(helper.make_node(operator, names, [f"t{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def conv(self, x, *shape, relu=True, strides=None, dilation=1):
        weights = self.rng.normal(0, np.sqrt(2 / np.prod(shape[1:])), shape).astype(np.float32)
        bias = self.rng.normal(0, 0.1, shape[0]).astype(np.float32)
        pads = [size // 2 * dilation for size in shape[2:]] * 2
        axes = len(shape) - 2
        y = self.add(
            "Conv",
            x,
            weights,
            bias,
            pads=pads,
            strides=strides or [1] * axes,
            dilations=[dilation] * axes,
        )
        return self.add("Relu", y) if relu else y

    def norm(self, x, channels):
        gain, shift, mean, variance = self.rng.uniform(
            [0.5, -0.2, -0.2, 0.5], [1.5, 0.2, 0.2, 2], (channels, 4)
        ).T
        return self.add(
            "Relu", self.add("BatchNormalization", x, *np.float32([gain, shift, mean, variance]))
        )

    def finish(self, output, shape=("N", "T", 80), name="x", **metadata):
        inputs = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)]
        outputs = [helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, None)]
        graph = helper.make_graph(self.nodes, "test", inputs, outputs, self.constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        helper.set_model_props(model, metadata)
        return model.SerializeToString()


def small(name="x", seed=0, **options):
    """Random filters, pooled over time and centred: a weak speaker model, but a real one."""
    net = Builder(seed)
    frames = net.conv(net.add("Transpose", name, perm=[0, 2, 1]), 256, 80, 3)
    pooled = net.add(
        "Log", net.add("Add", net.add("ReduceMean", frames, axes=[2], keepdims=0), np.float32(0.01))
    )
    mix = net.rng.normal(size=(256, 64)).astype(np.float32)
    return net.finish(net.add("MatMul", pooled, mix - mix.mean(0)), name=name, **options)


def constant():
    net = Builder()
    zeros = net.add("Mul", net.add("ReduceMean", "x", axes=[1], keepdims=0), np.float32(0))
    return net.finish(net.add("Add", zeros, np.float32(1)))


def framewise():
    net = Builder()
    return net.finish(net.add("Relu", "x"))


def little_campplus():
    """CAM++'s layout with random weights: residual front, masked dense layers, transits, pool."""
    net = Builder()
    image = net.add("Unsqueeze", net.add("Transpose", "x", perm=[0, 2, 1]), np.array([1]))
    x = net.conv(image, 16, 1, 3, 3)
    branch = net.conv(net.conv(x, 16, 16, 3, 3, strides=[2, 1]), 16, 16, 3, 3, relu=False)
    x = net.add(
        "Relu", net.add("Add", branch, net.conv(x, 16, 16, 1, 1, relu=False, strides=[2, 1]))
    )
    x = net.add("Reshape", net.conv(x, 16, 16, 3, 3, strides=[2, 1]), np.array([0, 320, -1]))
    x = net.conv(x, 32, 320, 5, strides=[2])
    channels = 32
    for block in (1, 2):
        for _ in range(2):
            hidden = net.conv(net.norm(x, channels), 32, channels, 1)
            pooled = net.add("AveragePool", hidden, kernel_shape=[100], strides=[100], ceil_mode=1)
            tiled = net.add(
                "Tile", net.add("Unsqueeze", pooled, np.array([3])), np.array([1, 1, 1, 100])
            )
            length = net.add("Shape", hidden, start=2)
            spread = net.add(
                "Slice",
                net.add("Reshape", tiled, np.array([0, 0, -1])),
                np.array([0]),
                length,
                np.array([2]),
            )
            context = net.add("Add", net.add("ReduceMean", hidden, axes=[-1]), spread)
            mask = net.add("Sigmoid", net.conv(net.conv(context, 16, 32, 1), 16, 16, 1, relu=False))
            new = net.add("Mul", net.conv(hidden, 16, 32, 3, relu=False, dilation=block), mask)
            x = net.add("Concat", x, new, axis=1)
            channels = channels + 16
        x = net.conv(net.norm(x, channels), 48, channels, 1, relu=block == 2)
        channels = 48
    return net.finish(net.add("ReduceMean", x, axes=[2], keepdims=0))
