"""The segmentation net: a small recurrent network that finds speech, changes and overlap."""

from dataclasses import dataclass

from streamspk.arrays import Floats
from streamspk.nets.layers import Stack

# An output row has the log odds that the cell SPEECH_LAG back is speech, that a new voice starts at
# the cell CHANGE_LAG back, and that several speak in the first of these. Then come speech and
# overlap with hindsight, HINDSIGHT_CELLS further back. The nets of format 1 have only two outputs.
SPEECH_LAG = 1
CHANGE_LAG = 3
HINDSIGHT_CELLS = 6
LAGS = (SPEECH_LAG, CHANGE_LAG, SPEECH_LAG, *[SPEECH_LAG + HINDSIGHT_CELLS] * 2)
KINDS = (0, 1, 2, 0, 2)  # of each output: speech, change or overlap


@dataclass(frozen=True)
class SegmentationNet:
    """The weights: convolutions, a GRU and a linear head."""

    stack: Stack
    gates_in: Floats  # (channels, 3 * hidden): the GRU's reset, update and new gates
    gates_back: Floats  # (hidden, 3 * hidden)
    gates_bias: Floats  # (2, 3 * hidden)
    head: Floats  # (hidden + 1, outputs), the bias last

    @property
    def has_hindsight(self) -> bool:
        return len(self.head.T) == len(LAGS)
