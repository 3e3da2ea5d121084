"""Where turns begin and end, online.

This is a Viterbi search over voices with a bounded traceback. For each recent cell, the path that
stays with the open turn's voice meets the best path that leaves it there, for a voice heard
before or for a new one. A path that leads by enough is committed.
"""

from typing import NamedTuple, Protocol

import numba
import numpy as np
from numpy.typing import NDArray

from streamspk.arrays import Floats
from streamspk.model.extractor import CELL_S, CHANGE, SPEECH, Cells
from streamspk.nets.segmentation import CHANGE_LAG, SPEECH_LAG
from streamspk.scoring.calibration import ScoreCalibration, noise_factor, ratio
from streamspk.scoring.fusion import NARROW, SECONDS, VECTOR
from streamspk.tuning import (
    LONGEST_TURN_CELLS,
    PAUSE_CELLS,
    SHORTEST_TURN_CELLS,
    TRACEBACK_CELLS,
    ChangeSettings,
)

LOOKAHEAD_CELLS = CHANGE_LAG - SPEECH_LAG
NONE = -1
_RING = 32
_RESUMED_S = (LOOKAHEAD_CELLS + 0.5) * CELL_S
_START, _END, _OPEN = range(3)


class Boundary(NamedTuple):
    """Cell numbers: the open turn ended before `end`, and a turn began at `start`. Either may be NONE."""

    end: int
    start: int
    voiceprint: Floats  # of the turn that ended


class Finder(Protocol):
    """What the tracker asks of a source of boundaries."""

    now: int

    def scan(self, cells: Cells, first: int, stop: int, voices: Floats) -> Boundary | None:
        """Takes `cells[first:stop]`, advancing `now`, but stops after a cell that settles a boundary."""

    def open_turn(self) -> tuple[int, Floats]:
        """The end of the open turn's speech so far, and its voiceprint."""

    def interrupt(self) -> None:
        """Forgets the open turn, and any speech that might have become one."""


@numba.njit(cache=True, fastmath=True)
def _dot(a: Floats, b: Floats) -> float:
    total = np.float32(0)
    for d in range(VECTOR, len(a)):
        total += a[np.uint64(d)] * b[np.uint64(d)]
    return total  # type: ignore[return-value]


@numba.njit(cache=True, fastmath=True)
def _same(a: Floats, b: Floats, scale: Floats) -> float:
    noise = noise_factor(a[SECONDS], scale) * noise_factor(b[SECONDS], scale)
    cosine = _dot(a, b) * np.sqrt(noise / (_dot(a, a) * _dot(b, b) + np.float32(1e-12)))
    return ratio(cosine, noise, a[NARROW] / a[SECONDS], b[NARROW] / b[SECONDS], scale)


@numba.njit(cache=True, fastmath=True)
def _best_change(
    sums: Floats,
    odds: Floats,
    start: int,
    now: int,
    voices: Floats,
    scale: Floats,
    settings: Floats,
) -> tuple[int, float]:
    """The cell before `now` at which leaving the turn's voice gains most, and that gain."""
    odds_weight, known_voice, own_voice_s, haste = settings[2:6]
    total = sums[now % _RING]
    own = NONE
    best = 0.0
    for v in range(len(voices)):
        likeness = _same(total, voices[v], scale)
        if likeness > best:
            own = v
            best = likeness
    before = np.empty_like(total)
    after = np.empty_like(total)
    memory = np.zeros_like(total)
    if own != NONE:
        memory += voices[own] * min(own_voice_s / voices[own, SECONDS], np.float32(1))
    where = NONE
    gain = -1e30
    in_pause = -1e30
    for cell in range(
        max(start + SHORTEST_TURN_CELLS, now - TRACEBACK_CELLS), now - LOOKAHEAD_CELLS
    ):
        earlier = sums[cell % _RING]
        prior = max(odds[cell % _RING], in_pause)
        if sums[(cell + 1) % _RING, SECONDS] == earlier[SECONDS] or earlier[SECONDS] < CELL_S / 2:
            in_pause = prior  # the detector may mark a change anywhere in the pause before it
            continue
        in_pause = -1e30
        for d in range(len(total)):
            before[d] = earlier[d] + memory[d]
            after[d] = total[d] - earlier[d]
        leave = np.float32(0)
        for v in range(len(voices)):
            if v != own:
                leave = max(leave, _same(after, voices[v], scale) + known_voice)
        score = leave - _same(after, before, scale) + odds_weight * prior - haste / after[SECONDS]
        if score > gain:
            where = cell
            gain = score
    return where, gain


@numba.njit(cache=True)
def _scan(
    prints: Floats,
    odds: Floats,
    now: int,
    marks: NDArray[np.int64],
    onset: Floats,
    sums: Floats,
    change_odds: Floats,
    voices: Floats,
    scale: Floats,
    settings: Floats,
    ended: Floats,
) -> tuple[int, int, int]:
    """`sums[c % _RING]` is the open turn's voiceprint before cell c. Returns the new `now`, an end and a start."""
    min_onset, min_gain = settings[:2]
    for i in range(len(prints)):
        speech = odds[i, SPEECH] > 0
        earlier = sums[now % _RING]
        total = sums[(now + 1) % _RING]
        change_odds[(now - LOOKAHEAD_CELLS) % _RING] = odds[i, CHANGE]
        fresh = not marks[_OPEN] and (onset[0] <= 0 or now - marks[_START] >= TRACEBACK_CELLS)
        if fresh:
            earlier[:] = 0
            marks[_START] = now
            onset[0] = 0
        for d in range(len(total)):
            total[d] = earlier[d] + prints[i, d] * speech
        now += 1
        marks[_END] = now if speech else marks[_END]
        if not marks[_OPEN]:
            onset[0] += odds[i, SPEECH]
            if onset[0] > min_onset:
                marks[_OPEN] = True
                onset[0] = 0
                return now, NONE, marks[_START]
        elif now - marks[_END] >= PAUSE_CELLS:
            ended[:] = total
            marks[_OPEN] = False
            return now, marks[_END], NONE
        # Speech that has just resumed is not yet a candidate, and its evidence would pull the change before the pause.
        elif (
            not speech
            or total[SECONDS] - sums[(now - 1 - LOOKAHEAD_CELLS) % _RING, SECONDS] > _RESUMED_S
        ):
            start, gain = _best_change(
                sums, change_odds, marks[_START], now, voices, scale, settings
            )
            if start != NONE and (gain > min_gain or now - marks[_START] >= LONGEST_TURN_CELLS):
                ended[:] = sums[start % _RING]
                marks[_START] = start
                end = start
                while (
                    start - end < PAUSE_CELLS and sums[(end - 1) % _RING, SECONDS] == ended[SECONDS]
                ):
                    end -= 1
                for row in sums:
                    row -= ended
                return now, end, start
    return now, NONE, NONE


class ChangeFinder:
    def __init__(self, width: int, scale: ScoreCalibration, settings: ChangeSettings) -> None:
        self.now = 0
        self._marks = np.zeros(3, np.int64)
        self._sums = np.zeros((_RING, width), np.float32)
        self._memory = self._marks, np.zeros(1, np.float32), self._sums, np.zeros(_RING, np.float32)
        self._constants = scale.array, np.array(settings, np.float32), np.zeros(width, np.float32)

    def scan(self, cells: Cells, first: int, stop: int, voices: Floats) -> Boundary | None:
        prints = cells.prints[first:stop]
        odds = cells.odds[first:stop]
        self.now, end, start = _scan(
            prints, odds, self.now, *self._memory, voices, *self._constants
        )
        return None if end == start == NONE else Boundary(end, start, self._constants[-1].copy())

    def open_turn(self) -> tuple[int, Floats]:
        return int(self._marks[_END]), self._sums[self.now % _RING].copy()

    def interrupt(self) -> None:
        self._marks[_OPEN] = self._memory[1][0] = 0
