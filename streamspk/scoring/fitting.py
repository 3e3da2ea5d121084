"""Fits score calibrations to trials, by minimising the cross-entropy."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamspk.arrays import Floats
from streamspk.scoring.calibration import ScoreCalibration, calibrated_llr, noise_factor
from streamspk.scoring.fusion import PartScorer
from streamspk.scoring.voiceprint import Voiceprint
from streamspk.tuning import TARGET_PRIOR

_RIDGE = 2e-4  # towards the starting point, which keeps the slope finite when no trial is an error


@dataclass(frozen=True)
class TrialSet:
    """Each of some voiceprints against each of others."""

    rows: Voiceprint
    columns: Voiceprint
    same: NDArray[np.int8]  # 1 for one person, 0 for two, -1 to leave the pair out


class _Pairs(NamedTuple):
    """One part's measures, for every trial. The last three are (2, trials): one row a side."""

    cosines: Floats
    cohort_offsets: Floats
    seconds: Floats
    narrowband_shares: Floats


def _pairs(scorer: PartScorer, trial_sets: Sequence[TrialSet]) -> _Pairs:
    plain = replace(scorer, calibration=msgspec.structs.replace(scorer.calibration, half_s=0))
    found = []
    for trials in trial_sets:
        a = plain.prepare(trials.rows)
        b = plain.prepare(trials.columns)
        i, j = np.nonzero(trials.same >= 0)
        seconds = plain.part_of(trials.rows).seconds[i], plain.part_of(trials.columns).seconds[j]
        found.append(
            _Pairs(
                cosines=(a.directions @ b.directions.T)[i, j],
                cohort_offsets=np.stack((a.cohort_offset[i], b.cohort_offset[j])),
                seconds=np.stack(seconds),
                narrowband_shares=np.stack((a.narrowband_share[i], b.narrowband_share[j])),
            )
        )
    return _Pairs(*(np.concatenate(field, axis=-1) for field in zip(*found, strict=True)))


def _llrs(pairs: _Pairs, calibration: ScoreCalibration) -> Floats:
    seconds: Any = pairs.seconds  # the formulas, uncompiled, take arrays as well
    noise_a, noise_b = np.asarray(noise_factor.py_func(seconds, calibration))
    offset_a, offset_b = pairs.cohort_offsets
    narrowband_a, narrowband_b = pairs.narrowband_shares
    noise = noise_a * noise_b
    cosines = pairs.cosines * np.sqrt(noise) - offset_a * noise_a**0.5 - offset_b * noise_b**0.5
    llrs = calibrated_llr.py_func(cosines, noise, narrowband_a, narrowband_b, calibration)
    return np.asarray(llrs)


def _cross_entropy(llrs: Floats, same: NDArray[np.bool_]) -> float:
    odds = llrs + np.log(TARGET_PRIOR / (1 - TARGET_PRIOR))
    misses = np.logaddexp(0, -odds[same]).mean()
    false_alarms = np.logaddexp(0, odds[~same]).mean()
    return float(TARGET_PRIOR * misses + (1 - TARGET_PRIOR) * false_alarms)


def _minimise(loss: Callable[[NDArray[np.float64]], float], size: int) -> NDArray[np.float64]:
    import scipy.optimize

    def regularised(x: NDArray[np.float64]) -> float:
        return loss(x) + _RIDGE * float(x @ x)

    options = {"eps": 1e-3, "ftol": 1e-6}
    best = scipy.optimize.minimize(regularised, np.zeros(size), method="L-BFGS-B", options=options)
    return np.asarray(best.x)


def _truths(trial_sets: Sequence[TrialSet]) -> NDArray[np.bool_]:
    return np.asarray(np.concatenate([t.same[t.same >= 0] for t in trial_sets]) == 1)


def fit_shares(groups: Sequence[Sequence[PartScorer]], trials: Sequence[TrialSet]) -> list[float]:
    """How much the summed ratio of each group of parts should count."""
    sums = [sum(_llrs(_pairs(part, trials), part.calibration) for part in g) for g in groups]
    llrs = np.array(sums) / len(groups)
    same = _truths(trials)
    logs = _minimise(lambda x: _cross_entropy(np.exp(x) @ llrs, same), len(groups))
    return [math.exp(log) / len(groups) for log in logs]


def _fit_alone(scorer: PartScorer, trials: Sequence[TrialSet]) -> PartScorer:
    start = scorer.calibration
    pairs = _pairs(scorer, trials)
    same = _truths(trials)

    def calibration_at(x: NDArray[np.float64]) -> ScoreCalibration:
        half_s, slope, doubt = np.exp(x[:3].clip(-3, 3)).tolist()
        threshold, narrowband, mismatch = (x[3:] / 10).tolist()
        return ScoreCalibration(
            half_s=start.half_s * half_s,
            threshold=start.threshold + threshold,
            slope=start.slope * slope,
            doubt=start.doubt * doubt,
            narrowband_offset=start.narrowband_offset + narrowband,
            mismatch_offset=start.mismatch_offset + mismatch,
            cohort_weight=start.cohort_weight,
        )

    best = _minimise(lambda x: _cross_entropy(_llrs(pairs, calibration_at(x)), same), 6)
    return replace(scorer, calibration=calibration_at(best))


def fit_calibrations(
    parts: Sequence[PartScorer], trials: Sequence[TrialSet]
) -> list[ScoreCalibration]:
    """Calibrates each part alone, starting from its own numbers, and then finds their shares."""
    alone = [_fit_alone(part, trials) for part in parts]
    shares = fit_shares([[part] for part in alone], trials)
    return [part.calibration.times(share) for part, share in zip(alone, shares, strict=True)]
