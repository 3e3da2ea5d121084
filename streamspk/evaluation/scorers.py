"""The trial scorers: the engine, the engine with its verifier, and the papers' systems."""

from collections.abc import Sequence

import numpy as np

from streamspk.arrays import Floats, Samples
from streamspk.baselines.names import PAPER_SYSTEMS, ZNORM
from streamspk.baselines.scorer import BaselineScorer
from streamspk.baselines.storage import from_extras
from streamspk.errors import StreamspkError
from streamspk.evaluation.trials import REJECTED, TrialScorer
from streamspk.features.utterance import features_of
from streamspk.model.background import Model
from streamspk.model.profile import derive_profile
from streamspk.model.recogniser import Recogniser
from streamspk.scoring.roster import Enrolled, Roster
from streamspk.speakers.cleaning import clean_clips
from streamspk.speakers.identify import recogniser_of
from streamspk.state.directory import State


class EngineTrialScorer:
    """Scores clips as the engine does, with a verifier if the recogniser has one."""

    def __init__(self, name: str, recogniser: Recogniser) -> None:
        self.rows: tuple[str, ...] = (name,)
        self._recogniser = recogniser
        self._speakers: list[Enrolled] = []
        self._roster: Roster | None = None

    def enroll(self, clips: Sequence[Samples]) -> None:
        cleaned = clean_clips(self._recogniser, clips).clips
        if not cleaned:
            raise StreamspkError("no speech to enroll")
        number = len(self._speakers)
        profile = derive_profile(self._recogniser, cleaned)
        self._speakers.append(Enrolled(number, str(number), profile))
        self._roster = None

    def scores(self, samples: Samples, among: Sequence[int]) -> Floats:
        self._roster = self._roster or self._recogniser.roster(self._speakers)
        try:
            voiceprint = self._recogniser.voiceprint(samples)
        except StreamspkError:
            return np.full((1, len(among)), REJECTED, np.float32)
        return self._roster.scores(voiceprint[None])[:, list(among)]


class BaselineTrialScorer:
    """Scores clips by one of the papers' systems, raw and with Z-norm."""

    def __init__(self, name: str, model: Model) -> None:
        self.rows: tuple[str, ...] = (name, name + ZNORM)
        self._cepstra = model.cepstra
        self._scorer = BaselineScorer(name, from_extras(model.cepstra, model.asm, model.extras))

    def enroll(self, clips: Sequence[Samples]) -> None:
        self._scorer.enroll_clips(clips)

    def scores(self, samples: Samples, among: Sequence[int]) -> Floats:
        features = features_of(self._cepstra, samples)
        if not len(features):
            return np.full((2, len(among)), REJECTED, np.float32)
        raw = self._scorer.scores(features, among)
        return np.stack((raw, self._scorer.normalised(raw, among)))


def trial_scorer_of(name: str, state: State, model: Model | None = None) -> TrialScorer:
    """One of SYSTEMS, on the state's model unless another is given."""
    if name in PAPER_SYSTEMS:
        return BaselineTrialScorer(name, model or state.model())
    if model and name == "verifier":
        raise StreamspkError(
            "a verifier is calibrated for its state's model: switch to this one with `model use`"
        )
    if model or name == "engine":
        return EngineTrialScorer(name, Recogniser(model or state.model()))
    state.settle()
    return EngineTrialScorer(name, recogniser_of(name, state))
