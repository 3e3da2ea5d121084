"""The numbered voices of one recording or stream, in bounded memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from streamspk import tuning
from streamspk.arrays import Floats, Ints
from streamspk.diarization.clustering import Clustering, Items, Reals, cluster
from streamspk.diarization.pieces import Piece
from streamspk.model.recogniser import Recogniser
from streamspk.scoring.calibration import ScoreCalibration
from streamspk.scoring.voiceprint import Voiceprint


@dataclass(frozen=True, slots=True)
class _Sum:
    """Some pieces together."""

    voiceprint: Voiceprint
    direction: Floats
    seconds: float
    squares: float  # the sum of the pieces' squared seconds

    @classmethod
    def of(cls, piece: Piece) -> "_Sum":
        return cls(piece.voiceprint, piece.direction, piece.seconds, piece.seconds**2)

    def __add__(self, other: "_Sum") -> "_Sum":
        return _Sum(
            self.voiceprint + other.voiceprint,
            self.direction + other.direction,
            self.seconds + other.seconds,
            self.squares + other.squares,
        )

    def __mul__(self, weight: float) -> "_Sum":
        direction = self.direction * np.float32(weight)
        return _Sum(
            self.voiceprint * weight, direction, self.seconds * weight, self.squares * weight**2
        )


def _items(sums: Sequence[_Sum]) -> Items:
    directions = np.array([item.direction for item in sums])
    seconds = np.array([item.seconds for item in sums])
    return Items(
        gram=(directions @ directions.T).astype(np.float64),
        seconds=seconds,
        squares=np.array([item.squares for item in sums]),
        narrowband_s=seconds * [item.voiceprint.narrowband_share for item in sums],
    )


@dataclass(frozen=True)
class Assignment:
    """The clusters of some pieces."""

    labels: Ints  # (pieces,)
    posteriors: Reals  # (pieces, clusters)
    weights: Reals  # (pieces,) each one's share of its cluster's speech
    numbers: list[int | None]  # each cluster's voice, or None if it is new

    def memberships(self, label: int | Ints) -> Reals:
        """The probability that each piece belongs to that cluster.

        Were a piece a voice of its own, it would still be the part of its cluster that it is.
        """
        posteriors = self.posteriors[np.arange(len(self.labels)), label]
        return np.asarray(posteriors + (1 - posteriors) * self.weights * (self.labels == label))


class Voices:
    """Holds the speech that is settled, by voice, and clusters further pieces together with it.

    A number is never used twice. A full table forgets the voice that was heard least of late.
    """

    def __init__(
        self,
        recogniser: Recogniser,
        first_voice: int = 1,
        hindsight: bool = False,
        cluster: Callable[[Items, Reals, ScoreCalibration, bool], Clustering] = cluster,
    ) -> None:
        self._cluster = cluster
        self._hindsight = hindsight
        self._calibration = recogniser.within.direction_calibration
        self._next_voice = first_voice
        self._settled: dict[int, _Sum] = {}
        self._last_heard: dict[int, int] = {}  # counted in pieces
        self._pieces = 0

    def reserve(self) -> int:
        """A number for a new voice."""
        self._next_voice += 1
        return self._next_voice - 1

    def assign(self, pieces: Sequence[Piece], called: Sequence[int | None] = ()) -> Assignment:
        """Clusters pieces, at least one. `called` are the voices that the first ones were given.

        A number stays with the cluster that holds most of the speech that has had it.
        """
        directions = np.array([piece.direction for piece in pieces])
        known = self._nearest(directions)
        sums = [*map(self._settled.__getitem__, known), *map(_Sum.of, pieces)]
        items = _items(sums)
        change_odds = np.array([piece.cut.change_odds for piece in pieces])
        labels, posteriors = self._cluster(items, change_odds, self._calibration, self._hindsight)
        claims: dict[tuple[int, int], float] = {}
        for label, number, item in zip(labels.tolist(), (*known, *called), sums, strict=False):
            if number is not None:
                claims[label, number] = claims.get((label, number), 0) + item.seconds
        numbers: list[int | None] = [None] * posteriors.shape[1]
        for label, number in sorted(claims, key=claims.__getitem__, reverse=True):
            if numbers[label] is None and number not in numbers:
                numbers[label] = number
        weights = items.seconds / np.bincount(labels, items.seconds)[labels]
        return Assignment(labels[len(known) :], posteriors, weights[len(known) :], numbers)

    def settle(self, voice: int, piece: Piece, membership: float) -> Voiceprint:
        """Adds a piece to a voice for good, and returns the voice's voiceprint.

        A doubtful piece counts less, so that voices do not drift together.
        """
        total = _Sum.of(piece) * max(membership**2, tuning.MIN_PIECE_WEIGHT)
        if voice in self._settled:
            total += self._settled[voice]
        elif len(self._settled) == tuning.MAX_VOICES:
            forgotten = min(self._settled, key=self._worth)
            del self._settled[forgotten], self._last_heard[forgotten]
        if total.seconds > tuning.MAX_VOICE_S:
            total *= tuning.MAX_VOICE_S / total.seconds
        self._pieces += 1
        self._settled[voice] = total
        self._last_heard[voice] = self._pieces
        return total.voiceprint

    def voiceprint(self, voice: int) -> Voiceprint | None:
        """The voiceprint of a voice's settled speech, if it has any."""
        return self._settled[voice].voiceprint if voice in self._settled else None

    def settled(self) -> tuple[list[int], Items]:
        """The voices that have settled speech, at least one: their numbers, and them as items."""
        return list(self._settled), _items(list(self._settled.values()))

    def _worth(self, voice: int) -> float:
        recency = self._last_heard[voice] / tuning.VOICE_HALF_LIFE_PIECES
        return float(np.log2(self._settled[voice].seconds) + recency)

    def _nearest(self, directions: Floats) -> list[int]:
        """The settled voices that are among the two nearest to any of these pieces."""
        numbers = list(self._settled)
        if len(numbers) <= tuning.CLUSTERED_VOICES:
            return numbers
        voices = np.array([total.direction for total in self._settled.values()])
        cosines = directions @ voices.T / np.linalg.norm(voices, axis=1)
        return [numbers[row] for row in np.unique(np.argpartition(cosines, -2)[:, -2:])]
