"""The enrolled speakers, and the probability that a voice is each of them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamspk.arrays import Floats
from streamspk.scoring.decision import CANDIDATES, Match, VoiceMatch
from streamspk.scoring.evidence import DecisionCalibration, EvidenceMeasurer, Input
from streamspk.scoring.voiceprint import Profile, Voiceprint
from streamspk.tuning import CONTEXT_REACH, MIN_ROSTER, STRANGER_ODDS

_BATCH = 128  # voices that are matched together


@dataclass(frozen=True)
class Enrolled:
    id: int
    name: str
    profile: Profile


class Matches(NamedTuple):
    """The best speakers for each of n voices."""

    speaker_ids: NDArray[np.int64]  # (n, CANDIDATES), best first; -1 where there are too few
    posteriors: Floats  # (n, CANDIDATES)
    stranger: Floats  # (n,) the probability of nobody enrolled
    windowed_llrs: Floats  # (n,) the ASM's, against the best


def prior_odds(enrolled: int) -> float:
    """The prior odds of one enrolled person against a stranger like those of the calibration.

    They fall only by the root of the roster's size: most of those strangers were hard to tell from
    the speaker, while most of a large roster is easy to tell from any one voice.
    """
    return 1 / (STRANGER_ODDS * math.sqrt(MIN_ROSTER * max(enrolled, MIN_ROSTER)))


def posteriors_of(llrs: Floats) -> tuple[Floats, Floats]:
    """From (n, speakers) log-likelihood ratios, each speaker's probability and a stranger's."""
    weights = np.exp(np.minimum(llrs, 60, dtype=np.float64)) * prior_odds(llrs.shape[1])
    stranger = 1 / (1 + weights.sum(1))
    return np.asarray(weights * stranger[:, None], np.float32), stranger.astype(np.float32)


def reweigh(
    posteriors: NDArray[np.float64],
    stranger: NDArray[np.float64],
    old_odds: NDArray[np.float64],
    odds: float,
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """What `posteriors_of` would give under new prior odds, from what it gave under the old."""
    weight = stranger * old_odds / odds
    total = weight + 1 - stranger
    return posteriors / total[:, None], weight / total


def _context(numbers: ArrayLike | None, count: int) -> NDArray[np.bool_]:
    if numbers is None:
        return np.zeros((count, count), np.bool_)
    distances = np.abs(np.subtract.outer(numbers, numbers))
    return np.asarray((distances > 0) & (distances <= CONTEXT_REACH))


class Roster:
    """Matches voices with the enrolled speakers, live or years later from stored voiceprints.

    A voice is judged beside the voices of its recording whose `numbers` lie within CONTEXT_REACH of
    its own. Without numbers, each voice is alone in a recording.
    """

    def __init__(
        self,
        speakers: Sequence[Enrolled],
        evidence: EvidenceMeasurer,
        decision: DecisionCalibration,
    ) -> None:
        self.speakers = tuple(speakers)
        self._evidence = evidence
        self._decision = decision
        self._ids = np.array([speaker.id for speaker in speakers], np.int64)
        self._names = {speaker.id: speaker.name for speaker in speakers}

    def scores(self, voiceprints: Voiceprint, numbers: ArrayLike | None = None) -> Floats:
        """(n, speakers) calibrated log-likelihood ratios."""
        return self._decision.llrs(self._evidence(voiceprints, _context(numbers, len(voiceprints))))

    def match(self, voiceprints: Voiceprint, numbers: ArrayLike | None = None) -> Matches:
        count = len(voiceprints)
        ids = np.full((count, CANDIDATES), -1)
        posteriors = np.zeros((count, CANDIDATES), np.float32)
        if not self.speakers or not count:
            return Matches(ids, posteriors, np.ones(count, np.float32), np.zeros(count, np.float32))
        inputs = self._evidence(voiceprints, _context(numbers, count))
        llrs = self._decision.llrs(inputs)
        chances, stranger = posteriors_of(llrs)
        rows = np.arange(count)
        ranked = np.argsort(-llrs, kind="stable")[:, :CANDIDATES]
        ids[:, : ranked.shape[1]] = self._ids[ranked]
        posteriors[:, : ranked.shape[1]] = chances[rows[:, None], ranked]
        best = inputs[rows, ranked[:, 0]]
        windowed_llrs = best[:, Input.WINDOWED_LLR] / best[:, Input.RELIABILITY]
        return Matches(ids, posteriors, stranger, windowed_llrs)

    def match_voices(self, voiceprints: Mapping[int, Voiceprint]) -> dict[int, VoiceMatch]:
        """The candidates for each voice of one recording, by its number."""
        numbers = sorted(voiceprints)
        found = {}
        for first in range(0, len(numbers), _BATCH):
            start = max(first - CONTEXT_REACH, 0)
            near = numbers[start : first + _BATCH + CONTEXT_REACH]
            stacked = Voiceprint.stack(
                voiceprints[near[0]].layout, map(voiceprints.__getitem__, near)
            )
            matches = self.match(stacked, near)
            for row, number in enumerate(numbers[first : first + _BATCH], first - start):
                found[number] = self._voice_match(matches, row)
        return found

    def match_voice(self, voiceprint: Voiceprint) -> VoiceMatch:
        """The candidates for a voice that is alone in its recording."""
        return self._voice_match(self.match(voiceprint[None]), 0)

    def _voice_match(self, matches: Matches, row: int) -> VoiceMatch:
        ranked = zip(
            matches.speaker_ids[row].tolist(), matches.posteriors[row].tolist(), strict=True
        )
        candidates = tuple(Match(who, self._names[who], p) for who, p in ranked if who >= 0)
        return VoiceMatch(
            candidates, float(matches.stranger[row]), float(matches.windowed_llrs[row])
        )
