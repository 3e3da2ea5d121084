"""The enrolled speakers, and the probability that a voice is each of them."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamspk.arrays import Floats
from streamspk.scoring.decision import CANDIDATES, Match, VoiceMatch
from streamspk.scoring.evidence import DecisionCalibration, EvidenceMeasurer, Hypothesis, Input
from streamspk.scoring.voiceprint import Profile, Voiceprint
from streamspk.tuning import CONTEXT_REACH, MIN_ROSTER, STRANGER_ODDS

_BATCH = 128  # voices that are matched together
_LISTED_ODDS = 4.0  # tuned: of all the listed people together
_MAX_LISTED_ODDS = 2 / 3  # tuned: a name still takes a likelihood ratio of 6


@dataclass(frozen=True)
class Enrolled:
    id: int
    name: str
    profile: Profile


class Listing(NamedTuple):
    """The people whom a catalogue lists for a recording. Not all of them need be enrolled."""

    people: int
    speaker_ids: Collection[int]


class Matches(NamedTuple):
    """The best speakers for each of n voices.

    Only the first can give a voice its name. Under a listing that is the best who is listed, or
    nobody. The others still tell whom the voice resembles, which erasing a person relies on.
    """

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


def listed_odds(people: int) -> float:
    """The same for one of a recording's listed people, heard on other equipment than their own.

    A catalogue can be wrong, so the odds stop where the voice still has to earn the name.
    """
    return max(min(_LISTED_ODDS / people, _MAX_LISTED_ODDS), prior_odds(people))


def posteriors_of(llrs: Floats, odds: NDArray[np.float64] | None = None) -> tuple[Floats, Floats]:
    """From (n, speakers) log-likelihood ratios, each speaker's probability and a stranger's."""
    weights = np.exp(np.minimum(llrs, 60, dtype=np.float64))
    weights *= prior_odds(llrs.shape[1]) if odds is None else odds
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

    def match(
        self,
        voiceprints: Voiceprint,
        numbers: ArrayLike | None = None,
        listings: Sequence[Listing | None] = (),
    ) -> Matches:
        """`listings` are those of the voices' recordings."""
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
        for row, listing in enumerate(listings):
            if listing:
                ids[row], posteriors[row], stranger[row] = self._match_listed(inputs[row], listing)
        best = inputs[rows, ranked[:, 0]]
        windowed_llrs = best[:, Input.WINDOWED_LLR] / best[:, Input.RELIABILITY]
        return Matches(ids, posteriors, stranger, windowed_llrs)

    def _match_listed(
        self, inputs: Floats, listing: Listing
    ) -> tuple[list[int], list[float], float]:
        """One voice's candidates, their posteriors and a stranger's.

        The list makes up only for unfamiliar equipment. On a person's own microphone, a middling
        score is that of someone alike, or of two people in one voice.

        The unlisted remain rivals, so that none of them is given a listed person's name.
        """
        is_listed = np.array([speaker.id in listing.speaker_ids for speaker in self.speakers])
        logits = (inputs @ self._decision.matrix).T
        lead = logits[Hypothesis.SPEAKER_SAME_MICROPHONE] - logits[Hypothesis.SPEAKER_ELSEWHERE]
        is_elsewhere = np.exp(-np.logaddexp(0, lead, dtype=np.float64))
        usual = prior_odds(listing.people)
        odds = usual + (listed_odds(listing.people) - usual) * is_elsewhere * is_listed
        (chances,), (stranger,) = posteriors_of(self._decision.llrs(inputs[None]), odds)
        ranked = np.argsort(-chances, kind="stable")
        first = ranked[is_listed[ranked]][:1].tolist() or [-1]
        others = [place for place in ranked[:CANDIDATES].tolist() if place not in first]
        places = (first + others + [-1] * CANDIDATES)[:CANDIDATES]
        ids = [int(self._ids[place]) if place >= 0 else -1 for place in places]
        return ids, [float(chances[place]) if place >= 0 else 0 for place in places], stranger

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
