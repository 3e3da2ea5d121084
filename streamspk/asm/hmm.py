"""The acoustic segment model: a loop of left-to-right HMM units, with a bigram over the units."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from streamspk.arrays import Floats
from streamspk.asm.gmm import Gmm


@dataclass(frozen=True, eq=False)
class Asm:
    """State s is place s % states of unit s // states. One unit of one state is a plain GMM."""

    weights: Floats  # (S, M)
    means: Floats  # (S, M, D)
    variances: Floats  # (S, M, D)
    transitions: Floats  # (S,) the probability of staying; the rest goes to the next state, or leaves the unit
    bigram: Floats  # (U, U) P(column follows | row)

    @property
    def units(self) -> int:
        return len(self.bigram)

    @property
    def states(self) -> int:
        """States in one unit."""
        return len(self.weights) // self.units

    @cached_property
    def gmm(self) -> Gmm:
        return Gmm(self.weights, self.means, self.variances)

    def with_gmm(self, gmm: Gmm) -> "Asm":
        return replace(self, weights=gmm.weights, means=gmm.means, variances=gmm.variances)

    def to_arrays(self, prefix: str = "") -> dict[str, Floats]:
        return {prefix + field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Floats], prefix: str = "") -> "Asm":
        return cls(*(np.asarray(arrays[prefix + field.name], np.float32) for field in fields(cls)))
