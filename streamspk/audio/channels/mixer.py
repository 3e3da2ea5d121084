"""Mixes a stream of channels down to 16 kHz mono, by what they hold."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamspk.arrays import Floats, Samples
from streamspk.audio.channels.copies import Source, sources_of
from streamspk.audio.channels.programmes import Account, listed
from streamspk.audio.decoding import Block
from streamspk.audio.resampling import Resampler
from streamspk.errors import StreamspkError

# Channels count from 1. A number is that channel alone. A tuple is all the speech on those
# channels, or if empty on all. None is the speech of the main programme.
Selection: TypeAlias = int | tuple[int, ...] | None

_MIN_WINDOW_S = 2.56  # a shorter block is judged together with the audio before it
_CONTEXT_S = 1.28  # for the speech detector to settle
_MIN_STEP_S = 0.3  # live audio is listened to no more often than this
_FADE_S = 0.01
_GAIN_TOLERANCE = 0.15  # weights that differ by less are not changed

log = logging.getLogger(__name__)


class Mixer:
    """Mixes one stream. `name` is for the warning that a separate programme is left out."""

    def __init__(self, selection: Selection, name: str) -> None:
        self._selection = (selection,) if isinstance(selection, int) else selection
        self._is_users_choice = isinstance(selection, int)
        self._name = name
        self._account = Account()
        self._rate = 0
        self._past: Floats = np.zeros((0, 0), np.float32)
        self._waiting: list[Floats] = []  # too little to listen to
        self._weights: Floats = np.zeros(0, np.float32)  # of each channel, in the last sample
        self._main_row: int | None = None  # once there are several programmes, one of the main's

    @property
    def _numbers(self) -> Sequence[int]:
        return self._selection or range(1, len(self._weights) + 1)

    def programmes(self) -> list[tuple[int, ...]]:
        """The channels of each programme so far, the main one first."""
        return [tuple(self._numbers[row] for row in rows) for rows in self._account.programmes()]

    def others(self, channels: Sequence[int]) -> list[int]:
        """The channels with speech, apart from these."""
        rows = (row for row, number in enumerate(self._numbers) if number not in channels)
        return [self._numbers[row] for row in self._account.with_speech(rows)]

    def describe(self) -> str | None:
        """What was done with the channels, in words. None if there was only one."""
        return self._account.describe(self._numbers) if len(self._weights) > 1 else None

    def chunks(self, blocks: Iterable[Block]) -> Iterator[Samples]:
        """The blocks as 16 kHz mono. If they end with an error, it is raised after the last."""
        resampler = Resampler()
        failure = None
        try:
            for block in blocks:
                mixed = self._push(block)
                yield from filter(len, (resampler.push(mono, rate) for mono, rate in mixed))
        except StreamspkError as error:
            failure = error
        last = [resampler.push(mono, rate) for mono, rate in self._flush()]
        yield from filter(len, (*last, resampler.finish()))
        if failure:
            raise failure

    def _push(self, block: Block) -> Iterator[tuple[Floats, int]]:
        """Yields the mix of what can be mixed by now, with its rate."""
        samples = block.samples
        if self._selection:
            samples = samples[[min(number, len(samples)) - 1 for number in self._selection]]
            # A channel that is yet to appear is silent. One that a user chose must not go deaf, if
            # a feed comes back with fewer: the last stands in for it.
            if not self._is_users_choice:
                samples[np.greater(self._selection, len(block.samples))] = 0
        if len(samples) == 1:
            yield np.ascontiguousarray(samples[0]), block.rate
            return
        if (block.rate, len(samples)) != (self._rate, len(self._weights)):
            yield from self._flush()
            self._rate = block.rate
            self._past = samples[:, :0]
            self._weights = np.zeros(len(samples), np.float32)
            self._account.widen(len(samples))
        self._waiting.append(samples)
        yield from self._flush(min_step_s=_MIN_STEP_S)

    def _flush(self, min_step_s: float = 0) -> Iterator[tuple[Floats, int]]:
        """Mixes what is waiting, unless it needs listening to and is shorter than the step."""
        if not self._waiting:
            return
        rate = self._rate
        samples = np.hstack(self._waiting) if self._waiting[1:] else self._waiting[0]
        seconds = samples.shape[1] / rate
        window = samples if seconds >= _MIN_WINDOW_S else self._after_past(samples)
        sources = sources_of(window, rate)
        if len(sources) > 1 and seconds < min_step_s:
            return
        weights = self._listen(samples, sources) if sources[1:] else self._plain(sources, seconds)
        self._waiting = []
        self._past = window[:, -round(_MIN_WINDOW_S * rate) :]
        yield self._mix(samples, weights), rate

    def _after_past(self, samples: Floats) -> Floats:
        wanted = max(_MIN_WINDOW_S * self._rate - samples.shape[1], _CONTEXT_S * self._rate)
        return np.hstack((self._past[:, -round(wanted) :], samples))

    def _plain(self, sources: list[Source], seconds: float) -> Floats:
        """The weights, as one row, where there is one source or none."""
        weights = self._weights if self._weights.any() else np.ones_like(self._weights)
        if sources:
            self._account.add_plain(sources[0].rows, seconds)
            weights = sources[0].weights * self._allowed(sources)[0]
        if (np.abs(weights - self._weights) <= _GAIN_TOLERANCE * np.abs(weights)).all():
            weights = self._weights
        return weights[None]

    def _listen(self, samples: Floats, sources: list[Source]) -> Floats:
        """The weights for each cell of the samples, where there are several sources."""
        # Imported late: mono and ordinary stereo need neither the model nor numba.
        from streamspk.audio.channels.speech import listen
        from streamspk.audio.channels.switching import own_speech, switch
        from streamspk.model.extractor import CELL_S

        weights = np.array([source.weights for source in sources])
        members = weights != 0
        hearing = listen(weights @ self._after_past(samples), self._rate)
        seconds = samples.shape[1] / self._rate
        cells = max(round(seconds / CELL_S), 1)
        heard = (members & (self._weights != 0)).any(1)
        if not heard.any():
            heard[0] = True
        speech = own_speech(hearing)[:, -cells:]
        self._account.add_speech(
            members,
            hearing.speech[:, -cells:],
            hearing.sustained[:, -cells:],
            hearing.related,
            seconds / cells,
        )
        choices = switch(hearing, cells, self._allowed(sources), heard)
        self._account.add_heard(members, (speech & choices.T).sum(1) * seconds / cells)
        return np.asarray(choices @ weights, np.float32)

    def _allowed(self, sources: list[Source]) -> NDArray[np.bool_]:
        """Which sources may be heard: all, unless the main programme alone is wanted."""
        programmes = self._account.programmes() if self._selection is None else []
        if len(programmes) < 2:
            return np.ones(len(sources), np.bool_)
        if self._main_row is None:
            self._main_row = programmes[0][0]
            others = self.others([row + 1 for row in programmes[0]])
            log.warning(
                "%s: left out %s, with another programme; `--channel N` takes one channel",
                self._name,
                listed(others),
            )
        main = next(set(rows) for rows in programmes if self._main_row in rows)
        return np.array([not main.isdisjoint(source.rows) for source in sources])

    def _mix(self, samples: Floats, weights: Floats) -> Floats:
        """Sums the channels. The rows of `weights` share the samples out evenly among them."""
        mono = np.empty(samples.shape[1], np.float32)
        changes = np.flatnonzero((weights[1:] != weights[:-1]).any(1)) + 1
        for first, last in pairwise([0, *changes.tolist(), len(weights)]):
            run = slice(len(mono) * first // len(weights), len(mono) * last // len(weights))
            np.matmul(weights[first], samples[:, run], out=mono[run])
            if self._weights.any() and (self._weights != weights[first]).any():
                fading = samples[:, run][:, : round(_FADE_S * self._rate)]
                ramp = np.linspace(1, 0, fading.shape[1], dtype=np.float32)
                mono[run][: len(ramp)] += ramp * ((self._weights - weights[first]) @ fading)
            self._weights = weights[first]
        return mono
