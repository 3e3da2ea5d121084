"""Finds as many voices as the user says there are.

Too few are mended in each chapter: a cluster is split along a principal direction of its pieces.
Too many are mended once the recording has ended, by Ward's criterion. That also joins the parts of
someone who was split because a chapter had fewer people than the whole.

The count may be wrong. So a merge that the voices speak against lowers the memberships of the
smaller one, which keeps a name from it, and the split of a single person lowers none.
"""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from streamspk import tuning
from streamspk.arrays import Ints, as_record
from streamspk.diarization.clustering import (
    Clustering,
    Items,
    Reals,
    cluster,
    merge_margin,
    piece_llrs,
    piece_posteriors,
    pooled,
)
from streamspk.scoring.calibration import ScoreCalibration
from streamspk.speaker_count import SpeakerCount

# The log odds that two clusters which are just at their threshold are one person.
_MERGED_ODDS = 1.0  # if the count joins them. By design: too low to hand on a name
_SPLIT_ODDS = -1.0  # if the count parts them. By design: the opposite
_DIRECTIONS = 3  # by design, for time: a split is tried along so many principal directions
_ROUNDS = 4  # by design, for time: of moving pieces after a split
_STEADY_S = 60.0  # tuned: more speech than about this makes a voice's mean no surer
_SETTINGS = as_record(tuning.CLUSTERS)


class Grouping(NamedTuple):
    """Which voices are one person."""

    into: Ints  # (voices,) the place of the voice that each becomes part of, which may be its own
    sureness: Reals  # (voices,) the probability that it is that one


def _margin(clusters: Items, a: int, b: int, calibration: ScoreCalibration) -> float:
    """By how much two clusters pass as one person."""
    return merge_margin(clusters, a, b, 0.0, calibration.record, _SETTINGS, False)


def _margins(items: Items, labels: Ints, calibration: ScoreCalibration) -> Reals:
    """The same for each two clusters. The diagonal is minus infinity."""
    clusters, _ = pooled(items, labels)
    margins = np.full(clusters.gram.shape, -np.inf)
    for a, b in combinations(range(len(margins)), 2):
        margins[a, b] = margins[b, a] = _margin(clusters, a, b, calibration)
    return margins


def _same_person(margins: Reals, odds_at_threshold: float) -> Reals:
    """The probability that two clusters are one person."""
    odds = odds_at_threshold + tuning.CLUSTERS.odds_per_margin * margins
    return np.asarray(np.exp(-np.logaddexp(0, -odds)))


class _Splitter:
    """Splits clusters of items. The last items are pieces, each with the log odds of a change."""

    def __init__(self, items: Items, change_odds: Reals, calibration: ScoreCalibration) -> None:
        self.first = len(items.seconds) - len(change_odds)
        self._items = items
        self._change_odds = change_odds
        self._calibration = calibration

    def posteriors(self, labels: Ints, trust: float = 1.0) -> Reals:
        llrs = piece_llrs(self._items, labels, self.first, self._calibration.record) * trust
        return piece_posteriors(llrs, self._change_odds * trust, tuning.CLUSTERS.another)

    def split(self, labels: Ints) -> Ints:
        """With one more cluster, the last, unless each is a single item."""
        best = max(self._halves(labels), key=self._fit, default=labels)
        for _ in range(_ROUNDS):
            moved = np.append(best[: self.first], self.posteriors(best).argmax(1))
            if len(np.unique(moved)) <= best.max() or (moved == best).all():
                break
            best = moved
        return best

    def _halves(self, labels: Ints) -> Iterator[Ints]:
        for label in range(labels.max() + 1):
            members = np.flatnonzero(labels == label)
            seconds = self._items.seconds[members]
            cosines = self._items.gram[np.ix_(members, members)] / np.outer(seconds, seconds)
            centring = np.eye(len(members)) - seconds / seconds.sum()
            scatter = centring @ cosines @ centring.T * np.sqrt(np.outer(seconds, seconds))
            for direction in np.linalg.eigh(scatter)[1].T[-_DIRECTIONS:]:
                sides = sorted((direction > 0, direction <= 0), key=lambda s: seconds[s].sum())
                if sides[0].any():
                    split = labels.copy()
                    split[members[sides[0]]] = labels.max() + 1
                    yield split

    def _fit(self, labels: Ints) -> float:
        """The energy that the clusters' means account for, which k-means maximises."""
        clusters, _ = pooled(self._items, labels)
        return float(clusters.gram.diagonal() @ (1 / clusters.seconds))


def cluster_at_least(
    min_voices: int,
    items: Items,
    change_odds: Reals,
    calibration: ScoreCalibration,
    hindsight: bool = True,
) -> Clustering:
    """As `cluster`, with at least so many clusters if there are that many items.

    A few stray seconds, such as an announcement, do not count while two people may be merged.
    """
    free = cluster(items, change_odds, calibration, hindsight)
    splitter = _Splitter(items, change_odds, calibration)
    first = splitter.first
    labels = free.labels
    stray_s = tuning.CLUSTERS.stray_s
    while min_voices > 1 and (np.bincount(labels, items.seconds) >= stray_s).sum() < min_voices:
        split = splitter.split(labels)
        is_due = labels.max() + 1 < min_voices
        parts_voices = len(set(split[:first])) > len(set(labels[:first]))
        is_apart = _same_person(_margins(items, split, calibration)[-1], _SPLIT_ODDS).max() < 0.5
        is_large = items.seconds[split == split.max()].sum() >= stray_s
        if split.max() == labels.max() or not (is_due or (is_large and (parts_voices or is_apart))):
            break
        labels = split
    if labels is free.labels:
        return free
    trust = tuning.CLUSTERS.trust
    posteriors = splitter.posteriors(labels, trust)
    own = labels[first:]
    twins = _same_person(_margins(items, labels, calibration), _SPLIT_ODDS)
    posteriors[np.arange(len(own)), own] += (posteriors * twins[own]).sum(1)
    # A piece that the free clustering merged in doubt stays in doubt, unless it has been split off.
    sureness = free.posteriors.sum(1) / (splitter.posteriors(free.labels, trust).sum(1) + 1e-30)
    sureness[own != free.labels[first:]] = 1
    return Clustering(labels, posteriors * sureness[:, None])


def _ward_costs(clusters: Items) -> Reals:
    """The squared distance of each two clusters' means, times the speech that vouches for it."""
    dots = clusters.gram / np.outer(clusters.seconds, clusters.seconds)
    distances = np.add.outer(dots.diagonal(), dots.diagonal()) - 2 * dots
    doubts = 1 / clusters.seconds + 1 / _STEADY_S
    costs: Reals = distances / np.add.outer(doubts, doubts)
    np.fill_diagonal(costs, np.inf)
    return costs


def group_voices(voices: Items, count: SpeakerCount, calibration: ScoreCalibration) -> Grouping:
    """Merges a recording's voices down to the count, and within it those that pass as one."""
    into = np.arange(len(voices.seconds))
    sureness = np.ones(len(into))
    for left in range(len(into), count.min, -1):
        places, labels = np.unique(into, return_inverse=True)
        clusters, _ = pooled(voices, labels)
        is_over = count.nearest(left) < left
        if not is_over and count.min == 1:
            break  # none has been split
        if is_over:
            pair = divmod(int(_ward_costs(clusters).argmin()), left)
        else:
            pair = divmod(int(_margins(voices, labels, calibration).argmax()), left)
        margin = _margin(clusters, *pair, calibration)
        if not is_over and margin <= 0:
            break
        smaller, larger = sorted(pair, key=clusters.seconds.__getitem__)
        sureness[labels == smaller] *= _same_person(np.array(margin), _MERGED_ODDS)
        into[labels == smaller] = places[larger]
    return Grouping(into, sureness)
