"""Convolutions over time and frequency that run on a stream, block by block."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from streamspk.arrays import Floats, aligned, panel_columns
from streamspk.features.filterbank import BANDS, BLOCK_FRAMES

INPUT_CENTRE = -3.0  # of the level stage's output
INPUT_SCALE = 0.3


@dataclass(frozen=True)
class Shape:
    """The shape of one rectified convolution.

    With `bands` 0 it takes all bands at once. A residual layer adds its middle input.
    """

    channels: int
    steps: int = 1
    stride: int = 1
    dilation: int = 1
    bands: int = 0
    band_stride: int = 1
    residual: bool = False

    @property
    def history(self) -> int:
        """How many input steps a stream keeps from one block to the next."""
        return (self.steps - 1) * self.dilation + 1 - self.stride


def context_frames(shapes: Sequence[Shape]) -> int:
    """How many frames before its own an output depends on."""
    strides = np.cumprod([1, *(shape.stride for shape in shapes)])
    return int(sum(shape.history * stride for shape, stride in zip(shapes, strides, strict=False)))


@dataclass(frozen=True)
class Layer:
    """One convolution and its weights."""

    shape: Shape
    weights: Floats  # (steps * bands * input channels, channels)
    bias: Floats


class _Geometry(NamedTuple):
    """One layer's sizes and offsets, as `_convolve` needs them."""

    steps: int  # of input, in a block
    taps: int  # input steps that one output reads
    stride: int
    dilation: int
    history: int
    width: int  # values in one input step, with its padding
    margin: int  # values of padding at either end of a step
    span: int  # values that one output reads of one step
    shift: int  # values from one output band's inputs to the next's
    output_bands: int
    channels: int
    panel: int  # output channels in one matrix product
    residual: int
    first_weight: int  # in `_Program.numbers`
    first_kept: int  # in a stream's memory


class _Program(NamedTuple):
    """A stack, laid out for the compiled loop."""

    numbers: Floats  # each layer's weights, panel by panel, and then its bias
    geometries: NDArray[Any]  # a record of `_Geometry`'s fields for each layer
    memory_size: int


@dataclass(frozen=True)
class Stack:
    """Layers from the log bands up, shared by all streams."""

    layers: tuple[Layer, ...]

    @cached_property
    def program(self) -> _Program:
        """The layers as `_run` takes them."""
        numbers: list[Floats] = []
        geometries = []
        memory = 0
        steps = BLOCK_FRAMES
        bands = BANDS
        channels = 1
        for layer in self.layers:
            shape = layer.shape
            span = shape.bands or bands
            margin = shape.bands // 2
            outputs = (bands + 2 * margin - span) // shape.band_stride + 1
            width = (bands + 2 * margin) * channels
            panel = panel_columns(steps // shape.stride * outputs, *layer.weights.shape)
            geometry = _Geometry(
                steps=steps,
                taps=shape.steps,
                stride=shape.stride,
                dilation=shape.dilation,
                history=shape.history,
                width=width,
                margin=margin * channels,
                span=span * channels,
                shift=shape.band_stride * channels,
                output_bands=outputs,
                channels=shape.channels,
                panel=panel,
                residual=shape.residual,
                first_weight=sum(map(len, numbers)),
                first_kept=memory,
            )
            geometries.append(geometry)
            numbers += [
                layer.weights[:, at : at + panel].ravel() for at in range(0, shape.channels, panel)
            ]
            numbers.append(np.pad(layer.bias, (0, -(layer.weights.size + shape.channels) % 16)))
            memory += shape.history * width
            steps = steps // shape.stride
            bands = outputs
            channels = shape.channels
        records = np.array(geometries, [(name, np.int64) for name in _Geometry._fields])
        return _Program(aligned(np.concatenate(numbers)), records, memory)


@numba.njit(cache=True, inline="always")
def _copy(source: Floats, start: int, target: Floats, at: int, count: int) -> None:
    # Unsigned indices spare numba the check for negative ones, which would stop vectorisation.
    for i in range(count):
        target[np.uint64(at + i)] = source[np.uint64(start + i)]


@numba.njit(cache=True)
def _convolve(inputs: Floats, numbers: Floats, layer: _Geometry, memory: Floats) -> Floats:
    """One layer on (blocks, values). Each block has its own product, so chunking changes no bit."""
    # The inner loops read locals, which the compiler knows that no store can change.
    width = layer.width
    span = layer.span
    channels = layer.channels
    kept = layer.history * width
    inside = width - 2 * layer.margin
    rows = layer.steps // layer.stride * layer.output_bands
    inner = layer.taps * span
    first_bias = layer.first_weight + inner * channels
    out = np.empty((len(inputs), rows * channels), np.float32)
    joined = np.zeros(kept + layer.steps * width, np.float32)
    patches = np.empty(rows * inner, np.float32)
    sums = np.empty(rows * layer.panel, np.float32)
    for block in range(len(inputs)):
        _copy(memory, layer.first_kept, joined, 0, kept)
        for step in range(layer.steps):
            _copy(inputs[block], step * inside, joined, kept + step * width + layer.margin, inside)
        _copy(joined, layer.steps * width, memory, layer.first_kept, kept)
        at = 0
        for step in range(0, layer.steps, layer.stride):
            for band in range(layer.output_bands):
                for tap in range(layer.taps):
                    start = (step + tap * layer.dilation) * width + band * layer.shift
                    _copy(joined, start, patches, at, span)
                    at += span
        result = out[block]
        for left in range(0, channels, layer.panel):
            columns = min(layer.panel, channels - left)
            residual_columns = columns if layer.residual else 0
            weights = numbers[layer.first_weight + inner * left :][: inner * columns]
            product = sums[: rows * columns].reshape(rows, columns)
            np.dot(patches.reshape(rows, inner), weights.reshape(inner, columns), product)
            for row in range(rows):
                source = np.uint64(row * columns)
                target = np.uint64(row * channels + left)
                bias = np.uint64(first_bias + left)
                middle = np.uint64(row * inner + (inner - channels) // 2 + left)
                for c in range(np.uint64(columns)):
                    result[target + c] = max(sums[source + c] + numbers[bias + c], np.float32(0))
                for c in range(np.uint64(residual_columns)):
                    result[target + c] += patches[middle + c]
    return out


@numba.njit(cache=True)
def _run(inputs: Floats, numbers: Floats, geometries: NDArray[Any], memory: Floats) -> Floats:
    values = inputs.reshape(-1, BLOCK_FRAMES * BANDS)
    for geometry in geometries:
        values = _convolve(values, numbers, geometry, memory)
    return values


class StackStream:
    """A stack's state on one stream: each layer's last inputs."""

    def __init__(self, stack: Stack) -> None:
        self._program = stack.program
        self._memory = np.zeros(self._program.memory_size, np.float32)
        self._channels = stack.layers[-1].shape.channels

    def push(self, inputs: Floats) -> Floats:
        """Whole blocks of `network_input` in; (steps, channels) of the last layer out."""
        outputs = _run(inputs, self._program.numbers, self._program.geometries, self._memory)
        return outputs.reshape(-1, self._channels)


def network_input(log_bands: Floats) -> Floats:
    """Levelled log bands, centred and scaled as both networks take them."""
    return (log_bands - INPUT_CENTRE) * INPUT_SCALE
