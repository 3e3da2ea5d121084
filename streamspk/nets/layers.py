"""The shapes and weights of convolutions over time and frequency, and the networks' input."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamspk.arrays import Floats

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


@dataclass(frozen=True)
class Stack:
    """Layers from the log bands up. The last ones take all bands at once."""

    layers: tuple[Layer, ...]


def network_input(log_bands: Floats) -> Floats:
    """Levelled log bands, centred and scaled as both networks take them."""
    return (log_bands - INPUT_CENTRE) * INPUT_SCALE
