"""Follows a stream's voices, whether or not anyone is enrolled: cells in, turns of numbered voices out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from streamspk.arrays import Floats
from streamspk.diarization.change_detection import NONE, ChangeFinder, Finder
from streamspk.diarization.clustering import OnlineClustering
from streamspk.diarization.history import History
from streamspk.model.extractor import Cells
from streamspk.model.recogniser import PIECE_CELLS, Recogniser
from streamspk.tuning import TRACEBACK_CELLS

_SETTLED_CELLS = (
    PIECE_CELLS + 8
)  # by then, a change within the verifier's piece has nearly always been found
_NEVER = 1 << 62


@dataclass(frozen=True, slots=True)
class TurnOpened:
    now: int
    start: int


@dataclass(frozen=True, slots=True)
class TurnClustered:
    """A turn so far or, if `final`, whole. Times are cell numbers."""

    now: int
    start: int
    end: int
    final: bool
    voice: int
    membership: float
    voiceprint: Floats  # the turn's own
    pooled: Floats  # its voice's, with the turn


Step: TypeAlias = TurnOpened | TurnClustered


class Tracker:
    """`looks` are the ages, in cells, at which an open turn is attributed."""

    def __init__(
        self,
        recogniser: Recogniser,
        looks: Sequence[int] = (),
        first_voice: int = 1,
        finder: Finder | None = None,
    ) -> None:
        model = recogniser.model
        settings = recogniser.settings
        self._recogniser = recogniser
        self._looks = looks
        self._stops = sorted({*looks, _SETTLED_CELLS} if recogniser.verifier else looks)
        self._finder = finder or ChangeFinder(model.width, model.scales.change, settings.changes)
        self._voices = OnlineClustering(recogniser.within, recogniser.width, first_voice)
        self._recent = self._voices.recent(model.width)
        self._start = NONE
        self._stop = _NEVER
        self._reserved: int | None = None
        self._verified: tuple[int, Floats] | None = (
            None  # how many cells the verifier has heard, and its part
        )
        self._history = History()

    def push(self, cells: Cells) -> Iterator[Step]:
        finder = self._finder
        base = self._finder.now
        count = len(cells.odds)
        self._history.forget_before(self.quiet_until)
        self._history.add(cells)
        while finder.now < base + count:
            if boundary := finder.scan(
                cells, finder.now - base, min(self._stop - base, count), self._recent
            ):
                if boundary.end != NONE:
                    yield self._close(boundary.end, boundary.voiceprint)
                if boundary.start != NONE:
                    self._start = boundary.start
                    self._stop = boundary.start + min(self._stops, default=_NEVER)
                    yield TurnOpened(finder.now, boundary.start)
            if finder.now >= self._stop:
                yield from self._look()

    def finish(self) -> Iterator[Step]:
        """Closes the open turn. Cells that come later do not follow on from these."""
        if self._start != NONE:
            yield self._close(*self._finder.open_turn())
        self._finder.interrupt()

    @property
    def quiet_until(self) -> int:
        """No turn that is yet to close starts before this cell."""
        return self._finder.now - TRACEBACK_CELLS if self._start == NONE else self._start

    def look_later(self) -> None:
        """The open turn is beyond doubt, so its early looks are not worth their time."""
        self._stop = max(self._stop, self._start + _SETTLED_CELLS)

    def _look(self) -> Iterator[Step]:
        age = self._finder.now - self._start
        self._stop = self._start + min((stop for stop in self._stops if stop > age), default=_NEVER)
        end, own = self._finder.open_turn()
        # Before the turn has settled, the verifier's piece is heard again only when it has doubled.
        voiceprint = self._voiceprint(own, end, 1 if age >= _SETTLED_CELLS else 2.2)
        if self._looks:
            yield self._attribute(end, voiceprint, final=False)

    def _close(self, end: int, own: Floats) -> TurnClustered:
        step = self._attribute(end, self._voiceprint(own, end, 1.25), final=True)
        self._voices.add(step.voice, step.voiceprint, step.membership)
        self._recent = self._voices.recent(len(own))
        self._start = NONE
        self._stop = _NEVER
        self._verified = None
        self._reserved = None if step.voice == self._reserved else self._reserved
        return step

    def _attribute(self, end: int, voiceprint: Floats, final: bool) -> TurnClustered:
        voice, membership = self._voices.match(voiceprint)
        if voice is None:
            voice = self._reserved = self._reserved or self._voices.reserve()
        pooled = self._voices.pooled(voice, voiceprint, membership)
        return TurnClustered(
            self._finder.now, self._start, end, final, voice, membership, voiceprint, pooled
        )

    def _voiceprint(self, short: Floats, end: int, growth: float) -> Floats:
        """The verifier hears the turn's first piece, unless it has heard nearly that much and no more."""
        speech = self._history.span(self._start, end).speech
        if self._recogniser.verifier:
            cells = min(len(speech.odds), PIECE_CELLS)
            if (
                self._verified is None
                or not self._verified[0] <= cells <= self._verified[0] * growth
            ):
                self._verified = cells, self._recogniser.verified(speech.where(slice(cells)))
            short = np.concatenate((short, self._verified[1]))
        return self._recogniser.completed(short, speech.frames)
