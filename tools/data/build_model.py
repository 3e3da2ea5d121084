"""Rebuild the built-in model, with its calibrations, and write it into the package.

usage: python -m tools.data.build_model TRAIN WORK [--verifier ONNX] [--networks-only]

TRAIN holds the files that corpus.tsv lists. WORK keeps the backgrounds and each finished stage, and
the networks every minute: the same command goes on from there, also on another machine. So the
networks can be trained where there is a GPU, with `--networks-only`, and the rest elsewhere.

Needs the extras `train` and `network`, sox, praat-parselmouth, Debian's packages and the hub.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import argparse
import csv
import sys
from pathlib import Path

from streamspk.atomic import replacing
from streamspk.cli.options import tell
from streamspk.model.background import save_model
from streamspk.training.corpus import Corpus
from streamspk.training.pipeline import Training
from streamspk.training.recipe import load_recipe
from tools.data import calibrate

LIST = Path(__file__).with_name("corpus.tsv")


def check_corpus(train: Path) -> None:
    with LIST.open(encoding="utf-8") as file:
        listed = {row["file"] for row in csv.DictReader(file, delimiter="\t")}
    found = {path.relative_to(train).as_posix() for path in train.glob("*/**/*.*")}
    for files, fault in ((listed - found, "missing"), (found - listed, "not in the list")):
        if files:
            sys.exit(f"{len(files)} files of {train} are {fault}, such as {min(files)}: see {LIST}")


def backgrounds_in(work: Path, train: Path) -> Path:
    folder = work / "backgrounds"
    if not folder.exists():
        from tools.data import make_backgrounds

        with replacing(folder) as draft:
            make_backgrounds.main(train, draft)
    return folder


def studios_of(speakers):
    return {n: f"{who.studio} {who.sex}" for n, who in enumerate(speakers) if who.studio}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("train", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--verifier", type=Path)
    parser.add_argument("--networks-only", action="store_true")
    given = parser.parse_args()
    check_corpus(given.train)
    speakers = calibrate.speakers_in(given.train)
    held_out = {number for number, speaker in enumerate(speakers) if speaker.calibrates}
    backgrounds = backgrounds_in(given.work, given.train)
    with Corpus(given.work) as corpus:
        files = [speaker.files for speaker in speakers]
        training = Training(corpus, files, load_recipe("builtin"), 0, tell, backgrounds, given.work)
        networks = training.networks(held_out, studios_of(speakers))
        if given.networks_only:
            return
        pieces = {at for at, owner in enumerate(corpus.owners) if owner.speaker in held_out}
        model, twin = training.models(networks, pieces)
    save_model(twin, calibrate.TWIN)
    calibrate.write_calibrated(model, given.train, given.verifier)


if __name__ == "__main__":
    main()
