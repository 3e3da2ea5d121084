"""Makes hard trials of people's voiceprints.

A stranger is hard if they share the enrolled person's microphone and sex or, among people who have
no studio, if they are one of that person's nearest look-alikes. True speakers come on other
channels, and with as little as a second of speech. Trials are weighted, since most strangers are
easy.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamspk import tuning
from streamspk.arrays import Ints
from streamspk.calibration.channels import CHANNELS
from streamspk.calibration.people import EmbeddedPerson
from streamspk.model.recogniser import Recogniser
from streamspk.scoring.evidence import Hypothesis
from streamspk.scoring.fitting import DecisionTrials, TrialSet
from streamspk.scoring.voiceprint import Voiceprint

_VOICE_PIECES = (1, 2, 4, 8, 20)
_OTHER_VOICES = (0, 0, 0, 1, 1, 1, 2, 2, 4, 5)  # in a recording, drawn evenly
_SAME_SEX_SHARE = 0.55  # of recordings; in the rest, the others are of the studio and either sex
_ANYONE_SHARE = 0.05  # but in these they are anyone: callers, say
_SPLIT_SHARE = 0.1  # of recordings, in which one of the others is the same person again
_EASY_SHARE = 0.15  # of the easy strangers, who are kept as trials
_MISMATCH_SHARE = 0.1
_RECORDINGS = 2  # for each voice


class _Voices(NamedTuple):
    voiceprints: Voiceprint
    owners: Ints


class HardTrials:
    """The trials of some people. The same people give the same trials."""

    def __init__(self, recogniser: Recogniser, people: Sequence[EmbeddedPerson]) -> None:
        self._layout = recogniser.layout
        self._people = people
        self._rng = np.random.default_rng(0)
        studios = np.array([person.studio or "" for person in people])
        sexes = np.array([person.sex or "" for person in people])
        self._is_self = np.eye(len(people), dtype=np.bool_)
        self._is_colleague = (studios[:, None] == studios) & ~self._is_self
        self._is_same_sex = sexes[:, None] == sexes
        self._shares_microphone = self._is_colleague & (studios != "")
        whole = Voiceprint.stack(self._layout, (person.pieces["clean"].sum() for person in people))
        directions = recogniser.within.parts[-1].unit_directions(whole)
        cosines = np.where(self._is_colleague, directions @ directions.T, -2)
        nearest = max(round(tuning.LOOKALIKE_SHARE * (studios == "").sum()), 1)
        is_near = cosines >= np.sort(cosines)[:, -nearest, None]
        self._is_lookalike = is_near & self._is_colleague & ~self._shares_microphone
        self._is_hard = self._is_lookalike | self._shares_microphone & self._is_same_sex
        self._profiles = [
            (owner, channel, profile)
            for owner, person in enumerate(people)
            for channel, profile in person.profiles.items()
        ]

    def changes(self) -> list[TrialSet]:
        """A piece against the next, as either side of a boundary. Many strangers are easy."""
        return self._consecutive(easy_share=0.3, max_pieces=2)

    def within(self) -> list[TrialSet]:
        """Pieces and voices against voices, as in one recording. Most strangers are hard."""
        return self._consecutive(easy_share=0.03, max_pieces=16)

    def _consecutive(self, easy_share: float, max_pieces: int) -> list[TrialSet]:
        """Speech against the speech that follows it, on the same channel."""
        trial_sets = []
        for channel in CHANNELS:
            owners = np.flatnonzero([len(person.pieces[channel]) > 1 for person in self._people])
            pieces = [self._people[owner].pieces[channel] for owner in owners.tolist()]
            for count in (n for n in _VOICE_PIECES if pieces and 2 * n <= max_pieces):
                for _ in range(2):
                    cuts = [self._rng.integers(1, len(own)) for own in pieces]
                    pairs = list(zip(pieces, cuts, strict=True))
                    before = self._stack(own[:cut][-count:].sum() for own, cut in pairs)
                    after = self._stack(own[cut:][: max_pieces - count].sum() for own, cut in pairs)
                    trial_sets.append(
                        TrialSet(before, after, self._keys(owners, owners, easy_share))
                    )
        return trial_sets

    def across(self) -> list[TrialSet]:
        """Voices on every channel against profiles."""
        owners = np.array([owner for owner, _, _ in self._profiles])
        wideband = self._stack(profile.wideband for _, _, profile in self._profiles)
        telephone = self._stack(profile.telephone for _, _, profile in self._profiles)
        trial_sets = []
        for _, voices in self._voices():
            # Some meet the wrong side of a profile, as when two voices in an index are compared.
            is_mismatched = self._rng.random(len(voices.owners)) < _MISMATCH_SHARE
            is_narrowband = voices.voiceprints.is_narrowband ^ is_mismatched
            for rows, profiles in ((~is_narrowband, wideband), (is_narrowband, telephone)):
                keys = self._keys(voices.owners[rows], owners, _EASY_SHARE / 2)
                trial_sets.append(TrialSet(voices.voiceprints[rows], profiles, keys))
        return trial_sets

    def decisions(
        self, recogniser: Recogniser, shares: tuning.TrialShares = tuning.TRIAL_SHARES
    ) -> DecisionTrials:
        """The same, with each voice among others in a recording, as the decision's inputs."""
        measurer = recogniser.evidence([profile for _, _, profile in self._profiles])
        owners = np.array([owner for owner, _, _ in self._profiles])
        channels = np.array([channel for _, channel, _ in self._profiles])
        is_one_microphone = np.array([person.is_one_microphone for person in self._people])
        inputs = []
        kinds = []
        for channel, voices in self._voices():
            pairs = np.ix_(voices.owners, owners)
            is_true = self._is_self[pairs]
            is_degraded_alike = (channels == channel) & (channel != "clean")
            for _ in range(_RECORDINGS):
                context = self._context(voices)
                is_present = context.astype(np.float32) @ is_true > 0
                kind = np.select(
                    [
                        is_true & is_one_microphone[owners],
                        is_true,
                        is_present & self._shares_microphone[pairs],
                        self._is_hard[pairs] & (self._shares_microphone[pairs] | is_degraded_alike),
                        is_present | self._is_hard[pairs],
                    ],
                    range(len(_KINDS) - 1),
                    len(_KINDS) - 1,
                )
                is_kept = (kind < len(_KINDS) - 1) | (self._rng.random(kind.shape) < _EASY_SHARE)
                is_kept &= (channels == "clean") | is_degraded_alike | (channel == "clean")
                inputs.append(measurer(voices.voiceprints, context)[is_kept])
                kinds.append(kind[is_kept])
        every_kind = np.concatenate(kinds)
        hypotheses = np.array(_KINDS)[every_kind]
        weights = np.array(shares)[every_kind] / np.bincount(every_kind)[every_kind]
        return DecisionTrials(np.concatenate(inputs), hypotheses, weights, len(self._people))

    def _stack(self, voiceprints: Iterator[Voiceprint]) -> Voiceprint:
        return Voiceprint.stack(self._layout, voiceprints)

    def _keys(self, rows: Ints, columns: Ints, easy_share: float) -> NDArray[np.int8]:
        """`TrialSet.same` for these owners: all true and hard pairs, and a share of the easy."""
        pairs = np.ix_(rows, columns)
        is_kept = self._is_hard[pairs] | (self._rng.random((len(rows), len(columns))) < easy_share)
        return np.where(self._is_self[pairs], 1, np.where(is_kept, 0, -1)).astype(np.int8)

    def _voices(self) -> Iterator[tuple[str, _Voices]]:
        """For each channel, everyone's voice at several lengths."""
        for channel in CHANNELS:
            voiceprints = []
            owners = []
            for owner, person in enumerate(self._people):
                pieces = person.pieces[channel]
                for count in {min(count, len(pieces)) for count in _VOICE_PIECES} - {0}:
                    start = self._rng.integers(len(pieces) - count + 1)
                    voiceprints.append(pieces[start : start + count].sum())
                    owners.append(owner)
            if owners:
                yield channel, _Voices(self._stack(iter(voiceprints)), np.array(owners))

    def _context(self, voices: _Voices) -> NDArray[np.bool_]:
        """For each voice, the others that are in its recording."""
        rng = self._rng
        context = np.zeros((len(voices.owners),) * 2, np.bool_)
        for row, owner in enumerate(voices.owners):
            draw = rng.random()
            people = self._is_colleague[owner]
            if draw < _SAME_SEX_SHARE:
                people = people & self._is_same_sex[owner]
            elif draw > 1 - _ANYONE_SHARE:
                people = ~self._is_self[owner]
            candidates = np.flatnonzero(people[voices.owners])
            if len(candidates) and (count := rng.choice(_OTHER_VOICES)):
                others = rng.choice(candidates, count)
                if rng.random() < _SPLIT_SHARE:
                    others[0] = rng.choice(np.flatnonzero(voices.owners == owner))
                context[row, others] = True
        np.fill_diagonal(context, False)
        return context


# The kinds of trial that `decisions` tells apart, in its order, which is that of `TrialShares`.
_KINDS = (
    Hypothesis.SPEAKER_SAME_MICROPHONE,
    Hypothesis.SPEAKER_ELSEWHERE,
    Hypothesis.STRANGER_SAME_MICROPHONE,
    Hypothesis.STRANGER_SAME_MICROPHONE,
    Hypothesis.STRANGER_ELSEWHERE,
    Hypothesis.STRANGER_ELSEWHERE,
)
