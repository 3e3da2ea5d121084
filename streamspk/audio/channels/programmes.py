"""Keeps account of what each channel has held, and groups the channels into programmes.

The sides of a conversation take turns. Separate programmes talk over each other as often as
chance would have it.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

_MIN_OVERLAP_S = 5.0
_MIN_OVERLAP_SHARE = 0.3  # of the speech of the channel that has less
_MIN_CHANCE_SHARE = 0.6  # of the overlap that unrelated speech would have
_MAX_SHARED_S = 20.0  # more time as copies does not outweigh a long stretch of other speech
_MIN_MAIN_SHARE = 0.25  # of the most speech that any programme has
_MIN_HEARD_S = 0.5
_MIN_HEARD_SHARE = 0.05


class Account:
    """Seconds of each thing that a channel, or a pair of channels, has held. Rows count from 0."""

    def __init__(self) -> None:
        self._listened = np.zeros(0)  # by the speech detector
        self._speech = np.zeros(0)
        self._heard = np.zeros(0)  # of that speech, the part that went into the mix
        self._alone = np.zeros(0)  # as the only sound, to which nobody listened
        self._shared = np.zeros((0, 0))  # two channels had the same sound
        self._overlap = np.zeros((0, 0))  # both had sustained speech, and not the same
        self._together = np.zeros((0, 0))  # both had speech
        self._talk = 0.0  # any channel had speech

    def widen(self, channels: int) -> None:
        if more := max(channels - len(self._speech), 0):
            for name, totals in list(vars(self).items()):
                if isinstance(totals, np.ndarray):
                    setattr(self, name, np.pad(totals, (0, more)))

    def add_plain(self, rows: Sequence[int], seconds: float) -> None:
        """Notes a stretch in which these channels had one sound, and the others none."""
        self._alone[rows[0]] += seconds
        self._shared[np.ix_(rows, rows)] += seconds

    def add_speech(
        self,
        members: NDArray[np.bool_],
        speech: NDArray[np.bool_],
        sustained: NDArray[np.bool_],
        related: NDArray[np.bool_],
        cell_s: float,
    ) -> None:
        """Notes a stretch. `members` is (sources, channels); the next two are (sources, cells)."""
        of_channels = members.T.astype(np.float64)
        both = cell_s * (speech.astype(np.float64) @ speech.T)
        is_same = related | np.eye(len(related), dtype=np.bool_)
        self._listened += members.any(0) * cell_s * speech.shape[1]
        self._speech += of_channels @ both.diagonal()
        self._shared += of_channels @ (both * is_same) @ of_channels.T
        clash = cell_s * (sustained.astype(np.float64) @ sustained.T)
        self._overlap += of_channels @ (clash * ~is_same) @ of_channels.T
        self._together += of_channels @ both @ of_channels.T
        self._talk += cell_s * speech.any(0).sum()

    def add_heard(self, members: NDArray[np.bool_], seconds: NDArray[np.float64]) -> None:
        """Notes how much of each source's speech went into the mix, under its first channel."""
        self._heard[members.argmax(1)] += seconds

    def _are_apart(self) -> NDArray[np.bool_]:
        """For each pair of channels, whether they hold separate programmes."""
        lesser = np.minimum.outer(self._speech, self._speech)
        by_chance = np.outer(self._speech, self._speech) / max(self._talk, 1e-9)
        needed = _MIN_OVERLAP_SHARE * (lesser + np.minimum(self._shared, _MAX_SHARED_S))
        is_much = self._overlap >= np.maximum(needed, _MIN_OVERLAP_S)
        return np.asarray(is_much & (self._together >= _MIN_CHANCE_SHARE * by_chance))

    def programmes(self) -> list[list[int]]:
        """The rows of each programme, the main one first: the first that has much speech."""
        rows = range(len(self._speech))
        if not self._talk or not (are_apart := self._are_apart()).any():
            return [list(rows)]
        groups: list[list[int]] = []
        # Those that decide it go first, and the others join the programme that they are most like.
        for row in sorted(rows, key=lambda row: not are_apart[row].any()):
            possible = [group for group in groups if not are_apart[row, group].any()]
            if possible:
                max(possible, key=lambda group: self._shared[row, group].max()).append(row)
            else:
                groups.append([row])
        speech = [self._speech[group].max() for group in groups]
        main = next(n for n, s in enumerate(speech) if s >= _MIN_MAIN_SHARE * max(speech))
        return [sorted(group) for group in (groups.pop(main), *groups)]

    def with_speech(self, rows: Iterable[int]) -> list[int]:
        return sorted(row for row in rows if self._speech[row] >= _MIN_HEARD_S)

    def describe(self, numbers: Sequence[int]) -> str:
        """What became of each channel, in words. `numbers` are the rows' channel numbers."""
        is_mute = (self._listened > self._alone) & (self._speech < _MIN_HEARD_S)
        is_used = self._heard >= np.maximum(_MIN_HEARD_S, _MIN_HEARD_SHARE * self._speech)
        is_used |= (self._alone > 0) & ~is_mute
        is_copy = ~is_used & (self._shared[:, is_used] >= _MIN_HEARD_S).any(1)
        used, copies, rest = (
            [numbers[row] for row in np.flatnonzero(chosen).tolist()]
            for chosen in (is_used, is_copy, ~is_used & ~is_copy)
        )
        phrases = []
        if used:
            phrases.append(f"{listed(used)} {'joined' if used[1:] else 'used'}")
        if copies:
            phrases.append(f"{listed(copies)} {'are copies' if copies[1:] else 'is a copy'}")
        if rest:
            phrases.append(f"no speech on {listed(rest)}")
        return "; ".join(phrases)


def listed(numbers: Sequence[int]) -> str:
    """As `channel 1`, or `channels 1, 2 and 4`."""
    *others, last = numbers
    return f"channels {', '.join(map(str, others))} and {last}" if others else f"channel {last}"
