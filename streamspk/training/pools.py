"""Speech and backgrounds held as rows of one hop, so that a batch of excerpts is one gather."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import soxr
from numpy.typing import NDArray

from streamspk.arrays import Samples
from streamspk.features.filterbank import HOP_SAMPLES
from streamspk.features.simulated_channels import Array, ArrayBackend, at_unit_level
from streamspk.units import RATE

_MARGIN_HOPS = 10


@dataclass(frozen=True)
class Pool:
    """Clips laid end to end."""

    backend: ArrayBackend
    hops: Array  # (hops, HOP_SAMPLES), half precision; or a label for each hop
    starts: NDArray[np.int64]
    lengths: NDArray[np.int64]

    def rows(self, clips: Any, positions: Any) -> Array:
        """(batch, hops, HOP_SAMPLES) at the given positions, which wrap around within each clip."""
        put = self.backend.put
        return self.hops[put(self.starts[clips]) + positions % put(self.lengths[clips])]

    def excerpts(self, clips: NDArray[np.int64], hops: int, rng: np.random.Generator) -> Array:
        """(len(clips), hops * HOP_SAMPLES) from random places, in single precision."""
        first = rng.integers(0, np.maximum(self.lengths[clips] - hops // 2, 1))
        positions = self.backend.put(first[:, None]) + self.backend.put(np.arange(hops))
        excerpts = self.rows(clips[:, None], positions).reshape(len(clips), -1)
        return excerpts * self.backend.column(np.ones(len(clips)))  # widens, in either library

    def choose(self, count: int, rng: np.random.Generator) -> NDArray[np.int64]:
        """Clips at random; long ones come up more often, but not in proportion."""
        weights = np.sqrt(self.lengths)
        return rng.choice(len(weights), count, p=weights / weights.sum())

    def draw(self, count: int, hops: int, rng: np.random.Generator) -> Array:
        return self.excerpts(self.choose(count, rng), hops, rng)


def as_hops(samples: Samples) -> NDArray[np.float16]:
    """(hops, HOP_SAMPLES) at unit level, in half precision."""
    whole = samples[: len(samples) // HOP_SAMPLES * HOP_SAMPLES]
    levelled = at_unit_level(whole) if len(whole) else whole
    return np.asarray(levelled, np.float16).reshape(-1, HOP_SAMPLES)


def pool_of(backend: ArrayBackend, clips: Iterable[NDArray[Any]]) -> Pool:
    """At least one clip. They are held only once, even while the pool grows."""
    content = bytearray()
    sizes = []
    for clip in clips:
        content += clip.tobytes()
        sizes.append(len(clip))
    lengths = np.array(sizes)
    hops = np.frombuffer(content, clip.dtype).reshape(-1, *clip.shape[1:])
    return Pool(backend, backend.put(hops), np.cumsum(lengths) - lengths, lengths)


def at_speed(samples: Samples, speed: float) -> Samples:
    """Resamples to be faster and higher, or slower and lower, which sounds like another person."""
    if speed == 1:
        return samples
    return np.asarray(soxr.resample(samples, RATE * speed, RATE, "MQ"), np.float32)


def loud_hops(speech: Samples) -> NDArray[np.bool_]:
    """For each whole hop of clean speech, whether it is in a phrase, by its energy."""
    hops = speech[: len(speech) // HOP_SAMPLES * HOP_SAMPLES].reshape(-1, HOP_SAMPLES)
    is_loud = np.zeros(len(hops), np.bool_)
    if len(hops) < 2 * _MARGIN_HOPS:
        return is_loud
    decibels = 10 * np.log10(np.diff(hops).var(1) + hops.var(1) / 10 + 1e-12)
    quiet, loud = np.percentile(decibels, [5, 95])
    active = np.flatnonzero(decibels > max(loud - 32, quiet + 0.25 * (loud - quiet)))
    for run in np.split(active, np.flatnonzero(np.diff(active) > 2.5 * _MARGIN_HOPS) + 1):
        if len(run) > 2 * _MARGIN_HOPS:
            is_loud[run[0] : run[-1]] = True
    return is_loud


def phrases_of(speech: Samples) -> Sequence[Samples]:
    """The stretches of clean speech between its pauses, each with a short margin."""
    edges = np.flatnonzero(np.diff(loud_hops(speech), prepend=False, append=False))
    return [
        speech[max(start - _MARGIN_HOPS, 0) * HOP_SAMPLES : (end + _MARGIN_HOPS) * HOP_SAMPLES]
        for start, end in edges.reshape(-1, 2).tolist()
    ]
