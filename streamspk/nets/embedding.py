"""The voiceprint network. Its output is additive: the sum over any window points at the voice."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamspk.arrays import BlockProduct, Floats
from streamspk.features.filterbank import BLOCK_FRAMES, CELL_FRAMES
from streamspk.nets.layers import Stack, StackStream

STEP_FRAMES = 4


@dataclass(frozen=True)
class EmbeddingNet:
    stack: Stack
    head: Floats  # (channels, dimensions)

    @cached_property
    def to_voice(self) -> BlockProduct:
        return BlockProduct(self.head, BLOCK_FRAMES // CELL_FRAMES)


class EmbeddingStream:
    def __init__(self, network: EmbeddingNet) -> None:
        self._network = network
        self._stack = StackStream(network.stack)

    def push(self, inputs: Floats) -> Floats:
        """Whole blocks of `network_input` in; (cells, dimensions) out, about one cell late."""
        steps = self._stack.push(inputs)
        cells = np.add.reduce(steps.reshape(-1, CELL_FRAMES // STEP_FRAMES, steps.shape[1]), axis=1)
        return self._network.to_voice(cells)
