"""Groups voiceprints from many recordings by person."""

import math
from collections.abc import Callable, Iterable
from typing import TypeAlias

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from streamspk.arrays import Floats, Ints
from streamspk.scoring.voiceprint import Voiceprint

Similarity: TypeAlias = Callable[[Voiceprint, Voiceprint], Floats]

MAX_SEEDS = 6_000  # their matrix of scores takes 144 MB
_EXEMPLARS = 6
_MIN_LLR = 3.0  # measured: below it, people who share a microphone begin to be joined
_ROWS = 1_000


def choose_seeds(samples: Ints, max_seeds: int = MAX_SEEDS) -> Ints:
    """Which voices start the groups: all, or a draw weighted by airtime.

    Such a draw holds everyone who speaks a lot in sum, however short their single voices are.
    """
    priority = samples / (1 - np.random.default_rng(0).random(len(samples)))
    return np.sort(np.argsort(-priority)[:max_seeds])


class Groups:
    """Groups seed voices by average linkage on their LLRs. Others can then be sorted in.

    `labels` and `fits` give each seed's group, and its mean LLR against the rest of that group.
    """

    def __init__(self, similarity: Similarity, seeds: Voiceprint) -> None:
        self._similarity = similarity
        # Each further person is one more chance to match by luck. People grow as sqrt(voices).
        self._threshold = _MIN_LLR + math.log(len(seeds)) / 2
        scores = np.concatenate(
            [similarity(seeds[at : at + _ROWS], seeds) for at in range(0, len(seeds), _ROWS)]
        )
        top = max(float(scores.max()), self._threshold)
        tree = linkage(top - squareform(scores, checks=False), "average")
        self.labels: Ints = fcluster(tree, top - self._threshold, "distance").astype(np.intp) - 1
        self.fits = np.full(len(seeds), self._threshold, np.float32)
        np.fill_diagonal(scores, 0)
        exemplars = []
        for members in _members(self.labels):
            if len(members) > 1:
                sums = scores[np.ix_(members, members)].sum(axis=1)
                self.fits[members] = sums / (len(members) - 1)
            exemplars.append(members[np.argsort(-self.fits[members])[:_EXEMPLARS]])
        self._exemplars = seeds[np.concatenate(exemplars)]
        self._sizes = np.array([len(chosen) for chosen in exemplars])

    def sort(self, vectors: Voiceprint) -> tuple[Ints, Floats]:
        """Each voice's group, or -1, and its mean ratio against that group's most typical seeds."""
        scores = self._similarity(vectors, self._exemplars)
        # Only the nearest exemplar's group is weighed: all groups' means would cost too much.
        labels = np.repeat(np.arange(len(self._sizes)), self._sizes)[scores.argmax(axis=1)]
        sizes = self._sizes[labels, None]
        first = (np.cumsum(self._sizes) - self._sizes)[labels, None]
        steps = np.arange(_EXEMPLARS)
        chosen = np.take_along_axis(scores, first + np.minimum(steps, sizes - 1), axis=1)
        fits = (chosen * (steps < sizes)).sum(axis=1) / sizes[:, 0]
        return np.where(fits >= self._threshold, labels, -1), fits.astype(np.float32)


def _members(labels: Ints) -> Iterable[Ints]:
    """The positions that carry each label."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
