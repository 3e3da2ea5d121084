"""From the engine's decisions, in samples and ids, to the events that people read."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from streamspk import events
from streamspk.diarization.decisions import FinalTurn, OpenTurn, TurnStart
from streamspk.names import label
from streamspk.scoring.decision import Naming
from streamspk.units import RATE, to_seconds


@dataclass(frozen=True, slots=True)
class Stamp:
    """What an event has besides its content."""

    seq: int
    stream: str
    run: str
    time: datetime

    def fields(self, at: int) -> dict[str, Any]:
        """The common fields of an event that was decided at the sample `at`."""
        return {
            "seq": self.seq,
            "stream": self.stream,
            "run": self.run,
            "at": to_seconds(at),
            "time": self.time,
        }


def event_of(
    decision: TurnStart | OpenTurn | FinalTurn, stamp: Stamp, on_air: float | None = None
) -> events.Event:
    """The decision as an event. `on_air` is the Unix time of the run's first sample, if known."""
    fields = stamp.fields(decision.at)
    fields |= {"turn": decision.turn, "start": to_seconds(decision.start)}
    if isinstance(decision, TurnStart):
        return events.SpeakerChange(**fields)
    naming = decision.naming
    fields |= {
        "speaker": naming.speaker,
        "label": label(naming.speaker, decision.voice),
        "confidence": round(float(naming.confidence), 4),
        "llr": round(float(naming.llr), 3),
        "candidates": tuple(
            events.Candidate(c.speaker, round(float(c.confidence), 4)) for c in naming.candidates
        ),
    }
    if isinstance(decision, OpenTurn):
        return events.Identity(**fields)
    start_time = None
    if on_air is not None:
        start_time = datetime.fromtimestamp(round(on_air + decision.start / RATE, 3), UTC)
    return events.Turn(**fields, end=to_seconds(decision.end), start_time=start_time)


def renamed(naming: Naming, names: Mapping[int, str]) -> Naming:
    """The same attribution under the names of now. Whoever is not among them is gone from it."""
    speaker_id = naming.speaker_id if naming.speaker_id in names else None
    candidates = tuple(
        replace(c, speaker=names[c.speaker_id]) for c in naming.candidates if c.speaker_id in names
    )
    speaker = None if speaker_id is None else names[speaker_id]
    return Naming(speaker_id, speaker, naming.confidence, naming.llr, candidates)
