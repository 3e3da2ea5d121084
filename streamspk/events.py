"""The events that subscribers receive. Times are seconds from the run's start, gaps included."""

import re
from datetime import datetime
from typing import Annotated, Any, Literal, TypeAlias, get_args

import msgspec
from msgspec import Meta

from streamspk.errors import StreamspkError

STREAM_PATTERN = r"^[A-Za-z0-9_.-]{1,64}$(?!\n)"  # without the lookahead, $ admits a line end

StreamName: TypeAlias = Annotated[str, Meta(pattern=STREAM_PATTERN)]
Seconds: TypeAlias = Annotated[float, Meta(ge=0)]
Probability: TypeAlias = Annotated[float, Meta(ge=0, le=1)]
Ordinal: TypeAlias = Annotated[int, Meta(ge=1)]
WindowedLlr: TypeAlias = Annotated[
    float,
    Meta(
        description="The ASM's windowed LLR of the voice so far against its best candidate: per"
        " frame and uncalibrated, unlike the `llr` of `identify` and `verify`. 0 without a"
        " candidate. Decide by `confidence`."
    ),
]


class Candidate(msgspec.Struct, frozen=True):
    """An enrolled speaker, and the probability that the turn is theirs."""

    speaker: str
    confidence: Probability


class BaseEvent(msgspec.Struct, frozen=True, kw_only=True, tag_field="type"):
    """What every event has. `at` is the audio heard by its decision, `time` when it was stored."""

    version: Literal[1] = 1
    seq: Ordinal
    stream: StreamName
    run: str
    at: Seconds
    time: datetime

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def topic(self) -> str:
        return f"{self.type}/{self.stream}/"


class StreamStarted(BaseEvent, frozen=True, kw_only=True, tag="stream_started"):
    """A producer has opened a stream."""

    source: str


class StreamEnded(BaseEvent, frozen=True, kw_only=True, tag="stream_ended"):
    """The last event of a run."""

    duration: Seconds
    reason: str


class SpeakerChange(BaseEvent, frozen=True, kw_only=True, tag="speaker_change"):
    """A new turn has begun."""

    turn: Ordinal
    start: Seconds


class Attribution(BaseEvent, frozen=True, kw_only=True):
    """Who a turn is. `confidence` is the probability that `speaker` is right, null included."""

    turn: Ordinal
    start: Seconds
    speaker: str | None
    label: str
    confidence: Probability
    llr: WindowedLlr
    candidates: Annotated[tuple[Candidate, ...], Meta(max_length=3)]


class Identity(Attribution, frozen=True, kw_only=True, tag="identity"):
    """The current turn is first attributed, or the attribution changes."""


class Turn(Attribution, frozen=True, kw_only=True, tag="turn"):
    """A turn is final. `start_time` is when it was on air, if the source knows."""

    end: Seconds
    start_time: datetime | None


class Gap(BaseEvent, frozen=True, kw_only=True, tag="gap"):
    """Audio was lost."""

    start: Seconds
    end: Seconds
    reason: str


class Heartbeat(msgspec.Struct, frozen=True, kw_only=True, tag_field="type", tag="heartbeat"):
    """Published every second with the latest `seq`, and not stored."""

    version: Literal[1] = 1
    seq: Annotated[int, Meta(ge=0)]
    time: datetime


Event: TypeAlias = StreamStarted | StreamEnded | SpeakerChange | Identity | Turn | Gap

TYPES: tuple[str, ...] = tuple(kind.__struct_config__.tag for kind in get_args(Event))
HEARTBEAT_TOPIC = "heartbeat/"

_DECODER: msgspec.json.Decoder[Event] = msgspec.json.Decoder(Event)


def encode(event: Event | Heartbeat) -> bytes:
    return msgspec.json.encode(event)


def decode(body: bytes | str) -> Event:
    return _DECODER.decode(body)


def check_stream_name(name: str) -> str:
    """Returns the name if it is a valid one, and raises otherwise."""
    if not re.search(STREAM_PATTERN, name):
        raise StreamspkError(f"a stream name is 1 to 64 of A-Z a-z 0-9 _ . -, not {name[:80]!r}")
    return name


def json_schema() -> dict[str, Any]:
    """The JSON Schema of everything that is published."""
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "streamspk event",
        **msgspec.json.schema(Event | Heartbeat),
    }
