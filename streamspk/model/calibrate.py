"""Fits scales to people's voices, so that ratios and confidences mean what they say."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from streamspk.arrays import Floats, Samples
from streamspk.errors import StreamspkError
from streamspk.features.filterbank import BAND_CENTRES_HZ, band_powers_of
from streamspk.model.background import Model
from streamspk.model.profile import channel_copies
from streamspk.model.recogniser import CALIBRATION_VERSION, Calibration
from streamspk.npz import halved, to_npz
from streamspk.scoring.calibration import ScoreCalibration, noise_factor, ratio
from streamspk.scoring.fusion import NARROW_SHARE, OFFSET, SECONDS, VECTOR, Part, unit_rows
from streamspk.units import RATE

if TYPE_CHECKING:
    from streamspk.nets.verifier.network import Verifier

SHIPPED = Path(__file__).parents[1] / "data" / "verifiers"
MIN_PEOPLE = 10
MIN_PERSON_S = 12
_MAX_PEOPLE = 60
_PIECES_S = (1, 2, 4, 1.5, 3, 5)
_TARGET_PRIOR = 0.05
_GENTLEST_PULL = (
    2e-4  # towards the usual scale, which keeps the slope finite when no trial is an error
)
_FEW_PEOPLE_MARGIN = 0.8
_ONE_SESSION_SLOPE = 0.6


@dataclass(frozen=True)
class TrialSet:
    """Each of some voiceprints against each of others. `same` is 1 for one person, 0 for two, -1 to leave out."""

    rows: Floats
    columns: Floats
    same: NDArray[np.int8]


def _cross_entropy(ratios: Floats, same: NDArray[np.bool_]) -> float:
    odds = ratios + np.log(_TARGET_PRIOR / (1 - _TARGET_PRIOR))
    misses = np.logaddexp(0, -odds[same]).mean()
    alarms = np.logaddexp(0, odds[~same]).mean()
    return float(_TARGET_PRIOR * misses + (1 - _TARGET_PRIOR) * alarms)


def _pairs(part: Part, trials: Sequence[TrialSet]) -> Floats:
    """(7, pairs): the cosine, then for both sides the cohort's offset, the seconds and the narrow-band share."""
    plain = replace(part, scale=replace(part.scale, half_s=0))
    columns = []
    for trial in trials:
        (a, a_facts) = plain.prepare(trial.rows)
        (b, b_facts) = plain.prepare(trial.columns)
        i, j = np.nonzero(trial.same >= 0)
        seconds = (
            trial.rows[i, part.columns.start + SECONDS],
            trial.columns[j, part.columns.start + SECONDS],
        )
        offsets = (a_facts[OFFSET, i], b_facts[OFFSET, j])
        narrow = (a_facts[NARROW_SHARE, i], b_facts[NARROW_SHARE, j])
        columns.append(np.array(((a @ b.T)[i, j], *offsets, *seconds, *narrow)))
    return np.concatenate(columns, axis=1)


def _ratios(pairs: Floats, scale: ScoreCalibration) -> Floats:
    seconds: Any = pairs[3:5]  # the formulas, uncompiled, take arrays as well
    a, b = np.asarray(noise_factor.py_func(seconds, scale.array))
    restored = pairs[0] * np.sqrt(a * b) - pairs[1] * np.sqrt(a) - pairs[2] * np.sqrt(b)
    return np.asarray(ratio.py_func(restored, a * b, pairs[5], pairs[6], scale.array))


def _least(loss: Callable[[NDArray[np.float64]], float], size: int) -> NDArray[np.float64]:
    import scipy.optimize

    def held(x: NDArray[np.float64]) -> float:
        return loss(x) + _GENTLEST_PULL * float(x @ x)

    options = {"eps": 1e-3, "ftol": 1e-6}
    return np.asarray(
        scipy.optimize.minimize(held, np.zeros(size), method="L-BFGS-B", options=options).x
    )


def _truths(trials: Sequence[TrialSet]) -> NDArray[np.bool_]:
    return np.asarray(np.concatenate([trial.same[trial.same >= 0] for trial in trials]) == 1)


def fit_shares(groups: Sequence[Sequence[Part]], trials: Sequence[TrialSet]) -> list[float]:
    """How much the summed ratio of each group of parts should count."""
    ratios = np.array(
        [sum(_ratios(_pairs(part, trials), part.scale) for part in group) for group in groups]
    )
    ratios = ratios / len(groups)
    same = _truths(trials)
    return [
        math.exp(x) / len(groups)
        for x in _least(lambda x: _cross_entropy(np.exp(x) @ ratios, same), len(groups))
    ]


def fit_scales(parts: Sequence[Part], trials: Sequence[TrialSet]) -> list[ScoreCalibration]:
    """Calibrates each part alone, starting from its scale, and then finds their shares."""
    same = _truths(trials)

    def fitted(start: ScoreCalibration, pairs: Floats) -> ScoreCalibration:
        def scale_at(x: NDArray[np.float64]) -> ScoreCalibration:
            half_s, slope, doubt = (
                np.exp(x[:3].clip(-3, 3)) * (start.half_s, start.slope, start.doubt)
            ).tolist()
            threshold, narrow, mismatch = (
                x[3:] / 10 + (start.threshold, start.narrow, start.mismatch)
            ).tolist()
            return ScoreCalibration(half_s, threshold, slope, doubt, narrow, mismatch, start.cohort)

        return scale_at(_least(lambda x: _cross_entropy(_ratios(pairs, scale_at(x)), same), 6))

    alone = [replace(part, scale=fitted(part.scale, _pairs(part, trials))) for part in parts]
    shares = fit_shares([[part] for part in alone], trials)
    return [part.scale.times(share) for part, share in zip(alone, shares, strict=True)]


@dataclass(frozen=True)
class PersonVoiceprints:
    """One person's voiceprints: (channels, pieces, width) from the start of their speech and from its end."""

    early: Floats
    late: Floats
    two_sessions: bool


def hear(
    people: Iterable[Sequence[Samples]], voiceprint: Callable[[Samples], Floats]
) -> Iterator[PersonVoiceprints]:
    """Passes over people with too little speech. `voiceprint` takes all of its samples as speech."""
    edges = np.cumsum([0, *_PIECES_S])

    def pieces(speech: Samples) -> Floats:
        speech = speech[: int(edges[-1] * RATE)]
        cuts = (edges[1:-1] / edges[-1] * len(speech)).astype(np.intp)
        return np.array(
            [
                list(map(voiceprint, np.split(copy, cuts)))
                for copy in (speech, *channel_copies(speech))
            ]
        )

    for clips in people:
        if sum(map(len, clips)) >= MIN_PERSON_S * RATE:
            usable = [clip for clip in clips if 2 * len(clip) >= MIN_PERSON_S * RATE]
            early, late = (
                (usable[0], usable[-1])
                if len(usable) > 1
                else np.array_split(np.concatenate(clips), 2)
            )
            yield PersonVoiceprints(pieces(early), pieces(late), len(usable) > 1)


def scales_for(
    parts: Sequence[Part], people: Sequence[PersonVoiceprints]
) -> tuple[list[ScoreCalibration], list[ScoreCalibration]]:
    """Within a stream the channel is the same; across recordings a profile meets any channel."""
    early = np.array([p.early for p in people])
    late = np.array([p.late for p in people])
    count, _, pieces, width = early.shape
    owners = np.arange(count).repeat(pieces // 2)
    everyone = np.arange(count)

    def trials(rows: Floats, columns: Floats, row_owners: NDArray[np.intp]) -> TrialSet:
        return TrialSet(
            rows.reshape(-1, width), columns, (row_owners[:, None] == everyone).astype(np.int8)
        )

    within = []
    across = []
    profiles = (early[:, :2].sum((1, 2)), early[:, :2].sum((1, 2)), early[:, 2].sum(1))
    for channel, profile in enumerate(profiles):
        for side in (early[:, channel], late[:, channel]):
            within += [
                trials(side[:, : pieces // 2], b, owners)
                for b in (side[:, pieces // 2 :].sum(1), side[:, -2])
            ]
        across += [
            trials(late[:, channel, ::2], profile, owners),
            trials(late[:, channel].sum(1), profile, everyone),
        ]
    near = fit_scales(
        [replace(part, scale=replace(part.scale, cohort=0)) for part in parts], within
    )
    # A few people hold no look-alikes, so the fewer there are, the more is asked of a name.
    far = [
        replace(scale, threshold=scale.threshold + _FEW_PEOPLE_MARGIN / count)
        for scale in fit_scales(parts, across)
    ]
    if (
        2 * sum(person.two_sessions for person in people) < count
    ):  # one session hides how much a voice varies
        far = [replace(scale, slope=scale.slope * _ONE_SESSION_SLOPE) for scale in far]
    return near, far


def fit_verifier(
    verifier: Verifier, people: Iterable[Sequence[Samples]], most: int = _MAX_PEOPLE
) -> Calibration:
    """People beyond those that the scales need become the cohort."""

    def voiceprint(samples: Samples) -> Floats:
        powers = band_powers_of(samples)
        narrow = powers[:, BAND_CENTRES_HZ > 4400].mean() < 1e-4 * powers.mean()
        return np.concatenate(([1, narrow], verifier.embed(powers)), dtype=np.float32) * (
            len(samples) / RATE
        )

    heard = list(islice(hear(people, voiceprint), most))
    if len(heard) < MIN_PEOPLE:
        raise StreamspkError(
            f"this network is not one whose calibration is shipped, and calibrating it takes {MIN_PEOPLE} people"
            f" with {MIN_PERSON_S} s of speech each, where there are {len(heard)}."
            " Enroll more, or give --cohort FOLDER with a subfolder for each person"
        )
    total = sum((person.early + person.late).sum((0, 1)) for person in heard)
    centre = halved(np.asarray(total)[VECTOR:] / np.asarray(total)[SECONDS])
    for prints in (side for person in heard for side in (person.early, person.late)):
        prints[..., VECTOR:] -= prints[..., SECONDS, None] * centre
    # The enrolled must not be their own cohort, so a user's verifier goes without one.
    strangers = [
        p.early[channel].sum(0)[VECTOR:] for p in heard[_MAX_PEOPLE:] for channel in range(3)
    ]
    cohort = halved(unit_rows(np.array(strangers, np.float32).reshape(-1, verifier.dim)))
    part = Part(
        slice(0, VECTOR + verifier.dim), ScoreCalibration(threshold=0.4, cohort=0.5), cohort
    )
    (within,), (across,) = scales_for([part], heard[:_MAX_PEOPLE])
    return Calibration(centre, cohort, within.times(0.5), across.times(0.5))


def calibrate_verifier(
    model: Model, verifier: Verifier, people: Iterable[Sequence[Samples]]
) -> bytes:
    """What `Recogniser` takes: the shipped numbers of a known network, or else numbers fitted to these people."""
    if verifier.known:
        return (SHIPPED / f"{verifier.known}-calibration.npz").read_bytes()
    return to_npz(fit_verifier(verifier, people), CALIBRATION_VERSION)
