"""Fits the score calibrations and the decision to trials, by minimising the cross-entropy."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamspk.arrays import Floats, Ints
from streamspk.scoring.calibration import ScoreCalibration, calibrated_llr, noise_factor
from streamspk.scoring.evidence import DecisionCalibration, Hypothesis, Input
from streamspk.scoring.fusion import PartScorer
from streamspk.scoring.voiceprint import Voiceprint
from streamspk.tuning import DECISION_RIDGE, TARGET_PRIOR

_IMPOSSIBLE = -100  # the log odds of a hypothesis that no trial had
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
    has_mismatches = (np.abs(np.subtract(*pairs.narrowband_shares)) > 0.9).mean() > 0.02

    def calibration_at(x: NDArray[np.float64]) -> ScoreCalibration:
        half_s, slope, doubt = np.exp(x[:3].clip(-3, 3)).tolist()
        threshold, narrowband, mismatch = (x[3:] / 10).tolist()
        return ScoreCalibration(
            half_s=start.half_s * half_s,
            threshold=start.threshold + threshold,
            slope=start.slope * slope,
            doubt=start.doubt * doubt,
            narrowband_offset=start.narrowband_offset + narrowband,
            mismatch_offset=start.mismatch_offset + (mismatch if has_mismatches else 0),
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


class DecisionTrials(NamedTuple):
    """The decision's inputs for many trials, each with its true `Hypothesis` and its weight."""

    inputs: Floats
    hypotheses: Ints
    weights: NDArray[np.float64]
    people: int


def fit_decision(trials: DecisionTrials, without: Collection[str] = ()) -> DecisionCalibration:
    """Multinomial logistic regression on all inputs but those named in `without`.

    Trials of the same few people say little that is new. So the fewer people there are, the nearer
    the weights are held to zero, and the lower is the bound on the ratio.
    """
    import scipy.optimize
    import scipy.special

    used = [kind for kind in Input if kind.name.lower() not in without]
    weights = trials.weights / trials.weights.sum()
    spread = np.sqrt(weights @ trials.inputs[:, used] ** 2) + 1e-3
    design = trials.inputs[:, used] / spread
    seen, truths = np.unique(trials.hypotheses, return_inverse=True)
    targets = np.eye(len(seen))[truths]
    ridge = DECISION_RIDGE / trials.people

    def loss(flat: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        logs = scipy.special.log_softmax(design @ flat.reshape(len(used), -1), axis=1)
        gradient = design.T @ ((np.exp(logs) - targets) * weights[:, None])
        value = -weights @ (logs * targets).sum(1) + ridge * flat @ flat / 2
        return float(value), gradient.ravel() + ridge * flat

    start = np.zeros(len(used) * len(seen))
    options = {"ftol": 1e-10, "gtol": 1e-7, "maxcor": 50}
    best = scipy.optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x
    matrix = np.zeros((len(Input), len(Hypothesis)))
    matrix[Input.BIAS] = _IMPOSSIBLE
    matrix[np.ix_(np.array(used), seen)] = best.reshape(len(used), -1) / spread[:, None]
    speakers = slice(Hypothesis.STRANGER_SAME_MICROPHONE)
    prior = weights[trials.hypotheses < Hypothesis.STRANGER_SAME_MICROPHONE].sum()
    matrix[Input.BIAS, speakers] -= math.log(prior / (1 - prior))
    by_name = {kind.name.lower(): tuple(matrix[kind].round(4).tolist()) for kind in used}
    return DecisionCalibration(by_name, max_ratio=trials.people**2 + 1.0)
