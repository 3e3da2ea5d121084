"""Simulated conversations with music breaks, labelled for speech and for changes of speaker."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from streamspk.features import simulated_channels
from streamspk.features.filterbank import CELL_FRAMES
from streamspk.features.simulated_channels import Array, at_unit_level, gain
from streamspk.training.augment import Augmenter
from streamspk.training.pools import Pool


@dataclass(frozen=True)
class SpeechPool:
    """Clips without long pauses: who speaks in each, and the hops at which its phrases start."""

    pool: Pool
    speakers: NDArray[np.int64]
    phrase_starts: list[NDArray[np.int64]]


@dataclass(frozen=True)
class Conversations:
    """A batch of simulated audio, with the segmentation net's labels."""

    audio: Array  # (batch, samples)
    speech: NDArray[np.float32]  # (batch, cells): the share of each cell that is speech
    change: NDArray[np.float32]  # (batch, cells): 1 where another person starts


def _snapped(starts: NDArray[np.int64], hop: int, rng: np.random.Generator) -> int:
    """Usually the next phrase boundary, if one is near."""
    following = starts[min(int(np.searchsorted(starts, hop)), len(starts) - 1)]
    return int(following) if 0 <= following - hop < 150 and rng.random() < 0.8 else hop


def simulate(speech: SpeechPool, augmenter: Augmenter, count: int, hops: int) -> Conversations:
    """Makes `count` conversations of up to four people, each `hops` long."""
    rng = augmenter.rng
    backend = augmenter.backend
    # Turns alternate between two tracks, so that they can overlap.
    clips, positions = np.zeros((2, 2, count, hops), np.int64)
    levels = np.zeros((2, count, hops), np.float32)
    breaks = np.zeros((count, hops), np.float32)
    change = np.zeros((count, hops // CELL_FRAMES + 1), np.float32)
    casts = speech.pool.choose(count * 4, rng).reshape(count, 4)
    for row, cast in enumerate(casts):
        if rng.random() < 0.2:
            breaks[row] = 1
            continue
        loudness = gain(rng.normal(0, rng.uniform(0, 6), 4))
        now = int(rng.exponential(60))
        who = 0
        track = 0
        while now < hops:
            clip = cast[who]
            starts = speech.phrase_starts[cast[who]]
            first = _snapped(starts, int(rng.integers(speech.pool.lengths[clip])), rng)
            wanted = int(np.clip(rng.lognormal(5.2, 0.9), 35, 900))
            length = _snapped(starts, first + wanted, rng) - first
            end = min(now + length, hops)
            clips[track, row, now:end] = clip
            positions[track, row, now:end] = first + np.arange(end - now)
            levels[track, row, now:end] = loudness[who] * gain(rng.normal(0, 1))
            changes = rng.random() < 0.55
            kind = rng.random()
            if kind < 0.1:
                gap = int(rng.uniform(100, 900))
                breaks[row, end : end + gap] = rng.random() < 0.7
            elif kind < 0.35:
                gap = -int(rng.uniform(0, min(50, length // 2))) if changes else 0
            else:
                gap = int(rng.uniform(0, 80))
            now = end + gap
            track = 1 - track
            if changes and now < hops and end < hops:
                who = (who + int(rng.integers(1, 4))) % 4
                change[row, (now - min(gap, 0) // 2 + CELL_FRAMES // 2) // CELL_FRAMES] = 1
            now = hops if end == hops else now
    audio = sum(
        speech.pool.rows(clips[track], backend.put(positions[track]))
        * backend.put(levels[track, :, :, None])
        for track in range(2)
    )
    # Some singers all but speak. What gives them away is a voice that stays below the band.
    buried = speech.pool.draw(count, hops, rng)
    buried = buried * backend.column(augmenter.sometimes(count, 0.2, -9, -2))
    songs = augmenter.songs(count, hops, 0.6) + buried
    is_noise = backend.column(rng.random(count) < 0.3)
    interlude = is_noise * augmenter.noise.draw(count, hops, rng) + (1 - is_noise) * songs
    equalisers = augmenter.equalisers(count, interlude.shape[1], 6)
    interlude = simulated_channels.filtered(backend, interlude, equalisers)
    break_levels = (breaks * gain(rng.uniform(-10, 4, (count, 1)))).astype(np.float32)
    interlude = at_unit_level(interlude).reshape(count, hops, -1)
    audio = audio + interlude * backend.put(break_levels[:, :, None])
    spoken = (levels.max(0) > 0).reshape(count, -1, CELL_FRAMES).mean(2, dtype=np.float32)
    return Conversations(augmenter.anywhere(audio.reshape(count, -1)), spoken, change[:, :-1])
