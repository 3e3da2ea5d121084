#!/usr/bin/env python3
"""Looks for an ASM that beats the GMM of the same size, among other shapes and settings.

usage: asm_sizes.py TRAIN_SPEAKERS DEV_SPEAKERS

The paper's front end, 2 h of training speech, tests of 2 s. The tests follow each session's first
minute, so they share no audio with those of asm_paper.py. Prints Markdown.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import sys
from pathlib import Path

import numpy as np

from streamspk.asm.adaptation import adapt
from streamspk.asm.decoder import arcs_of, viterbi
from streamspk.evaluation.rates import Estimate
from streamspk.evaluation.trials import Plan, run_folder
from streamspk.features.utterance import features_of
from streamspk.training.asm import AsmSettings, train_asm
from streamspk.training.corpus import Corpus, CorpusSettings, files_by_speaker
from streamspk.training.recipe import load_recipe

PAPER = load_recipe("paper")
# units, states, Gaussians, segment frames -> (adaptation rounds, bigram weights)
VARIANTS = {
    (1, 1, 1350, 12): [(1, [0])],
    (6, 3, 75, 12): [(1, [0, 1, 4, 16]), (3, [0])],
    (6, 3, 75, 6): [(1, [0])],
    (6, 3, 75, 30): [(1, [0])],
    (2, 3, 225, 12): [(1, [0])],
    (18, 1, 75, 4): [(1, [0, 1])],
    (18, 3, 25, 9): [(1, [0, 1])],
    (45, 3, 10, 9): [(1, [0, 1])],
}


class Variant:
    """Eq. 2 at several bigram weights, which share the enrollment and the state likelihoods."""

    def __init__(self, sizes, asm, rounds, weights):
        self.rows = tuple(" | ".join(map(str, (*sizes, rounds, weight))) for weight in weights)
        self.models = [asm]
        self.rounds = rounds
        self.arcs = [arcs_of(asm, weight) for weight in weights]

    def enroll(self, clips):
        self.models.append(
            adapt(self.models[0], [features_of(PAPER.cepstra, clip) for clip in clips], self.rounds)
        )

    def scores(self, samples, among):
        features = features_of(PAPER.cepstra, samples)
        likelihoods = [model.gmm.likelihoods(features) for model in self.models]
        scores = np.array([[viterbi(*arcs, each)[1] for each in likelihoods] for arcs in self.arcs])
        return (scores[:, 1:] - scores[:, :1])[:, among] / len(features)


def tell(line):
    print(line, file=sys.stderr, flush=True)


def main(train, dev):
    with Corpus() as corpus:
        corpus.read(
            files_by_speaker([train]), CorpusSettings(hours=2), np.random.default_rng(0), tell
        )
        features = [features_of(PAPER.cepstra, piece.samples) for piece in corpus]
    scorers = []
    for sizes, uses in VARIANTS.items():
        tell(f"training {sizes}")
        asm = train_asm(features, AsmSettings(*sizes))
        scorers += [Variant(sizes, asm, *use) for use in uses]
    plan = Plan(test_s=[2], tests_a_session=12, skip_s=60)
    (results,) = run_folder(dev, scorers, plan, tell).values()
    errors = results.errors()
    baseline = errors[scorers[0].rows[0]].eer
    print(
        "| units | states | Gaussians | segment frames | MAP rounds | bigram weight | EER %"
        " | less the GMM's |"
    )
    print("| --- " * 8 + "|")
    for row, found in errors.items():
        change = "{:+.2f} ({:+.2f} to {:+.2f})".format(*Estimate.of(found.eer - baseline))
        print(
            f"| {row} | {100 * found.eer[0]:.2f} | {change if found.eer is not baseline else ''} |"
        )


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
