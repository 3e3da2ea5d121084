"""Clusters pieces into voices, judging each voice against the others in the recording.

1. Average linkage makes more clusters than there are people.
2. Each piece moves to its likeliest cluster, in an HMM whose transitions are the odds of a change.
3. Two clusters merge if their cosine passes a threshold that follows the recording. It rises with
   how closely their own pieces agree, so that a lively speaker stays whole while two steady, alike
   ones stay apart. It falls for a small cluster, and for two that take turns at unlikely changes.

Steps 2 and 3 are repeated. With hindsight, a last step 3 asks still less of a few stray seconds
beside a large cluster: mostly they are a shout, a laugh or a piece with a change in it.

Everything works on the Gram matrix of the items: the earlier voices, and then the pieces in order.
"""

from typing import NamedTuple, TypeAlias

import numba
import numpy as np
from numpy.typing import NDArray

from streamspk import tuning
from streamspk.arrays import Ints, as_record
from streamspk.scoring.calibration import (
    ScoreCalibration,
    calibrated_llr,
    noise_factor,
    threshold_of,
)
from streamspk.tuning import ClusterSettings

Reals: TypeAlias = NDArray[np.float64]
_GONE = -9.0  # below every cosine
_ROUNDS = 3


class Items(NamedTuple):
    """Pieces, voices or clusters. Each is a sum of unit directions times their seconds."""

    gram: Reals  # (n, n) dot products
    seconds: Reals
    squares: Reals  # the sum of its pieces' squared seconds
    narrowband_s: Reals


class Clustering(NamedTuple):
    labels: Ints  # (items,) numbered from 0
    posteriors: Reals  # (pieces, clusters); what is missing from 1 is that of yet another voice


@numba.njit(cache=True)
def renumbered(labels: Ints) -> Ints:
    """The same clusters, numbered from 0 without gaps."""
    is_used = np.zeros(labels.max() + 1, np.intp)
    for label in labels:
        is_used[label] = 1
    numbers: Ints = np.cumsum(is_used) - 1
    return numbers[labels]


@numba.njit(cache=True)
def pooled(items: Items, labels: Ints) -> tuple[Items, Reals]:
    """The clusters as items, and the (items, clusters) dot products."""
    count = labels.max() + 1
    clusters = Items(np.zeros((count, count)), np.zeros(count), np.zeros(count), np.zeros(count))
    dots = np.zeros((len(labels), count))
    for i, label in enumerate(labels):
        for j, other in enumerate(labels):
            dots[i, other] += items.gram[i, j]
        for other in range(count):
            clusters.gram[label, other] += dots[i, other]
        clusters.seconds[label] += items.seconds[i]
        clusters.squares[label] += items.squares[i]
        clusters.narrowband_s[label] += items.narrowband_s[i]
    return clusters, dots


@numba.njit(cache=True)
def _average_linkage(
    items: Items, calibration: ScoreCalibration, settings: ClusterSettings
) -> Ints:
    """The first clusters. Cosines are taken in units of their threshold."""
    count = len(items.seconds)
    labels = np.arange(count)
    noise = np.array([noise_factor(seconds, calibration) for seconds in items.seconds])
    weights = 1 / noise
    scales = np.sqrt(noise / (np.diag(items.gram) + 1e-12))
    shares = items.narrowband_s / items.seconds
    cosines = items.gram * np.outer(scales, scales)
    for i in range(count):
        for j in range(count):
            cosines[i, j] /= threshold_of(shares[i], shares[j], calibration)
    np.fill_diagonal(cosines, _GONE)
    while True:
        kept, joined = divmod(cosines.argmax(), count)
        if cosines[kept, joined] < settings.first_threshold:
            return renumbered(labels)
        share = weights[joined] / (weights[kept] + weights[joined])
        for other in range(count):
            mean = (1 - share) * cosines[kept, other] + share * cosines[joined, other]
            cosines[kept, other] = cosines[other, kept] = mean
            cosines[joined, other] = cosines[other, joined] = _GONE
            if labels[other] == joined:
                labels[other] = kept
        cosines[kept, kept] = _GONE
        weights[kept] += weights[joined]


@numba.njit(cache=True)
def piece_llrs(items: Items, labels: Ints, first: int, calibration: ScoreCalibration) -> Reals:
    """Each piece against each cluster without it and, last, against yet another voice."""
    clusters, dots = pooled(items, labels)
    llrs = np.zeros((len(labels) - first, len(clusters.seconds) + 1))
    for i in range(first, len(labels)):
        own_seconds = items.seconds[i]
        energy = items.gram[i, i]
        for k in range(len(clusters.seconds)):
            is_in = labels[i] == k
            seconds = clusters.seconds[k] - is_in * own_seconds
            if seconds > 0.01:
                rest_energy = clusters.gram[k, k] - is_in * (2 * dots[i, k] - energy)
                cosine = (dots[i, k] - is_in * energy) / np.sqrt(abs(energy * rest_energy) + 1e-12)
                noise = noise_factor(own_seconds, calibration) * noise_factor(seconds, calibration)
                llrs[i - first, k] = calibrated_llr(
                    cosine * np.sqrt(noise),
                    noise,
                    items.narrowband_s[i] / own_seconds,
                    clusters.narrowband_s[k] / clusters.seconds[k],
                    calibration,
                )
    return llrs


@numba.njit(cache=True)
def forward_backward(llrs: Reals, change_odds: Reals, priors: Reals) -> Reals:
    """The posteriors of an HMM over (pieces, states) scores.

    The state changes before a piece with those log odds, and then to another by `priors`.
    """
    pieces, states = llrs.shape
    change = 1 / (1 + np.exp(-change_odds))
    leaving = 1 / np.maximum(1 - priors, 1e-9)
    likelihoods = np.empty((pieces, states))
    forward = np.empty((pieces, states))
    for t in range(pieces):
        top = llrs[t].max()
        moving = (forward[t - 1] * leaving).sum() if t else 0.0
        for k in range(states):
            likelihoods[t, k] = np.exp(llrs[t, k] - top) + 1e-30
            predicted = priors[k]
            if t:
                arriving = (moving - forward[t - 1, k] * leaving[k]) * priors[k]
                predicted = (1 - change[t]) * forward[t - 1, k] + change[t] * max(arriving, 0)
            forward[t, k] = predicted * likelihoods[t, k]
        forward[t] /= forward[t].sum()
    backward = np.ones(states)
    for t in range(pieces - 1, 0, -1):
        backward *= likelihoods[t]
        moving = (backward * priors).sum()
        for k in range(states):
            elsewhere = max(moving - backward[k] * priors[k], 0) * leaving[k]
            backward[k] = (1 - change[t]) * backward[k] + change[t] * elsewhere
            forward[t - 1, k] *= backward[k]
        backward /= backward.sum()
        forward[t - 1] /= forward[t - 1].sum()
    return forward


@numba.njit(cache=True)
def _agreement(clusters: Items, k: int, calibration: ScoreCalibration) -> float:
    """The mean cosine between a cluster's pieces, over what is usual. A few pieces give about 1."""
    usual = 0.9 / noise_factor(2.0, calibration)
    pairs = clusters.seconds[k] ** 2 - clusters.squares[k]
    return float(((clusters.gram[k, k] - clusters.squares[k]) / usual + 8) / (pairs + 8))


@numba.njit(cache=True)
def merge_margin(
    clusters: Items,
    a: int,
    b: int,
    mean_odds: float,
    calibration: ScoreCalibration,
    settings: ClusterSettings,
    strays: bool,
) -> float:
    """By how much two clusters' cosine passes their threshold.

    `mean_odds` are those of the cuts between them. With `strays`, it passes only if one is a stray.
    """
    seconds = clusters.seconds
    noise = noise_factor(seconds[a], calibration) * noise_factor(seconds[b], calibration)
    gram = clusters.gram
    cosine = gram[a, b] * np.sqrt(noise / (gram[a, a] * gram[b, b] + 1e-12))
    agreement = (_agreement(clusters, a, calibration) + _agreement(clusters, b, calibration)) / 2
    less_s, more_s = min(seconds[a], seconds[b]), max(seconds[a], seconds[b])
    smallness = max(np.log(settings.large_s / less_s), 0)
    # A telephone line needs no offset here: it raises the agreement as it does the cosine.
    threshold = (
        calibration.threshold
        + settings.merge_offset
        + settings.per_agreement * (agreement - 1)
        - settings.per_smallness * smallness
        + settings.per_change_odds * mean_odds
    )
    if strays:
        strayness = np.log(min(settings.stray_s, settings.stray_share * more_s) / less_s)
        if strayness <= 0:
            return _GONE
        least = settings.least_stray * calibration.threshold
        threshold = max(threshold - settings.per_stray * strayness, least)
    return float(cosine - threshold)


@numba.njit(cache=True)
def _fold(matrix: Reals, kept: int, joined: int) -> None:
    """Adds one cluster's row and column to another's."""
    for other in range(len(matrix)):
        matrix[kept, other] += matrix[joined, other]
    for other in range(len(matrix)):
        matrix[other, kept] += matrix[other, joined]


@numba.njit(cache=True)
def _merged(
    items: Items,
    labels: Ints,
    change_odds: Reals,
    calibration: ScoreCalibration,
    settings: ClusterSettings,
    strays: bool,
    sureness: Reals,
) -> Ints:
    """Merges the best two clusters, again and again, while they pass their threshold.

    A merge by a small margin lowers the `sureness` of the smaller cluster's items.
    """
    clusters, _ = pooled(items, labels)
    count = len(clusters.seconds)
    first = len(labels) - len(change_odds)
    changes = np.zeros((count, count))  # how often one cluster follows the other
    summed_odds = np.zeros((count, count))
    for i in range(first + 1, len(labels)):
        for a, b in ((labels[i - 1], labels[i]), (labels[i], labels[i - 1])):
            changes[a, b] += 1
            summed_odds[a, b] += change_odds[i - first]
    into = np.arange(count)
    while True:
        best = 0.0
        kept = joined = -1
        alive = [k for k in range(count) if into[k] == k]
        for place, a in enumerate(alive):
            for b in alive[place + 1 :]:
                mean_odds = summed_odds[a, b] / (changes[a, b] + 2)
                margin = merge_margin(clusters, a, b, mean_odds, calibration, settings, strays)
                if margin > best:
                    best = margin
                    kept = a
                    joined = b
        if kept < 0:
            return renumbered(into[labels])
        mean_odds = summed_odds[kept, joined] / (changes[kept, joined] + 2)
        margin = merge_margin(clusters, kept, joined, mean_odds, calibration, settings, False)
        smaller = kept if clusters.seconds[kept] < clusters.seconds[joined] else joined
        chance = 1 / (1 + np.exp(-settings.merge_odds - settings.odds_per_margin * margin))
        for item, label in enumerate(labels):
            if into[label] == smaller:
                sureness[item] = min(sureness[item], chance)
        # Not in a loop over the arrays: numba takes writes through its variable for dead code.
        _fold(clusters.gram, kept, joined)
        _fold(changes, kept, joined)
        _fold(summed_odds, kept, joined)
        clusters.seconds[kept] += clusters.seconds[joined]
        clusters.squares[kept] += clusters.squares[joined]
        clusters.narrowband_s[kept] += clusters.narrowband_s[joined]
        into[into == joined] = kept


@numba.njit(cache=True)
def piece_posteriors(llrs: Reals, change_odds: Reals, another: float) -> Reals:
    """(pieces, clusters). `another` is the prior, at a change, of a voice that is none of them."""
    priors = np.full(llrs.shape[1], (1 - another) / (llrs.shape[1] - 1))
    priors[-1] = another
    return forward_backward(llrs, change_odds, priors)[:, :-1]


@numba.njit(cache=True)
def _cluster(
    items: Items,
    change_odds: Reals,
    calibration: ScoreCalibration,
    settings: ClusterSettings,
    hindsight: bool,
) -> tuple[Ints, Reals]:
    labels = _average_linkage(items, calibration, settings)
    first = len(labels) - len(change_odds)
    sureness = np.ones(len(labels))
    for _ in range(_ROUNDS):
        before = labels.copy()
        for _ in range(2):
            llrs = piece_llrs(items, labels, first, calibration)
            posteriors = piece_posteriors(llrs, change_odds, settings.another)
            for piece in range(len(change_odds)):
                labels[first + piece] = posteriors[piece].argmax()
            labels = renumbered(labels)
        labels = _merged(items, labels, change_odds, calibration, settings, False, sureness)
        if (labels == before).all():
            break
    if hindsight:
        labels = _merged(items, labels, change_odds, calibration, settings, True, sureness)
    llrs = piece_llrs(items, labels, first, calibration) * settings.trust
    posteriors = piece_posteriors(llrs, change_odds * settings.trust, settings.another)
    return labels, posteriors * sureness[first:].reshape(-1, 1)


def cluster(
    items: Items, change_odds: Reals, calibration: ScoreCalibration, hindsight: bool = True
) -> Clustering:
    """The last items are pieces, at least one, each with the log odds of a change before it.

    Without `hindsight`, a few stray seconds may be someone who has only just begun.
    """
    settings = as_record(tuning.CLUSTERS if hindsight else tuning.LIVE_CLUSTERS)
    return Clustering(*_cluster(items, change_odds, calibration.record, settings, hindsight))
