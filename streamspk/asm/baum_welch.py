"""Baum-Welch for the ASM: decodes an utterance into units, and collects statistics inside each."""

from dataclasses import dataclass, replace

import numba
import numpy as np
from numpy.typing import NDArray

from streamspk.arrays import Floats
from streamspk.asm.bigram import bigram_of, pair_counts
from streamspk.asm.decoder import Indices, arcs_of, viterbi
from streamspk.asm.gmm import Statistics, accumulate, expanded, mixed, reestimated
from streamspk.asm.hmm import Asm

_PIECE_ROWS = 1000  # a longer utterance is taken in pieces, which bounds the memory for its scores


@dataclass
class Counts:
    """What one round of training adds up."""

    gaussians: Statistics
    moves: NDArray[np.float64]  # (S, 2) expected stays and departures
    pairs: NDArray[np.int64]  # (U, U)
    frames: int = 0
    log_score: float = 0.0

    @classmethod
    def none(cls, asm: Asm) -> "Counts":
        return cls(
            asm.gmm.no_statistics(),
            np.zeros((len(asm.weights), 2)),
            np.zeros(asm.bigram.shape, np.int64),
        )


def unit_starts(path: Indices, states: int) -> Indices:
    """The frames at which a decoded path begins a unit."""
    entered = (path[1:] != path[:-1]) & (path[1:] % states == 0)
    return np.flatnonzero(np.concatenate(([True], entered))).astype(np.int32)


@numba.njit(cache=True)
def forward_backward(
    stay: Floats,
    leave: Floats,
    likelihoods: Floats,
    path: Indices,
    starts: Indices,
    moves: NDArray[np.float64],
) -> Floats:
    """(T, S) state posteriors inside each decoded unit, between its first and last decoded state.

    Adds the expected stays and departures to `moves`.
    """
    frames = len(likelihoods)
    stays, departures = moves.T
    occupancy = np.zeros(likelihoods.shape, np.float32)
    forward = np.full(likelihoods.shape, -np.inf)
    backward = np.full(likelihoods.shape, -np.inf)
    for i, start in enumerate(starts):
        end = starts[i + 1] if i + 1 < len(starts) else frames
        first = path[start]
        last = path[end - 1]
        forward[start, first] = 0
        backward[end - 1, last] = 0
        for t in range(start + 1, end):
            for s in range(first, last + 1):
                arrived = forward[t - 1, s - 1] + leave[s - 1] if s > first else -np.inf
                stayed = forward[t - 1, s] + stay[s]
                forward[t, s] = np.logaddexp(stayed, arrived) + likelihoods[t, s]
        total = forward[end - 1, last]
        occupancy[end - 1, last] = 1
        if end < frames:
            departures[last] += 1
        for t in range(end - 2, start - 1, -1):
            for s in range(first, last + 1):
                stayed = stay[s] + likelihoods[t + 1, s] + backward[t + 1, s]
                left = -np.inf
                if s < last:
                    left = leave[s] + likelihoods[t + 1, s + 1] + backward[t + 1, s + 1]
                backward[t, s] = np.logaddexp(stayed, left)
                stay_chance = np.exp(forward[t, s] + stayed - total)
                departure_chance = np.exp(forward[t, s] + left - total)
                occupancy[t, s] = stay_chance + departure_chance
                stays[s] += stay_chance
                departures[s] += departure_chance
    return occupancy


def count(asm: Asm, features: Floats, counts: Counts, bigram_weight: float = 0.0) -> None:
    """Adds an utterance to `counts`."""
    arcs = arcs_of(asm, bigram_weight)
    for at in range(0, len(features), _PIECE_ROWS):
        rows = expanded(features[at : at + _PIECE_ROWS])
        scores = asm.gmm.scores(rows)
        likelihoods = mixed(scores).T.copy()
        path, log_score = viterbi(*arcs, likelihoods)
        starts = unit_starts(path, asm.states)
        occupancy = forward_backward(arcs.stay, arcs.leave, likelihoods, path, starts, counts.moves)
        accumulate(counts.gaussians, rows, scores, likelihoods, occupancy)
        counts.pairs += pair_counts(path[starts] // asm.states, asm.units)
        counts.frames += len(rows)
        counts.log_score += log_score


def refined(asm: Asm, counts: Counts, min_variance: Floats) -> Asm:
    """New Gaussians, transitions and bigram."""
    stays, departures = counts.moves.T
    transitions = ((stays + 1) / (stays + departures + 2)).clip(max=0.9999).astype(np.float32)
    gmm = reestimated(asm.gmm, counts.gaussians, min_variance)
    return replace(asm.with_gmm(gmm), transitions=transitions, bigram=bigram_of(counts.pairs))
