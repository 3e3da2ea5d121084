"""Trains what the papers' systems need beside an ASM: GMMs, a cohort and score calibrations."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from streamspk.arrays import Floats, Samples
from streamspk.asm.hmm import Asm
from streamspk.baselines.background import BaselineModels
from streamspk.baselines.names import PAPER_SYSTEMS, ZNORM
from streamspk.baselines.scorer import CALIBRATED_S, BaselineScorer, fit_calibration
from streamspk.baselines.sigmoid import Sigmoid
from streamspk.baselines.storage import from_extras, to_extras
from streamspk.errors import StreamspkError
from streamspk.features.cepstra import CepstraSettings
from streamspk.features.utterance import features_of, rows_per_second
from streamspk.progress import Progress
from streamspk.training.asm import AsmSettings, train_asm
from streamspk.training.corpus import Corpus
from streamspk.units import RATE, to_samples

COHORT_S = 3
_MIN_IMPOSTORS = 8
_MIN_ENROLL_S = 10
_MAX_ENROLL_PIECES = 2
_PAUSES = 1.3  # seconds of audio for a second of speech

Degrade = Callable[[Samples], Samples]


@dataclass(frozen=True)
class SystemsSettings:
    """The sizes of the baselines' background models."""

    cohort: int = 200  # impostor segments
    supervector_gaussians: int = 256
    calibration_speakers: int = 30

    def __post_init__(self) -> None:
        if (
            self.cohort < _MIN_IMPOSTORS
            or self.supervector_gaussians < 1
            or self.calibration_speakers < 0
        ):
            raise StreamspkError(
                f"systems: cohort must be at least {_MIN_IMPOSTORS}, and the others positive"
            )


@dataclass(frozen=True)
class _Person:
    """The features of one speaker's calibration trials."""

    enrollment: list[Floats]
    tests: list[Floats]


def _people(
    corpus: Corpus, cepstra: CepstraSettings, degrade: Degrade
) -> Iterator[tuple[int, _Person]]:
    """Speakers to calibrate on. Those with several sessions come first, as the harder trials."""
    sessions: dict[int, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for number, (speaker, session) in enumerate(corpus.owners):
        sessions[speaker][session].append(number)
    for speaker in sorted(sessions, key=lambda speaker: len(sessions[speaker]) < 2):
        first, *others = sorted(sessions[speaker].values(), key=len, reverse=True)
        count = _MAX_ENROLL_PIECES if others else _MAX_ENROLL_PIECES + 1
        enrolled = np.concatenate([corpus[number].samples for number in first[:count]])
        if others:
            tried = corpus[others[0][0]].samples
        else:
            enrolled, tried = np.array_split(enrolled, 2)
        enrollment = features_of(cepstra, enrolled)
        if len(enrollment) >= _MIN_ENROLL_S * rows_per_second(cepstra):
            lengths = [to_samples(_PAUSES * seconds) for seconds in CALIBRATED_S for _ in range(2)]
            spread = np.linspace(0, max(len(tried) - max(lengths), 0), len(lengths), dtype=int)
            starts = spread[[0, 3, 1, 4, 2, 5]]  # the two tests of one length lie far apart
            tests = (
                features_of(cepstra, degrade(tried[at : at + n]))
                for at, n in zip(starts, lengths, strict=True)
            )
            yield speaker, _Person([enrollment], [features for features in tests if len(features)])


def _impostors(
    corpus: Corpus, cepstra: CepstraSettings, taken: set[int], degrade: Degrade
) -> Iterator[Floats]:
    """Equal segments, from one speaker after another. The `taken` speakers come last."""
    rows = COHORT_S * rows_per_second(cepstra)
    step = 2 * COHORT_S * RATE
    pieces: dict[int, list[int]] = defaultdict(list)
    for number, (speaker, _) in enumerate(corpus.owners):
        pieces[speaker].append(number)

    def segments(speaker: int) -> Iterator[Floats]:
        for number in pieces[speaker]:
            samples = corpus[number].samples
            for at in range(0, len(samples) - COHORT_S * RATE, step):
                features = features_of(cepstra, degrade(samples[at : at + step]))
                if len(features) >= rows:
                    yield features[:rows]

    for speakers in ([who for who in pieces if who not in taken], sorted(taken)):
        streams = [segments(speaker) for speaker in speakers]
        while streams:
            going = []
            for stream in streams:
                if (segment := next(stream, None)) is not None:
                    going.append(stream)
                    yield segment
            streams = going


def _calibrations(
    name: str, background: BaselineModels, people: Sequence[_Person]
) -> dict[str, Sigmoid]:
    """One system's calibrations, without and with Z-norm."""
    scorer = BaselineScorer(name, background)
    everyone = range(len(people))
    for person in people:
        scorer.enroll(person.enrollment)
    tests = [(who, features) for who, person in enumerate(people) for features in person.tests]
    scores = np.array([scorer.scores(features, everyone) for _, features in tests])
    same = np.array([[who == other for other in everyone] for who, _ in tests]).ravel()
    test_s = [len(features) / rows_per_second(background.cepstra) for _, features in tests]
    seconds = np.repeat(test_s, len(people))
    variants = {name: scores, name + ZNORM: scorer.normalised(scores, everyone)}
    return {
        variant: fit_calibration(values.ravel(), seconds, same, len(people))
        for variant, values in variants.items()
    }


def fit_systems(
    corpus: Corpus,
    features: Iterable[Floats],
    cepstra: CepstraSettings,
    asm: Asm,
    asm_settings: AsmSettings,
    settings: SystemsSettings,
    seed: int = 0,
    progress: Progress = lambda _: None,
    degrade: Degrade = lambda samples: samples,
) -> BaselineModels:
    """Trains the baselines' models on the `features` that trained the ASM.

    `degrade` gives tests the channels that the model is meant for.
    """
    plain = replace(asm_settings, units=1, states=1, gaussians=asm_settings.size)
    gmm = train_asm(features, plain, seed, lambda line: progress(f"GMM: {line}"))
    small_settings = replace(plain, gaussians=settings.supervector_gaussians, rounds=2)
    small = train_asm(features, small_settings, seed)
    people = dict(islice(_people(corpus, cepstra, degrade), settings.calibration_speakers))
    impostors = _impostors(corpus, cepstra, set(people), degrade)
    cohort = np.array(list(islice(impostors, settings.cohort)))
    if len(cohort) < _MIN_IMPOSTORS:
        raise StreamspkError(
            f"too little speech for a cohort: found {len(cohort)} stretches of {COHORT_S} s,"
            f" need {_MIN_IMPOSTORS}"
        )
    # As it will be read back, so that the calibration is that of the stored numbers.
    extras = to_extras(BaselineModels(cepstra, asm, gmm, small, cohort))
    background = from_extras(cepstra, asm, extras)
    if sum(bool(person.tests) for person in people.values()) < 2:
        return background
    calibrations: dict[str, Sigmoid] = {}
    for name in PAPER_SYSTEMS:
        progress(f"calibrating {name} on {len(people)} speakers")
        calibrations |= _calibrations(name, background, list(people.values()))
    return replace(background, calibrations=calibrations)
