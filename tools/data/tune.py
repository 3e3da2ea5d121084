"""Fit the built-in model's calibrations, or a known verifier's, on labelled programmes.

usage: python -m tools.data.tune PROGRAMMES... [--model FILE] [--verifier ONNX --cohort FOLDER]

Each PROGRAMMES folder comes from tools/data/make_programmes.py; use seeds 0 to 2. Without a
verifier, this prints `backend.scales` for the recipe. They cannot come from the training speakers,
whom the embedding net knows by heart. With one, it writes that verifier's calibration into the
package; its centre and cohort come from FOLDER, which has a subfolder for each speaker.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import yaml

from streamspk import bundled
from streamspk.audio.media import read_audio
from streamspk.features.filterbank import CELL_SAMPLES
from streamspk.labels.rttm import read_rttm
from streamspk.model.background import load_model
from streamspk.model.calibrate import fit_verifier
from streamspk.model.recogniser import Recogniser
from streamspk.scoring.fitting import TrialSet, fit_calibrations, fit_shares
from streamspk.scoring.voiceprint import Profile, Voiceprint
from streamspk.training.corpus import files_by_speaker
from tools.bench.accuracy import CONDITIONS, enrolled

SHARED_STUDIO_MARGIN = 0.02  # in the programmes nobody shares a microphone, so strangers score low
COHORT_PEOPLE = 160  # the first 60 give a starting calibration, and the rest are the cohort

Turns = list[tuple[str, Voiceprint]]


def reference_turns(recogniser: Recogniser, audio: Path) -> Turns:
    cells = recogniser.cells(read_audio(audio))
    turns = []
    for turn in read_rttm(audio.with_suffix(".rttm")):
        span = slice(round(turn.start / CELL_SAMPLES), round(turn.end / CELL_SAMPLES))
        speech = cells.where(span).speech
        if speech.size > 2:
            turns.append((turn.speaker, recogniser.voiceprint_of(speech, max_pieces=1)))
    return turns


def stacked(voiceprints: Sequence[Voiceprint]) -> Voiceprint:
    return Voiceprint.stack(voiceprints[0].layout, voiceprints)


def voices_so_far(turns: Turns) -> Iterator[tuple[str, int, Voiceprint]]:
    """A person on one kind of line after 1, 2, 4... turns, with the last turn's place."""
    earlier = defaultdict(list)
    for place, (name, voiceprint) in enumerate(turns):
        own = earlier[name, bool(voiceprint.is_narrowband)]
        own.append(voiceprint)
        if len(own).bit_count() == 1 or len(own) == 6:
            yield name, place, stacked(own).sum()


def within_trials(turns: Turns) -> TrialSet:
    """Each turn against the voices before it."""
    names, places, voices = zip(*voices_so_far(turns), strict=True)
    speakers, voiceprints = zip(*turns, strict=True)
    is_later = np.arange(len(turns))[:, None] > np.array(places)
    same = np.where(is_later, np.array(speakers)[:, None] == np.array(names), -1)
    return TrialSet(stacked(voiceprints), stacked(voices), same.astype(np.int8))


def across_trials(turns: Turns, profiles: dict[str, Profile]) -> Iterator[TrialSet]:
    """Each voice against the profiles of its own bandwidth."""
    names, _, each_voice = zip(*voices_so_far(turns), strict=True)
    voices = stacked(each_voice)
    same = (np.array(names)[:, None] == np.array(list(profiles))).astype(np.int8)
    wideband, telephone = map(stacked, zip(*profiles.values(), strict=True))
    for chosen, columns in ((~voices.is_narrowband, wideband), (voices.is_narrowband, telephone)):
        if chosen.any():
            yield TrialSet(voices[chosen], columns, same[chosen])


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
    calibrations = fit_calibrations(recogniser.within.parts[:1], within)
    calibrations += fit_calibrations(recogniser.across.parts, across)
    for name, calibration in zip(("within", "across", "map_across"), calibrations, strict=True):
        rounded = {key: round(value, 3) for key, value in msgspec.to_builtins(calibration).items()}
        text = yaml.safe_dump(rounded, default_flow_style=True, sort_keys=False, width=200)
        print(f"{name}: {text}", end="")


def write_calibration(model, onnx: Path, cohort: Path, folders: list[Path]) -> None:
    from streamspk.nets.verifier.prepare import prepare

    verifier = prepare(onnx.read_bytes()).verifier
    speakers = files_by_speaker([cohort])
    np.random.default_rng(0).shuffle(speakers)
    people = (
        [read_audio(path) for path in files] for files in sorted(speakers, key=len, reverse=True)
    )
    start = replace(fit_verifier(verifier, people, COHORT_PEOPLE), model_within=1, model_across=1)
    recogniser = Recogniser(model, verifier, start)
    fitted = {}
    for name, trials in zip(("within", "across"), trials_of(recogniser, folders), strict=True):
        *own, theirs = getattr(recogniser, name).parts
        (calibration,) = fit_calibrations([theirs], trials)
        groups = [own, [replace(theirs, calibration=calibration)]]
        fitted[f"model_{name}"], share = fit_shares(groups, trials)
        fitted[name] = calibration.times(share)
    threshold = fitted["across"].threshold + SHARED_STUDIO_MARGIN
    fitted["across"] = msgspec.structs.replace(fitted["across"], threshold=threshold)
    print(fitted)
    path = bundled.VERIFIERS / f"{verifier.known}-calibration.npz"
    path.write_bytes(replace(start, **fitted).to_bytes())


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
