"""Calibrates a model or a verifier on people's speech, by making trials of it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from streamspk import bundled
from streamspk.arrays import Ints, Samples, unit_rows
from streamspk.errors import StreamspkError
from streamspk.features.filterbank import BAND_CENTRES_HZ, band_powers_of
from streamspk.model.profile import channel_copies
from streamspk.model.recogniser import VerifierCalibration
from streamspk.npz import halved
from streamspk.scoring.calibration import ScoreCalibration
from streamspk.scoring.fitting import TrialSet, fit_calibrations
from streamspk.scoring.fusion import PartScorer
from streamspk.scoring.voiceprint import Layout, Part, Voiceprint
from streamspk.tuning import FEW_PEOPLE_MARGIN, NARROWBAND_ABOVE_HZ, ONE_SESSION_SLOPE
from streamspk.units import RATE

if TYPE_CHECKING:
    from streamspk.nets.verifier.network import Verifier

MIN_PEOPLE = 10
MIN_PERSON_S = 12
_MAX_PEOPLE = 60
_PIECES_S = (1, 2, 4, 1.5, 3, 5)
_CLEAN, _ROOM, _TELEPHONE = _CHANNELS = range(3)


@dataclass(frozen=True)
class PersonVoiceprints:
    """(channels, pieces) voiceprints from the start of one person's speech, and from its end."""

    early: Voiceprint
    late: Voiceprint
    has_two_sessions: bool


def embed_people(
    people: Iterable[Sequence[Samples]], layout: Layout, voiceprint: Callable[[Samples], Voiceprint]
) -> Iterator[PersonVoiceprints]:
    """Passes over people with too little speech. `voiceprint` takes all its samples as speech."""
    edges = np.cumsum([0, *_PIECES_S])

    def pieces(speech: Samples) -> Voiceprint:
        speech = speech[: int(edges[-1] * RATE)]
        cuts = (edges[1:-1] / edges[-1] * len(speech)).astype(np.intp)
        copies = (speech, *channel_copies(speech))
        by_channel = (Voiceprint.stack(layout, map(voiceprint, np.split(c, cuts))) for c in copies)
        return Voiceprint.stack(layout, by_channel)

    for clips in people:
        if sum(map(len, clips)) < MIN_PERSON_S * RATE:
            continue
        usable = [clip for clip in clips if 2 * len(clip) >= MIN_PERSON_S * RATE]
        sides = usable if len(usable) > 1 else np.array_split(np.concatenate(clips), 2)
        yield PersonVoiceprints(pieces(sides[0]), pieces(sides[-1]), len(usable) > 1)


def calibrate_parts(
    parts: Sequence[PartScorer], people: Sequence[PersonVoiceprints]
) -> tuple[list[ScoreCalibration], list[ScoreCalibration]]:
    """Each part's calibration within a recording, on one channel, and across recordings."""
    layout = people[0].early.layout
    early = Voiceprint.stack(layout, (person.early for person in people))
    late = Voiceprint.stack(layout, (person.late for person in people))
    half = len(_PIECES_S) // 2
    everyone = np.arange(len(people))
    owners = everyone.repeat(half)

    def trials(rows: Voiceprint, columns: Voiceprint, row_owners: Ints) -> TrialSet:
        same = row_owners[:, None] == everyone
        return TrialSet(rows.flattened(), columns, same.astype(np.int8))

    within = []
    across = []
    wideband = early[:, [_CLEAN, _ROOM]].sum((1, 2))
    for channel in _CHANNELS:
        for side in (early[:, channel], late[:, channel]):
            within.append(trials(side[:, :half], side[:, half:].sum(1), owners))
            within.append(trials(side[:, :half], side[:, -2], owners))
        profiles = early[:, channel].sum(1) if channel == _TELEPHONE else wideband
        across.append(trials(late[:, channel, ::2], profiles, owners))
        across.append(trials(late[:, channel].sum(1), profiles, everyone))
    without_cohort = [
        replace(part, calibration=msgspec.structs.replace(part.calibration, cohort_weight=0))
        for part in parts
    ]
    # A few people hold no look-alikes, so the fewer there are, the more is asked of a name.
    margin = FEW_PEOPLE_MARGIN / len(people)
    has_sessions = 2 * sum(person.has_two_sessions for person in people) >= len(people)
    slope = 1 if has_sessions else ONE_SESSION_SLOPE
    cautious = [
        msgspec.structs.replace(c, threshold=c.threshold + margin, slope=c.slope * slope)
        for c in fit_calibrations(parts, across)
    ]
    return fit_calibrations(without_cohort, within), cautious


def fit_verifier(
    verifier: Verifier, people: Iterable[Sequence[Samples]], max_people: int = _MAX_PEOPLE
) -> VerifierCalibration:
    """People beyond those that the trials need become the cohort."""
    layout = Layout(0, verifier.dim, 0)
    nothing = np.zeros(0, np.float32)

    def voiceprint(samples: Samples) -> Voiceprint:
        powers = band_powers_of(samples)
        seconds = len(samples) / RATE
        is_narrow = powers[:, BAND_CENTRES_HZ > NARROWBAND_ABOVE_HZ].mean() < 1e-4 * powers.mean()
        part = Part.of(seconds, seconds * is_narrow, verifier.embed(powers) * seconds)
        return Voiceprint.of(layout, Part.of(seconds, part.narrowband_s, nothing), part, nothing)

    embedded = list(islice(embed_people(people, layout, voiceprint), max_people))
    if len(embedded) < MIN_PEOPLE:
        raise StreamspkError(
            "this network is not one whose calibration is shipped, and calibrating it takes"
            f" {MIN_PEOPLE} people with {MIN_PERSON_S} s of speech each, where there are"
            f" {len(embedded)}. Enroll more, or give --cohort FOLDER with a subfolder for each"
            " person"
        )
    total = Voiceprint.stack(layout, (p.early + p.late for p in embedded)).sum((0, 1, 2)).verifier
    centre = halved(total.vector / total.seconds)
    # The enrolled must not be their own cohort, so a user's verifier goes without one.
    strangers = Voiceprint.stack(layout, (p.early.sum(1) for p in embedded[_MAX_PEOPLE:]))
    spare = strangers.flattened().verifier
    cohort = halved(unit_rows(spare.vector - spare.seconds[:, None] * centre))
    start = ScoreCalibration(threshold=0.4, cohort_weight=0.5)
    scorer = PartScorer("verifier", start, cohort, centre)
    (within,), (across,) = calibrate_parts([scorer], embedded[:_MAX_PEOPLE])
    return VerifierCalibration(centre, cohort, within.times(0.5), across.times(0.5))


def calibrate_verifier(
    verifier: Verifier, people: Iterable[Sequence[Samples]]
) -> VerifierCalibration:
    """The shipped calibration of a known network, or else one fitted to these people."""
    if not verifier.known:
        return fit_verifier(verifier, people)
    shipped = bundled.VERIFIERS / f"{verifier.known}-calibration.npz"
    return VerifierCalibration.from_bytes(shipped.read_bytes())
