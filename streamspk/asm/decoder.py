"""Viterbi decoding over the ASM's units: of a clip, or of a stream with a bounded traceback."""

from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from streamspk.arrays import UNPACKED_PRODUCTS, Floats, aligned
from streamspk.asm.bigram import entry_scores
from streamspk.asm.gmm import CHUNK_ROWS, expanded, mixed
from streamspk.asm.hmm import Asm

Indices = NDArray[np.int32]
BEST_GAUSSIANS = 3
LAG_ROWS = 8


class Arcs(NamedTuple):
    """Log transition scores."""

    stay: Floats  # (S,)
    leave: Floats  # (S,)
    enter: Floats  # (U, U)


class Alignment(NamedTuple):
    """The K best Gaussians of each frame's state, best first."""

    gaussians: Indices  # (T, K) flat indices
    posteriors: Floats  # (T, K), each row summing to 1


def arcs_of(asm: Asm, bigram_weight: float = 1.0) -> Arcs:
    return Arcs(
        np.log(asm.transitions), np.log1p(-asm.transitions), entry_scores(asm.bigram, bigram_weight)
    )


@numba.njit(cache=True, inline="always")
def _advance(
    stay: Floats,
    leave: Floats,
    enter: Floats,
    paths: Floats,
    likelihoods: Floats,
    origins: Indices,
    spare: Floats,
) -> tuple[int, float]:
    """Advances `paths` one frame. Returns the best state and its gain, which all paths lose."""
    units = len(enter)
    states = len(paths) // units
    leader = 0
    for unit in range(units):
        for s in range(unit * states, (unit + 1) * states):
            best = paths[s] + stay[s]
            origin = s
            if s > unit * states:
                if paths[s - 1] + leave[s - 1] > best:
                    best = paths[s - 1] + leave[s - 1]
                    origin = s - 1
            else:
                for before in range(units):
                    last = (before + 1) * states - 1
                    score = paths[last] + leave[last] + enter[before, unit]
                    if score > best:
                        best = score
                        origin = last
            spare[s] = best + likelihoods[s]
            origins[s] = origin
            if spare[s] > spare[leader]:
                leader = s
    for s in range(len(paths)):
        paths[s] = spare[s] - spare[leader]
    return leader, spare[leader]


@numba.njit(cache=True)
def viterbi(
    stay: Floats, leave: Floats, enter: Floats, likelihoods: Floats
) -> tuple[Indices, float]:
    """The best path for (T, S) log likelihoods, and its log score. It begins and ends anywhere."""
    frames, states = likelihoods.shape
    paths = np.zeros(states, np.float32)
    spare = np.empty(states, np.float32)
    origins = np.empty((frames, states), np.int32)
    path = np.empty(frames, np.int32)
    state = 0
    total = 0.0
    for t in range(frames):
        state, gain = _advance(stay, leave, enter, paths, likelihoods[t], origins[t], spare)
        total += gain
    for t in range(frames - 1, -1, -1):
        path[t] = state
        state = origins[t, state]
    return path, total


@numba.njit(cache=True, inline="always")
def _pick(scores: Floats, first: int, gaussians: Indices, posteriors: Floats) -> None:
    """Picks the best of one state's (M,) scores. `first` is that state's first flat index."""
    last = len(gaussians) - 1
    for k in range(last + 1):
        gaussians[k] = first
        posteriors[k] = -np.inf
    for m in range(len(scores)):
        if scores[m] > posteriors[last]:
            k = last
            while k > 0 and scores[m] > posteriors[k - 1]:
                gaussians[k] = gaussians[k - 1]
                posteriors[k] = posteriors[k - 1]
                k -= 1
            gaussians[k] = first + m
            posteriors[k] = scores[m]
    top = posteriors[0]
    total = np.float32(0)
    for k in range(last + 1):
        posteriors[k] = np.exp(posteriors[k] - top)
        total += posteriors[k]
    for k in range(last + 1):
        posteriors[k] /= total


@numba.njit(cache=True)
def _pick_along(scores: Floats, path: Indices, gaussians: Indices, posteriors: Floats) -> None:
    for t in range(len(path)):
        _pick(scores[path[t], :, t], path[t] * scores.shape[1], gaussians[t], posteriors[t])


def _no_alignment(frames: int, best: int) -> Alignment:
    return Alignment(np.zeros((frames, best), np.int32), np.zeros((frames, best), np.float32))


def align(
    asm: Asm, features: Floats, best: int = BEST_GAUSSIANS, bigram_weight: float = 1.0
) -> Alignment:
    """A whole clip, by the full Viterbi: the reference for `Aligner`."""
    path, _ = viterbi(*arcs_of(asm, bigram_weight), asm.gmm.likelihoods(features))
    out = _no_alignment(len(features), best)
    for at in range(0, len(features), CHUNK_ROWS):
        part = slice(at, at + CHUNK_ROWS)
        scores = asm.gmm.scores(expanded(features[part]))
        _pick_along(scores, path[part], out.gaussians[part], out.posteriors[part])
    return out


@numba.njit(cache=True)
def _follow(
    stay: Floats,
    leave: Floats,
    enter: Floats,
    scores: Floats,
    seen: int,
    paths: Floats,
    origins: Indices,
    previous: Floats,
    gaussians: Indices,
    posteriors: Floats,
) -> None:
    """Decodes blocks of a stream, and fills `gaussians` and `posteriors` for `lag` frames earlier.

    `scores` are (blocks, M, S, rows), and `previous` is the block before. `origins` is a ring of
    lag + 1 frames.
    """
    blocks, size, states, rows = scores.shape
    lag = len(origins) - 1
    spare = np.empty(states, np.float32)
    column = np.empty(states, np.float32)
    slot = seen % (lag + 1)
    for block in range(blocks):
        likelihoods = mixed(scores[block].reshape(1, size, states * rows))[0]
        before = scores[block - 1] if block else previous
        for row in range(rows):
            t = block * rows + row
            for s in range(states):
                column[s] = likelihoods[s * rows + row]
            state, _ = _advance(stay, leave, enter, paths, column, origins[slot], spare)
            for _ in range(lag):
                state = origins[slot, state]
                slot = slot - 1 if slot else lag
            # lag steps back in the ring is one step forward, so `slot` is now the next frame's.
            if seen + t >= lag:
                lagged = (
                    scores[block, :, state, row - lag]
                    if row >= lag
                    else before[:, state, row - lag]
                )
                _pick(lagged, state * size, gaussians[t], posteriors[t])


class Tables:
    """What all the aligners of one model share. `rows` is the number of feature rows in a block."""

    def __init__(self, asm: Asm, rows: int, bigram_weight: float = 1.0) -> None:
        states, size = asm.weights.shape
        self.block_shape = (size, states, rows)
        self.arcs = arcs_of(asm, bigram_weight)
        by_state = asm.gmm.coefficients.reshape(states, size, -1)
        by_place = by_state.swapaxes(0, 1).reshape(states * size, -1)
        step = max(UNPACKED_PRODUCTS // (rows * by_place.shape[1]) // 24, 1) * 24
        self._panels = [
            (slice(at, at + step), by_place[at : at + step]) for at in range(0, len(by_place), step)
        ]

    def scores(self, features: Floats) -> Floats:
        """(blocks, M, S, rows) log weighted densities, by block so chunking changes no bit."""
        size, states, rows = self.block_shape
        blocks = expanded(features).reshape(len(features) // rows, rows, -1).swapaxes(1, 2)
        # Aligning costs more than it saves on a small ASM.
        blocks = aligned(blocks) if len(self._panels) > 1 else blocks.copy()
        out = np.empty((len(blocks), size * states, rows), np.float32)
        for gaussians, panel in self._panels:
            np.matmul(panel, blocks, out=out[:, gaussians])
        return out.reshape(-1, *self.block_shape)


class Aligner:
    """Decodes a stream in constant memory. A frame's state is the best path's `lag` frames on."""

    def __init__(self, tables: Tables, lag: int = LAG_ROWS, best: int = BEST_GAUSSIANS) -> None:
        _, states, rows = tables.block_shape
        if not 0 <= lag <= rows:
            raise ValueError(f"lag must be between 0 and the {rows} rows of a block")
        self.lag = lag
        self.best = best
        self._tables = tables
        self._chunk_rows = max(CHUNK_ROWS // rows, 1) * rows
        self._seen = 0
        self._paths = np.zeros(states, np.float32)
        self._origins = np.zeros((lag + 1, states), np.int32)
        self._previous = np.zeros(tables.block_shape, np.float32)

    def push(self, features: Floats) -> Alignment:
        """Aligns whole blocks of (T, D). Row i is of input row i - lag; the first `lag` are 0."""
        gaussians, posteriors = out = _no_alignment(len(features), self.best)
        memory = self._paths, self._origins, self._previous
        for at in range(0, len(features), self._chunk_rows):
            part = slice(at, at + self._chunk_rows)
            scores = self._tables.scores(features[part])
            _follow(
                *self._tables.arcs,
                scores,
                self._seen + at,
                *memory,
                gaussians[part],
                posteriors[part],
            )
            self._previous[:] = scores[-1]
        self._seen += len(features)
        return out
