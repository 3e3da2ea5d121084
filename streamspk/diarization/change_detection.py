"""Online change detection: where turns begin and end.

This is a Viterbi search over voices with a bounded traceback. For each recent cell, the path that
stays with the open turn's voice meets the best path that leaves it there, for a voice heard
before or for a new one. A path that leads by enough is committed.

Embeddings here are rows of a voiceprint's `Part`, so that a span's is a difference of two sums.
"""

from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from streamspk.arrays import Floats, as_record
from streamspk.model.background import Model
from streamspk.model.extractor import CELL_S, Cells
from streamspk.nets.segmentation import CHANGE_LAG, SPEECH_LAG
from streamspk.scoring.calibration import ScoreCalibration, calibrated_llr, noise_factor
from streamspk.scoring.voiceprint import Part, dot, narrowband_s_of, seconds_of
from streamspk.tuning import (
    MAX_TURN_CELLS,
    MIN_TURN_CELLS,
    PAUSE_CELLS,
    TRACEBACK_CELLS,
    ChangeSettings,
)

LOOKAHEAD_CELLS = CHANGE_LAG - SPEECH_LAG
NONE = -1
_RING = 32  # cells; more than the traceback
_RESUMED_S = (LOOKAHEAD_CELLS + 0.5) * CELL_S
_IMPOSSIBLE = -1e30

# The turn that is open, or the speech that may yet open one. `onset` is the latter's summed odds.
_TURN = np.dtype([("start", "i8"), ("end", "i8"), ("is_open", "?"), ("onset", "f4")], align=True)


class Boundary(NamedTuple):
    """The open turn ended before the cell `end`, and one began at `start`. Either may be NONE."""

    end: int
    start: int
    embedding: Part  # of the turn that ended


@numba.njit(cache=True, fastmath=True)
def _same_voice_llr(a: Floats, b: Floats, calibration: ScoreCalibration) -> float:
    noise = noise_factor(seconds_of(a), calibration) * noise_factor(seconds_of(b), calibration)
    cosine = dot(a, b) * np.sqrt(noise / (dot(a, a) * dot(b, b) + np.float32(1e-12)))
    narrowband_a = narrowband_s_of(a) / seconds_of(a)
    narrowband_b = narrowband_s_of(b) / seconds_of(b)
    return calibrated_llr(cosine, noise, narrowband_a, narrowband_b, calibration)


@numba.njit(cache=True, fastmath=True)
def _likeliest_voice(embedding: Floats, voices: Floats, calibration: ScoreCalibration) -> int:
    """The row of the voice that fits best, or NONE if a new voice is likelier."""
    best = NONE
    best_llr = 0.0
    for voice in range(len(voices)):
        llr = _same_voice_llr(embedding, voices[voice], calibration)
        if llr > best_llr:
            best = voice
            best_llr = llr
    return best


@numba.njit(cache=True, fastmath=True)
def _best_change(
    sums: Floats,
    change_odds: Floats,
    start: int,
    now: int,
    voices: Floats,
    calibration: ScoreCalibration,
    settings: ChangeSettings,
) -> tuple[int, float]:
    """The cell before `now` at which leaving the turn's voice gains most, and that gain."""
    total = sums[now % _RING]
    own = _likeliest_voice(total, voices, calibration)
    own_earlier = np.zeros_like(total)
    if own != NONE:
        weight = min(settings.own_voice_s / seconds_of(voices[own]), np.float32(1))
        own_earlier += voices[own] * weight
    before = np.empty_like(total)
    after = np.empty_like(total)
    best_cell = NONE
    best_gain = odds_in_pause = _IMPOSSIBLE
    for cell in range(max(start + MIN_TURN_CELLS, now - TRACEBACK_CELLS), now - LOOKAHEAD_CELLS):
        earlier = sums[cell % _RING]
        prior = max(change_odds[cell % _RING], odds_in_pause)
        is_pause = seconds_of(sums[(cell + 1) % _RING]) == seconds_of(earlier)
        if is_pause or seconds_of(earlier) < CELL_S / 2:
            odds_in_pause = prior  # the net may mark a change anywhere in the pause before it
            continue
        odds_in_pause = _IMPOSSIBLE
        for d in range(len(total)):
            before[d] = earlier[d] + own_earlier[d]
            after[d] = total[d] - earlier[d]
        leave: Any = np.float32(0)
        for voice in range(len(voices)):
            if voice != own:
                llr = _same_voice_llr(after, voices[voice], calibration)
                leave = max(leave, llr + settings.known_voice_odds)
        stay = _same_voice_llr(after, before, calibration)
        gain = leave - stay + settings.odds_weight * prior - settings.haste / seconds_of(after)
        if gain > best_gain:
            best_cell = cell
            best_gain = gain
    return best_cell, best_gain


@numba.njit(cache=True)
def _cut(sums: Floats, start: int, ended: Floats) -> int:
    """Moves the open turn before `start` into `ended`. Returns where that speech ends."""
    ended[:] = sums[start % _RING]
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
    voices: Floats,
    now: int,
    turns: NDArray[Any],
    sums: Floats,
    change_odds: Floats,
    ended: Floats,
    calibration: ScoreCalibration,
    settings: ChangeSettings,
) -> tuple[int, int, int]:
    """Takes cells until one settles a boundary. Returns the new `now`, an end and a start."""
    turn = turns[0]
    for i in range(len(embeddings)):
        is_speech = speech_odds[i] > 0
        earlier = sums[now % _RING]
        total = sums[(now + 1) % _RING]
        change_odds[(now - LOOKAHEAD_CELLS) % _RING] = new_change_odds[i]
        if not turn.is_open and (turn.onset <= 0 or now - turn.start >= TRACEBACK_CELLS):
            earlier[:] = 0
            turn.start = now
            turn.onset = 0
        for d in range(len(total)):
            total[d] = earlier[d] + embeddings[i, d] * is_speech
        now += 1
        if is_speech:
            turn.end = now
        if not turn.is_open:
            turn.onset += speech_odds[i]
            if turn.onset > settings.min_onset:
                turn.is_open = True
                turn.onset = 0
                return now, NONE, turn.start
            continue
        if now - turn.end >= PAUSE_CELLS:
            ended[:] = total
            turn.is_open = False
            return now, turn.end, NONE
        # Speech that has just resumed is no candidate yet. It would pull the change too early.
        recent_s = seconds_of(total) - seconds_of(sums[(now - 1 - LOOKAHEAD_CELLS) % _RING])
        if is_speech and recent_s <= _RESUMED_S:
            continue
        start, gain = _best_change(
            sums, change_odds, turn.start, now, voices, calibration, settings
        )
        if start != NONE and (gain > settings.min_gain or now - turn.start >= MAX_TURN_CELLS):
            turn.start = start
            return now, _cut(sums, start, ended), start
    return now, NONE, NONE


class ChangeDetector:
    """The search on one stream. `now` counts the cells that it has taken."""

    def __init__(self, model: Model) -> None:
        self.now = 0
        self._turn = np.zeros(1, _TURN)
        # Row c % _RING is the open turn's embedding before the cell c.
        self._sums = Part.zeros(len(model.centre), _RING).values
        self._change_odds = np.zeros(_RING, np.float32)
        self._ended = np.zeros_like(self._sums[0])
        self._calibration = model.calibrations.change.record
        self._settings = as_record(ChangeSettings())

    def scan(self, cells: Cells, first: int, stop: int, voices: Part) -> Boundary | None:
        """Takes the cells from `first` to `stop`, but stops after one that settles a boundary."""
        self.now, end, start = _scan(
            cells.embeddings[first:stop],
            cells.speech_odds[first:stop],
            cells.change_odds[first:stop],
            voices.values,
            self.now,
            self._turn,
            self._sums,
            self._change_odds,
            self._ended,
            self._calibration,
            self._settings,
        )
        return None if end == start == NONE else Boundary(end, start, Part(self._ended.copy()))

    def revise(self, cell: int, change_odds: float) -> None:
        """Replaces the odds that another speaker began at a recent cell."""
        self._change_odds[cell % _RING] = change_odds

    def open_turn(self) -> tuple[int, Part]:
        """The end of the open turn's speech so far, and its embedding."""
        return int(self._turn["end"][0]), Part(self._sums[self.now % _RING].copy())

    def interrupt(self) -> None:
        """Forgets the open turn, and any speech that might have become one."""
        self._turn["is_open"] = False
        self._turn["onset"] = 0
