"""Online diarization: from a stream's pieces to turns of numbered voices.

The latest pieces are clustered afresh at every step, together with the settled voices. So a new
voice that first passed for a known one is parted from it as soon as the evidence suffices.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from streamspk import tuning
from streamspk.diarization.pieces import Cut, Pause, Piece, PieceCutter, Step
from streamspk.diarization.pipeline import Pipeline
from streamspk.diarization.voices import Assignment, Voices
from streamspk.model.extractor import Cells
from streamspk.scoring.voiceprint import Voiceprint


@dataclass(frozen=True, slots=True)
class TurnOpened:
    """Times are cell numbers."""

    now: int
    start: int


@dataclass(frozen=True, slots=True)
class TurnClustered:
    """A turn, so far or whole, and the voice that it belongs to. Times are cell numbers."""

    now: int
    start: int
    end: int
    is_final: bool
    voice: int
    membership: float
    voiceprints: dict[int, Voiceprint]  # of its voice, and of those that naming judges it beside


Report: TypeAlias = TurnOpened | TurnClustered


class Tracker:
    """Follows a stream's voices, whether or not anyone is enrolled."""

    def __init__(self, pipeline: Pipeline, first_voice: int = 1) -> None:
        self._layout = pipeline.recogniser.layout
        self._cutter = PieceCutter(pipeline, early=True)
        self._voices = Voices(pipeline.recogniser, first_voice)
        self._pieces: list[Piece] = []  # the latest; those of the open turn come last
        self._called: list[int] = []  # the voices of those that are in final turns
        self._assignment: Assignment | None = None  # of `_pieces`
        self._start: int | None = None  # of the open turn
        self._new_voice: int | None = None  # the number that a new voice would get

    def push(self, cells: Cells) -> Iterator[Report]:
        return self._follow(self._cutter.push(cells))

    def finish(self) -> Iterator[Report]:
        """Closes the open turn. Cells that come later do not follow on from these."""
        return self._follow(self._cutter.finish())

    def _follow(self, steps: Iterable[Step]) -> Iterator[Report]:
        is_reported = True
        for step in steps:
            match step:
                case Piece():
                    yield from self._add(step)
                    is_reported = step.is_open
                    if step.is_open:
                        yield self._report(len(self._pieces), is_final=False)
                case Pause():
                    yield self._close(len(self._pieces))
                case Cut() if self._begins_turn(step):
                    if self._start is not None:
                        yield self._close(len(self._pieces))
                    self._cutter.begin_afresh()
                    yield self._open(step.start)
                case Cut() if not is_reported:
                    yield self._report(len(self._pieces), is_final=False)

    def _begins_turn(self, cut: Cut) -> bool:
        """Whether a turn begins without waiting for the piece's embedding."""
        return (
            self._start is None
            or cut.change_odds > tuning.SURE_CHANGE_ODDS
            or cut.start - self._start > tuning.MAX_TURN_CELLS - tuning.MAX_PIECE_CELLS
        )

    def _add(self, piece: Piece) -> Iterator[Report]:
        """Clusters a piece with the others. If it is another voice's, it begins a turn."""
        if piece.extends or (self._pieces and self._pieces[-1].is_open):
            self._pieces[-1] = piece
        else:
            self._settle_oldest()
            self._pieces.append(piece)
        if piece.extends and self._assignment:
            return
        self._assignment = assignment = self._voices.assign(self._pieces, self._called)
        last = len(self._pieces) - 1
        if last > len(self._called):
            label = self._turn_label(last)
            if assignment.labels[last] != label and assignment.memberships(label)[last] < 0.5:
                yield self._close(last)
                yield self._open(piece.cut.start)

    def _settle_oldest(self) -> None:
        excess = min(len(self._pieces) + 1 - tuning.LIVE_PIECES, len(self._called))
        if self._assignment is None or excess <= 0:
            return
        labels = self._assignment.labels
        memberships = self._assignment.memberships(labels)
        for row in range(excess):
            voice = self._assignment.numbers[labels[row]] or self._called[row]
            self._voices.settle(voice, self._pieces[row], float(memberships[row]))
        del self._pieces[:excess], self._called[:excess]

    def _open(self, start: int) -> TurnOpened:
        self._start = start
        return TurnOpened(self._cutter.now, start)

    def _close(self, stop: int) -> TurnClustered:
        """Makes a final turn of the open one's pieces before `stop`."""
        turn = self._report(stop, is_final=True)
        if turn.voice == self._new_voice:
            assert self._assignment is not None
            self._assignment.numbers[self._turn_label(stop)] = turn.voice
            self._new_voice = None
        self._called += [turn.voice] * (stop - len(self._called))
        self._start = None
        return turn

    def _turn_label(self, stop: int) -> int:
        """The cluster that has most of the open turn's speech before the piece `stop`."""
        assert self._assignment is not None
        turn = slice(len(self._called), stop)
        seconds = [float(piece.voiceprint.seconds) for piece in self._pieces[turn]]
        return int(np.bincount(self._assignment.labels[turn], seconds).argmax())

    def _report(self, stop: int, is_final: bool) -> TurnClustered:
        assignment = self._assignment
        assert assignment is not None and self._start is not None
        label = self._turn_label(stop)
        numbers = list(assignment.numbers)
        voice = numbers[label]
        if voice is None:
            voice = numbers[label] = self._new_voice = self._new_voice or self._voices.reserve()
        turn = slice(len(self._called), stop)
        seconds = np.array([piece.voiceprint.seconds for piece in self._pieces[turn]])
        membership = float(assignment.memberships(label)[turn] @ seconds / seconds.sum())
        end = self._pieces[stop - 1].end
        voiceprints = self._voiceprints_near(voice, numbers)
        now = self._cutter.now
        return TurnClustered(
            now, self._start, end, is_final, voice, min(membership, 1), voiceprints
        )

    def _voiceprints_near(self, voice: int, numbers: list[int | None]) -> dict[int, Voiceprint]:
        """All the speech so far of a voice, and of those whose numbers are near its own."""
        assert self._assignment is not None
        labels = self._assignment.labels
        weights = np.maximum(self._assignment.memberships(labels) ** 2, tuning.MIN_PIECE_WEIGHT)
        members = (labels == np.arange(len(numbers))[:, None]) * weights
        pieces = Voiceprint.stack(self._layout, (piece.voiceprint for piece in self._pieces))
        recent = dict(zip(numbers, pieces.weighted(members), strict=True))
        voiceprints = {}
        for number in range(voice - tuning.CONTEXT_REACH, voice + tuning.CONTEXT_REACH + 1):
            parts = [
                p for p in (self._voices.voiceprint(number), recent.get(number)) if p is not None
            ]
            if parts:
                voiceprints[number] = sum(parts[1:], parts[0])
        return voiceprints
