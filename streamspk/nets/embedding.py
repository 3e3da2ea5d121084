"""The embedding net. Its outputs add up: the sum over any window is that window's embedding."""

from dataclasses import dataclass

from streamspk.arrays import Floats
from streamspk.nets.layers import Stack


@dataclass(frozen=True)
class EmbeddingNet:
    """The weights: convolutions, then a linear head on each cell's sum, about a cell late."""

    stack: Stack
    head: Floats  # (channels, dimensions)
