"""The records that go into the index and come out of it. Times are samples."""

import json
import os
from dataclasses import dataclass
from typing import NamedTuple


class Recording(NamedTuple):
    """A row of `recordings`, which the scripts in schema/ explain."""

    id: int
    name: str
    channel: int
    relative: str
    status: str
    note: str | None
    samples: int
    aired: float | None
    outdated: bool
    recogniser: str | None
    path: bytes | None
    channels: int | None
    size: int | None
    mtime_ns: int | None
    digest: bytes | None
    channel_mode: str
    mixed_from: str | None
    mixing: str | None
    read_again: bool
    content_id: int
    erased_at: int | None

    @property
    def selection(self) -> tuple[int, ...]:
        """The file's channels that it was made from. Empty for all."""
        if self.mixed_from is None:
            return (self.channel,) if self.channel else ()
        return tuple(json.loads(self.mixed_from))

    @property
    def has_turns(self) -> bool:
        return self.status in ("done", "partial", "live")

    @property
    def stream(self) -> str | None:
        """A live run's stream."""
        return None if self.path else self.name.rpartition("/")[0]

    @property
    def run(self) -> str | None:
        """A live run's id."""
        return None if self.path else self.name.rpartition("/")[2]

    @property
    def title(self) -> str:
        return f"{self.name} (channel {self.channel})" if self.channel else self.name


class Member(NamedTuple):
    """One recording's voice in a recurring voice. `fit` says how typical of the group it is."""

    voice_id: int
    recording_id: int
    samples: int
    fit: float


class AirTimes(NamedTuple):
    """A range of Unix times. With either end set, a turn of no known air time is outside it."""

    since: float | None = None
    until: float | None = None


ANY_TIME = AirTimes()


class StoredTurn(NamedTuple):
    """A row of `turns` or `removed_turns`. `voice` is the voice's number within its recording."""

    start: int
    end: int
    voice: int
    membership: float
    aired: float | None = None
    correction_id: int | None = None
    whole_start: int | None = None
    whole_end: int | None = None
    is_added: bool = False
    is_removed: bool = False

    @property
    def whole(self) -> tuple[int, int]:
        """Its span before any correction cut it."""
        if self.whole_start is None or self.whole_end is None:
            return self.start, self.end
        return self.whole_start, self.whole_end


@dataclass(frozen=True, slots=True)
class File:
    """A file as it was found. `relative` is its path below the folder that was given."""

    path: str
    relative: str
    size: int
    mtime_ns: int

    def is_as(self, row: Recording) -> bool:
        """Whether the file has the size and date with which it was indexed."""
        return (row.size, row.mtime_ns) == (self.size, self.mtime_ns)


def as_text(path: str | bytes) -> str:
    """A path that any text format can hold: bytes that are not UTF-8 are spelled out."""
    return os.fsencode(path).decode(errors="backslashreplace")
