"""One run in the daemon: its audio goes through its engine, and leaves notes to be stored."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from math import isfinite
from typing import NamedTuple, TypeAlias

from streamspk.arrays import Samples
from streamspk.diarization.decisions import Decision, FinalTurn, OpenTurn, TurnStart
from streamspk.diarization.online import Engine
from streamspk.diarization.pipeline import Pipeline
from streamspk.service.protocol import wire
from streamspk.service.protocol.hole import Hole
from streamspk.service.server.checkpoint import Checkpoint
from streamspk.service.server.dead_air import DeadAir
from streamspk.service.server.given_names import match_of, with_names
from streamspk.service.server.inbox import Inbox
from streamspk.store.index.voice_names import VoiceName


@dataclass(frozen=True, slots=True)
class Started:
    """The note for a `stream_started` event."""

    source: str


@dataclass(frozen=True, slots=True)
class Ended:
    """The note for a `stream_ended` event."""

    at: int
    reason: str


@dataclass(frozen=True, slots=True)
class Lost:
    """The note for a `gap` event."""

    start: int
    end: int
    reason: str


@dataclass(frozen=True, slots=True)
class TurnToStore:
    """A final turn, with the pipeline that can read its voiceprint, unless a crash lost both."""

    turn: FinalTurn
    on_air: float | None
    pipeline: Pipeline | None = None


Note: TypeAlias = Started | Ended | Lost | TurnToStore | TurnStart | OpenTurn


class Acknowledged(NamedTuple):
    """What a producer is told: how far its audio is stored, and how far it may send."""

    stored: int
    credit: int


class Session:
    """One run: its inbox, its engine, and its notes, which become events at the next commit."""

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
        self.dead_air = DeadAir()
        self.stored = checkpoint.settled
        self.told = Acknowledged(-1, -1)
        self._pipeline = pipeline
        self._given: Mapping[int, VoiceName] = {}
        self._announced: OpenTurn | None = None  # on a person's word, ahead of the engine
        self._engine: Engine | None = None
        # After a restart, a file's engine is brought back by the same audio. Any other is gone.
        if not checkpoint.repeatable or checkpoint.engine_kind != pipeline.diarization_id:
            self._cut(checkpoint.settled)
        self._position = checkpoint.origin.start
        self.inbox = Inbox(self._position)

    @property
    def credit(self) -> int:
        """The position up to which the producer may send."""
        return self._position + wire.WINDOW_SAMPLES

    def use(self, pipeline: Pipeline) -> None:
        """Takes a new pipeline. New speakers hold at once; a new recogniser needs a new engine."""
        self._pipeline = pipeline
        if pipeline.diarization_id != self.checkpoint.engine_kind:
            self.flush()
        if self._engine:
            self._engine.pipeline = with_names(pipeline, self._given)

    def name_voices(self, given: Mapping[int, VoiceName]) -> bool:
        """Takes the names that a person has given to voices. True if an open turn changes."""
        was = self._given
        self._given = given
        if given == was:
            return False
        if self._engine:
            self._engine.pipeline = with_names(self._pipeline, given)
        checkpoint = self.checkpoint
        noted = len(self.notes)
        for number, turn in list(checkpoint.open_turns.items()):
            if turn.voice is None or (turn.voice not in given and turn.voice not in was):
                continue
            match = match_of(given.get(turn.voice), turn.naming.llr)
            naming = match.naming(self._pipeline.least_confidence)
            if naming.speaker_id != turn.naming.speaker_id:
                decision = OpenTurn(checkpoint.settled, number, turn.start, turn.voice, naming)
                self._announced = None
                self._note([decision])
                self._announced = decision
        return len(self.notes) > noted

    def work(self) -> tuple[int, int]:
        """Empties the inbox into the engine. Returns the new samples: all, and those of speech."""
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
            new = part[repeated:]
            if len(new):
                audio += len(new)
                speech += self._push(new)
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
        """Closes the open turn and the run."""
        if reason == "error":
            self._engine = None
        self.flush()
        self.checkpoint.ended = reason
        self.notes.append(Ended(self.checkpoint.heard, reason))

    def _started_engine(self) -> Engine:
        if self._engine is None:
            origin = self.checkpoint.origin
            self._engine = Engine(
                with_names(self._pipeline, self._given),
                start=origin.start,
                first_turn=origin.first_turn,
                first_voice=origin.first_voice,
            )
        return self._engine

    def _push(self, samples: Samples) -> int:
        """Gives new audio to the engine, and returns how many samples of it are speech."""
        engine = self._started_engine()
        before = engine.speech
        self.checkpoint.heard = self._position
        self._note(engine.push(samples))
        if self.checkpoint.live:
            self.dead_air.push(samples, engine.speech > before)
        return engine.speech - before

    def _skip(self, hole: Hole) -> None:
        """Moves the clock over a hole, and notes a gap unless that is stored already."""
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
        for decision in chain.from_iterable(map(self._after_announcing, decisions)):
            # JSON has no NaN: such an event would stop every subscriber that came to it.
            if isinstance(decision, OpenTurn | FinalTurn):
                naming = decision.naming
                if not isfinite(naming.confidence + naming.llr):
                    raise ArithmeticError("a score is not finite")
            self.checkpoint.follow(decision)
            if isinstance(decision, FinalTurn):
                assert self._engine
                self.notes.append(
                    TurnToStore(decision, self.checkpoint.on_air, self._engine.pipeline)
                )
            else:
                self.notes.append(decision)

    def _after_announcing(self, decision: Decision) -> list[Decision]:
        """The engine does not know what `name_voices` has announced: it may repeat or undo that."""
        told = self._announced
        if told is None or isinstance(decision, TurnStart) or decision.turn != told.turn:
            return [decision]
        self._announced = None
        naming = decision.naming
        is_same = (decision.voice, naming.speaker_id) == (told.voice, told.naming.speaker_id)
        if isinstance(decision, OpenTurn):
            return [] if is_same else [decision]
        identity = OpenTurn(decision.at, decision.turn, decision.start, decision.voice, naming)
        return [decision] if is_same else [identity, decision]

    def _cut(self, at: int) -> None:
        """Drops the engine, and closes the turns that it left open."""
        self.notes += [
            TurnToStore(turn, self.checkpoint.on_air) for turn in self.checkpoint.cut(at)
        ]
        self.checkpoint.engine_kind = self._pipeline.diarization_id
        self._engine = None
