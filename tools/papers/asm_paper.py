#!/usr/bin/env python3
"""Rebuilds Tsao et al.'s Table I and DET figure, with every system, the default engine and CAM++.

Trains the paper's recipe on 2 h of speech. Enrolls each speaker on 60 s of one session, and tests
on cuts from the first minute of the others. Writes table.md and det.png; OUT also keeps the model
and each system's scores, so a second run computes only what has changed.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import argparse
import pickle
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

from streamspk import npz
from streamspk.asm.llr import log_score
from streamspk.audio.files import media_files
from streamspk.audio.media import read_audio
from streamspk.baselines.names import PAPER_SYSTEMS
from streamspk.baselines.storage import from_extras
from streamspk.evaluation.plots import save_det
from streamspk.evaluation.rates import Estimate
from streamspk.evaluation.scorers import trial_scorer_of
from streamspk.evaluation.trials import Plan, run_folder
from streamspk.features.utterance import features_of
from streamspk.model.background import load_model, save_model
from streamspk.speakers.switch import use_verifier
from streamspk.state.directory import State
from streamspk.training.corpus import CorpusSettings, files_by_speaker
from streamspk.training.pipeline import train_model
from streamspk.training.recipe import load_recipe

PLAN = Plan(enroll_s=60, test_s=(2, 5, 20), tests_a_session=10, session_s=60)
BUILTIN_SYSTEMS = ("gmm", "asm", "asm-bigram", "svm-kl")
PLOTTED = (
    "vq",
    "gmm+znorm",
    "asm+znorm",
    "asm-bigram+znorm",
    "svm-kl",
    "built-in asm",
    "engine",
    "CAM++",
)
COMPARED = [
    ("asm+znorm", "gmm+znorm"),
    ("asm-bigram+znorm", "asm+znorm"),
    ("built-in asm+znorm", "built-in gmm+znorm"),
]

tell = partial(print, file=sys.stderr, flush=True)


def paper_model(train, out):
    """The paper's model, which is trained unless OUT has it."""
    path = out / "paper.npz"
    if not path.exists():
        recipe = replace(load_recipe("paper"), corpus=CorpusSettings(hours=2))
        began = time.process_time()
        model = train_model(
            files_by_speaker([train]),
            recipe,
            0,
            lambda line: tell(f"{time.process_time() - began:5.0f} s  {line}"),
            out,
        )
        save_model(model, path)
    return load_model(path)


def measured(dev, out, wanted):
    """Errors and trial counts, by seconds. `wanted` holds (scorer, name, id of its scores)."""
    paths = [out / f"{name}-{identity}.pickle" for _, name, identity in wanted]
    missing = {
        path: scorer for (scorer, *_), path in zip(wanted, paths, strict=True) if not path.exists()
    }
    if missing:
        found = run_folder(dev, list(missing.values()), PLAN, tell)
        for path, scorer in missing.items():
            own = {
                s: replace(r, scores={row: r.scores[row] for row in scorer.rows})
                for s, r in found.items()
            }
            path.write_bytes(pickle.dumps(own))
    errors = {seconds: {} for seconds in PLAN.test_s}
    for path in paths:
        for seconds, results in pickle.loads(path.read_bytes()).items():
            errors[seconds] |= results.errors()
    first = pickle.loads(paths[0].read_bytes())
    return errors, {s: (sum(r.target), len(r.target)) for s, r in first.items()}


def digest(model):
    """An id of all that the papers' systems read in a model."""
    return npz.digest(model.asm, model.extras)


def scorers(model, state, campplus):
    """Each system as (scorer, name in the table, id of its scores)."""

    def named(system, name, on=None):
        scorer = trial_scorer_of(system, state, on)
        scorer.rows = tuple(row.replace(system, name, 1) for row in scorer.rows)
        if system in PAPER_SYSTEMS:
            return scorer, name, digest(on or state.model())
        return scorer, name, state.recogniser().id

    use_verifier(state, None)
    yield from (named(system, system, model) for system in PAPER_SYSTEMS)
    yield from (named(system, f"built-in {system}") for system in BUILTIN_SYSTEMS)
    yield named("default", "engine")
    if campplus:
        from streamspk.nets.verifier.prepare import prepare

        use_verifier(state, prepare(campplus.read_bytes(), str(campplus)).verifier)
        yield named("verifier", "CAM++")


def decoding_ms(model, dev):
    """CPU time to decode a second of speech with one model: the best of five runs of each."""
    background = from_extras(model.cepstra, model.asm, model.extras)
    features = features_of(model.cepstra, read_audio(media_files(dev)[0]))

    def once(asm):
        began = time.process_time()
        log_score(asm, features)
        return (time.process_time() - began) * 1e5 / len(features)

    return [
        min(runs)
        for runs in zip(*((once(background.gmm), once(model.asm)) for _ in range(5)), strict=True)
    ]


def table(header, rows):
    lines = ("| " + " | ".join(row) + " |\n" for row in (header, ["---"] * len(header), *rows))
    return "".join(lines) + "\n"


def report(errors, counts, gmm_ms, asm_ms):
    """The tables, as Markdown."""

    def cell(found):
        eer = "{:.1f} ({:.1f}-{:.1f})".format(*Estimate.of(found.eer))
        return f"{eer} / {100 * found.min_dcf[0]:.2f} / {100 * found.identification[0]:.1f}"

    def change(a, b):
        return "{:+.2f} ({:+.2f} to {:+.2f})".format(*Estimate.of(a.eer - b.eer))

    lengths = [f"{s} s: {counts[s][0]} tests, {counts[s][1]:,} trials" for s in errors]
    rows = [[name, *(cell(at[name]) for at in errors.values())] for name in errors[2]]
    changes = [
        [f"{a} less {b}", *(change(at[a], at[b]) for at in errors.values())] for a, b in COMPARED
    ]
    return (
        table(["EER (95% interval) / minDCF / identification error, %", *lengths], rows)
        + table(["Difference in EER, points (95% interval)", *(f"{s} s" for s in errors)], changes)
        + f"Decoding a second of speech: GMM {gmm_ms:.2f} ms, ASM {asm_ms:.2f} ms,"
        f" {asm_ms / gmm_ms:.2f} times.\n"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("train_speakers", "dev_speakers", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--campplus", type=Path, help="an ONNX file of CAM++")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    model = paper_model(args.train_speakers, args.out)
    with tempfile.TemporaryDirectory() as folder, State(Path(folder)) as state:
        errors, counts = measured(
            args.dev_speakers, args.out, list(scorers(model, state, args.campplus))
        )
    panels = {
        f"{s} s": {name: at[name] for name in PLOTTED if name in at} for s, at in errors.items()
    }
    save_det(panels, args.out / "det.png")
    text = report(errors, counts, *decoding_ms(model, args.dev_speakers))
    (args.out / "table.md").write_text(text)
    print(text)


if __name__ == "__main__":
    main()
