"""Error rates of scored trials, with bootstrap intervals."""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamspk.arrays import Floats
from streamspk.errors import StreamspkError

Rates: TypeAlias = NDArray[np.float64]

# Tsao et al., eq. 4
COST_OF_MISS = 10.0
COST_OF_FALSE_ALARM = 1.0
TARGET_PRIOR = 0.01

RESAMPLES = 1000
_MAX_BLOCKS = 100


@dataclass(frozen=True)
class Trials:
    """One entry for each comparison of a test with an enrolled speaker."""

    target: NDArray[np.bool_]
    test: NDArray[np.int64]
    block: NDArray[np.int64]  # one speaker's trials are not independent, so are resampled together

    def __post_init__(self) -> None:
        if self.target.all() or not self.target.any():
            raise StreamspkError("error rates need both target and non-target trials")


class Estimate(NamedTuple):
    """A rate in percent, and its 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, draws: Rates) -> "Estimate":
        """From the measured rate, followed by the resampled ones."""
        low, high = np.nanpercentile(draws, [2.5, 97.5])
        return cls(*(round(100 * float(rate), 2) for rate in (draws[0], low, high)))


@dataclass(frozen=True)
class Errors:
    """Error rates, each as measured and then in RESAMPLES resamples that all systems share."""

    eer: Rates
    min_dcf: Rates
    identification: Rates | None  # None unless some test is tried against its speaker and another
    misses: Rates  # the DET curve
    false_alarms: Rates


def equal_error(misses: Rates, false_alarms: Rates) -> float:
    """Where the curve, by rising threshold, crosses the diagonal."""
    return float(np.interp(0, misses - false_alarms, misses))


def min_cost(misses: Rates, false_alarms: Rates) -> float:
    """minDCF: the lowest detection cost along the curve."""
    miss_costs = COST_OF_MISS * TARGET_PRIOR * misses
    false_alarm_costs = COST_OF_FALSE_ALARM * (1 - TARGET_PRIOR) * false_alarms
    return float((miss_costs + false_alarm_costs).min())


def _rejected(scores: Floats, blocks: NDArray[np.int64], count: int, thresholds: Rates) -> Rates:
    """(blocks, thresholds): how many of each block's scores lie below each threshold."""
    by_block = (np.sort(scores[blocks == block]) for block in range(count))
    return np.array([np.searchsorted(ranked, thresholds) for ranked in by_block], float)


def _identification(
    trials: Trials, scores: Floats, blocks: NDArray[np.int64], draws: Rates
) -> Rates | None:
    """A test is misidentified unless its own speaker scores above every other."""
    best = np.full((2, trials.test.max() + 1), -np.inf)
    np.maximum.at(best, (trials.target.astype(int), trials.test), scores)
    owners = np.zeros(best.shape[1], np.int64)
    owners[trials.test[trials.target]] = blocks[trials.target]
    contested = np.isfinite(best).all(0)
    if not contested.any():
        return None
    best_other, best_own = best
    tests = np.bincount(owners, contested, draws.shape[1])
    wrong = np.bincount(owners, contested & (best_other >= best_own), draws.shape[1])
    return np.asarray((draws @ wrong) / (draws @ tests))


def errors_of(trials: Trials, scores: Floats) -> Errors:
    """The error rates of one system's scores, with a bootstrap over blocks of trials."""
    blocks = np.unique(trials.block, return_inverse=True)[1] % _MAX_BLOCKS
    count = int(blocks.max()) + 1
    draws = np.ones((1 + RESAMPLES, count))
    draws[1:] = np.random.default_rng(0).multinomial(count, draws[0] / count, RESAMPLES)
    # Misses change only at target scores, so the curve's corners lie at and just above those.
    at = np.unique(scores[trials.target]).astype(np.float64)
    corners = np.column_stack((at, np.nextafter(at, np.inf))).ravel()
    thresholds = np.concatenate(([-np.inf], corners, [np.inf]))
    targets = _rejected(scores[trials.target], blocks[trials.target], count, thresholds)
    others = _rejected(scores[~trials.target], blocks[~trials.target], count, thresholds)

    def curve(draw: Rates) -> tuple[Rates, Rates]:
        missed = draw @ targets
        refused = draw @ others
        return missed / missed[-1], 1 - refused / refused[-1]

    with np.errstate(invalid="ignore"):  # a resample may lack one kind of trial
        rates = [(equal_error(*both), min_cost(*both)) for both in map(curve, draws)]
        eer, min_dcf = np.array(rates).T
        identification = _identification(trials, scores, blocks, draws)
        return Errors(eer, min_dcf, identification, *curve(draws[0]))
