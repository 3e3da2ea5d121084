"""The messages between the daemon and its clients, and their limits. See docs/protocol.md.

A message is a JSON header and at most one more frame. Positions are samples from the run's start,
gaps included.
"""

from collections.abc import Sequence
from typing import Annotated, Literal, TypeAlias, get_args

import msgspec
from msgspec import Meta

from streamspk.events import StreamName
from streamspk.service.protocol.counts import StatusCounts
from streamspk.units import RATE

MAX_HEADER_BYTES = 4096
MAX_MESSAGE_SAMPLES = 8 * RATE
MAX_FRAME_BYTES = 2 << 20  # past this, ZeroMQ drops the connection before it has read the frame
MAX_SOURCE_CHARACTERS = 500
WINDOW_SAMPLES = 16 * RATE  # how far a producer may run ahead of the engine
# Leaves room for floats on the 16-bit scale, and cannot overflow a power spectrum.
MAX_AMPLITUDE = 1e6
SAMPLE_TYPES = {"f32le": "<f4", "s16le": "<i2"}

Position: TypeAlias = Annotated[int, Meta(ge=0, le=2**48)]
Reason: TypeAlias = Annotated[str, Meta(pattern=r"^[a-z_]{1,32}$(?!\n)")]
Code: TypeAlias = Literal[
    "malformed",
    "too_large",
    "bad_samples",
    "bad_position",
    "no_credit",
    "not_open",
    "name_in_use",
    "too_many",
]
CODES: tuple[Code, ...] = get_args(Code)


class _Request(
    msgspec.Struct, frozen=True, tag_field="type", tag=str.lower, forbid_unknown_fields=True
):
    """From a client. Its `type` is the class's name in lower case."""


class Open(_Request, frozen=True):
    """Begins a run, or with the same `token` takes it up again."""

    stream: StreamName
    source: Annotated[str, Meta(max_length=MAX_SOURCE_CHARACTERS)] = ""
    format: Literal["f32le", "s16le"] = "f32le"
    token: Annotated[str, Meta(min_length=16, max_length=128)] | None = None
    live: bool = False
    repeatable: bool = False
    version: Literal[1] = 1


class Audio(_Request, frozen=True):
    """Announces a frame of samples. `captured` is the Unix time at which the first was on air."""

    stream: StreamName
    position: Position
    captured: Annotated[float, Meta(ge=-2e9, le=1e10)] | None = None


class GapNotice(_Request, frozen=True, tag="gap"):
    """The audio up to `end` is lost."""

    stream: StreamName
    end: Position
    reason: Reason


class Ping(_Request, frozen=True):
    """The producer is alive, though its source gives nothing."""

    stream: StreamName


class Close(_Request, frozen=True):
    """Ends the run."""

    stream: StreamName
    reason: Reason = "finished"


class Read(_Request, frozen=True):
    """Asks for the events from `from_seq` on; None is the next to be stored."""

    from_seq: Annotated[int, Meta(ge=1, le=2**62)] | None = None
    wait: bool = False


class Status(_Request, frozen=True):
    """Asks for a `StatusReport`."""


class _Reply(msgspec.Struct, frozen=True, tag_field="type", tag=str.lower):
    """From the daemon. Unknown fields are ignored, so a newer daemon may add some."""


class Opened(_Reply, frozen=True):
    """The run is open: send from `position`, and up to `credit`."""

    stream: str
    run: str
    position: int
    credit: int


class Ack(_Reply, frozen=True):
    """The audio before `stored` will not be asked for again, unless the run is repeatable."""

    stream: str
    stored: int
    credit: int


class Closed(_Reply, frozen=True):
    """The run has ended after `samples`, and its last event is stored as `last_seq`."""

    stream: str
    run: str
    samples: int
    reason: str
    last_seq: int


class Events(_Reply, frozen=True):
    """Announces a frame of JSON lines: the events from `first_seq` to just before `next_seq`."""

    first_seq: int
    next_seq: int
    latest_seq: int


class StreamReport(msgspec.Struct, frozen=True):
    """One stream in a `StatusReport`."""

    stream: str
    state: Literal["live", "file", "absent"]
    audio_s: float
    silent_s: float
    lag_s: float
    dead_air_s: float = 0


class StatusReport(_Reply, frozen=True, tag="report"):
    """The daemon's condition. `totals` holds every Prometheus series, by name and labels."""

    release: str
    recogniser: str
    requests: tuple[str, ...]
    events: tuple[str, ...]
    metrics: str | None
    problem: str | None
    uptime_s: float
    streams: tuple[StreamReport, ...]
    totals: dict[str, float]
    counts: StatusCounts | None = None
    lacks_verifier: bool = False  # there is none, and nobody has said `verifier off`

    def counted(self) -> StatusCounts:
        """`counts`, also from a daemon of release 0.1, which sends only `totals`."""
        return self.counts or StatusCounts.from_totals(self.totals, CODES)


class Error(_Reply, frozen=True):
    """A request was refused."""

    code: Code
    message: str
    stream: str | None = None


Request: TypeAlias = Open | Audio | GapNotice | Ping | Close | Read | Status
Reply: TypeAlias = Opened | Ack | Closed | Events | StatusReport | Error

_REQUESTS: msgspec.json.Decoder[Request] = msgspec.json.Decoder(Request)
_REPLIES: msgspec.json.Decoder[Reply] = msgspec.json.Decoder(Reply)


class Refused(Exception):
    """A request that gets an `Error` reply."""

    def __init__(self, code: Code, message: str) -> None:
        super().__init__(message)
        self.code: Code = code


def frames_of(message: Request | Reply, payload: bytes | None = None) -> list[bytes]:
    """The message as ZeroMQ frames."""
    header = msgspec.json.encode(message)
    return [header] if payload is None else [header, payload]


def parse_request(frames: Sequence[bytes]) -> tuple[Request, bytes]:
    """The request and its payload. Any other frames at all raise `Refused`."""
    header = frames[0] if frames else b""
    if len(header) > MAX_HEADER_BYTES:
        raise Refused(
            "too_large", f"a header has at most {MAX_HEADER_BYTES} bytes, not {len(header)}"
        )
    try:
        request = _REQUESTS.decode(header)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Refused("malformed", ascii(str(error)[:200])[1:-1]) from None
    expected = 2 if isinstance(request, Audio) else 1
    if len(frames) != expected:
        raise Refused("malformed", f"this message has {expected} frame(s), not {len(frames)}")
    return request, frames[1] if expected == 2 else b""


def parse_reply(frames: Sequence[bytes]) -> tuple[Reply, bytes]:
    """The reply and its payload, which may be empty."""
    return _REPLIES.decode(frames[0]), frames[1] if len(frames) > 1 else b""
