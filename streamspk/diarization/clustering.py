"""The voices of one stream, in bounded memory."""

import numpy as np

from streamspk.arrays import Floats
from streamspk.scoring.fusion import SECONDS, FusedScorer, put_row
from streamspk.tuning import MAX_VOICES

RECENT_VOICES = 6
_NEW_VOICE_ODDS = 1.0  # prior log odds that a new voice speaks next, against one that was heard for _USUAL_VOICE_S
_USUAL_VOICE_S = 10.0
_FAMILIARITY = 0.3  # the power of a voice's seconds in that prior
_HALF_LIFE_TURNS = 2000
_MAX_S = 1800.0  # beyond this, a voice's earlier speech fades, and its sums stay small


def shares(ratios: Floats, seconds: Floats) -> Floats:
    """For (turns, voices) ratios, the posteriors of each voice and, last, of a new one."""
    odds = np.empty((len(ratios), ratios.shape[1] + 1), np.float32)
    odds[:, :-1] = ratios + _FAMILIARITY * np.log(np.maximum(seconds, 1e-6) / _USUAL_VOICE_S)
    odds[:, -1] = _NEW_VOICE_ODDS
    weights = np.exp(odds - odds.max(1, keepdims=True))
    return np.asarray(weights / weights.sum(1, keepdims=True))


class OnlineClustering:
    """Numbers are never used twice. When the table is full, the voice heard least, of late, is forgotten."""

    def __init__(self, comparer: FusedScorer, width: int, first: int = 1) -> None:
        self._comparer = comparer
        self._next = first
        self._numbers: list[int] = []
        self._last_heard: list[int] = []
        self._prints = np.zeros((0, width), np.float32)
        self._prepared = comparer.prepare(self._prints)
        self._turns = 0

    def reserve(self) -> int:
        self._next += 1
        return self._next - 1

    def match(self, voiceprint: Floats) -> tuple[int | None, float]:
        """The likeliest voice and its probability, or None and 1: a new voice is this speech alone."""
        ratios = self._comparer.ratios(self._comparer.prepare(voiceprint[None]), self._prepared)
        posteriors = shares(ratios, self._prints[:, SECONDS])[0]
        best = int(posteriors.argmax())
        return (
            (self._numbers[best], float(posteriors[best]))
            if best < len(self._numbers)
            else (None, 1.0)
        )

    def pooled(self, voice: int | None, voiceprint: Floats, membership: float) -> Floats:
        """The voice's voiceprint with this speech in it. Doubtful speech counts less, so voices do not drift."""
        if voice not in self._numbers:
            return voiceprint
        pooled: Floats = self._prints[self._numbers.index(voice)] + voiceprint * np.float32(
            membership**2
        )
        return pooled * (_MAX_S / pooled[SECONDS]) if pooled[SECONDS] > _MAX_S else pooled

    def add(self, voice: int, voiceprint: Floats, membership: float) -> Floats:
        pooled = self.pooled(voice, voiceprint, membership)
        if voice not in self._numbers:
            self._make_room()
            self._numbers.append(voice)
            self._last_heard.append(0)
            self._prints = np.vstack((self._prints, pooled))
            self._prepared = self._comparer.prepare(self._prints)
        row = self._numbers.index(voice)
        self._turns = self._turns + 1
        self._prints[row] = pooled
        self._last_heard[row] = self._turns
        put_row(self._prepared, row, self._comparer.prepare(pooled[None]))
        return pooled

    def recent(self, width: int) -> Floats:
        rows = sorted(range(len(self._numbers)), key=self._last_heard.__getitem__)[-RECENT_VOICES:]
        return np.ascontiguousarray(self._prints[rows, :width])

    def _make_room(self) -> None:
        if len(self._numbers) == MAX_VOICES:
            row = int(
                (
                    np.log2(self._prints[:, SECONDS])
                    + np.array(self._last_heard) / _HALF_LIFE_TURNS
                ).argmin()
            )
            del self._numbers[row], self._last_heard[row]
            self._prints = np.delete(self._prints, row, axis=0)
