"""Clustering of turns into voices: online for a stream, and agglomerative with hindsight."""

import numpy as np

from streamspk import tuning
from streamspk.arrays import Floats, Ints
from streamspk.scoring.fusion import FusedScorer, put_row
from streamspk.scoring.voiceprint import Layout, Part, Voiceprint


def voice_posteriors(llrs: Floats, seconds: Floats) -> Floats:
    """From (turns, voices) ratios, the posterior of each voice and, last, of a new one.

    `seconds` is each voice's speech so far: one that has spoken more is likelier to speak again.
    """
    odds = np.empty((len(llrs), llrs.shape[1] + 1), np.float32)
    familiarity = np.log(np.maximum(seconds, 1e-6) / tuning.USUAL_VOICE_S)
    odds[:, :-1] = llrs + tuning.FAMILIARITY * familiarity
    odds[:, -1] = tuning.NEW_VOICE_ODDS
    weights = np.exp(odds - odds.max(1, keepdims=True))
    return np.asarray(weights / weights.sum(1, keepdims=True))


def agglomerate(scorer: FusedScorer, voiceprints: Voiceprint) -> Ints:
    """Each voiceprint's cluster. The likeliest two are pooled while their ratio is above 1."""
    pooled = voiceprints.copy()
    clusters = np.arange(len(pooled))
    prepared = scorer.prepare(pooled)
    llrs = scorer.llrs(prepared, prepared)
    is_merged = np.zeros(len(pooled), np.bool_)
    np.fill_diagonal(llrs, -np.inf)
    while True:
        kept, joined = divmod(int(llrs.argmax()), len(pooled))
        if not llrs[kept, joined] > 0:
            return np.unique(clusters, return_inverse=True)[1]
        pooled[kept] += pooled[joined]
        clusters[clusters == joined] = kept
        is_merged[joined] = True
        merged = scorer.prepare(pooled[kept : kept + 1])
        put_row(prepared, kept, merged)
        row = scorer.llrs(merged, prepared)[0]
        row[is_merged] = row[kept] = llrs[joined] = llrs[:, joined] = -np.inf
        llrs[kept] = llrs[:, kept] = row


class OnlineClustering:
    """The voices of one stream, in bounded memory.

    A number is never used twice. A full table forgets the voice that was heard least of late.
    """

    def __init__(self, scorer: FusedScorer, layout: Layout, first_voice: int = 1) -> None:
        self._scorer = scorer
        self._next_voice = first_voice
        self._numbers: list[int] = []
        self._last_heard: list[int] = []  # counted in turns
        self._turns = 0
        self._voiceprints = Voiceprint.stack(layout, [])
        self._prepared = scorer.prepare(self._voiceprints)

    def reserve(self) -> int:
        """A number for a new voice."""
        self._next_voice += 1
        return self._next_voice - 1

    def match(self, voiceprint: Voiceprint) -> tuple[int | None, float]:
        """The likeliest voice and its probability; or None and 1, for a new voice."""
        llrs = self._scorer.llrs(self._scorer.prepare(voiceprint[None]), self._prepared)
        posteriors = voice_posteriors(llrs, self._voiceprints.seconds)[0]
        best = int(posteriors.argmax())
        if best == len(self._numbers):
            return None, 1.0
        return self._numbers[best], float(posteriors[best])

    def pooled(self, voice: int, voiceprint: Voiceprint, membership: float) -> Voiceprint:
        """The voice's voiceprint with this speech. Doubtful speech counts less, against drift."""
        if voice not in self._numbers:
            return voiceprint
        pooled = self._voiceprints[self._numbers.index(voice)] + voiceprint * membership**2
        if pooled.seconds > tuning.MAX_VOICE_S:
            return pooled * (tuning.MAX_VOICE_S / pooled.seconds)
        return pooled

    def add(self, voice: int, voiceprint: Voiceprint, membership: float) -> Voiceprint:
        """Adds a turn to a voice, and returns that voice's new voiceprint."""
        pooled = self.pooled(voice, voiceprint, membership)
        if voice not in self._numbers:
            self._append(voice, pooled)
        row = self._numbers.index(voice)
        self._turns += 1
        self._voiceprints[row] = pooled
        self._last_heard[row] = self._turns
        put_row(self._prepared, row, self._scorer.prepare(pooled[None]))
        return pooled

    def recent(self) -> Part:
        """The embeddings of the voices that spoke last."""
        rows = sorted(range(len(self._numbers)), key=self._last_heard.__getitem__)
        return Part(self._voiceprints.embedding.values[rows[-tuning.RECENT_VOICES :]])

    def _append(self, voice: int, voiceprint: Voiceprint) -> None:
        voiceprints = list(self._voiceprints)
        if len(self._numbers) == tuning.MAX_VOICES:
            recency = np.array(self._last_heard) / tuning.VOICE_HALF_LIFE_TURNS
            row = int((np.log2(self._voiceprints.seconds) + recency).argmin())
            del self._numbers[row], self._last_heard[row], voiceprints[row]
        self._numbers.append(voice)
        self._last_heard.append(0)
        self._voiceprints = Voiceprint.stack(voiceprint.layout, [*voiceprints, voiceprint])
        self._prepared = self._scorer.prepare(self._voiceprints)
