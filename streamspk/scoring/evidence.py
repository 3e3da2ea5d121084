"""The inputs of the decision on a name, and the calibration that weighs them.

A high cosine means less if the voice was recorded on the enrolled person's microphone: everyone on
it sounds somewhat like them. So beside the parts' scores, the inputs measure the channel, and how
well the recording's other voices fit the same profile. A multinomial logistic regression gives the
odds of four hypotheses, and

    llr = log(P(speaker, same microphone) + P(speaker, elsewhere))
        - log(P(stranger, same microphone) + P(stranger, elsewhere))
"""

import math
from collections.abc import Sequence
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import msgspec
import numba
import numpy as np
from numpy.typing import NDArray

from streamspk.arrays import Floats, unit_rows
from streamspk.asm.statistics import NuisanceProjection, WindowedLlr
from streamspk.scoring.fusion import PartScorer, PreparedPart, add_llrs
from streamspk.scoring.voiceprint import Layout, Profile, Voiceprint
from streamspk.tuning import OTHER_VOICE_HALF_S


class Input(IntEnum):
    """The decision's inputs. Those from RELIABILITY on are multiplied by it."""

    BIAS = 0
    EMBEDDING = 1  # these three are the parts' calibrated log-likelihood ratios
    VERIFIER = 2
    ASM = 3
    RELIABILITY = 4  # 1 for much speech on both sides, and towards 0 for little
    NARROWBAND = 5
    WINDOWED_LLR = 6  # the ASM's
    CHANNEL = 7  # the cosine of the two sides' ASM statistics within its channel directions
    OTHERS = 8  # towards 1 if the recording has other voices; the next three are their means
    OTHERS_FIT = 9  # their cosine with the profile
    OTHERS_CHANNEL = 10  # their CHANNEL
    SHARED_CHANNEL = 11  # the same between them and the voice
    RIVAL = 12  # by how much the best of them fits the profile better than the voice does


class Hypothesis(IntEnum):
    SPEAKER_SAME_MICROPHONE = 0
    SPEAKER_ELSEWHERE = 1
    STRANGER_SAME_MICROPHONE = 2
    STRANGER_ELSEWHERE = 3


class DecisionCalibration(msgspec.Struct, frozen=True, dict=True):
    """For each input, by its name in lower case, a weight for each hypothesis.

    The likelihood ratio is kept between 1 / `max_ratio` and `max_ratio`: trials of few people
    cannot vouch for more.
    """

    weights: dict[str, tuple[float, float, float, float]]
    max_ratio: float = 1e30

    @classmethod
    def summing(cls, shares: dict[str, float]) -> "DecisionCalibration":
        """For a file that holds no decision: the sum of the parts' ratios."""
        return cls({name: (share, share, 0, 0) for name, share in shares.items()})

    @cached_property
    def matrix(self) -> Floats:
        unused = (0,) * len(Hypothesis)
        return np.array([self.weights.get(kind.name.lower(), unused) for kind in Input], np.float32)

    def llrs(self, inputs: Floats) -> Floats:
        """(..., inputs) -> (...): the log-likelihood ratio of the speaker against a stranger."""
        odds = inputs.reshape(-1, len(Input)) @ self.matrix
        return _bounded_llrs(odds, math.log(self.max_ratio)).reshape(inputs.shape[:-1])


@numba.njit(cache=True)
def _bounded_llrs(odds: Floats, limit: float) -> Floats:
    llrs = np.empty(len(odds), np.float32)
    for i, (speaker_same, speaker_elsewhere, stranger_same, stranger_elsewhere) in enumerate(odds):
        speaker = np.logaddexp(speaker_same, speaker_elsewhere)
        llr = speaker - np.logaddexp(stranger_same, stranger_elsewhere)
        llrs[i] = np.logaddexp(llr + limit, 0) - np.logaddexp(llr, limit)
    return llrs


class _Prepared(NamedTuple):
    parts: list[PreparedPart]
    channels: Floats  # of length 1


class EvidenceMeasurer:
    """Measures the inputs for voices against some profiles.

    `parts` end with the one that is trusted most, whose cosines judge the other voices.
    """

    def __init__(
        self,
        parts: Sequence[PartScorer],
        projection: NuisanceProjection,
        layout: Layout,
        profiles: Sequence[Profile],
    ) -> None:
        self._parts = parts
        self._projection = projection
        self._count = len(profiles)
        wideband = Voiceprint.stack(layout, (profile.wideband for profile in profiles))
        telephone = Voiceprint.stack(layout, (profile.telephone for profile in profiles))
        self._sides = [
            (self._prepare(side), WindowedLlr(side.asm.vector, projection.gaussians))
            for side in (wideband, telephone)
        ]

    def _prepare(self, voiceprints: Voiceprint) -> _Prepared:
        voices, channels = self._projection.split(voiceprints.asm.vector)
        parts = [
            part.prepare(voiceprints, voices if part.projection else None) for part in self._parts
        ]
        return _Prepared(parts, unit_rows(channels))

    def __call__(self, voiceprints: Voiceprint, context: NDArray[np.bool_]) -> Floats:
        """(voices, profiles, inputs). Row i of `context` marks the others in voice i's recording.

        A voice meets the side of each profile that has its own bandwidth.
        """
        prepared = self._prepare(voiceprints)
        is_narrowband = voiceprints.is_narrowband
        measures = np.zeros((len(Input), len(voiceprints), self._count), np.float32)
        for side, (profiles, windowed_llr) in enumerate(self._sides):
            rows = is_narrowband == side
            if rows.any():
                found = self._measure(prepared, profiles)
                found[Input.WINDOWED_LLR] = windowed_llr(voiceprints.asm.vector)
                found[Input.NARROWBAND] = side
                np.copyto(measures, found, where=rows[:, None])
        presence = voiceprints.seconds / (voiceprints.seconds + np.float32(OTHER_VOICE_HALF_S))
        weights: Floats = np.where(context, presence, np.float32(0))
        return _with_context(measures, prepared.channels @ prepared.channels.T, weights)

    def _measure(self, voices: _Prepared, profiles: _Prepared) -> Floats:
        """(inputs, voices, profiles). OTHERS_FIT holds each voice's own fit, for now."""
        found = np.zeros((len(Input), len(voices.channels), self._count), np.float32)
        for part, a, b in zip(self._parts, voices.parts, profiles.parts, strict=True):
            cosines = a.directions @ b.directions.T
            add_llrs(cosines, a, b, part.calibration.record, found[Input[part.name.upper()]])
        noise = a.noise[:, None] * b.noise
        found[Input.OTHERS_FIT] = cosines - a.cohort_offset[:, None] - b.cohort_offset
        found[Input.RELIABILITY] = 1 / (1 + part.calibration.doubt * (noise - 1))
        found[Input.CHANNEL] = voices.channels @ profiles.channels.T * np.sqrt(noise)
        return found


@numba.njit(cache=True, fastmath=True)
def _with_context(measures: Floats, shared_channels: Floats, weights: Floats) -> Floats:
    """Adds the inputs on the other voices, each of which counts by its weight."""
    count, voices, profiles = measures.shape
    inputs = np.zeros((voices, profiles, count), np.float32)
    fits = measures[Input.OTHERS_FIT.value]
    channels = measures[Input.CHANNEL.value]
    for voice in range(voices):
        others = np.flatnonzero(weights[voice])
        total = weights[voice].sum() + np.float32(0.3)  # so that one short voice counts for little
        for profile in range(profiles):
            row = inputs[voice, profile]
            row[: Input.OTHERS.value] = measures[: Input.OTHERS.value, voice, profile]
            row[Input.BIAS.value] = 1
            for other in others:
                weight = weights[voice, other]
                lead = (fits[other, profile] - fits[voice, profile]) * weight
                row[Input.OTHERS.value] += weight / total
                row[Input.OTHERS_FIT.value] += weight / total * fits[other, profile]
                row[Input.OTHERS_CHANNEL.value] += weight / total * channels[other, profile]
                row[Input.SHARED_CHANNEL.value] += weight / total * shared_channels[voice, other]
                row[Input.RIVAL.value] = max(row[Input.RIVAL.value], lead)
            row[Input.RELIABILITY.value + 1 :] *= row[Input.RELIABILITY.value]
    return inputs
