"""What is stored about a run with every commit, so that a new daemon can take it up."""

import msgspec

from streamspk.diarization.decisions import Decision, FinalTurn, OpenTurn, TurnStart
from streamspk.diarization.reports import renamed
from streamspk.scoring.decision import Naming
from streamspk.units import RATE

_UNDECIDED_SAMPLES = 2 * RATE  # audio that the engine has heard, and may not yet have judged
_UNATTRIBUTED = Naming(None, None, 0.0, 0.0, ())
_UNSURE_MEMBERSHIP = 0.5


class UnfinishedTurn(msgspec.Struct):
    """A turn that has begun, as it was last attributed."""

    start: int
    voice: int | None = None
    naming: Naming = _UNATTRIBUTED  # by id, with blank names


class Origin(msgspec.Struct, frozen=True):
    """Where the run's present engine began. The same audio from there gives the same decisions."""

    start: int = 0
    first_turn: int = 1
    first_voice: int = 1


class Checkpoint(msgspec.Struct):
    """A run's progress, in samples. It is stored as JSON, so the fields' names must stay."""

    stream: str
    run: str
    live: bool
    repeatable: bool
    engine_kind: str
    origin: Origin = Origin()
    heard: int = 0
    decided: int = 0  # the `at` of the last event
    last_turn: int = 0
    last_voice: int = 0
    open_turns: dict[int, UnfinishedTurn] = {}
    on_air: float | None = None
    ended: str | None = None
    last_seq: int = 0

    @property
    def settled(self) -> int:
        """Where a new engine must begin, to miss nothing and to repeat nothing."""
        return max(self.heard - _UNDECIDED_SAMPLES, self.decided, self.origin.start)

    def follow(self, decision: Decision) -> None:
        """Records a decision of the engine."""
        self.decided = decision.at
        self.last_turn = max(self.last_turn, decision.turn)
        if isinstance(decision, TurnStart):
            self.open_turns[decision.turn] = UnfinishedTurn(decision.start)
            return
        self.last_voice = max(self.last_voice, decision.voice)
        if isinstance(decision, OpenTurn):
            naming = decision.naming
            mentioned = [naming.speaker_id or 0, *(c.speaker_id for c in naming.candidates)]
            blank = dict.fromkeys(mentioned, "")
            self.open_turns[decision.turn] = UnfinishedTurn(
                decision.start, decision.voice, renamed(naming, blank)
            )
        else:
            self.open_turns = {
                number: turn for number, turn in self.open_turns.items() if number > decision.turn
            }

    def cut(self, at: int) -> list[FinalTurn]:
        """Closes the open turns as they were last attributed. A new engine goes on from `at`."""
        closed = []
        ends = [*(turn.start for turn in self.open_turns.values()), at][1:]
        for (number, turn), end in zip(self.open_turns.items(), ends, strict=True):
            if turn.voice is None:
                self.last_voice += 1
                turn.voice = self.last_voice
            is_named = turn.naming.speaker_id is not None
            membership = turn.naming.confidence if is_named else _UNSURE_MEMBERSHIP
            closed.append(
                FinalTurn(at, number, turn.start, end, turn.voice, membership, turn.naming)
            )
        self.open_turns = {}
        self.heard = self.decided = at
        self.origin = Origin(at, self.last_turn + 1, self.last_voice + 1)
        return closed
