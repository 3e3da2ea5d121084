"""One decision for one clip, by any system: who is it, or is it the person claimed?"""

import math
from collections.abc import Sequence

import numpy as np

from streamspk.arrays import Floats, Samples
from streamspk.baselines.names import PAPER_SYSTEMS
from streamspk.errors import StreamspkError
from streamspk.features.utterance import features_of
from streamspk.model.profile import derive_profile
from streamspk.model.recogniser import Recogniser
from streamspk.scoring.decision import CANDIDATES, Match, Naming, VoiceMatch
from streamspk.scoring.roster import Enrolled, posteriors_of
from streamspk.speakers.cleaning import clean_clips
from streamspk.state.clips import load_clips
from streamspk.state.directory import State
from streamspk.store.speakers import Speaker, get_speaker, list_speakers


def recogniser_of(name: str, state: State) -> Recogniser:
    """The state's own for "default" and "verifier"; for "engine", its model alone."""
    if name == "verifier" and not state.setup().verifier:
        raise StreamspkError("this state has no verifier: add one with `streamspk verifier use`")
    is_own = name in ("default", "verifier") or not state.setup().verifier
    return state.recogniser() if is_own else Recogniser(state.model())


def _stored(state: State, speaker: Speaker) -> list[Samples]:
    return list(load_clips(state.db, speaker.id).values())


def _engine_llrs(
    state: State, recogniser: Recogniser, speakers: Sequence[Speaker], clip: Samples
) -> Floats | None:
    try:
        voiceprint = recogniser.voiceprint(clip)
    except StreamspkError:
        return None
    if recogniser is state.recogniser():
        known = {enrolled.id: enrolled for enrolled in state.pipeline().roster.speakers}
        people = [known[speaker.id] for speaker in speakers]
    else:
        people = [
            Enrolled(s.id, s.name, derive_profile(recogniser, _stored(state, s))) for s in speakers
        ]
    return np.asarray(recogniser.roster(people).scores(voiceprint[None])[0])


def _paper_llrs(
    state: State, system: str, znorm: bool, speakers: Sequence[Speaker], clip: Samples
) -> Floats | None:
    from streamspk.evaluation.scorers import BaselineTrialScorer

    model = state.model()
    judge = BaselineTrialScorer(system, model)
    # The papers' energy detector would take music for speech, so the model's own goes first.
    speech = clean_clips(Recogniser(model), [clip]).clips
    if not speech or not len(features := features_of(model.cepstra, speech[0])):
        return None
    for speaker in speakers:
        judge.enroll(_stored(state, speaker))
    return judge.panel.llrs(features, znorm)


def identify(
    state: State,
    clip: Samples,
    claim: str | None,
    system: str,
    znorm: bool,
    least_confidence: float,
) -> Naming:
    """A claim starts at even odds; without one, the prior is the engine's. A clip without speech has no candidates.

    The result's `llr` is the best candidate's calibrated log-likelihood ratio.
    """
    speakers = list_speakers(state.db) if claim is None else [get_speaker(state.db, claim)]
    if not speakers:
        raise StreamspkError(f"nobody is enrolled in {state.path}: start with `streamspk enroll`")
    if system in PAPER_SYSTEMS:
        llrs = _paper_llrs(state, system, znorm, speakers, clip)
    else:
        llrs = _engine_llrs(state, recogniser_of(system, state), speakers, clip)
    if llrs is None:
        return VoiceMatch().naming(least_confidence)
    if claim is None:
        posteriors, nobody = (chances[0].tolist() for chances in posteriors_of(llrs[None]))
    else:  # a claim is taken to be as likely true as false
        nobody = (1 - math.tanh(llrs[0] / 2)) / 2
        posteriors = [1 - nobody]
    ranked = np.argsort(-llrs)[:CANDIDATES].tolist()
    candidates = tuple(Match(speakers[i].id, speakers[i].name, posteriors[i]) for i in ranked)
    return VoiceMatch(candidates, nobody, float(llrs.max())).naming(least_confidence)
