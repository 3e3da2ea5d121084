"""People enrolled in one of the papers' systems: raw, Z-normalised and calibrated scores."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamspk.arrays import Floats, Samples
from streamspk.baselines.background import BaselineModels
from streamspk.baselines.names import ZNORM
from streamspk.baselines.sigmoid import Sigmoid, fit_sigmoid
from streamspk.baselines.systems import system_of
from streamspk.baselines.znorm import ZNorm
from streamspk.errors import StreamspkError
from streamspk.features.utterance import features_of, rows_per_second

CALIBRATED_S = (1.0, 3.0, 9.0)  # the amounts of speech that calibration sees


def _calibration_inputs(scores: Floats, seconds: Floats | float) -> Floats:
    """Columns score, score * log(seconds) and log(seconds): more speech makes a score surer."""
    log_seconds = np.log(np.clip(seconds, min(CALIBRATED_S), max(CALIBRATED_S)))
    amount = np.broadcast_to(log_seconds, scores.shape)
    return np.column_stack((scores, scores * amount, amount))


def fit_calibration(
    scores: Floats, seconds: Floats, same: NDArray[np.bool_], people: int
) -> Sigmoid:
    """From trials, the weights that turn a score into a log-likelihood ratio.

    The fewer people the trials are of, the nearer the ratio is held to 0.
    """
    sigmoid = fit_sigmoid(_calibration_inputs(scores, seconds), same)
    prior_log_odds = np.log(same.sum() / (~same).sum())
    trust = np.float32(people / (people + 2))
    return Sigmoid(sigmoid.slopes * trust, float(np.float32(sigmoid.bias - prior_log_odds) * trust))


class BaselineScorer:
    """Enrolls speakers in the system of that name, and scores utterances against them."""

    def __init__(self, name: str, background: BaselineModels) -> None:
        self.name = name
        self.background = background
        self._system = system_of(name, background)
        self._speakers: list[Any] = []
        self._znorm: ZNorm | None = None

    def enroll(self, utterances: Sequence[Floats]) -> None:
        """Adds a speaker, from (T, D) features."""
        self._speakers.append(self._system.enroll(utterances))
        self._znorm = None

    def enroll_clips(self, clips: Sequence[Samples]) -> None:
        """Adds a speaker, from audio."""
        utterances = [features_of(self.background.cepstra, clip) for clip in clips]
        if sum(map(len, utterances)) < 2:
            raise StreamspkError("no speech to enroll")
        self.enroll([features for features in utterances if len(features)])

    def scores(self, features: Floats, among: Sequence[int]) -> Floats:
        """Against the speakers with those numbers, counted in order of enrollment."""
        return self._system.scores([self._speakers[number] for number in among], features)

    def normalised(self, scores: Floats, among: Sequence[int]) -> Floats:
        """The scores against those speakers, Z-normalised on the cohort."""
        if self._znorm is None:
            impostor_scores = self._system.impostor_scores(self._speakers, self.background.cohort)
            self._znorm = ZNorm.of(impostor_scores)
        return ZNorm(self._znorm.mean[list(among)], self._znorm.deviation[list(among)])(scores)

    def llrs(self, features: Floats, znorm: bool) -> Floats:
        """Every speaker's calibrated log-likelihood ratio."""
        calibration = self.background.calibrations.get(self.name + ZNORM if znorm else self.name)
        if calibration is None:
            raise StreamspkError(
                f"this model has no calibration for '{self.name}':"
                " train it on more speakers, or use `evaluate`"
            )
        everyone = range(len(self._speakers))
        seconds = len(features) / rows_per_second(self.background.cepstra)
        scores = self.scores(features, everyone)
        if znorm:
            scores = self.normalised(scores, everyone)
        llrs = _calibration_inputs(scores, seconds) @ calibration.slopes + calibration.bias
        return np.asarray(llrs * min(seconds / min(CALIBRATED_S), 1), np.float32)
