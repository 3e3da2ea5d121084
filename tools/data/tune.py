"""Fit the built-in model's scales, or a known verifier's shipped calibration, on labelled programmes.

usage: python -m tools.data.tune PROGRAMMES... [--model FILE] [--verifier ONNX --cohort FOLDER]

Each PROGRAMMES folder comes from tools/data/make_programmes.py; use seeds 0 to 2. Without a verifier,
this prints `backend.scales` for the recipe. They cannot come from the training speakers, whom the
network knows by heart. With one, it writes that verifier's calibration into the package; its
centre and cohort come from FOLDER, which has a subfolder for each speaker.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import yaml

from streamspk.audio.media import read_audio
from streamspk.features.filterbank import CELL_SAMPLES
from streamspk.labels.rttm import read_rttm
from streamspk.model.background import load_model
from streamspk.model.calibrate import SHIPPED, TrialSet, fit_scales, fit_shares, fit_verifier
from streamspk.model.recogniser import CALIBRATION_VERSION, Recogniser
from streamspk.npz import to_npz
from streamspk.scoring.fusion import NARROW, SECONDS
from streamspk.training.corpus import files_by_speaker
from tools.bench.accuracy import CONDITIONS, enrolled

SHARED_STUDIO_MARGIN = (
    0.02  # in the programmes no two people share a microphone, so strangers score too low
)
COHORT_PEOPLE = 160  # the first 60 give a starting scale, and the rest are the cohort

Turns = list[tuple[str, np.ndarray]]


def reference_turns(recogniser: Recogniser, audio: Path) -> Turns:
    cells = recogniser.cells(read_audio(audio))
    turns = []
    for turn in read_rttm(audio.with_suffix(".rttm")):
        speech = cells.where(
            slice(round(turn.start / CELL_SAMPLES), round(turn.end / CELL_SAMPLES))
        ).speech
        if len(speech.odds) > 2:
            turns.append((turn.speaker, recogniser.voiceprint_of(speech, max_pieces=1)))
    return turns


def voices_so_far(turns: Turns) -> Iterator[tuple[str, int, np.ndarray]]:
    """A person on one kind of line after 1, 2, 4... turns, as a stream meets them, and the last turn's place."""
    heard = defaultdict(list)
    for place, (name, voiceprint) in enumerate(turns):
        own = heard[name, on_telephone(voiceprint)]
        own.append(voiceprint)
        if len(own).bit_count() == 1 or len(own) == 6:
            yield name, place, np.sum(own, axis=0)


def on_telephone(voiceprints: np.ndarray) -> np.ndarray:
    return 2 * voiceprints[..., NARROW] > voiceprints[..., SECONDS]


def within_trials(turns: Turns) -> TrialSet:
    """Each turn against the voices before it."""
    names, places, voices = map(np.array, zip(*voices_so_far(turns), strict=True))
    speakers, voiceprints = map(np.array, zip(*turns, strict=True))
    same = np.where(np.arange(len(turns))[:, None] > places, speakers[:, None] == names, -1)
    return TrialSet(voiceprints, voices, same.astype(np.int8))


def across_trials(turns: Turns, profiles: dict[str, np.ndarray]) -> Iterable[TrialSet]:
    names, _, voices = map(np.array, zip(*voices_so_far(turns), strict=True))
    same = (names[:, None] == np.array(list(profiles))).astype(np.int8)
    lines = np.array(list(profiles.values())).reshape(len(profiles), 2, -1)
    return [
        TrialSet(voices[chosen], lines[:, line], same[chosen])
        for line in (0, 1)
        if (chosen := on_telephone(voices) == line).any()
    ]


def trials_of(recogniser: Recogniser, folders: list[Path]) -> tuple[list[TrialSet], list[TrialSet]]:
    within = []
    across = []
    for folder in folders:
        profiles = {
            host.name: host.profile
            for host in enrolled(recogniser, sorted((folder / "enroll").iterdir()))
        }
        for audio in (
            path for condition in CONDITIONS for path in sorted((folder / condition).glob("*.flac"))
        ):
            turns = reference_turns(recogniser, audio)
            within.append(within_trials(turns))
            across += across_trials(turns, profiles)
    return within, across


def print_scales(recogniser: Recogniser, folders: list[Path]) -> None:
    within, across = trials_of(recogniser, folders)
    scales = fit_scales(recogniser.within.parts[:1], within) + fit_scales(
        recogniser.across.parts, across
    )
    for name, scale in zip(("within", "across", "map_across"), scales, strict=True):
        rounded = {key: round(value, 3) for key, value in asdict(scale).items()}
        print(
            f"{name}: {yaml.safe_dump(rounded, default_flow_style=True, sort_keys=False, width=200)}",
            end="",
        )


def write_calibration(model, onnx: Path, cohort: Path, folders: list[Path]) -> None:
    from streamspk.nets.verifier.prepare import prepare

    verifier = prepare(onnx.read_bytes()).verifier
    speakers = files_by_speaker([cohort])
    np.random.default_rng(0).shuffle(speakers)
    people = (
        [read_audio(path) for path in files] for files in sorted(speakers, key=len, reverse=True)
    )
    start = replace(fit_verifier(verifier, people, COHORT_PEOPLE), model_within=1, model_across=1)
    recogniser = Recogniser(model, verifier, to_npz(start, CALIBRATION_VERSION))
    fitted = {}
    for name, trials in zip(("within", "across"), trials_of(recogniser, folders), strict=True):
        *own, theirs = getattr(recogniser, name).parts
        (scale,) = fit_scales([theirs], trials)
        fitted[f"model_{name}"], share = fit_shares([own, [replace(theirs, scale=scale)]], trials)
        fitted[name] = scale.times(share)
    fitted["across"] = replace(
        fitted["across"], threshold=fitted["across"].threshold + SHARED_STUDIO_MARGIN
    )
    print(fitted)
    (SHIPPED / f"{verifier.known}-calibration.npz").write_bytes(
        to_npz(replace(start, **fitted), CALIBRATION_VERSION)
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("programmes", type=Path, nargs="+")
    for option in ("--model", "--verifier", "--cohort"):
        parser.add_argument(option, type=Path)
    given = parser.parse_args()
    if given.verifier:
        write_calibration(load_model(given.model), given.verifier, given.cohort, given.programmes)
    else:
        print_scales(Recogniser(load_model(given.model)), given.programmes)
