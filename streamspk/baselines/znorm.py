"""Z-normalisation of scores (Tsao et al., eq. 3)."""

from dataclasses import dataclass

import numpy as np

from streamspk.arrays import Floats


@dataclass(frozen=True)
class ZNorm:
    """z = (score - mean) / deviation, by how impostors score against each speaker."""

    mean: Floats
    deviation: Floats

    @classmethod
    def of(cls, impostor_scores: Floats) -> "ZNorm":
        """From (impostors, speakers) scores."""
        return cls(impostor_scores.mean(0), np.maximum(impostor_scores.std(0), 1e-6))

    def __call__(self, scores: Floats) -> Floats:
        return (scores - self.mean) / self.deviation
