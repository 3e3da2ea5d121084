"""Trains a classifier of utterances."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from streamspk.arrays import Floats, unit_rows
from streamspk.asm.gmm import Gmm, fit_gmm, stacked, variance_floor
from streamspk.baselines.classifier import Classifier, Stage
from streamspk.baselines.names import KernelName
from streamspk.baselines.svm import fit_svm, gram, supervector
from streamspk.errors import StreamspkError

MAX_EXAMPLES = 10_000  # the kernel matrix grows with the square of this
_MAX_FRAMES = 200_000  # for one mixture
_ITERATIONS = 15


@dataclass(frozen=True)
class Example:
    """One labelled utterance."""

    features: Floats
    label: str
    sex: str = ""


def _mixture(utterances: Sequence[Floats], gaussians: int, rng: np.random.Generator) -> Gmm:
    step = sum(map(len, utterances)) // _MAX_FRAMES + 1
    frames = np.concatenate([features[::step] for features in utterances])
    return fit_gmm(frames, gaussians, variance_floor(frames), rng, _ITERATIONS)


def _stage(
    utterances: Sequence[Floats],
    labels: Sequence[str],
    kernel: KernelName | None,
    gaussians: int,
    seed: int,
) -> Stage:
    """Trains one choice among the utterances' labels."""
    counts = Counter(labels)
    rng = np.random.default_rng(seed)
    names = tuple(sorted(counts))
    if len(names) < 2:
        raise StreamspkError(
            f"a classifier needs at least two labels, and found only {list(names)}"
        )
    if rare := [name for name in names if counts[name] < 2]:
        raise StreamspkError(f"each label needs at least two examples, and '{rare[0]}' has one")
    members = [np.array([label == name for label in labels]) for name in names]
    if kernel is None:
        groups = (list(compress(utterances, member)) for member in members)
        return Stage(names, stacked([_mixture(group, gaussians, rng) for group in groups]))
    background = _mixture(utterances, gaussians, rng)
    vectors = unit_rows(np.array([supervector(background, x, kernel) for x in utterances]))
    kernels = gram(kernel, vectors, vectors)
    svms = tuple(fit_svm(kernels, member) for member in members)
    return Stage(names, background, kernel, vectors, svms)


def train_classifier(
    examples: Sequence[Example],
    kernel: KernelName | None = "kl",
    gaussians: int = 64,
    two_stage: bool = False,
    seed: int = 0,
) -> Classifier:
    """Trains supervector SVMs or, with no kernel, the plain GMM baseline."""

    def stage(group: Sequence[Example], labels: Sequence[str]) -> Stage:
        return _stage([example.features for example in group], labels, kernel, gaussians, seed)

    if not two_stage:
        return Classifier(stage(examples, [example.label for example in examples]))
    first = stage(examples, [example.sex for example in examples])
    groups = [[example for example in examples if example.sex == sex] for sex in first.labels]
    by_sex = tuple(stage(group, [example.label for example in group]) for group in groups)
    return Classifier(first, by_sex)
