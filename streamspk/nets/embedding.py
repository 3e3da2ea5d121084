"""The embedding net. Its outputs add up: the sum over any window is that window's embedding."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamspk.arrays import BlockProduct, Floats
from streamspk.features.filterbank import BLOCK_FRAMES, CELL_FRAMES
from streamspk.nets.layers import Stack, StackStream

STEP_FRAMES = 4


@dataclass(frozen=True)
class EmbeddingNet:
    """The weights: convolutions, then a linear head on each cell's sum."""

    stack: Stack
    head: Floats  # (channels, dimensions)

    @cached_property
    def to_embedding(self) -> BlockProduct:
        return BlockProduct(self.head, BLOCK_FRAMES // CELL_FRAMES)


class EmbeddingStream:
    """Runs an embedding net on one stream."""

    def __init__(self, net: EmbeddingNet) -> None:
        self._net = net
        self._stack = StackStream(net.stack)

    def push(self, inputs: Floats) -> Floats:
        """Whole blocks of `network_input` in; (cells, dimensions) out, about one cell late."""
        steps = self._stack.push(inputs)
        cells = np.add.reduce(steps.reshape(-1, CELL_FRAMES // STEP_FRAMES, steps.shape[1]), axis=1)
        return self._net.to_embedding(cells)
