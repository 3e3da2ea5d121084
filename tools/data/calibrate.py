"""Fit the shipped calibrations again, on hard trials, and write them into the package.

usage: python -m tools.data.calibrate TRAIN [--verifier ONNX] [--report DEV]

TRAIN holds speakers/<speaker>/<session>, studios/<studio>/<sex>-<speaker>/<session>, and rooms/,
noise/ and music/. The trials are made of everyone in a studio, and of the speakers who have several
sessions; the others give the verifier's cohort. The built-in model's calibration is always written,
and a known verifier's too if it is given. The built-in model knows these people by heart, so
they are heard by its twin, twin.npz, which build_model.py trains without them. If there is no twin,
the verifier's decision does without the model's embedding.

DEV is laid out in the same way, with other people. `--report` prints what each input of the
decision is worth on them.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import argparse
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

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
from streamspk.tuning import BUILTIN_TRIAL_SHARES
from streamspk.units import RATE

TWIN = Path(__file__).with_name("twin.npz")
COHORT_PEOPLE = 300
COHORT_MIN_BYTES = 45_000  # about 15 s
OTHERS = ("others", "others_fit", "others_channel", "shared_channel", "rival")
CHANNEL = ("channel", "others_channel", "shared_channel")
ASM = ("asm", "windowed_llr")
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


class Speaker(NamedTuple):
    files: list[Path]
    studio: str | None = None
    sex: str | None = None

    @property
    def calibrates(self):
        return len(self.files) > 1


def speakers_in(folder):
    return [
        *(Speaker(sorted(own.iterdir())) for own in sorted(folder.glob("speakers/*"))),
        *(
            Speaker(sorted(own.iterdir()), own.parent.name, own.name[0])
            for own in sorted(folder.glob("studios/*/*"))
        ),
    ]


def people_in(folder):
    for speaker in sorted(speakers_in(folder), key=lambda speaker: speaker.studio is None):
        if speaker.calibrates:
            yield Person(list(map(read_audio, speaker.files)), speaker.studio, speaker.sex)


def cohort_of(recogniser, folder, backgrounds):
    """Two voiceprints of each of some speakers: one clean, and one on another channel."""
    files = [speaker.files[0] for speaker in speakers_in(folder) if not speaker.calibrates]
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


def report(title, recogniser, fitted_on, tried_on, left_out=()):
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


def write_calibrated(model, train, verifier_file, dev=None):
    """Writes the model into the package with its twin's calibrations, and a verifier's."""
    verifier = prepare(verifier_file.read_bytes()).verifier if verifier_file else None
    twin = load_model(TWIN) if TWIN.exists() else model
    by_heart = () if TWIN.exists() else ("embedding",)
    embedder = uncalibrated(twin, verifier)
    layout = uncalibrated(twin).layout

    def embedded(folder):
        return list(embed_people(embedder, people_in(folder), backgrounds_of(folder)))

    people = embedded(train)
    others = embedded(dev) if dev else None
    calibrations = fit_calibrations_of(twin, without_verifier(people, layout), BUILTIN_TRIAL_SHARES)
    twin = msgspec.structs.replace(twin, calibrations=calibrations)
    save_model(msgspec.structs.replace(model, calibrations=calibrations), BUILTIN)
    if others:
        plain = (without_verifier(some, layout) for some in (people, others))
        report("Built in", Recogniser(twin), *plain)
    if verifier is None:
        return
    cohort = cohort_of(embedder, train, backgrounds_of(train))
    beside = fit_verifier(twin, verifier, people, cohort, by_heart)
    alone = fit_verifier(twin, verifier, people, cohort, ("embedding", *CHANNEL, *ASM))
    for old in bundled.VERIFIERS.glob(f"{verifier.known}-*.npz"):
        old.unlink()
    (bundled.VERIFIERS / f"{verifier.known}-{model.id}.npz").write_bytes(beside.to_bytes())
    (bundled.VERIFIERS / f"{verifier.known}-alone.npz").write_bytes(alone.to_bytes())
    if others:
        report(verifier.known, Recogniser(twin, verifier, beside), people, others, by_heart)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("train", type=Path)
    parser.add_argument("--verifier", type=Path)
    parser.add_argument("--report", type=Path)
    given = parser.parse_args()
    write_calibrated(load_model(), given.train, given.verifier, given.report)


if __name__ == "__main__":
    main()
