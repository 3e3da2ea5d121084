"""The people on the review pages: their addresses, colours and totals."""

import hashlib
import sqlite3
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple, Protocol, TypeAlias

from streamspk.archive.export.doubts import Doubted
from streamspk.names import label, name_key
from streamspk.state.index import TurnTotals
from streamspk.store.index import review
from streamspk.store.index.rows import Recording
from streamspk.store.speakers import names_by_id

Airtimes: TypeAlias = Mapping[str | None, TurnTotals]  # one recording's, by name

_UNKNOWN_COLOUR = "oklch(0.68 0.015 255)"
_LIGHTNESSES = (0.7, 0.62, 0.66, 0.56)
_GOLDEN_ANGLE = 137.508  # hues this far apart stay distinct for as long as any can


class Links(Protocol):
    """The addresses of pages and audio, which differ between the static site and the server."""

    def speaker(self, name: str, page: int = 1) -> str: ...
    def voice(self, group_id: int, page: int = 1) -> str: ...
    def recording(self, recording: Recording, part: int = 1) -> str: ...
    def audio(self, recording: Recording) -> str | None: ...


class Person(NamedTuple):
    """A speaker, a recurring voice, or a voice of one recording, which has no page."""

    title: str
    colour: str
    url: str | None = None


def name_digest(name: str) -> str:
    """What stands for a name in a file's name. It is the same in every export."""
    return hashlib.sha256(name_key(name).encode()).hexdigest()[:16]


class Cast:
    """Gives each person an address and a colour that no other person's coming or going changes."""

    def __init__(self, db: sqlite3.Connection, links: Links) -> None:
        self._links = links
        self.enrolled = {name: number for number, name in names_by_id(db).items()}

    def speaker(self, name: str | None) -> Person:
        if name is None:
            return Person("unknown", _UNKNOWN_COLOUR)
        number = self.enrolled.get(name) or int(name_digest(name)[:4], 16)
        lightness = _LIGHTNESSES[number % len(_LIGHTNESSES)]
        colour = f"oklch({lightness} 0.15 {(118 + number * _GOLDEN_ANGLE) % 360:.0f})"
        return Person(name, colour, self._links.speaker(name))

    def stranger(self, voice: int) -> Person:
        """A voice of one recording. Its grey is tinted, so that two in a row can be told apart."""
        return Person(label(None, voice), f"oklch(0.7 0.04 {voice * _GOLDEN_ANGLE % 360:.0f})")

    def voice(self, group_id: int) -> Person:
        colour = f"oklch(0.72 0.08 {group_id * _GOLDEN_ANGLE % 360:.0f})"
        return Person(f"Voice {group_id}", colour, self._links.voice(group_id))


@dataclass(slots=True)
class SpeakerTotals:
    """A speaker's part in the archive."""

    name: str
    samples: int = 0
    recording_ids: list[int] = field(default_factory=list)
    doubts: int = 0


def speaker_totals(
    airtimes: Iterable[tuple[int, Airtimes]],
    doubts: Iterable[Doubted],
    enrolled: Iterable[str] = (),
) -> dict[str, SpeakerTotals]:
    """Adds up recordings, given by id. The longest airtime comes first."""
    totals = {name: SpeakerTotals(name) for name in enrolled}
    for recording_id, speech in airtimes:
        for name, share in speech.items():
            if name is not None:
                own = totals.get(name) or totals.setdefault(name, SpeakerTotals(name))
                own.samples += share.samples
                own.recording_ids.append(recording_id)
    for doubted in doubts:
        for name, (count, _) in doubted.items():
            if name in totals:
                totals[name].doubts += count
    return dict(sorted(totals.items(), key=lambda item: (-item[1].samples, item[0])))


class VoiceGroup(NamedTuple):
    """A recurring voice, and the probability that it is the enrolled speaker `closest`."""

    id: int
    samples: int
    recording_ids: tuple[int, ...]
    closest: str | None
    likeness: float


def voice_groups(
    db: sqlite3.Connection, least_confidence: float, only: int | None = None
) -> list[VoiceGroup]:
    """The recurring voices as they were last grouped, the longest airtime first."""
    groups = []
    found = review.group_parts(db, least_confidence, only)
    for group_id, same in groupby(found, lambda part: part.group_id):
        parts = list(same)
        samples = sum(part.samples for part in parts)
        ids = {int(number) for part in parts for number in part.recording_ids.split(",")}
        best = max(parts, key=lambda part: part.expected_samples)
        if len(ids) > 1 and samples:
            likeness = best.expected_samples / samples
            groups.append(VoiceGroup(group_id, samples, tuple(ids), best.candidate, likeness))
    return sorted(groups, key=lambda group: -group.samples)
