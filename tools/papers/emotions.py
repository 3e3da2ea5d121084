#!/usr/bin/env python3
"""Rebuilds Prasad et al.'s comparison and confusion matrices on EmoDB, and prints them as Markdown.

usage: emotions.py EMODB_FOLDER

Five emotions, 64 Gaussians, each speaker left out in turn.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import sys
from pathlib import Path

import numpy as np

from streamspk.audio.files import media_files
from streamspk.audio.media import read_audio
from streamspk.baselines.classifier import CEPSTRA
from streamspk.baselines.names import KERNELS
from streamspk.features.utterance import features_of
from streamspk.training.classifier import Example, train_classifier

EMOTIONS = {"W": "anger", "A": "fear", "F": "happiness", "N": "neutral", "T": "sadness"}
MEN = {"03", "10", "11", "12", "15"}
METHODS = {"GMM": None} | {f"SVM, {kernel} kernel": kernel for kernel in KERNELS}
PAPER_GAINS = {"women": 6.3, "men": 5.7, "both": 4.6}


def left_out(examples, speakers, kernel, two_stage):
    """Each example's label, from a classifier that was trained without its speaker."""
    guesses = np.empty(len(examples), object)
    for speaker in np.unique(speakers):
        classify = train_classifier(examples[speakers != speaker], kernel, two_stage=two_stage)
        guesses[speakers == speaker] = [
            classify(example.features).label for example in examples[speakers == speaker]
        ]
    return guesses


def gain(better, worse, speakers):
    """The difference in accuracy, with a 95% interval from resampling the speakers."""
    numbers = np.unique(speakers, return_inverse=True)[1]
    won = np.bincount(numbers, better * 1.0 - worse)
    tried = np.bincount(numbers)
    draws = np.random.default_rng(0).integers(len(won), size=(2000, len(won)))
    low, high = np.percentile(100 * won[draws].sum(1) / tried[draws].sum(1), [2.5, 97.5])
    return f"{100 * won.sum() / tried.sum():+.1f} ({low:+.1f} to {high:+.1f})"


def print_table(header, rows):
    print(
        *("| " + " | ".join(row) + " |" for row in (header, ["---"] * len(header), *rows)),
        "",
        sep="\n",
    )


def main(folder):
    files = [path for path in media_files(folder) if path.name[5:6] in EMOTIONS]
    speakers = np.array([path.name[:2] for path in files])
    truth = np.array([EMOTIONS[path.name[5]] for path in files])
    men = np.isin(speakers, list(MEN))
    features = (features_of(CEPSTRA, read_audio(path)) for path in files)
    examples = np.array(
        [Example(*row) for row in zip(features, truth, np.where(men, "m", "f"), strict=True)]
    )
    everyone = np.ones(len(files), bool)
    groups = {"women": ~men, "men": men, "both": everyone, "both, sex first": everyone}
    guesses = {
        (method, name): left_out(
            examples[chosen], speakers[chosen], kernel, two_stage=name.endswith("first")
        )
        for method, kernel in METHODS.items()
        for name, chosen in groups.items()
    }
    right = {
        (method, name): guess == truth[groups[name]] for (method, name), guess in guesses.items()
    }
    rows = [
        [method, *(f"{100 * right[method, name].mean():.1f}" for name in groups)]
        for method in METHODS
    ]
    gains = [
        gain(right["SVM, kl kernel", n], right["GMM", n], speakers[chosen])
        for n, chosen in groups.items()
    ]
    rows += [
        ["kl SVM less GMM", *gains],
        ["the same in the paper", *(f"+{g}" for g in PAPER_GAINS.values()), ""],
    ]
    print_table(
        ["Accuracy, %", *(f"{name} ({chosen.sum()})" for name, chosen in groups.items())], rows
    )
    for name in ("women", "men", "both"):
        guess = guesses["SVM, kl kernel", name]
        meant = truth[groups[name]]
        rows = [
            [a, *(f"{100 * (guess[meant == a] == b).mean():.1f}" for b in EMOTIONS.values())]
            for a in EMOTIONS.values()
        ]
        print_table(
            [f"{name.capitalize()}: intended, and % classified as", *EMOTIONS.values()], rows
        )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
