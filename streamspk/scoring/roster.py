"""The enrolled speakers, and the probability that a voice is each of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamspk.arrays import Floats
from streamspk.asm.statistics import distances_of, windowed_llr
from streamspk.scoring.decision import CANDIDATES, Match, VoiceMatch
from streamspk.scoring.fusion import FusedScorer
from streamspk.scoring.voiceprint import Layout, Profile, Voiceprint
from streamspk.tuning import FAR_PROFILE, FAR_VOICE, LOOKALIKES, MIN_ROSTER, STRANGER_ODDS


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


def prior_odds(enrolled: int) -> float:
    """The prior odds of one enrolled person against all strangers."""
    return 1 / (STRANGER_ODDS * max(enrolled, MIN_ROSTER))


def posteriors_of(llrs: Floats) -> tuple[Floats, Floats]:
    """From (n, speakers) log-likelihood ratios, each speaker's probability and a stranger's.

    People in one studio sound more alike than the calibration expects. The sign of that is a voice
    which also fits enrolled people whom it is not, so their fit counts for the stranger.
    """
    weights = np.exp(np.minimum(llrs, 60, dtype=np.float64))
    odds = prior_odds(llrs.shape[1])
    total = weights.sum(1)
    stranger = 1 / odds + (total - weights.max(1)) * (LOOKALIKES * odds)
    total += stranger
    posteriors = np.asarray(weights / total[:, None], np.float32)
    return posteriors, np.asarray(stranger / total, np.float32)


def reweigh(
    posteriors: NDArray[np.float64],
    stranger: NDArray[np.float64],
    old_odds: NDArray[np.float64],
    odds: float,
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """What `posteriors_of` would give under new prior odds, from what it gave under the old.

    `posteriors` is (n, candidates), best first. The scores are not needed: of the stranger's two
    terms, one goes with 1 / odds and the other with odds.
    """
    lookalikes = np.maximum(1 - stranger - posteriors[:, 0], 0) * LOOKALIKES
    prior = np.maximum(stranger - lookalikes * old_odds, 0)
    weight = prior * old_odds / odds + lookalikes * odds
    total = weight + 1 - stranger
    return posteriors / total[:, None], weight / total


class Roster:
    """Matches voices with the enrolled speakers, live or years later from stored voiceprints."""

    def __init__(
        self, scorer: FusedScorer, layout: Layout, gaussians: int, speakers: Sequence[Enrolled]
    ) -> None:
        self.speakers = tuple(speakers)
        self._scorer = scorer
        self._layout = layout
        self._gaussians = gaussians
        self._ids = np.array([speaker.id for speaker in speakers], np.int64)
        self._by_id = {speaker.id: speaker for speaker in speakers}
        wideband = Voiceprint.stack(layout, (speaker.profile.wideband for speaker in speakers))
        telephone = Voiceprint.stack(layout, (speaker.profile.telephone for speaker in speakers))
        self._wideband = scorer.prepare(wideband)
        self._telephone = scorer.prepare(telephone)
        self._is_far = distances_of(wideband.asm.vector, gaussians) > FAR_PROFILE

    def scores(self, voiceprints: Voiceprint) -> Floats:
        """(n, speakers) log-likelihood ratios. A voice meets the profile of its own bandwidth."""
        scorer = self._scorer
        is_narrowband = voiceprints.is_narrowband
        scores = np.empty((len(voiceprints), len(self._ids)), np.float32)
        for rows, profiles in ((~is_narrowband, self._wideband), (is_narrowband, self._telephone)):
            if rows.any():
                scores[rows] = scorer.llrs(scorer.prepare(voiceprints[rows]), profiles)
        if self._is_far.any():
            # A starved codec moves every voice far from the background, through the high bands.
            is_far = distances_of(voiceprints.asm.vector, self._gaussians) > FAR_VOICE
            if (rows := is_far & ~is_narrowband).any():
                low_band = scorer.llrs(scorer.prepare(voiceprints[rows]), self._telephone)
                lower = np.minimum(low_band, scores[rows])
                scores[rows] = np.where(self._is_far, lower, scores[rows])
        return scores

    def match(self, voiceprints: Voiceprint) -> Matches:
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

    def match_voice(self, voiceprint: Voiceprint) -> VoiceMatch:
        """One voice's candidates. Its `llr` is the ASM's windowed LLR against the best."""
        if not self.speakers:
            return VoiceMatch()
        found = self.match(voiceprint[None])
        ranked = zip(found.speaker_ids[0].tolist(), found.posteriors[0].tolist(), strict=True)
        candidates = tuple(Match(who, self._by_id[who].name, p) for who, p in ranked if who >= 0)
        profile = self._by_id[candidates[0].speaker_id].profile
        enrolled = profile.telephone if voiceprint.is_narrowband else profile.wideband
        llr = windowed_llr(voiceprint.asm.vector, enrolled.asm.vector, self._gaussians)
        return VoiceMatch(candidates, float(found.stranger[0]), llr)

    def match_voices(self, voiceprints: Mapping[int, Voiceprint]) -> dict[int, VoiceMatch]:
        """The same for each voice of one recording, by its number."""
        return {voice: self.match_voice(voiceprint) for voice, voiceprint in voiceprints.items()}
