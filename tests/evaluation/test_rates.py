"""Error rates and their intervals."""

import numpy as np
import pytest
import scipy.optimize
from sklearn.metrics import accuracy_score, roc_curve

from streamspk.errors import StreamspkError
from streamspk.evaluation.rates import Estimate, Trials, errors_of


def experiment(seed, decimals=6, speakers=12):
    rng = np.random.default_rng(seed)
    who = np.arange(20 * speakers) % speakers
    target = who[:, None] == np.arange(speakers)
    scores = (
        (rng.normal(size=target.shape) + target * rng.normal(2, 0.5, speakers))
        .round(decimals)
        .astype(np.float32)
    )
    return (
        Trials(target.ravel(), np.arange(len(who)).repeat(speakers), who.repeat(speakers)),
        scores,
        who,
    )


@pytest.mark.parametrize(("seed", "decimals"), [(0, 6), (1, 6), (2, 1), (3, 0)])
def test_eer_and_min_dcf_agree_with_scikit_learn_with_and_without_ties(seed, decimals):
    trials, scores, _ = experiment(seed, decimals)
    errors = errors_of(trials, scores.ravel())
    false_alarms, hits, _ = roc_curve(trials.target, scores.ravel())
    eer = scipy.optimize.brentq(lambda x: 1 - x - np.interp(x, false_alarms, hits), 0, 1)
    assert errors.eer[0] == pytest.approx(eer, abs=1e-6)
    assert errors.min_dcf[0] == pytest.approx((10 * 0.01 * (1 - hits) + 0.99 * false_alarms).min())


def test_identification_error_agrees_with_scikit_learn():
    trials, scores, who = experiment(0)
    assert errors_of(trials, scores.ravel()).identification[0] == pytest.approx(
        1 - accuracy_score(who, scores.argmax(1))
    )


def test_intervals_hold_the_rate_and_narrow_with_more_speakers():
    few, many = (
        Estimate.of(errors_of(t, s.ravel()).eer)
        for t, s, _ in (experiment(0, 6, n) for n in (8, 80))
    )
    assert few.low < few.value < few.high
    assert many.low < many.value < many.high
    assert many.high - many.low < (few.high - few.low) / 1.5


def test_a_system_that_says_nothing_is_at_chance_and_identifies_nobody():
    trials, scores, _ = experiment(0)
    errors = errors_of(trials, np.zeros(scores.size, np.float32))
    assert (errors.eer[0], errors.min_dcf[0], errors.identification[0]) == pytest.approx(
        (0.5, 0.1, 1)
    )


def test_trials_of_one_kind_are_refused():
    with pytest.raises(StreamspkError, match="both target and non-target"):
        Trials(np.ones(3, bool), np.arange(3), np.arange(3))
