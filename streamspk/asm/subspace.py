"""The few directions in which speakers' MAP-adapted means differ from the background ASM's.

On the background's alignment, a speaker whose means are shifted by y scores y . f - |y|^2 / 2 a
frame, where f is the gradient of the frames' log likelihood. Along these directions the gradient is
a short vector, which serves as the embedding of a model that has no embedding net.
"""

from dataclasses import dataclass

import numba
import numpy as np
from numpy.typing import NDArray

from streamspk.arrays import Floats
from streamspk.asm.hmm import Asm
from streamspk.asm.statistics import AlignedFrames

_MIN_POSTERIOR = 0.1


@dataclass(frozen=True, eq=False)
class Subspace:
    """The basis, in bytes so that it stays in the cache."""

    codes: NDArray[np.int8]  # (Gaussians, D, directions)
    steps: Floats  # (Gaussians, D): the value of one code, per unit of the feature

    @property
    def directions(self) -> int:
        return int(self.codes.shape[2])

    @classmethod
    def of(cls, basis: Floats) -> "Subspace":
        steps = np.maximum(np.abs(basis).max(2), 1e-12) / 127
        codes = np.ascontiguousarray(np.rint(basis / steps[..., None]), np.int8)
        return cls(codes, np.asarray(steps, np.float32))

    def embed(self, asm: Asm, frames: AlignedFrames) -> Floats:
        """(cells, directions): each cell's mean gradient."""
        return _gradients(frames, asm.means.reshape(self.steps.shape), self.codes, self.steps)


@numba.njit(cache=True, fastmath=True)
def _gradients(
    frames: AlignedFrames, means: Floats, codes: NDArray[np.int8], steps: Floats
) -> Floats:
    cells, rows, best = frames.gaussians.shape
    out = np.zeros((cells, codes.shape[2]), np.float32)
    for cell in range(cells):
        total = out[cell]
        for row in range(rows):
            feature = frames.features[cell, row]
            for k in range(best):
                g = frames.gaussians[cell, row, k]
                posterior = frames.posteriors[cell, row, k]
                if posterior <= _MIN_POSTERIOR:
                    continue
                for d in range(len(feature)):
                    slope = posterior / np.float32(rows) * (feature[d] - means[g, d]) * steps[g, d]
                    for r in range(len(total)):
                        total[r] += slope * np.float32(codes[g, d, r])
    return out
