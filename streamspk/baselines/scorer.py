"""People enrolled in one of the papers' systems: raw, Z-normalised and calibrated scores."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamspk.arrays import Floats
from streamspk.asm.llr import ZNorm
from streamspk.baselines.background import BaselineModels
from streamspk.baselines.names import ZNORM
from streamspk.baselines.sigmoid import fit_sigmoid
from streamspk.baselines.systems import system_of
from streamspk.errors import StreamspkError
from streamspk.features.utterance import rows_per_second

CALIBRATED_S = (1.0, 3.0, 9.0)  # the amounts of speech that calibration sees


def _calibration_inputs(scores: Floats, seconds: Floats | float) -> Floats:
    """A score means more the more speech it rests on."""
    amount = np.broadcast_to(
        np.log(np.clip(seconds, CALIBRATED_S[0], CALIBRATED_S[-1])), scores.shape
    )
    return np.column_stack((scores, scores * amount, amount))


def fit_calibration(scores: Floats, seconds: Floats, same: NDArray[np.bool_]) -> Floats:
    """From trials, the weights that turn a score into a log-likelihood ratio."""
    weights = fit_sigmoid(_calibration_inputs(scores, seconds), same)
    weights[-1] -= np.log(same.sum() / (~same).sum())
    return weights


class BaselineScorer:
    def __init__(self, name: str, background: BaselineModels) -> None:
        self.name = name
        self.background = background
        self._system = system_of(name, background)
        self._speakers: list[Any] = []
        self._znorm: ZNorm | None = None

    def enroll(self, utterances: Sequence[Floats]) -> None:
        self._speakers.append(self._system.enroll(utterances))
        self._znorm = None

    def scores(self, features: Floats, among: Sequence[int]) -> Floats:
        """Against the speakers with those numbers, counted in order of enrollment."""
        return self._system.scores([self._speakers[number] for number in among], features)

    def normalised(self, scores: Floats, among: Sequence[int]) -> Floats:
        if self._znorm is None:
            self._znorm = ZNorm.of(
                self._system.impostor_scores(self._speakers, self.background.cohort)
            )
        return ZNorm(self._znorm.mean[list(among)], self._znorm.deviation[list(among)])(scores)

    def llrs(self, features: Floats, znorm: bool) -> Floats:
        """Every speaker's calibrated log-likelihood ratio."""
        weights = self.background.calibrations.get(self.name + ZNORM * znorm)
        if weights is None:
            raise StreamspkError(
                f"this model has no calibration for '{self.name}': train it on more speakers, or use `evaluate`"
            )
        everyone = range(len(self._speakers))
        seconds = len(features) / rows_per_second(self.background.cepstra)
        scores = self.scores(features, everyone)
        inputs = _calibration_inputs(
            self.normalised(scores, everyone) if znorm else scores, seconds
        )
        return np.asarray(
            (inputs @ weights[:-1] + weights[-1]) * min(seconds / CALIBRATED_S[0], 1), np.float32
        )
