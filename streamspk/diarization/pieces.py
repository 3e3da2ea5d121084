"""Pieces: the stretches of speech between two cuts, which are embedded and then clustered.

The verifier's time goes where the doubt is. It embeds a piece that begins at a cut where the voice
may well have changed. A piece that surely goes on with the voice before it is only added to that
one, until a few seconds have passed unverified.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from streamspk import tuning
from streamspk.arrays import Floats
from streamspk.diarization.change_detection import NONE
from streamspk.diarization.history import History
from streamspk.diarization.pipeline import Pipeline
from streamspk.model.extractor import Cells
from streamspk.scoring.voiceprint import Part, Voiceprint

_NEVER = 1 << 62


@dataclass(frozen=True, slots=True)
class Cut:
    """A piece has begun at the cell `start`."""

    start: int
    change_odds: float  # the log odds that the voice changes there
    follows_pause: bool


@dataclass(frozen=True, slots=True)
class Piece:
    """Speech that is very likely one person's. Times are cell numbers."""

    cut: Cut
    end: int
    voiceprint: Voiceprint
    direction: Floats  # what clustering compares: of length `seconds`
    seconds: float  # of the speech that `direction` rests on
    is_open: bool = False  # it will come again, longer
    extends: bool = False  # it is the last piece again, with more speech


@dataclass(frozen=True, slots=True)
class Pause:
    """The speech has stopped."""


Step: TypeAlias = Cut | Piece | Pause


class PieceCutter:
    """Cuts one stream's cells into pieces, and embeds them.

    With `early`, a piece that may begin a turn also comes once while it is open.
    """

    def __init__(self, pipeline: Pipeline, early: bool = False) -> None:
        self._recogniser = pipeline.recogniser
        self._early = early
        self._detector = pipeline.new_change_detector()
        self._history = History()
        self._cut: Cut | None = None  # of the open piece
        self._look_at = _NEVER
        self._looked: Piece | None = None  # the open piece, as it came early
        self._last: Piece | None = None

    @property
    def now(self) -> int:
        """The number of cells that have been taken."""
        return self._detector.now

    @property
    def quiet_until(self) -> int:
        """No piece that is yet to close starts before this cell."""
        return self._cut.start if self._cut else self.now - tuning.MAX_PIECE_CELLS

    def push(self, cells: Cells) -> Iterator[Step]:
        first = self.now
        self._history.forget_before(self.quiet_until)
        self._history.add(cells)
        while self.now < first + cells.size:
            stop = min(self._look_at - first, cells.size)
            if boundary := self._detector.scan(cells, self.now - first, stop):
                if boundary.end != NONE:
                    yield self._close(boundary.end)
                if boundary.start == NONE:
                    yield Pause()
                else:
                    yield self._open(
                        boundary.start, None if boundary.end == NONE else boundary.gain
                    )
            if self.now >= self._look_at:
                self._look_at = _NEVER
                self._looked = replace(self._embed(self._detector.speech_end), is_open=True)
                yield self._looked

    def finish(self) -> Iterator[Step]:
        """Closes the open piece. Cells that come later do not follow on from these."""
        if self._cut:
            yield self._close(self._detector.speech_end)
            yield Pause()
        self._detector.interrupt()

    def begin_afresh(self) -> None:
        """Keeps the piece that has just begun from being added to the one before it."""
        self._last = None

    def _open(self, start: int, gain: float | None) -> Cut:
        """`gain` is None after a pause."""
        settings = tuning.PIECES
        if gain is None:
            odds = settings.pause_odds
        else:
            odds = settings.odds_per_gain * (gain - settings.even_gain)
        self._cut = Cut(start, min(max(odds, -settings.max_odds), settings.max_odds), gain is None)
        if self._early and odds > settings.look_odds:
            self._look_at = start + settings.look_cells
        return self._cut

    def _close(self, end: int) -> Piece:
        self._last = self._embed(end)
        self._cut = self._looked = None
        self._look_at = _NEVER
        return self._last

    def _embed(self, end: int) -> Piece:
        assert self._cut is not None
        recogniser = self._recogniser
        cells = self._history.span(self._cut.start, end)
        speech = cells.speech
        is_mixed = speech.size < min(tuning.MIN_ALONE_CELLS, cells.is_speech.sum())
        if is_mixed:  # it is clustered as it is, but its voiceprint counts for next to nothing
            speech = cells.where(cells.is_speech)
        last = self._last if self._surely_continues(self._cut) else None
        if not recogniser.verifier:
            verified = None
        elif last:
            verified = Part.zeros(recogniser.verifier.dim)
        else:
            verified = self._still_good(speech) or recogniser.verify(speech)
        voiceprint = recogniser.assemble(speech.embedding, verified, speech)
        heard = voiceprint + last.voiceprint if last else voiceprint
        seconds = float(heard.verifier.seconds if verified else heard.seconds)
        direction = recogniser.within.direction(heard) * np.float32(seconds)
        if is_mixed:
            heard = last.voiceprint if last else voiceprint * tuning.MIN_PIECE_WEIGHT
        cut = last.cut if last else self._cut
        return Piece(cut, end, heard, direction, seconds, extends=last is not None)

    def _surely_continues(self, cut: Cut) -> bool:
        settings = tuning.PIECES
        return (
            self._last is not None
            and cut.change_odds < settings.continues_odds
            and self._last.seconds >= settings.min_extended_s
            and float(self._last.voiceprint.seconds) < settings.max_extended_s
        )

    def _still_good(self, speech: Cells) -> Part | None:
        """The verifier's early embedding of the open piece, unless the piece has since changed."""
        if self._looked is None:
            return None
        growth = float(speech.embedding.seconds / self._looked.voiceprint.seconds)
        return (
            self._looked.voiceprint.verifier if 0.99 < growth < tuning.PIECES.max_growth else None
        )
