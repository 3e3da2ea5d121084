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
    block: NDArray[
        np.int64
    ]  # trials that share a speaker are not independent, and are resampled together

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
        return cls(
            *(round(100 * float(x), 2) for x in (draws[0], *np.nanpercentile(draws, [2.5, 97.5])))
        )


@dataclass(frozen=True)
class Errors:
    """Each rate is the measured one and then RESAMPLES others. All systems get the same resamples."""

    eer: Rates
    min_dcf: Rates
    identification: Rates | None  # None unless some test is tried against its speaker and another
    misses: Rates  # the DET curve
    false_alarms: Rates


def equal_error(misses: Rates, false_alarms: Rates) -> float:
    """Where the curve, by rising threshold, crosses the diagonal."""
    return float(np.interp(0, misses - false_alarms, misses))


def min_cost(misses: Rates, false_alarms: Rates) -> float:
    return float(
        (
            COST_OF_MISS * TARGET_PRIOR * misses
            + COST_OF_FALSE_ALARM * (1 - TARGET_PRIOR) * false_alarms
        ).min()
    )


def _rejected(scores: Floats, blocks: NDArray[np.int64], count: int, thresholds: Rates) -> Rates:
    """(blocks, thresholds): how many of each block's scores lie below each threshold."""
    return np.array(
        [np.searchsorted(np.sort(scores[blocks == block]), thresholds) for block in range(count)],
        float,
    )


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
    tests, wrong = (
        np.bincount(owners, w, draws.shape[1])
        for w in (contested, contested & (best[0] >= best[1]))
    )
    return np.asarray((draws @ wrong) / (draws @ tests))


def errors_of(trials: Trials, scores: Floats) -> Errors:
    blocks = np.unique(trials.block, return_inverse=True)[1] % _MAX_BLOCKS
    count = int(blocks.max()) + 1
    draws = np.ones((1 + RESAMPLES, count))
    draws[1:] = np.random.default_rng(0).multinomial(count, draws[0] / count, RESAMPLES)
    # Misses change only at target scores, so the curve's corners lie at and just above those.
    at = np.unique(scores[trials.target]).astype(np.float64)
    thresholds = np.concatenate(
        ([-np.inf], np.column_stack((at, np.nextafter(at, np.inf))).ravel(), [np.inf])
    )
    targets, others = (
        _rejected(scores[s], blocks[s], count, thresholds) for s in (trials.target, ~trials.target)
    )

    def curve(draw: Rates) -> tuple[Rates, Rates]:
        missed = draw @ targets
        refused = draw @ others
        return missed / missed[-1], 1 - refused / refused[-1]

    with np.errstate(invalid="ignore"):  # a resample may lack one kind of trial
        eer, min_dcf = np.array(
            [(equal_error(*both), min_cost(*both)) for both in map(curve, draws)]
        ).T
        return Errors(
            eer, min_dcf, _identification(trials, scores, blocks, draws), *curve(draws[0])
        )
