"""One stream: samples in, decisions out. How the samples are cut into chunks changes nothing."""

from collections.abc import Iterable

from streamspk.arrays import Samples
from streamspk.diarization.decisions import Decision, FinalTurn, OpenTurn, TurnStart, VoiceHeard
from streamspk.diarization.tracker import Step, Tracker, TurnOpened
from streamspk.features.filterbank import BLOCK_SAMPLES, CELL_SAMPLES
from streamspk.model.extractor import SPEECH, Cells, FeatureExtractor
from streamspk.names import label
from streamspk.scoring.fusion import SECONDS
from streamspk.scoring.roster import Roster

LOOKS = (9, 15, 25, 40, 70, 120)  # the ages, in cells, at which an open turn is named
_BEYOND_DOUBT = 0.97


class Engine:
    """`start`, `first_turn` and `first_voice` continue an earlier engine's clock and numbers."""

    def __init__(
        self, roster: Roster, start: int = 0, first_turn: int = 1, first_voice: int = 1
    ) -> None:
        self.roster = roster
        self.heard = start
        self.speech = 0
        self._tracker = Tracker(
            roster.recogniser, LOOKS, first_voice, roster.finder() if roster.finder else None
        )
        self._listener = self._new_listener()
        # the sample at which cell 0 would lie, and the cells so far
        self._origin = start
        self._cells = 0
        self._first_cell = 0
        self._turn = first_turn - 1
        self._announced: str | None = None

    def push(self, samples: Samples) -> list[Decision]:
        """Any number of samples at 16 kHz. Work is done in blocks of 0.32 s."""
        self.heard += len(samples)
        return self._track(self._listener.push(samples))

    def finish(self) -> list[Decision]:
        """Closes the open turn. The voices stay known."""
        decisions = self._track(self._listener.finish()) + self._decide(self._tracker.finish())
        self._listener = self._new_listener()
        self._first_cell = self._cells
        self._origin = self.heard - self._cells * CELL_SAMPLES
        return decisions

    def skip(self, samples: int) -> list[Decision]:
        """Audio was lost: closes the open turn and moves the clock on."""
        decisions = self.finish()
        self.heard += samples
        self._origin += samples
        return decisions

    def _new_listener(self) -> FeatureExtractor:
        return FeatureExtractor(
            self.roster.recogniser.model, self.roster.recogniser.verifier is not None
        )

    def _track(self, batches: Iterable[Cells]) -> list[Decision]:
        decisions = []
        for cells in batches:
            self._cells += len(cells.odds)
            self.speech += int((cells.odds[:, SPEECH] > 0).sum()) * CELL_SAMPLES
            decisions += self._decide(self._tracker.push(cells))
        return decisions

    def _time(self, cell: int) -> int:
        return min(self._origin + cell * CELL_SAMPLES, self.heard)

    def _decide(self, steps: Iterable[Step]) -> list[Decision]:
        decisions: list[Decision] = []
        for step in steps:
            # A cell comes out one cell late, at the end of a block.
            blocks = -(-(step.now - self._first_cell + 1) * CELL_SAMPLES // BLOCK_SAMPLES)
            at = min(self._time(self._first_cell) + blocks * BLOCK_SAMPLES, self.heard)
            # A turn is at least a hop long, even if only the padding at the stream's end opened it.
            start = min(self._time(step.start), self.heard - CELL_SAMPLES // 16)
            if isinstance(step, TurnOpened):
                self._turn = self._turn + 1
                self._announced = None
                decisions.append(TurnStart(at, self._turn, start))
                continue
            naming = self.roster.name(step.pooled, step.membership)
            if (shown := label(naming.speaker, step.voice)) != self._announced:
                self._announced = shown
                decisions.append(OpenTurn(at, self._turn, start, step.voice, naming))
            if step.final:
                turn = FinalTurn(
                    at, self._turn, start, self._time(step.end), step.voice, step.membership, naming
                )
                decisions += [VoiceHeard(step.voice, step.pooled), turn]
            elif (
                naming.confidence > _BEYOND_DOUBT
                and step.pooled[SECONDS] > step.voiceprint[SECONDS]
            ):
                self._tracker.look_later()
        return decisions
