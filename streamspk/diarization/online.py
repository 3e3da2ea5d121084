"""The online engine: samples in, decisions out. How they are cut into chunks changes nothing."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from streamspk import tuning
from streamspk.arrays import Samples
from streamspk.diarization.decisions import Decision, FinalTurn, OpenTurn, TurnStart
from streamspk.diarization.pipeline import Pipeline
from streamspk.diarization.tracker import Report, Tracker, TurnClustered, TurnOpened
from streamspk.features.filterbank import BLOCK_SAMPLES, CELL_SAMPLES, HOP_SAMPLES
from streamspk.model.extractor import Cells, FeatureExtractor
from streamspk.names import label
from streamspk.scoring.decision import Naming, VoiceMatch
from streamspk.scoring.roster import Roster


class _Matched(NamedTuple):
    """Some voices' matches, and how much of each had been heard."""

    roster: Roster
    seconds: dict[int, float]
    matches: dict[int, VoiceMatch]


class Engine:
    """Diarizes and names one stream.

    `start`, `first_turn` and `first_voice` continue an earlier engine's clock and numbers.
    `pipeline` may be replaced at any time by one with the same `diarization_id`.
    """

    def __init__(
        self, pipeline: Pipeline, start: int = 0, first_turn: int = 1, first_voice: int = 1
    ) -> None:
        self.pipeline = pipeline
        self.heard = start  # samples, gaps included
        self.speech = 0  # samples
        self._tracker = Tracker(pipeline, first_voice)
        self._extractor = self._new_extractor()
        self._cells = 0
        self._first_cell = 0  # of the present extractor
        self._origin = start  # the sample at which cell 0 would lie
        self._turn = first_turn - 1
        self._announced_label: str | None = None
        self._matched: _Matched | None = None

    def push(self, samples: Samples) -> list[Decision]:
        """Any number of samples at 16 kHz. Work is done in blocks of 0.32 s."""
        self.heard += len(samples)
        return self._track(self._extractor.push(samples))

    def finish(self) -> list[Decision]:
        """Closes the open turn. The voices stay known."""
        decisions = self._track(self._extractor.finish())
        for step in self._tracker.finish():
            decisions += self._decide(step)
        self._extractor = self._new_extractor()
        self._first_cell = self._cells
        self._origin = self.heard - self._cells * CELL_SAMPLES
        return decisions

    def skip(self, samples: int) -> list[Decision]:
        """Audio was lost: closes the open turn and moves the clock on."""
        decisions = self.finish()
        self.heard += samples
        self._origin += samples
        return decisions

    def _new_extractor(self) -> FeatureExtractor:
        recogniser = self.pipeline.recogniser
        return FeatureExtractor(recogniser.model, recogniser.verifier is not None)

    def _track(self, runs: Iterable[Cells]) -> list[Decision]:
        decisions: list[Decision] = []
        for cells in runs:
            self._cells += cells.size
            self.speech += int(cells.is_speech.sum()) * CELL_SAMPLES
            for step in self._tracker.push(cells):
                decisions += self._decide(step)
        return decisions

    def _time(self, cell: int) -> int:
        return min(self._origin + cell * CELL_SAMPLES, self.heard)

    def _match(self, turn: TurnClustered) -> VoiceMatch:
        """An open turn makes do with its voice's last match, while little has changed."""
        roster = self.pipeline.roster
        seconds = float(turn.voiceprints[turn.voice].seconds)
        last = self._matched
        if (
            turn.is_final
            or last is None
            or last.roster is not roster
            or last.matches.keys() != turn.voiceprints.keys()
            or abs(seconds / last.seconds[turn.voice] - 1) > tuning.REMATCH_GROWTH
        ):
            heard = {voice: float(own.seconds) for voice, own in turn.voiceprints.items()}
            last = self._matched = _Matched(roster, heard, roster.match_voices(turn.voiceprints))
        return last.matches[turn.voice]

    def _may_wait(self, turn: TurnClustered, naming: Naming) -> bool:
        """Whether an open turn's new label can wait for more speech, so that captions are steady.

        A name waits until the turn is surely its voice's, and then outlasts a passing doubt.
        """
        if naming.speaker:
            return turn.membership < tuning.MIN_OPEN_MEMBERSHIP
        least = self.pipeline.least_confidence * tuning.KEPT_NAME_SHARE
        return any(
            best.speaker == self._announced_label and best.confidence >= least
            for best in naming.candidates[:1]
        )

    def _decide(self, step: Report) -> Iterator[Decision]:
        # A cell comes out one cell late, at the end of a block.
        blocks = -(-(step.now - self._first_cell + 1) * CELL_SAMPLES // BLOCK_SAMPLES)
        at = min(self._time(self._first_cell) + blocks * BLOCK_SAMPLES, self.heard)
        # A turn is at least a hop long, even if only the padding at the stream's end opened it.
        start = min(self._time(step.start), self.heard - HOP_SAMPLES)
        if isinstance(step, TurnOpened):
            self._turn += 1
            self._announced_label = None
            yield TurnStart(at, self._turn, start)
            return
        naming = self._match(step).naming(self.pipeline.least_confidence, step.membership)
        shown = label(naming.speaker, step.voice)
        if shown != self._announced_label and (step.is_final or not self._may_wait(step, naming)):
            self._announced_label = shown
            yield OpenTurn(at, self._turn, start, step.voice, naming)
        if step.is_final:
            end = self._time(step.end)
            voiceprint = step.voiceprints[step.voice]
            yield FinalTurn(
                at, self._turn, start, end, step.voice, step.membership, naming, voiceprint
            )
