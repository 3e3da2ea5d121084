"""The acoustic segment model: a loop of left-to-right HMM units, with a bigram over the units."""

from dataclasses import dataclass, replace
from functools import cached_property

from streamspk.arrays import Floats
from streamspk.asm.gmm import Gmm


@dataclass(frozen=True, eq=False)
class Asm:
    """The model's parameters. State s is place s % states of unit s // states.

    One unit of one state is a plain GMM.
    """

    weights: Floats  # (S, M)
    means: Floats  # (S, M, D)
    variances: Floats  # (S, M, D)
    transitions: Floats  # (S,) P(stay); the rest goes to the next state, or leaves the unit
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
