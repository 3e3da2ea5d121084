"""Scores voiceprints against each other: the sum of each part's calibrated log-likelihood ratio."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

import msgspec
import numba
import numpy as np

from streamspk.arrays import Floats, unit_rows
from streamspk.asm.statistics import NuisanceProjection
from streamspk.scoring.calibration import ScoreCalibration, calibrated_llr, noise_factor
from streamspk.scoring.voiceprint import Part, Voiceprint, narrowband_s_of, seconds_of
from streamspk.tuning import NEAREST_COHORT


class PreparedPart(NamedTuple):
    """The work that one part of n voiceprints needs once, whatever it is scored against."""

    directions: Floats  # (n, D), each of length sqrt(noise)
    noise: Floats
    narrowband_share: Floats
    cohort_offset: Floats


Prepared: TypeAlias = list[PreparedPart]


@numba.njit(cache=True, fastmath=True)
def _restore_lengths(
    directions: Floats, parts: Floats, calibration: ScoreCalibration
) -> tuple[Floats, Floats]:
    """Scales each direction in place. Returns the noise factors and the narrow-band shares."""
    noise = np.empty(len(parts), np.float32)
    narrowband_share = np.empty(len(parts), np.float32)
    for i in range(len(parts)):
        seconds = max(float(seconds_of(parts[i])), 0.0)
        vector = directions[i]
        energy = np.float32(1e-12)
        for d in range(len(vector)):
            energy += vector[d] * vector[d]
        noise[i] = noise_factor(seconds, calibration)
        narrowband_share[i] = narrowband_s_of(parts[i]) / max(seconds, 1e-3)
        factor = np.sqrt(noise[i] / energy) if seconds > 1e-3 else np.float32(0)
        for d in range(len(vector)):
            vector[d] *= factor
    return noise, narrowband_share


@numba.njit(cache=True, fastmath=True)
def add_llrs(
    cosines: Floats, a: PreparedPart, b: PreparedPart, calibration: ScoreCalibration, total: Floats
) -> None:
    """Adds the calibrated log-likelihood ratio of each cosine to `total`."""
    for i in range(len(cosines)):
        for j in range(cosines.shape[1]):
            total[i, j] += calibrated_llr(
                cosines[i, j] - a.cohort_offset[i] - b.cohort_offset[j],
                a.noise[i] * b.noise[j],
                a.narrowband_share[i],
                b.narrowband_share[j],
                calibration,
            )


@dataclass(frozen=True, eq=False)
class PartScorer:
    """Cosine scoring of one part of a voiceprint, with adaptive cohort normalisation."""

    name: Literal["embedding", "verifier", "asm"]
    calibration: ScoreCalibration
    cohort: Floats | None = None  # (strangers, D), each of length 1
    centre: Floats | None = None  # a second's mean vector, which is taken off
    channels: Floats | None = None  # (K, D) orthonormal directions, which are removed after that
    projection: NuisanceProjection | None = None

    def part_of(self, voiceprints: Voiceprint) -> Part:
        part: Part = getattr(voiceprints, self.name)
        return part

    def directions(self, voiceprints: Voiceprint) -> Floats:
        """The vectors whose cosines are scored, at any length."""
        part = self.part_of(voiceprints)
        if self.projection:
            return self.projection.split(part.vector)[0]
        if self.centre is None:
            return part.vector.copy()
        centred = part.vector - part.seconds[:, None] * self.centre
        return (
            centred
            if self.channels is None
            else centred - centred @ self.channels.T @ self.channels
        )

    def unit_directions(self, voiceprints: Voiceprint) -> Floats:
        return unit_rows(self.directions(voiceprints))

    def prepare(self, voiceprints: Voiceprint, directions: Floats | None = None) -> PreparedPart:
        """`directions` are scaled in place, if the caller has them already."""
        part = self.part_of(voiceprints)
        if directions is None:
            directions = self.directions(voiceprints)
        noise, narrowband_share = _restore_lengths(directions, part.values, self.calibration.record)
        return PreparedPart(directions, noise, narrowband_share, self._cohort_offsets(directions))

    def _cohort_offsets(self, directions: Floats) -> Floats:
        weight = self.calibration.cohort_weight
        if not weight or self.cohort is None or not len(self.cohort):
            return np.zeros(len(directions), np.float32)
        nearest = min(NEAREST_COHORT, len(self.cohort))
        cosines = directions @ self.cohort.T
        cosines.partition(-nearest, axis=1)
        return np.asarray(cosines[:, -nearest:].sum(1) * (weight / nearest / 2))


@dataclass(frozen=True)
class FusedScorer:
    """Log-likelihood ratios that two voiceprints are one person, from several parts."""

    parts: tuple[PartScorer, ...]

    def prepare(self, voiceprints: Voiceprint) -> Prepared:
        return [part.prepare(voiceprints) for part in self.parts]

    def llrs(self, a: Prepared, b: Prepared) -> Floats:
        """(len(a), len(b))."""
        total = np.zeros((len(a[0].noise), len(b[0].noise)), np.float32)
        for part, left, right in zip(self.parts, a, b, strict=True):
            cosines = left.directions @ right.directions.T
            add_llrs(cosines, left, right, part.calibration.record, total)
        return total

    def __call__(self, a: Voiceprint, b: Voiceprint) -> Floats:
        return self.llrs(self.prepare(a), self.prepare(b))

    @cached_property
    def _weights(self) -> Floats:
        slopes = np.array([part.calibration.share * part.calibration.slope for part in self.parts])
        return np.asarray(slopes / slopes.sum(), np.float32)

    def direction(self, voiceprint: Voiceprint) -> Floats:
        """One voiceprint's parts as one vector of length 1, whose cosine is their weighted mean."""
        directions = (part.unit_directions(voiceprint[None])[0] for part in self.parts)
        return np.concatenate([d * w for d, w in zip(directions, self._weights**0.5, strict=True)])

    @cached_property
    def direction_calibration(self) -> ScoreCalibration:
        """What scores that cosine nearly as the parts score theirs."""
        fields = [msgspec.structs.astuple(part.calibration) for part in self.parts]
        mean = ScoreCalibration(*(self._weights @ np.array(fields)).tolist())
        slope = sum(part.calibration.share * part.calibration.slope for part in self.parts)
        return msgspec.structs.replace(mean, slope=slope, share=1)
