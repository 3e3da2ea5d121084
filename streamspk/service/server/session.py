"""One run in the daemon: its audio goes through its engine, and leaves notes to be stored."""

from dataclasses import dataclass
from math import isfinite
from typing import TypeAlias

from streamspk.arrays import Samples
from streamspk.diarization.decisions import Decision, FinalTurn, OpenTurn, TurnStart
from streamspk.diarization.online import Engine
from streamspk.diarization.pipeline import Pipeline
from streamspk.service.client.feeds import Hole
from streamspk.service.protocol import wire
from streamspk.service.server.checkpoint import Checkpoint
from streamspk.service.server.inbox import Inbox


@dataclass(frozen=True, slots=True)
class Started:
    source: str


@dataclass(frozen=True, slots=True)
class Ended:
    at: int
    reason: str


@dataclass(frozen=True, slots=True)
class Lost:
    start: int
    end: int
    reason: str


@dataclass(frozen=True, slots=True)
class TurnToStore:
    """A final turn, with its voice's voiceprint and the pipeline that can read it, unless a crash has lost them."""

    turn: FinalTurn
    on_air: float | None
    pipeline: Pipeline | None = None


Note: TypeAlias = Started | Ended | Lost | TurnToStore | TurnStart | OpenTurn


class Session:
    def __init__(self, checkpoint: Checkpoint, pipeline: Pipeline) -> None:
        self.checkpoint = checkpoint
        self.notes: list[Note] = []
        self.peer: bytes | None = None
        self.sample_format = "f32le"
        self.owes_opened = False
        self.closing: str | None = None
        self.last_message = self.last_audio = 0.0
        self.lagging_since: float | None = None
        self.lag_s = 0.0
        self.stored = checkpoint.settled
        self.told = (-1, -1)  # the `stored` and `credit` that the producer knows
        self._pipeline = pipeline
        self._engine: Engine | None = None
        # A run from before a restart: a file's engine is brought back by the same audio, anything else's is gone.
        if not checkpoint.repeatable or checkpoint.engine_kind != pipeline.diarization_id:
            self._cut(checkpoint.settled)
        self._position = checkpoint.origin.start
        self.inbox = Inbox(self._position)

    @property
    def credit(self) -> int:
        return self._position + wire.WINDOW_SAMPLES

    def use(self, pipeline: Pipeline) -> None:
        """New speakers hold from the next decision. A new recogniser needs a new engine."""
        self._pipeline = pipeline
        if pipeline.diarization_id != self.checkpoint.engine_kind:
            self.flush()
        if self._engine:
            self._engine.pipeline = pipeline

    def work(self) -> tuple[int, int]:
        """Empties the inbox into the engine. Returns how many samples, and how many of speech, were new."""
        audio = speech = 0
        checkpoint = self.checkpoint
        for part in self.inbox.empty():
            if isinstance(part, Hole):
                self._skip(part)
                continue
            # What is sent again gives the decisions that are stored already.
            unneeded = max(checkpoint.origin.start - self._position, 0)
            repeated = max(checkpoint.heard - self._position, 0)
            self._position += len(part)
            if len(part[unneeded:repeated]):
                self._started_engine().push(part[unneeded:repeated])
            if len(new := part[repeated:]):
                audio = audio + len(new)
                speech = speech + self._push(new)
        return audio, speech

    def flush(self) -> None:
        """Closes the open turn. Any further audio goes to a new engine."""
        if self._position < self.checkpoint.heard:
            self._cut(max(self.checkpoint.settled, self._position))
            return
        if self._engine:
            self._note(self._engine.finish())
        self._cut(self._position)

    def end(self, reason: str) -> None:
        if reason == "error":
            self._engine = None
        self.flush()
        self.checkpoint.ended = reason
        self.notes.append(Ended(self.checkpoint.heard, reason))

    def _started_engine(self) -> Engine:
        if self._engine is None:
            origin = self.checkpoint.origin
            self._engine = Engine(
                self._pipeline,
                start=origin.start,
                first_turn=origin.first_turn,
                first_voice=origin.first_voice,
            )
        return self._engine

    def _push(self, samples: Samples) -> int:
        engine = self._started_engine()
        before = engine.speech
        self.checkpoint.heard = self._position
        self._note(engine.push(samples))
        return engine.speech - before

    def _skip(self, hole: Hole) -> None:
        checkpoint = self.checkpoint
        start = max(self._position, checkpoint.origin.start)
        self._position = hole.end
        if hole.end <= start:
            return
        decisions = self._started_engine().skip(hole.end - start)
        if hole.end > checkpoint.heard:
            self._note(decisions)
            self.notes.append(Lost(max(start, checkpoint.heard), hole.end, hole.reason))
            checkpoint.heard = checkpoint.decided = hole.end

    def _note(self, decisions: list[Decision]) -> None:
        for decision in decisions:
            # JSON has no NaN: such an event would stop every subscriber that came to it in the journal.
            if isinstance(decision, OpenTurn | FinalTurn) and not isfinite(
                decision.naming.confidence + decision.naming.llr
            ):
                raise ArithmeticError("a score is not finite")
            self.checkpoint.follow(decision)
            if isinstance(decision, FinalTurn):
                assert self._engine
                self.notes.append(
                    TurnToStore(decision, self.checkpoint.on_air, self._engine.pipeline)
                )
            else:
                self.notes.append(decision)

    def _cut(self, at: int) -> None:
        self.notes += [
            TurnToStore(turn, self.checkpoint.on_air) for turn in self.checkpoint.cut(at)
        ]
        self.checkpoint.engine_kind = self._pipeline.diarization_id
        self._engine = None
