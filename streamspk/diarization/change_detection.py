"""Online change detection: where speech begins and ends, and where the voice may change.

It cuts speech into pieces of at most 3.5 s, generously, so that nearly every piece is one person's.
For each recent cell, the embeddings before and after it are scored against each other, with the
segmentation net's odds of a change as the prior. A cut is made where that gain passes a threshold
or, in a piece that has grown too long, where it is highest. Clustering decides which cuts are real.

Embeddings here are rows of a voiceprint's `Part`, so that a span's is a difference of two sums.
"""

from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from streamspk import tuning
from streamspk.arrays import Floats, as_record
from streamspk.model.background import Model
from streamspk.model.extractor import CELL_S, Cells
from streamspk.nets.segmentation import CHANGE_LAG, SPEECH_LAG
from streamspk.scoring.calibration import ScoreCalibration, calibrated_llr, noise_factor
from streamspk.scoring.voiceprint import Part, dot, narrowband_s_of, seconds_of
from streamspk.tuning import MAX_PIECE_CELLS, PAUSE_CELLS, ChangeSettings

LOOKAHEAD_CELLS = CHANGE_LAG - SPEECH_LAG
NONE = -1
_RING = 32  # cells; more than a piece has
_RESUMED_S = (LOOKAHEAD_CELLS + 0.5) * CELL_S
_LEAST_CELLS = 2
_IMPOSSIBLE = -1e30

# The piece that is open, or the speech that may yet open one. `onset` is the latter's summed odds.
_PIECE = np.dtype([("start", "i8"), ("end", "i8"), ("is_open", "?"), ("onset", "f4")], align=True)


class Boundary(NamedTuple):
    """The open piece ended before the cell `end`, and one began at `start`. Either may be NONE."""

    end: int
    start: int
    gain: float  # if there are both: how strongly the cells speak for a change of voice there


@numba.njit(cache=True, fastmath=True)
def _same_voice_llr(a: Floats, b: Floats, calibration: ScoreCalibration) -> float:
    noise = noise_factor(seconds_of(a), calibration) * noise_factor(seconds_of(b), calibration)
    cosine = dot(a, b) * np.sqrt(noise / (dot(a, a) * dot(b, b) + np.float32(1e-12)))
    narrowband_a = narrowband_s_of(a) / seconds_of(a)
    narrowband_b = narrowband_s_of(b) / seconds_of(b)
    return calibrated_llr(cosine, noise, narrowband_a, narrowband_b, calibration)


@numba.njit(cache=True, fastmath=True)
def _best_change(
    sums: Floats,
    change_odds: Floats,
    start: int,
    now: int,
    calibration: ScoreCalibration,
    settings: ChangeSettings,
) -> tuple[int, float]:
    """The cell before `now` at which a change of voice gains most, and that gain."""
    total = sums[now % _RING]
    after = np.empty_like(total)
    best_cell = NONE
    best_gain = odds_in_pause = _IMPOSSIBLE
    first = max(start + _LEAST_CELLS, now - MAX_PIECE_CELLS)
    for cell in range(first, now - LOOKAHEAD_CELLS):
        before = sums[cell % _RING]
        prior = max(change_odds[cell % _RING], odds_in_pause)
        is_pause = seconds_of(sums[(cell + 1) % _RING]) == seconds_of(before)
        if is_pause or seconds_of(before) < CELL_S / 2:
            odds_in_pause = prior  # the net may mark a change anywhere in the pause before it
            continue
        odds_in_pause = _IMPOSSIBLE
        if cell - start < settings.min_cells and prior < 0:
            continue  # a piece is only this short if the net is sure: the last cut came too early
        for d in range(len(total)):
            after[d] = total[d] - before[d]
        stay = settings.embedding_weight * _same_voice_llr(after, before, calibration)
        gain = settings.odds_weight * prior - stay - settings.haste / seconds_of(after)
        if gain > best_gain:
            best_cell = cell
            best_gain = gain
    return best_cell, best_gain


@numba.njit(cache=True)
def _cut(sums: Floats, start: int) -> int:
    """Drops the open piece's speech before `start`, and returns where that speech ends."""
    ended = sums[start % _RING].copy()
    end = start
    while start - end < PAUSE_CELLS and seconds_of(sums[(end - 1) % _RING]) == seconds_of(ended):
        end -= 1
    for row in sums:
        row -= ended
    return end


@numba.njit(cache=True)
def _scan(
    embeddings: Floats,
    speech_odds: Floats,
    new_change_odds: Floats,
    now: int,
    pieces: NDArray[Any],
    sums: Floats,
    change_odds: Floats,
    calibration: ScoreCalibration,
    settings: ChangeSettings,
) -> tuple[int, int, int, float]:
    """Takes cells until one settles a boundary. Returns the new `now`, and a boundary's fields."""
    piece = pieces[0]
    for i in range(len(embeddings)):
        is_speech = speech_odds[i] > 0
        earlier = sums[now % _RING]
        total = sums[(now + 1) % _RING]
        change_odds[(now - LOOKAHEAD_CELLS) % _RING] = new_change_odds[i]
        if not piece.is_open and (piece.onset <= 0 or now - piece.start >= MAX_PIECE_CELLS):
            earlier[:] = 0
            piece.start = now
            piece.onset = 0
        for d in range(len(total)):
            total[d] = earlier[d] + embeddings[i, d] * is_speech
        now += 1
        if is_speech:
            piece.end = now
        if not piece.is_open:
            piece.onset += speech_odds[i]
            if piece.onset > settings.min_onset:
                piece.is_open = True
                piece.onset = 0
                return now, NONE, piece.start, 0.0
            continue
        if now - piece.end >= PAUSE_CELLS:
            piece.is_open = False
            return now, piece.end, NONE, 0.0
        # Speech that has just resumed is no candidate yet. It would pull the change too early.
        recent_s = seconds_of(total) - seconds_of(sums[(now - 1 - LOOKAHEAD_CELLS) % _RING])
        if is_speech and recent_s <= _RESUMED_S:
            continue
        start, gain = _best_change(sums, change_odds, piece.start, now, calibration, settings)
        if start != NONE and (gain > settings.min_gain or now - piece.start >= MAX_PIECE_CELLS):
            piece.start = start
            return now, _cut(sums, start), start, gain
    return now, NONE, NONE, 0.0


class ChangeDetector:
    """The search on one stream. `now` counts the cells that it has taken."""

    def __init__(self, model: Model) -> None:
        self.now = 0
        self._piece = np.zeros(1, _PIECE)
        # Row c % _RING is the open piece's embedding before the cell c.
        self._sums = Part.zeros(len(model.centre), _RING).values
        self._change_odds = np.zeros(_RING, np.float32)
        self._calibration = model.calibrations.change.record
        self._settings = as_record(tuning.CHANGES)

    def scan(self, cells: Cells, first: int, stop: int) -> Boundary | None:
        """Takes the cells from `first` to `stop`, but stops after one that settles a boundary."""
        self.now, end, start, gain = _scan(
            cells.embeddings[first:stop],
            cells.speech_odds[first:stop],
            cells.change_odds[first:stop],
            self.now,
            self._piece,
            self._sums,
            self._change_odds,
            self._calibration,
            self._settings,
        )
        return None if end == start == NONE else Boundary(end, start, gain)

    def revise(self, cell: int, change_odds: float) -> None:
        """Replaces the odds that another speaker began at a recent cell."""
        self._change_odds[cell % _RING] = change_odds

    @property
    def speech_end(self) -> int:
        """The end of the open piece's speech so far."""
        return int(self._piece["end"][0])

    def interrupt(self) -> None:
        """Forgets the open piece, and any speech that might have become one."""
        self._piece["is_open"] = False
        self._piece["onset"] = 0
