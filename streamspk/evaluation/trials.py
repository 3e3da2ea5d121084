"""Runs trials: of a folder of labelled speakers, or of a trial list."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Protocol

import numpy as np

from streamspk.arrays import Floats, Samples
from streamspk.audio.clips import read_clips, speaker_folders
from streamspk.audio.pieces import pieces_of
from streamspk.errors import StreamspkError
from streamspk.evaluation.rates import Errors, Trials, errors_of
from streamspk.evaluation.trial_list import Trial
from streamspk.features.energy_vad import speech_mask
from streamspk.features.filterbank import band_powers_of
from streamspk.progress import Progress
from streamspk.units import to_samples

REJECTED = -1e9  # the score of a clip in which a system finds no speech
_MIN_SPEECH = 0.3  # a cut with a smaller share of speech is a pause, and no test
_ENROLLED_AT_ONCE = 250  # of a trial list's speakers, which bounds the memory for their models


class TrialScorer(Protocol):
    """A system under test: it enrolls speakers, and scores clips against them."""

    rows: tuple[str, ...]  # the names of the scores that it gives

    def enroll(self, clips: Sequence[Samples]) -> None: ...

    def scores(self, samples: Samples, among: Sequence[int]) -> Floats:
        """(rows, among): a clip against those speakers, numbered in order of enrollment."""


@dataclass
class Results:
    """Trials in the order that they were scored."""

    scores: dict[str, list[Floats]] = field(default_factory=lambda: defaultdict(list))
    target: list[bool] = field(default_factory=list)
    test: list[int] = field(default_factory=list)
    block: list[int] = field(default_factory=list)

    def add_scores(
        self, scorers: Sequence[TrialScorer], samples: Samples, among: Sequence[int]
    ) -> None:
        for scorer in scorers:
            for row, scores in zip(scorer.rows, scorer.scores(samples, among), strict=True):
                self.scores[row].append(scores)

    def errors(self) -> dict[str, Errors]:
        trials = Trials(np.array(self.target, np.bool_), np.array(self.test), np.array(self.block))
        return {row: errors_of(trials, np.concatenate(parts)) for row, parts in self.scores.items()}


def _enroll(scorers: Sequence[TrialScorer], name: str, clips: Sequence[Samples]) -> None:
    try:
        for scorer in scorers:
            scorer.enroll(clips)
    except StreamspkError as error:
        raise StreamspkError(f"{name}: {error}") from error


def _sessions(folder: Path, files: Sequence[Path]) -> list[list[Path]]:
    """Each file or subfolder of a speaker's folder, the largest first."""
    sessions = defaultdict(list)
    for file in files:
        sessions[file.relative_to(folder).parts[0]].append(file)
    return sorted(
        sessions.values(), key=lambda session: -sum(file.stat().st_size for file in session)
    )


def _first(files: Sequence[Path], samples: int) -> Iterator[Samples]:
    """That many samples from the start of the files, as a clip from each."""
    for file in files:
        if samples <= 0:
            return
        clip = next(pieces_of(file, samples), None)
        if clip is not None:
            samples -= len(clip)
            yield clip


def _tests(session: Sequence[Path], seconds: float | None, skip_s: float) -> Iterator[Samples]:
    """A session's test clips: whole files, or those cuts of `seconds` that hold speech."""
    for file in session:
        if seconds is None:
            yield read_clips([file])[0]
            continue
        for cut in islice(pieces_of(file, to_samples(seconds)), round(skip_s / seconds), None):
            is_whole = len(cut) == to_samples(seconds)
            if is_whole and speech_mask(band_powers_of(cut)).mean() >= _MIN_SPEECH:
                yield cut


@dataclass(frozen=True)
class Plan:
    """How `run_folder` cuts enrollments and tests."""

    enroll_s: float = 60.0
    test_s: Sequence[float | None] = (None,)  # None is whole files
    tests_a_session: int = 10
    session_s: float = np.inf  # also limits the tests of one length from one session
    skip_s: float = 0.0  # at the start of each test file


def run_folder(
    folder: Path, scorers: Sequence[TrialScorer], plan: Plan, progress: Progress = lambda _: None
) -> dict[float | None, Results]:
    """Enrolls each speaker on their largest session, and tries the others against everyone."""
    people = {
        name: _sessions(folder / name, files)
        for name, files in speaker_folders(folder).items()
        if files
    }
    if len(people) < 2 or all(len(sessions) < 2 for sessions in people.values()):
        raise StreamspkError(
            f"{folder} needs at least two speakers' subfolders, one with two or more recordings"
        )
    progress(f"enrolling {len(people)} speakers")
    for name, sessions in people.items():
        _enroll(scorers, name, list(_first(sessions[0], to_samples(plan.enroll_s))))
    everyone = range(len(people))
    found = {}
    for seconds in plan.test_s:
        progress(f"scoring {'whole files' if seconds is None else f'tests of {seconds:g} s'}")
        found[seconds] = results = Results()
        max_tests = int(min(plan.tests_a_session, plan.session_s / (seconds or 1)))
        for who, sessions in enumerate(people.values()):
            for session in sessions[1:]:
                for samples in islice(_tests(session, seconds, plan.skip_s), max_tests):
                    results.add_scores(scorers, samples, everyone)
                    results.test += [len(results.test) // len(people)] * len(people)
                    results.target += [who == other for other in everyone]
                    results.block += [who] * len(people)
        if not results.target:
            raise StreamspkError(f"no test recording in {folder} has {seconds:g} s with speech")
    return found


def run_list(
    trials: Sequence[Trial],
    new_scorers: Callable[[], Sequence[TrialScorer]],
    clips_of: Callable[[Path | str], Sequence[Samples]],
    progress: Progress = lambda _: None,
) -> Results:
    """Scores a trial list. Each batch of speakers is enrolled in scorers of its own."""
    models = {model: n for n, model in enumerate(dict.fromkeys(trial.model for trial in trials))}
    tests = {test: n for n, test in enumerate(dict.fromkeys(trial.test for trial in trials))}
    batches: dict[int, dict[Path, list[Trial]]] = defaultdict(lambda: defaultdict(list))
    for trial in trials:
        batches[models[trial.model] // _ENROLLED_AT_ONCE][trial.test].append(trial)
    results = Results()
    for batch, by_test in batches.items():
        progress(f"scored {len(results.target)} of {len(trials)} trials")
        scorers = new_scorers()
        first = batch * _ENROLLED_AT_ONCE
        for model in islice(models, first, first + _ENROLLED_AT_ONCE):
            _enroll(scorers, str(model), clips_of(model))
        for test, tried in by_test.items():
            among = [models[trial.model] - first for trial in tried]
            results.add_scores(scorers, read_clips([test])[0], among)
            results.test += [tests[test]] * len(tried)
            results.target += [trial.target for trial in tried]
            results.block += [models[trial.model] for trial in tried]
    return results
