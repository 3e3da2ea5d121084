"""The segmentation net: a small recurrent network that finds speech and changes of speaker."""

from dataclasses import dataclass
from functools import cached_property

import numba
import numpy as np

from streamspk.arrays import BlockProduct, Floats
from streamspk.features.filterbank import BLOCK_FRAMES, CELL_FRAMES
from streamspk.nets.layers import Stack, StackStream

# An output row says whether the cell SPEECH_LAG back is speech, and whether a new voice starts at
# the cell CHANGE_LAG back.
SPEECH_LAG = 1
CHANGE_LAG = 3


@dataclass(frozen=True)
class SegmentationNet:
    """The weights: convolutions, a GRU and a linear head."""

    stack: Stack
    gates_in: Floats  # (channels, 3 * hidden): the GRU's reset, update and new gates
    gates_back: Floats  # (hidden, 3 * hidden)
    gates_bias: Floats  # (2, 3 * hidden)
    head: Floats  # (hidden + 1, 2), the bias last

    @cached_property
    def to_gates(self) -> BlockProduct:
        return BlockProduct(self.gates_in, BLOCK_FRAMES // CELL_FRAMES)


@numba.njit(cache=True, fastmath=True)
def _recur(gates: Floats, back: Floats, bias: Floats, head: Floats, hidden: Floats) -> Floats:
    """Runs the GRU and the head. It updates the state `hidden` in place."""
    size = len(hidden)
    one = np.float32(1)
    logits = np.empty((len(gates), head.shape[1]), np.float32)
    for t in range(len(gates)):
        fed = gates[t] + bias[0]
        recalled = bias[1].copy()
        for i in range(size):
            for j in range(3 * size):
                recalled[j] += hidden[i] * back[i, j]
        logits[t] = head[size]
        for i in range(size):
            reset = one / (one + np.exp(min(-fed[i] - recalled[i], np.float32(30))))
            keep = one / (one + np.exp(min(-fed[size + i] - recalled[size + i], np.float32(30))))
            new = np.tanh(fed[2 * size + i] + reset * recalled[2 * size + i])
            hidden[i] = new + keep * (hidden[i] - new)
            for j in range(head.shape[1]):
                logits[t, j] += hidden[i] * head[i, j]
    return logits


class SegmentationStream:
    """Runs a segmentation net on one stream."""

    def __init__(self, net: SegmentationNet) -> None:
        self._net = net
        self._stack = StackStream(net.stack)
        self._hidden = np.zeros(len(net.gates_back), np.float32)

    def push(self, inputs: Floats) -> Floats:
        """Whole blocks of `network_input` in; (cells, 2) log odds of speech and of a change out."""
        net = self._net
        gates = net.to_gates(self._stack.push(inputs))
        return _recur(gates, net.gates_back, net.gates_bias, net.head, self._hidden)
