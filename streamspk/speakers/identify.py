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
    """The engine's log-likelihood ratio for each speaker, or None if the clip has no speech."""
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
    """The same from one of the papers' systems."""
    from streamspk.baselines.scorer import BaselineScorer
    from streamspk.baselines.storage import from_extras

    model = state.model()
    scorer = BaselineScorer(system, from_extras(model.cepstra, model.asm, model.extras))
    # The energy VAD would take music for speech, so the model's segmentation goes first.
    speech = clean_clips(Recogniser(model), [clip]).clips
    if not speech:
        return None
    features = features_of(model.cepstra, speech[0])
    if not len(features):
        return None
    for speaker in speakers:
        scorer.enroll_clips(_stored(state, speaker))
    return scorer.llrs(features, znorm)


def identify(
    state: State,
    clip: Samples,
    claim: str | None,
    system: str,
    znorm: bool,
    least_confidence: float,
) -> Naming:
    """Names a clip's speaker, or checks a claim. A clip without speech has no candidates.

    A claim starts at even odds; without one, the prior is the engine's. The result's `llr` is the
    best candidate's calibrated log-likelihood ratio.
    """
    speakers = list_speakers(state.db) if claim is None else [get_speaker(state.db, claim)]
    if not speakers:
        raise StreamspkError(f"nobody is enrolled in {state.path}: start with `streamspk enroll`")
    is_own = system not in PAPER_SYSTEMS and recogniser_of(system, state) is state.recogniser()
    known = {enrolled.id for enrolled in state.pipeline().roster.speakers} if is_own else set()
    first = speakers[0].name
    speakers = [speaker for speaker in speakers if speaker.clips or speaker.id in known]
    if not speakers:
        raise StreamspkError(f"{first} has no clips: add some with `streamspk enroll --name`")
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
