"""Voiceprints, and their comparison.

A voiceprint is a sum over speech, so adding two pools them. Its parts lie side by side: the short
vector that the tracker follows, the verifier's if there is one, and the ASM's statistics. Each part
begins with its seconds of speech, and how many of them were narrow-band.
"""

from dataclasses import dataclass
from typing import TypeAlias

import numba
import numpy as np

from streamspk.arrays import Floats
from streamspk.asm.statistics import NuisanceProjection
from streamspk.scoring.calibration import ScoreCalibration, noise_factor, ratio

SECONDS = 0
NARROW = 1
VECTOR = 2
NOISE, NARROW_SHARE, OFFSET = range(3)
NEAREST_STRANGERS = 30

# For each part, (n, D) directions with their lengths restored, and (3, n) NOISE, NARROW_SHARE and OFFSET.
Prepared: TypeAlias = list[tuple[Floats, Floats]]


@numba.njit(cache=True, fastmath=True)
def _restore(prints: Floats, first: int, directions: Floats, scale: Floats) -> Floats:
    facts = np.zeros((3, len(prints)), np.float32)
    for i in range(len(prints)):
        seconds = max(float(prints[i, first + SECONDS]), 0.0)
        vector = directions[i]
        energy = np.float32(1e-12)
        for d in range(len(vector)):
            energy += vector[d] * vector[d]
        facts[NOISE, i] = noise_factor(seconds, scale)
        facts[NARROW_SHARE, i] = prints[i, first + NARROW] / max(seconds, 1e-3)
        factor = np.sqrt(facts[NOISE, i] / energy) if seconds > 1e-3 else np.float32(0)
        for d in range(len(vector)):
            vector[d] *= factor
    return facts


@dataclass(frozen=True, eq=False)
class Part:
    columns: slice
    scale: ScoreCalibration
    cohort: Floats | None = None  # (strangers, D), each of length 1
    supervectors: NuisanceProjection | None = None

    def prepare(self, prints: Floats) -> tuple[Floats, Floats]:
        """The work that each voiceprint needs once, adaptive cohort normalisation included."""
        first = self.columns.start
        if self.supervectors:
            directions = self.supervectors(prints, first + VECTOR)
        else:
            directions = prints[:, first + VECTOR : self.columns.stop].copy()
        facts = _restore(prints, first, directions, self.scale.array)
        if (
            self.scale.cohort
            and self.cohort is not None
            and (nearest := min(NEAREST_STRANGERS, len(self.cohort)))
        ):
            cosines = directions @ self.cohort.T
            cosines.partition(-nearest, axis=1)
            facts[OFFSET] = cosines[:, -nearest:].sum(1) * (self.scale.cohort / nearest / 2)
        return directions, facts


@numba.njit(cache=True, fastmath=True)
def _add_ratios(cosines: Floats, a: Floats, b: Floats, scale: Floats, total: Floats) -> None:
    for i in range(len(cosines)):
        for j in range(cosines.shape[1]):
            cosine = cosines[i, j] - a[OFFSET, i] - b[OFFSET, j]
            noise = a[NOISE, i] * b[NOISE, j]
            total[i, j] += ratio(cosine, noise, a[NARROW_SHARE, i], b[NARROW_SHARE, j], scale)


@dataclass(frozen=True)
class FusedScorer:
    parts: tuple[Part, ...]

    def prepare(self, prints: Floats) -> Prepared:
        prints = np.require(prints, np.float32, ("C", "W"))
        return [part.prepare(prints) for part in self.parts]

    def ratios(self, a: Prepared, b: Prepared) -> Floats:
        """(len(a), len(b)) log-likelihood ratios of one person against two."""
        total = np.zeros((len(a[0][0]), len(b[0][0])), np.float32)
        for part, (left, left_facts), (right, right_facts) in zip(self.parts, a, b, strict=True):
            _add_ratios(left @ right.T, left_facts, right_facts, part.scale.array, total)
        return total

    def __call__(self, a: Floats, b: Floats) -> Floats:
        return self.ratios(self.prepare(a), self.prepare(b))


def put_row(prepared: Prepared, row: int, one: Prepared) -> None:
    for (directions, facts), (direction, fact) in zip(prepared, one, strict=True):
        directions[row] = direction[0]
        facts[:, row] = fact[:, 0]


def unit_rows(vectors: Floats) -> Floats:
    return np.asarray(
        vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12), np.float32
    )
