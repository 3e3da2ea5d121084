"""The few directions in which speakers' MAP-adapted means differ from the background ASM's.

On the background's alignment, a speaker whose means are shifted by y scores y . f - |y|^2 / 2 a
frame, where f is the frames' mean pull on their Gaussians. Along these directions the pull is a
short vector, so the tracker can afford the score of every window against every voice.
"""

from dataclasses import dataclass
from functools import cached_property

import numba
import numpy as np
from numpy.typing import NDArray

from streamspk.arrays import Floats
from streamspk.asm.hmm import Asm

_MIN_POSTERIOR = 0.1


@dataclass(frozen=True, eq=False)
class Subspace:
    """The basis, in bytes so that it stays in the cache."""

    codes: NDArray[np.int8]  # (Gaussians, D, directions)
    steps: Floats  # (Gaussians, D): the value of one code, per unit of the feature

    @cached_property
    def directions(self) -> int:
        return int(self.codes.shape[2])

    @classmethod
    def of(cls, basis: Floats) -> "Subspace":
        steps = np.maximum(np.abs(basis).max(2), 1e-12) / 127
        return cls(
            np.ascontiguousarray(np.rint(basis / steps[..., None]), np.int8),
            np.asarray(steps, np.float32),
        )

    def pulls(self, asm: Asm, frames: Floats) -> Floats:
        """The mean pull of each cell's (rows, D + 2K) frames: features, best Gaussians and their posteriors."""
        return _pulls(frames, asm.means.reshape(self.steps.shape), self.codes, self.steps)


@numba.njit(cache=True, fastmath=True)
def _pulls(frames: Floats, means: Floats, codes: NDArray[np.int8], steps: Floats) -> Floats:
    (cells, rows, width) = frames.shape
    dim = means.shape[1]
    out = np.zeros((cells, codes.shape[2]), np.float32)
    best = (width - dim) // 2
    for cell in range(cells):
        total = out[cell]
        for frame in frames[cell]:
            for k in range(best):
                g = int(frame[dim + k])
                posterior = frame[dim + best + k]
                if posterior > _MIN_POSTERIOR:
                    for d in range(dim):
                        pull = posterior / np.float32(rows) * (frame[d] - means[g, d]) * steps[g, d]
                        for r in range(len(total)):
                            total[r] += pull * np.float32(codes[g, d, r])
    return out
