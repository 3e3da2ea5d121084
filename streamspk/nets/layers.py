"""Convolutions over time and frequency that run on a stream, block by block."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numba
import numpy as np
from numpy.typing import NDArray

from streamspk.arrays import Floats, aligned, panel_columns
from streamspk.features.filterbank import BANDS, BLOCK_FRAMES

INPUT_CENTRE = -3.0  # of the level stage's output
INPUT_SCALE = 0.3


@dataclass(frozen=True)
class Shape:
    """One rectified convolution. `bands` 0 takes all bands at once; a residual layer adds its middle input."""

    channels: int
    steps: int = 1
    stride: int = 1
    dilation: int = 1
    bands: int = 0
    band_stride: int = 1
    residual: bool = False

    @property
    def history(self) -> int:
        return (self.steps - 1) * self.dilation + 1 - self.stride


def context_frames(shapes: Sequence[Shape]) -> int:
    """How many frames before its own an output depends on."""
    strides = np.cumprod([1, *(shape.stride for shape in shapes)])
    return int(sum(shape.history * stride for shape, stride in zip(shapes, strides, strict=False)))


@dataclass(frozen=True)
class Layer:
    shape: Shape
    weights: Floats  # (steps * bands * input channels, channels)
    bias: Floats


@dataclass(frozen=True)
class Stack:
    """Layers from the log bands up, shared by all streams."""

    layers: tuple[Layer, ...]

    @cached_property
    def program(self) -> tuple[Floats, NDArray[np.int64], int]:
        """For `_run`: all weights end to end, a row of geometry for each layer, and the size of a stream's memory."""
        numbers: list[Floats] = []
        table = []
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
            time = (steps, shape.steps, shape.stride, shape.dilation, shape.history)
            frequency = (
                width,
                margin * channels,
                span * channels,
                shape.band_stride * channels,
                outputs,
            )
            table.append(
                (
                    *time,
                    *frequency,
                    shape.channels,
                    panel,
                    shape.residual,
                    sum(map(len, numbers)),
                    memory,
                )
            )
            numbers += [
                layer.weights[:, at : at + panel].ravel() for at in range(0, shape.channels, panel)
            ]
            numbers.append(np.pad(layer.bias, (0, -(layer.weights.size + shape.channels) % 16)))
            memory += shape.history * width
            steps = steps // shape.stride
            bands = outputs
            channels = shape.channels
        return aligned(np.concatenate(numbers)), np.array(table, np.int64), memory


@numba.njit(cache=True, inline="always")
def _copy(source: Floats, start: int, target: Floats, at: int, count: int) -> None:
    # Unsigned indices spare numba the check for negative ones, which would stop vectorisation.
    for i in range(count):
        target[np.uint64(at + i)] = source[np.uint64(start + i)]


@numba.njit(cache=True)
def _convolve(
    inputs: Floats, numbers: Floats, geometry: NDArray[np.int64], memory: Floats
) -> Floats:
    """One layer on (blocks, values), as one matrix product a block, so that rounding never depends on chunking."""
    steps, taps, stride, dilation, kept, width, margin, span, shift, outputs = geometry[:10]
    channels, panel, residual, first_weight, first_kept = geometry[10:]
    rows = steps // stride * outputs
    inner = taps * span
    inside = width - 2 * margin
    out = np.empty((len(inputs), rows * channels), np.float32)
    joined = np.zeros((kept + steps) * width, np.float32)
    patches = np.empty(rows * inner, np.float32)
    sums = np.empty(rows * panel, np.float32)
    first_bias = first_weight + inner * channels
    for block in range(len(inputs)):
        _copy(memory, first_kept, joined, 0, kept * width)
        for step in range(steps):
            _copy(inputs[block], step * inside, joined, (kept + step) * width + margin, inside)
        _copy(joined, steps * width, memory, first_kept, kept * width)
        at = 0
        for step in range(0, steps, stride):
            for band in range(outputs):
                for tap in range(taps):
                    _copy(joined, (step + tap * dilation) * width + band * shift, patches, at, span)
                    at += span
        result = out[block]
        for left in range(0, channels, panel):
            columns = min(panel, channels - left)
            weights = numbers[first_weight + inner * left :][: inner * columns].reshape(
                inner, columns
            )
            np.dot(
                patches.reshape(rows, inner), weights, sums[: rows * columns].reshape(rows, columns)
            )
            for row in range(rows):
                source = np.uint64(row * columns)
                target = np.uint64(row * channels + left)
                bias = np.uint64(first_bias + left)
                middle = np.uint64(row * inner + (inner - channels) // 2 + left)
                for c in range(np.uint64(columns)):
                    result[target + c] = max(sums[source + c] + numbers[bias + c], np.float32(0))
                for c in range(np.uint64(columns * residual)):
                    result[target + c] += patches[middle + c]
    return out


@numba.njit(cache=True)
def _run(inputs: Floats, numbers: Floats, table: NDArray[np.int64], memory: Floats) -> Floats:
    values = inputs.reshape(-1, BLOCK_FRAMES * BANDS)
    for geometry in table:
        values = _convolve(values, numbers, geometry, memory)
    return values


class StackStream:
    """A stack's state on one stream: each layer's last inputs."""

    def __init__(self, stack: Stack) -> None:
        self._numbers, self._table, memory = stack.program
        self._memory = np.zeros(memory, np.float32)
        self._channels = stack.layers[-1].shape.channels

    def push(self, inputs: Floats) -> Floats:
        """Whole blocks of `network_input` in; (steps, channels) of the last layer out."""
        return _run(inputs, self._numbers, self._table, self._memory).reshape(-1, self._channels)


def network_input(log_bands: Floats) -> Floats:
    return (log_bands - INPUT_CENTRE) * INPUT_SCALE
