"""Change detection and online clustering together: cells in, turns of numbered voices out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from streamspk import tuning
from streamspk.diarization.change_detection import NONE
from streamspk.diarization.clustering import OnlineClustering
from streamspk.diarization.history import History
from streamspk.diarization.pipeline import Pipeline
from streamspk.model.extractor import Cells
from streamspk.scoring.voiceprint import Part, Voiceprint

_NEVER = 1 << 62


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
    voiceprint: Voiceprint  # the turn's own
    pooled: Voiceprint  # its voice's, with the turn


Step: TypeAlias = TurnOpened | TurnClustered


class Tracker:
    """Follows a stream's voices. An open turn is clustered at `rescore_ages`, counted in cells."""

    def __init__(
        self, pipeline: Pipeline, rescore_ages: Sequence[int] = (), first_voice: int = 1
    ) -> None:
        recogniser = pipeline.recogniser
        self._recogniser = recogniser
        self._reports_open_turns = bool(rescore_ages)
        self._ages = {*rescore_ages, tuning.SETTLED_CELLS} if recogniser.verifier else rescore_ages
        self._detector = pipeline.new_change_detector()
        self._clustering = OnlineClustering(recogniser.within, recogniser.layout, first_voice)
        self._recent_voices = self._clustering.recent()
        self._history = History()
        self._start = NONE  # of the open turn
        self._next_rescore = _NEVER
        self._reserved_voice: int | None = None  # the number that a new voice would get
        self._verified: Part | None = None  # the open turn's
        self._verified_cells = 0

    def push(self, cells: Cells) -> Iterator[Step]:
        detector = self._detector
        first = detector.now
        self._history.forget_before(self.quiet_until)
        self._history.add(cells)
        while detector.now < first + cells.size:
            stop = min(self._next_rescore - first, cells.size)
            if boundary := detector.scan(cells, detector.now - first, stop, self._recent_voices):
                if boundary.end != NONE:
                    yield self._close(boundary.end, boundary.embedding)
                if boundary.start != NONE:
                    self._start = boundary.start
                    self._next_rescore = boundary.start + min(self._ages, default=_NEVER)
                    yield TurnOpened(detector.now, boundary.start)
            if detector.now >= self._next_rescore:
                yield from self._rescore()

    def finish(self) -> Iterator[Step]:
        """Closes the open turn. Cells that come later do not follow on from these."""
        if self._start != NONE:
            yield self._close(*self._detector.open_turn())
        self._detector.interrupt()

    @property
    def quiet_until(self) -> int:
        """No turn that is yet to close starts before this cell."""
        return self._detector.now - tuning.TRACEBACK_CELLS if self._start == NONE else self._start

    def skip_early_rescoring(self) -> None:
        """Leaves the open turn alone until it has settled."""
        self._next_rescore = max(self._next_rescore, self._start + tuning.SETTLED_CELLS)

    def _rescore(self) -> Iterator[Step]:
        age = self._detector.now - self._start
        later = (other for other in self._ages if other > age)
        self._next_rescore = self._start + min(later, default=_NEVER)
        end, embedding = self._detector.open_turn()
        growth = 1 if age >= tuning.SETTLED_CELLS else tuning.VERIFIER_GROWTH_OPEN
        voiceprint = self._voiceprint(embedding, end, growth)
        if self._reports_open_turns:
            yield self._cluster(end, voiceprint, is_final=False)

    def _close(self, end: int, embedding: Part) -> TurnClustered:
        voiceprint = self._voiceprint(embedding, end, tuning.VERIFIER_GROWTH_FINAL)
        step = self._cluster(end, voiceprint, is_final=True)
        self._clustering.add(step.voice, step.voiceprint, step.membership)
        self._recent_voices = self._clustering.recent()
        self._start = NONE
        self._next_rescore = _NEVER
        self._verified = None
        if step.voice == self._reserved_voice:
            self._reserved_voice = None
        return step

    def _cluster(self, end: int, voiceprint: Voiceprint, is_final: bool) -> TurnClustered:
        voice, membership = self._clustering.match(voiceprint)
        if voice is None:
            voice = self._reserved_voice = self._reserved_voice or self._clustering.reserve()
        pooled = self._clustering.pooled(voice, voiceprint, membership)
        now = self._detector.now
        return TurnClustered(now, self._start, end, is_final, voice, membership, voiceprint, pooled)

    def _voiceprint(self, embedding: Part, end: int, growth: float) -> Voiceprint:
        """The open turn's voiceprint.

        The verifier embeds its first 5 s, and runs again only once that span has grown by `growth`.
        """
        speech = self._history.span(self._start, end).speech
        if self._recogniser.verifier:
            cells = min(speech.size, tuning.VERIFIER_PIECE_CELLS)
            is_enough = self._verified_cells <= cells <= self._verified_cells * growth
            if self._verified is None or not is_enough:
                self._verified = self._recogniser.verify(speech.where(slice(cells)))
                self._verified_cells = cells
        return self._recogniser.assemble(embedding, self._verified, speech)
