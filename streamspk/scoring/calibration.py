"""From the cosine of two voiceprints to the log-likelihood ratio that they are one person.

    noise = (1 + half_s / seconds_a) * (1 + half_s / seconds_b)
    llr   = share * slope / (1 + doubt * (noise - 1)) * (cosine * sqrt(noise) - cohort - threshold)

Short speech shrinks a cosine and makes it less certain. `noise` undoes the first, and lowers the
slope for the second. The threshold depends on whether the two sides are narrow-band.
"""

from functools import cached_property

import msgspec
import numba
import numpy as np
from numba.extending import register_jitable

from streamspk.arrays import as_record

_STORED_NAMES = {
    "narrowband_offset": "narrow",
    "mismatch_offset": "mismatch",
    "cohort_weight": "cohort",
}


class ScoreCalibration(msgspec.Struct, frozen=True, dict=True, rename=_STORED_NAMES):
    """The numbers of that formula, for one part of a voiceprint."""

    half_s: float = 1.5  # with this much speech, half of a voiceprint's energy is noise
    threshold: float = 0.6  # the cosine of long speeches at which the ratio is 1
    slope: float = 25.0
    doubt: float = 1.0  # how fast the slope falls with noise
    narrowband_offset: float = 0.0  # added to the threshold when both sides are on the telephone
    mismatch_offset: float = 0.0  # added when only one is
    cohort_weight: float = 0.0  # of the mean cosine with the nearest cohort voices
    share: float = 1.0  # of the ratio that counts, beside parts that are not independent of it

    @cached_property
    def record(self) -> "ScoreCalibration":
        """The form that the compiled functions take."""
        return as_record(self)

    def times(self, share: float) -> "ScoreCalibration":
        return msgspec.structs.replace(self, share=self.share * share)


@numba.njit(cache=True, fastmath=True)
def noise_factor(seconds: float, calibration: ScoreCalibration) -> float:
    """A voiceprint's energy over that of its voice alone."""
    return np.float32(1) + calibration.half_s / (seconds + np.float32(1e-6))  # type: ignore[return-value]


@register_jitable(fastmath=True)
def threshold_of(narrowband_a: float, narrowband_b: float, calibration: ScoreCalibration) -> float:
    """The cosine at which the ratio is 1, for sides with these narrow-band shares."""
    both = np.minimum(narrowband_a, narrowband_b)
    one = np.abs(narrowband_a - narrowband_b)
    offset = calibration.narrowband_offset * both + calibration.mismatch_offset * one
    return calibration.threshold + offset  # type: ignore[no-any-return]


@numba.njit(cache=True, fastmath=True)
def calibrated_llr(
    cosine: float,
    noise: float,
    narrowband_a: float,
    narrowband_b: float,
    calibration: ScoreCalibration,
) -> float:
    """`cosine` is already times sqrt(noise) and less the cohort. `narrowband_*` are shares."""
    threshold = threshold_of(narrowband_a, narrowband_b, calibration)
    one = np.float32(1)
    slope = calibration.share * calibration.slope / (one + calibration.doubt * (noise - one))
    return (cosine - threshold) * slope  # type: ignore[return-value]
