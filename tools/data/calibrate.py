"""Fit the shipped calibrations again, on hard trials, and write them into the package.

usage: python -m tools.data.calibrate TRAIN [--verifier ONNX] [--report DEV]

TRAIN holds speakers/<speaker>/<session>, studios/<studio>/<sex>-<speaker>/<session>, and rooms/,
noise/ and music/. The trials are made of everyone in a studio, and of the speakers who have several
sessions; the others give the verifier's cohort. The built-in model's calibration is always written,
and a known verifier's too if it is given. Run it again after any change to the built-in model.

DEV is laid out in the same way, with other people. `--report` prints what each input of the
decision is worth on them.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import argparse
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from streamspk import bundled
from streamspk.audio.media import read_audio
from streamspk.calibration.calibrate import fit_calibrations_of, fit_verifier, uncalibrated
from streamspk.calibration.channels import CHANNELS, Backgrounds, through
from streamspk.calibration.people import Person, embed_people, pieces_of
from streamspk.calibration.trials import HardTrials
from streamspk.model.background import BUILTIN, load_model, save_model
from streamspk.model.recogniser import Recogniser
from streamspk.nets.verifier.prepare import prepare
from streamspk.scoring.evidence import Hypothesis
from streamspk.scoring.fitting import fit_decision
from streamspk.scoring.roster import prior_odds
from streamspk.scoring.voiceprint import Voiceprint
from streamspk.units import RATE

COHORT_PEOPLE = 300
COHORT_MIN_BYTES = 45_000  # about 15 s
OTHERS = ("others", "others_fit", "others_channel", "shared_channel", "rival")
CHANNEL = ("channel", "others_channel", "shared_channel")
ASM = ("asm", "windowed_llr")
# The embedding net knows the training speakers by heart, so beside a verifier it would be trusted
# far too much.
KNOWN_BY_HEART = ("embedding",)
ABLATIONS = {
    "all inputs": (),
    "without the other voices": OTHERS,
    "without the channel": CHANNEL,
    "without the ASM's windowed LLR": ("windowed_llr",),
    "without the ASM's supervector": ("asm",),
    "without all four": (*OTHERS, *CHANNEL, *ASM),
}


def backgrounds_of(folder):
    kinds = ("rooms", "noise", "music")
    return Backgrounds(*([read_audio(p) for p in sorted((folder / k).iterdir())] for k in kinds))


def sessions_in(folder):
    return [sorted(speaker.iterdir()) for speaker in sorted(folder.iterdir())]


def people_in(folder):
    for person in sorted((folder / "studios").glob("*/*")):
        sessions = [read_audio(path) for path in sorted(person.iterdir())]
        yield Person(sessions, studio=person.parent.name, sex=person.name[0])
    for files in sessions_in(folder / "speakers"):
        if len(files) > 1:
            yield Person([read_audio(path) for path in files])


def cohort_of(recogniser, folder, backgrounds):
    """Two voiceprints of each of some speakers: one clean, and one on another channel."""
    files = [own[0] for own in sessions_in(folder / "speakers") if len(own) == 1]
    files = [path for path in files if path.stat().st_size > COHORT_MIN_BYTES]
    degraded = list(CHANNELS)[1:]
    voiceprints = []
    for number, path in enumerate(files[:COHORT_PEOPLE]):
        speech = read_audio(path)[: 24 * RATE]
        halves = np.split(speech, [len(speech) // 2])
        for channel, half in zip(("clean", degraded[number % len(degraded)]), halves, strict=True):
            pieces = pieces_of(recogniser, through(channel, half, backgrounds, number), 4)
            if len(pieces) > 1:
                voiceprints.append(pieces.sum())
    return Voiceprint.stack(recogniser.layout, voiceprints)


def without_verifier(people, layout):
    """The same people as a recogniser without a verifier embeds them."""

    def cut(voiceprint):
        return voiceprint.without_verifier(layout)

    return [
        replace(
            person,
            profiles={k: type(p)(*map(cut, p)) for k, p in person.profiles.items()},
            pieces={channel: cut(pieces) for channel, pieces in person.pieces.items()},
        )
        for person in people
    ]


def report(title, recogniser, fitted_on, tried_on, left_out):
    """Prints the errors on other people, of decisions that are fitted without some inputs."""
    train = HardTrials(recogniser, fitted_on).decisions(recogniser)
    test = HardTrials(recogniser, tried_on).decisions(recogniser)
    is_true = test.hypotheses < Hypothesis.STRANGER_SAME_MICROPHONE
    print(f"\n| {title} | Cllr | " + " | ".join(h.name.lower() for h in Hypothesis) + " |")
    print("|---" * (2 + len(Hypothesis)) + "|")
    for name, without in ABLATIONS.items():
        llrs = fit_decision(train, (*left_out, *without)).llrs(test.inputs)
        bits = np.logaddexp(0, np.where(is_true, -llrs, llrs)) / np.log(2)
        cllr = np.mean([np.average(bits[k], weights=test.weights[k]) for k in (is_true, ~is_true)])
        is_wrong = (llrs > np.log(4 / prior_odds(1))) != is_true
        kinds = (test.hypotheses == hypothesis for hypothesis in Hypothesis)
        errors = (100 * np.average(is_wrong[k], weights=test.weights[k]) for k in kinds)
        print(f"| {name} | {cllr:.3f} | " + " | ".join(f"{error:.2f}" for error in errors) + " |")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("train", type=Path)
    parser.add_argument("--verifier", type=Path)
    parser.add_argument("--report", type=Path)
    given = parser.parse_args()
    verifier = prepare(given.verifier.read_bytes()).verifier if given.verifier else None
    model = load_model()
    embedder = uncalibrated(model, verifier)
    layout = uncalibrated(model).layout

    def embedded(folder):
        return list(embed_people(embedder, people_in(folder), backgrounds_of(folder)))

    people = embedded(given.train)
    others = embedded(given.report) if given.report else None
    calibrations = fit_calibrations_of(model, without_verifier(people, layout))
    model = msgspec.structs.replace(model, calibrations=calibrations)
    save_model(model, BUILTIN)
    if others:
        plain = (without_verifier(some, layout) for some in (people, others))
        report("Built in", Recogniser(model), *plain, ())
    if verifier is None:
        return
    cohort = cohort_of(embedder, given.train, backgrounds_of(given.train))
    beside = fit_verifier(model, verifier, people, cohort, KNOWN_BY_HEART)
    alone = fit_verifier(model, verifier, people, cohort, (*KNOWN_BY_HEART, *CHANNEL, *ASM))
    for old in bundled.VERIFIERS.glob(f"{verifier.known}-*.npz"):
        old.unlink()
    (bundled.VERIFIERS / f"{verifier.known}-{model.id}.npz").write_bytes(beside.to_bytes())
    (bundled.VERIFIERS / f"{verifier.known}-alone.npz").write_bytes(alone.to_bytes())
    if others:
        recogniser = Recogniser(model, verifier, beside)
        report(verifier.known, recogniser, people, others, KNOWN_BY_HEART)


if __name__ == "__main__":
    main()
