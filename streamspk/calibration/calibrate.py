"""Calibrates a model or a verifier: each part's scores, and then the decision on them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from streamspk.arrays import Floats
from streamspk.calibration.channels import CHANNELS, Backgrounds
from streamspk.calibration.people import (
    MIN_PERSON_S,
    EmbeddedPerson,
    Person,
    embed_people,
    half_on_one_microphone,
)
from streamspk.calibration.trials import HardTrials
from streamspk.errors import StreamspkError
from streamspk.model.background import Calibrations, Model
from streamspk.model.recogniser import Recogniser, VerifierCalibration, shipped_calibration
from streamspk.npz import halved
from streamspk.scoring.calibration import ScoreCalibration
from streamspk.scoring.fitting import fit_calibrations, fit_decision, fit_shares
from streamspk.scoring.fusion import PartScorer
from streamspk.scoring.voiceprint import Voiceprint
from streamspk.tuning import CHANNEL_DIRECTIONS, TRIAL_SHARES, TrialShares

if TYPE_CHECKING:
    from streamspk.nets.verifier.network import Verifier

MIN_PEOPLE = 10  # for a verifier
MAX_PEOPLE = 60
_START = Calibrations(
    across=ScoreCalibration(threshold=0.4, cohort_weight=0.7),
    asm_across=ScoreCalibration(half_s=10, threshold=0.3),
)


def uncalibrated(model: Model, verifier: Verifier | None = None) -> Recogniser:
    """A recogniser that makes the right voiceprints, and scores them with the usual numbers."""
    if verifier is None:
        return Recogniser(msgspec.structs.replace(model, calibrations=_START))
    centre = np.zeros(verifier.dim, np.float32)
    across = ScoreCalibration(threshold=0.4, cohort_weight=0.3)
    start = VerifierCalibration(centre, centre[None][:0], ScoreCalibration(), across)
    return Recogniser(model, verifier, start)


def fit_calibrations_of(
    model: Model, people: Sequence[EmbeddedPerson], shares: TrialShares = TRIAL_SHARES
) -> Calibrations:
    """A model's calibrations, from at least two people."""
    recogniser = uncalibrated(model)
    trials = HardTrials(recogniser, people)
    embedding, asm = recogniser.within.parts
    (change,) = fit_calibrations([embedding], trials.changes())
    # People in one room look alike to the ASM, so it would join voices that a net parts.
    followed = [embedding] if model.embedding_net else [embedding, asm]
    within, *asm_within = fit_calibrations(followed, trials.within())
    across, asm_across = fit_calibrations(recogniser.across.parts, trials.across())
    calibrations = Calibrations(
        change, within, across, (*asm_within, ScoreCalibration(share=0))[0], asm_across
    )
    recogniser = Recogniser(msgspec.structs.replace(model, calibrations=calibrations))
    decision = fit_decision(trials.decisions(recogniser, shares))
    return msgspec.structs.replace(calibrations, decision=decision)


def _mean_embedding(voiceprint: Voiceprint) -> Floats:
    return voiceprint.verifier.vector / voiceprint.verifier.seconds


def _channel_directions(people: Sequence[EmbeddedPerson]) -> Floats | None:
    """The main directions in which the same people's mean embedding moves from channel to channel.

    Along them, strangers on one line sound alike, and a speaker sounds unlike their enrollment.
    """
    complete = [person.pieces for person in people if all(map(len, person.pieces.values()))]
    if not complete:
        return None
    means = np.mean([[_mean_embedding(own[c].sum()) for c in CHANNELS] for own in complete], axis=0)
    directions = np.linalg.svd(means - means.mean(0), full_matrices=False)[2]
    return halved(directions[:CHANNEL_DIRECTIONS])


def fit_verifier(
    model: Model,
    verifier: Verifier,
    people: Sequence[EmbeddedPerson],
    cohort: Voiceprint | None = None,
    without: Collection[str] = (),
) -> VerifierCalibration:
    """A verifier's calibration beside this model. The decision does `without` some inputs.

    Without "embedding", the verifier also follows and compares voices by itself.
    A user's verifier has only these few people. They must not be their own cohort, and would
    flatter channel directions that were found in them, so it goes without both.
    """
    recogniser = uncalibrated(model, verifier)
    everyone = (pieces.sum() for person in people for pieces in person.pieces.values())
    heard = (Voiceprint.stack(recogniser.layout, everyone) if cohort is None else cohort).sum()
    centre = halved(_mean_embedding(heard))
    channels = None if cohort is None else _channel_directions(people)
    scorer = PartScorer("verifier", ScoreCalibration(), centre=centre, channels=channels)
    strangers = centre[None][:0] if cohort is None else halved(scorer.unit_directions(cohort))
    usual = recogniser.across.parts[-1].calibration
    start = VerifierCalibration(centre, strangers, ScoreCalibration(), usual, 1, 1, None, channels)
    recogniser = Recogniser(model, verifier, start)
    trials = HardTrials(recogniser, people)
    fitted = []
    for fused, trial_sets in (
        (recogniser.within, trials.within()),
        (recogniser.across, trials.across()),
    ):
        *own, part = fused.parts
        (alone,) = fit_calibrations([part], trial_sets)
        model_share, share = (0.0, 1.0)
        if "embedding" not in without:
            model_share, share = fit_shares([own, [replace(part, calibration=alone)]], trial_sets)
        fitted.append((alone.times(share), model_share))
    (within, model_within), (across, model_across) = fitted
    calibration = replace(
        start, within=within, across=across, model_within=model_within, model_across=model_across
    )
    decisions = trials.decisions(Recogniser(model, verifier, calibration))
    return replace(calibration, decision=fit_decision(decisions, without))


def calibrate_verifier(
    model: Model, verifier: Verifier, people: Iterable[Person]
) -> VerifierCalibration:
    """The shipped calibration of a known network, or else one fitted to these people."""
    if verifier.known:
        return shipped_calibration(verifier.known, model)
    people = half_on_one_microphone(people)
    embedded = embed_people(uncalibrated(model, verifier), people, Backgrounds())
    found = list(islice(embedded, MAX_PEOPLE))
    if len(found) < MIN_PEOPLE:
        raise StreamspkError(
            "this network is not one whose calibration is shipped, and calibrating it takes"
            f" {MIN_PEOPLE} people with {MIN_PERSON_S} s of speech each, where there are"
            f" {len(found)}. Enroll more, or give --cohort FOLDER with a subfolder for each person"
        )
    # Beside a verifier the supervector adds nothing. Fitted on few people, its weight can turn so
    # far negative that speech which is very like the enrollment is taken for a stranger's.
    return fit_verifier(model, verifier, found, without=("asm",))
