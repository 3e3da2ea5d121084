"""From the cosine of two voiceprints to the log-likelihood ratio that they are one person."""

from dataclasses import astuple, dataclass, replace
from functools import cached_property

import numba
import numpy as np

from streamspk.arrays import Floats


@dataclass(frozen=True)
class ScoreCalibration:
    """Short speech shrinks a cosine and makes it noisier; both are undone before a linear calibration."""

    half_s: float = 1.5  # with this much speech, half of a voiceprint's energy is noise
    threshold: float = 0.6  # the cosine of long speeches at which the ratio is 1
    slope: float = 25.0
    doubt: float = 1.0  # how fast the slope falls with noise
    narrow: float = 0.0  # added to the threshold when both voices are on the telephone
    mismatch: float = 0.0  # added when only one is
    cohort: float = 0.0  # the share of the nearest strangers' mean cosine that is added
    share: float = (
        1.0  # of the ratio that counts, beside other parts that are not independent of it
    )

    @cached_property
    def array(self) -> Floats:
        return np.array(astuple(self), np.float32)

    def times(self, share: float) -> "ScoreCalibration":
        return replace(self, share=self.share * share)


@numba.njit(cache=True, fastmath=True)
def noise_factor(seconds: float, scale: Floats) -> float:
    """A voiceprint's energy over that of its voice alone."""
    return np.float32(1) + scale[0] / (seconds + np.float32(1e-6))  # type: ignore[no-any-return]


@numba.njit(cache=True, fastmath=True)
def ratio(cosine: float, noise: float, narrow_a: float, narrow_b: float, scale: Floats) -> float:
    """`cosine` is already restored by the root of `noise`, the product of the two noise factors."""
    threshold = (
        scale[1]
        + scale[4] * np.minimum(narrow_a, narrow_b)
        + scale[5] * np.abs(narrow_a - narrow_b)
    )
    slope = scale[7] * scale[2] / (np.float32(1) + scale[3] * (noise - np.float32(1)))
    return (cosine - threshold) * slope  # type: ignore[no-any-return]
