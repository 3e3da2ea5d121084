"""Reads the daemon's events, each once and in order, however late, slow or interrupted.

The reader asks for the events after the last that it has. The daemon answers from the journal, or
holds the question until the next event is stored: replay and live events are one path, with no seam
to lose an event in.
"""

import logging
import math
import os
from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from pathlib import Path

from streamspk import events
from streamspk.errors import StreamspkError
from streamspk.events import Event
from streamspk.names import name_key
from streamspk.service.client.link import POLL_S, Link, LinkLost
from streamspk.service.protocol import wire
from streamspk.service.protocol.addresses import Address
from streamspk.service.server.replay import read_batch
from streamspk.state.directory import State
from streamspk.store import folder, journal

log = logging.getLogger(__name__)


class Pruned(StreamspkError):
    """Events that were asked for have left the journal. `first_seq` is the oldest still there."""

    def __init__(self, asked_seq: int, first_seq: int) -> None:
        super().__init__(f"events {asked_seq} to {first_seq - 1} have been pruned from the journal")
        self.first_seq = first_seq


def subscribe(
    address: Address,
    from_seq: int | None = None,
    follow: bool = True,
    types: Collection[str] = (),
    streams: Collection[str] = (),
    speakers: Collection[str] = (),
    on_pruned: Callable[[Pruned], None] | None = None,
) -> Iterator[Event]:
    """The events from `from_seq` on.

    Without it: those stored after this call, or with `follow` off, all. With `follow`, waits out
    any restart of the daemon. `Pruned` is raised, unless `on_pruned` takes it.
    """
    wanted = _filter(types, streams, speakers)
    if from_seq is not None and not 1 <= from_seq <= 2**62:
        raise StreamspkError(f"seq counts from 1, so there is no event {from_seq}")
    asked = from_seq or (None if follow else 1)
    batches = _batches(address, asked, follow)
    # Now, and not at the first iteration: the caller may send audio in between.
    first_header, first_lines = next(batches)

    def generate() -> Iterator[Event]:
        expected = from_seq
        header = first_header
        lines = first_lines
        try:
            while True:
                if expected is not None and header.first_seq > expected:
                    if on_pruned is None:
                        raise Pruned(expected, header.first_seq)
                    on_pruned(Pruned(expected, header.first_seq))
                yield from filter(wanted, map(events.decode, lines.splitlines()))
                expected = header.next_seq
                if not follow and expected > first_header.latest_seq:
                    return
                header, lines = next(batches)
        finally:
            batches.close()

    return generate()


def status(address: Address) -> wire.StatusReport:
    """Asks the daemon for its condition."""
    with Link(address) as link:
        report, _ = link.ask(wire.Status())
    assert isinstance(report, wire.StatusReport)
    return report


def _batches(
    address: Address, from_seq: int | None, follow: bool
) -> Generator[tuple[wire.Events, bytes], None, None]:
    """Successive answers to `read`: from the daemon, or if none runs, from its journal."""
    stored = None if follow else _journal_in_reach(address)
    try:
        link = Link(address, POLL_S if stored else None)
    except LinkLost:
        if stored is None:
            raise
        yield from _stored_batches(stored, from_seq or 1)
        return
    wait = False
    while True:
        try:
            with link:
                while True:
                    header, lines = link.ask(wire.Read(from_seq, wait))
                    assert isinstance(header, wire.Events)
                    if follow and header.first_seq > header.latest_seq + 1:
                        raise StreamspkError(
                            f"event {from_seq} is not next:"
                            f" this daemon's journal ends at {header.latest_seq}"
                        )
                    yield header, lines
                    from_seq = header.next_seq
                    wait = follow
        except LinkLost as lost:
            log.warning("%s; waiting for it to return", lost)
            link = Link(address, math.inf if follow else address.wait_s)


def _journal_in_reach(address: Address) -> Path | None:
    """The daemon's state, if it has stored events that we may read. Those need no daemon."""
    if address.state is None or not os.access(address.state / folder.FILE, os.R_OK):
        return None
    with State(address.state) as state:
        return address.state if journal.latest_seq(state.db) else None


def _stored_batches(directory: Path, from_seq: int) -> Iterator[tuple[wire.Events, bytes]]:
    with State(directory) as state:
        while True:
            header, lines = read_batch(state.db, from_seq)
            yield header, lines
            from_seq = header.next_seq


def _filter(
    types: Collection[str], streams: Collection[str], speakers: Collection[str]
) -> Callable[[Event], bool]:
    """A test of whether an event is wanted. An empty collection admits everything."""
    kinds = _as_set(types)
    names = {events.check_stream_name(name) for name in _as_set(streams)}
    labels = {name_key(speaker) for speaker in _as_set(speakers)}
    if unknown := sorted(kinds.difference(events.TYPES)):
        raise StreamspkError(
            f"there is no event type {unknown[0]!r}; there are {', '.join(events.TYPES)}"
        )

    def wanted(event: Event) -> bool:
        if kinds and event.type not in kinds:
            return False
        if names and event.stream not in names:
            return False
        if labels:
            return isinstance(event, events.Attribution) and name_key(event.label) in labels
        return True

    return wanted


def _as_set(values: Iterable[str]) -> set[str]:
    return {values} if isinstance(values, str) else set(values)
