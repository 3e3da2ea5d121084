"""Names voices: the one function from a voiceprint to a name, live or years later."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamspk.arrays import Floats
from streamspk.asm.statistics import distances_of, windowed_llr
from streamspk.diarization.change_detection import Finder
from streamspk.diarization.decisions import LEAST_CONFIDENCE, Match, Naming
from streamspk.model.recogniser import Recogniser
from streamspk.scoring.fusion import NARROW, SECONDS, VECTOR

CANDIDATES = 3
# a profile is these two voiceprints
WIDE = 0
TELEPHONE = 1
# clean voices stay below the first; a profile's noisy copy halves its distance
_FAR_VOICE = 0.24
_FAR_PROFILE = 0.12
LOOKALIKES = 28  # times the prior odds: how much a rival speaker's fit counts for the stranger


@dataclass(frozen=True)
class Enrolled:
    id: int
    name: str
    profile: Floats


class Matches(NamedTuple):
    speaker_ids: NDArray[
        np.int64
    ]  # (n, CANDIDATES), best first; -1 where there are too few speakers
    posteriors: Floats  # (n, CANDIDATES)
    stranger: Floats  # (n,) the probability of nobody enrolled


def prior_odds(enrolled: int) -> float:
    """Of one enrolled person against all strangers: four voices in ten are strangers, and more if few are enrolled."""
    return 1 / (0.7 * max(enrolled, 13))


def posteriors_of(ratios: Floats) -> tuple[Floats, Floats]:
    """From (n, speakers) log-likelihood ratios, each speaker's probability and that of a stranger.

    People in one studio, or of one accent, all sound more alike than the scales expect. The sign of
    that is a voice which also fits enrolled people whom it is not, so their fit counts for the stranger.
    """
    weights = np.exp(np.minimum(ratios, 60, dtype=np.float64))
    odds = prior_odds(ratios.shape[1])
    total = weights.sum(1)
    stranger = 1 / odds + (total - weights.max(1)) * (LOOKALIKES * odds)
    total += stranger
    return np.asarray(weights / total[:, None], np.float32), np.asarray(
        stranger / total, np.float32
    )


class Roster:
    def __init__(
        self,
        recogniser: Recogniser,
        speakers: Sequence[Enrolled],
        least_confidence: float = LEAST_CONFIDENCE,
    ) -> None:
        self.recogniser = recogniser
        self.speakers = tuple(speakers)
        self.least_confidence = least_confidence
        self.finder: Callable[[], Finder] | None = (
            None  # makes each stream's source of changes, if not the usual
        )
        self._ids = np.array([speaker.id for speaker in speakers], np.int64)
        self._rows = {speaker.id: row for row, speaker in enumerate(speakers)}
        self._first = recogniser.brief_width + VECTOR
        self._gaussians = recogniser.model.supervectors.gaussians
        self._profiles = np.array([s.profile for s in speakers], np.float32).reshape(
            -1, 2, recogniser.width
        )
        self._prepared = [
            recogniser.across.prepare(self._profiles[:, line]) for line in (WIDE, TELEPHONE)
        ]
        self._far = self._distances(self._profiles[:, WIDE]) > _FAR_PROFILE

    def scores(self, voiceprints: Floats) -> Floats:
        """(n, speakers) log-likelihood ratios, each against the profile of the voice's own kind of channel."""
        across = self.recogniser.across
        lines = _lines(voiceprints)
        scores = np.empty((len(voiceprints), len(self._ids)), np.float32)
        for line in set(lines.tolist()):
            scores[lines == line] = across.ratios(
                across.prepare(voiceprints[lines == line]), self._prepared[line]
            )
        # A starved codec moves every voice far from the background, the same way. Its damage is to the high bands.
        damaged = (lines == WIDE) & (self._distances(voiceprints) > _FAR_VOICE) & self._far.any()
        if damaged.any():
            below = across.ratios(across.prepare(voiceprints[damaged]), self._prepared[TELEPHONE])
            scores[damaged] = np.where(
                self._far, np.minimum(below, scores[damaged]), scores[damaged]
            )
        return scores

    def _distances(self, voiceprints: Floats) -> Floats:
        return distances_of(
            np.require(voiceprints, np.float32, ("C", "W")), self._first, self._gaussians
        )

    def match(self, voiceprints: Floats) -> Matches:
        count = len(voiceprints)
        known = min(len(self._ids), CANDIDATES)
        ids = np.full((count, CANDIDATES), -1)
        posteriors = np.zeros((count, CANDIDATES), np.float32)
        if not known or not count:
            return Matches(ids, posteriors, np.ones(count, np.float32))
        chances, stranger = posteriors_of(self.scores(voiceprints))
        rows = np.arange(count)
        for rank in range(known):
            chosen = chances.argmax(1)
            ids[:, rank] = self._ids[chosen]
            posteriors[:, rank] = chances[rows, chosen]
            chances[rows, chosen] = -1
        return Matches(ids, posteriors, stranger)

    def name(self, voiceprint: Floats, membership: float = 1.0) -> Naming:
        return self.namer(voiceprint)(membership)

    def namer(self, voiceprint: Floats) -> Callable[[float], Naming]:
        """Names any turn of this voice, from the probability that the turn belongs to it."""
        matches = self.match(voiceprint[None])
        llr = 0.0
        if self.speakers:
            profile = self._profiles[
                self._rows[int(matches.speaker_ids[0, 0])], _lines(voiceprint[None])
            ]
            llr = float(
                windowed_llr(
                    voiceprint[None, self._first :], profile[:, self._first :], self._gaussians
                )[0]
            )
        return partial(self._naming, matches, llr)

    def _naming(self, matches: Matches, llr: float, membership: float) -> Naming:
        ranked = zip(matches.speaker_ids[0].tolist(), matches.posteriors[0].tolist(), strict=True)
        candidates = tuple(
            Match(who, self.speakers[self._rows[who]].name, membership * p)
            for who, p in ranked
            if who >= 0
        )
        if candidates and (best := candidates[0]).confidence >= self.least_confidence:
            return Naming(best.speaker_id, best.speaker, best.confidence, llr, candidates)
        return Naming(
            None, None, 1 - membership * (1 - float(matches.stranger[0])), llr, candidates
        )


def _lines(voiceprints: Floats) -> NDArray[np.intp]:
    return np.asarray(2 * voiceprints[:, NARROW] > voiceprints[:, SECONDS], np.intp)
