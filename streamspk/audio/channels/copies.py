"""Finds the channels that are in phase. This is the quick test, which settles ordinary stereo."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamspk.arrays import Floats
from streamspk.audio.decoding import Block
from streamspk.units import RATE

_MIN_CORRELATION = 0.8  # an average then keeps nine tenths of the power
_SILENT_POWER = 1e-6  # of the loudest channel's
_PROBES_PER_STRETCH = 128  # about an eighth of a second


class Source(NamedTuple):
    """Channels that can be averaged. With these weights, the sum is as loud as the loudest."""

    rows: list[int]
    weights: Floats  # one for every channel


def sources_of(window: Floats, rate: int) -> list[Source]:
    """Groups a window's channels. Silent ones are in no group.

    The correlation is that of the samples' slopes, which weighs the high frequencies that a small
    delay would cancel. It is taken over short stretches, so that voices may be panned apart.
    """
    step = max(round(rate / RATE), 1)
    stride = 17 if step == 1 else 47  # primes, which keep in step with no test tone
    slopes = np.subtract(window[:, step::stride], window[:, :-step:stride], order="C")
    length = min(_PROBES_PER_STRETCH, slopes.shape[1])
    if not length:
        return []
    stretches = slopes[:, slopes.shape[1] % length :].reshape(len(window), -1, length)
    products = np.vecdot(stretches[:, None], stretches).astype(np.float64)  # (a, b, stretch)
    amplitudes = np.sqrt(np.einsum("ccs->cs", products))
    bounds = amplitudes @ amplitudes.T  # what the products would add up to, were all in phase
    totals = products.sum(2)
    powers = bounds.diagonal()
    groups: list[list[int]] = []
    for row in np.flatnonzero(powers > _SILENT_POWER * powers.max()).tolist():
        in_phase = np.abs(totals[row]) > _MIN_CORRELATION * bounds[row]
        group = next((group for group in groups if in_phase[group].all()), None)
        if group:
            group.append(row)
        else:
            groups.append([row])
    sources = []
    for rows in groups:
        levels = np.sqrt(powers[rows])
        weights = np.zeros(len(window), np.float32)
        weights[rows] = np.sign(totals[rows[0], rows]) * levels.max() / levels.sum()
        sources.append(Source(rows, weights))
    return sources


def without_copies(block: Block, numbers: Sequence[int]) -> Block:
    """A block with silence on the channels that are in phase with one of these, counted from 1."""
    samples = block.samples.copy()
    for source in sources_of(*block):
        if any(row + 1 in numbers for row in source.rows):
            samples[source.rows] = 0
    return Block(samples, block.rate)
