"""The corrections that make a recording's turns those of a list of labels: one turn for each."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from streamspk.archive.amend import of_turn
from streamspk.archive.overlay import ROUNDING
from streamspk.intervals import Span, merged, overlapping, shared, without
from streamspk.spans import without_self_overlap
from streamspk.state.index import NamedTurn
from streamspk.store.index.corrections import Correction, Kind
from streamspk.store.index.rows import StoredTurn


class Wanted(NamedTuple):
    """A label. `voice` is the N of `unknown-N`."""

    start: int
    end: int
    name: str | None
    voice: int | None


def differences(
    heard: Sequence[NamedTurn],
    stored: Iterable[StoredTurn],
    labels: Iterable[Wanted],
    partial: bool,
    is_live: bool,
) -> list[Correction]:
    """`heard` are the stored turns with their names. With `partial`, unlabelled speech stays.

    Nobody can have heard a live run again, so there a label only names the speech that was found.
    """
    wanted = _joined(labels)
    rows = {(turn.voice, turn.end): turn for turn in stored if not turn.is_removed}
    kept, renamed, new = _pair_off(heard, wanted)
    settled = {(turn.voice, turn.end) for turn in (*kept, *renamed)}
    unsettled = [turn for turn in heard if (turn.voice, turn.end) not in settled]
    labels_at = overlapping(wanted)
    turns_at = overlapping(heard)

    made = []
    for each in new:
        span = each.start, each.end
        is_alone = sum(shared(span, other[:2]) > ROUNDING for other in labels_at(span)) == 1
        kind = Kind.STRETCH if is_live else Kind.LABEL if is_alone else Kind.OVERLAP
        theirs = (turn.voice for turn in turns_at(span) if each.name and turn.speaker == each.name)
        made.append(Correction(0, *span, name=each.name, kind=kind, voice=next(theirs, each.voice)))
    replacing = overlapping([each[1:3] for each in made if each.kind != Kind.OVERLAP])

    removed = []
    for turn in unsettled:
        span = turn.start, turn.end
        spared = replacing(span)
        if partial:
            spared += without([span], (each[:2] for each in labels_at(span)))
        row = rows[turn.voice, turn.end]
        removed += [of_turn(row, None, s, Kind.REMOVED) for s in without([span], spared, ROUNDING)]
    names = [of_turn(rows[turn.voice, turn.end], name) for turn, name in renamed.items()]
    return [*names, *removed, *made]


def _joined(labels: Iterable[Wanted]) -> list[Wanted]:
    """The labels in order of start. Those of one person that overlap become one."""
    joined: list[Wanted] = []
    latest: dict[tuple[str | None, int | None], int] = {}
    for each in sorted(labels, key=lambda each: each[:2]):
        position = latest.get(each[2:])
        if position is not None and each.start < joined[position].end - ROUNDING:
            joined[position] = joined[position]._replace(end=max(each.end, joined[position].end))
        else:
            latest[each[2:]] = len(joined)
            joined.append(each)
    return joined


def _is_at(span: Span, other: Span) -> bool:
    return abs(span[0] - other[0]) <= ROUNDING and abs(span[1] - other[1]) <= ROUNDING


def _pair_off(
    heard: Sequence[NamedTurn], wanted: Sequence[Wanted]
) -> tuple[set[NamedTurn], dict[NamedTurn, str | None], list[Wanted]]:
    """The turns that a label repeats, those that one renames, and the labels that do neither."""
    shown = without_self_overlap(heard, lambda turn: turn.speaker)
    shown_at = overlapping(shown)
    kept: dict[NamedTurn, Wanted] = {}
    rest = []
    for each in wanted:
        own = [t for t in shown_at(each[:2]) if t.speaker == each.name and t not in kept]
        exact = [turn for turn in own if _is_at(turn[:2], each[:2])]
        exact.sort(key=lambda turn: turn.voice != each.voice)
        # One label may also stand for turns that follow on from each other.
        inside = [turn for turn in own if 2 * shared(turn[:2], each[:2]) > turn.end - turn.start]
        joined = merged(turn[:2] for turn in inside)
        is_chain = len(joined) == 1 and _is_at(joined[0], each[:2])
        if found := exact[:1] or (inside if is_chain and each.name else []):
            kept |= dict.fromkeys(found, each)
        else:
            rest.append(each)

    # A turn that lies under another of the same person would show once that one changes.
    whole = set(heard)
    changed_at = overlapping([turn for turn in shown if turn not in kept])
    ends = {(turn.voice, turn.end): turn for turn in shown}
    hidden = set()
    for turn in whole.difference(shown):
        part = ends.get((turn.voice, turn.end))
        if not changed_at(turn[:2]):
            hidden |= set() if part else {turn}
        elif part is not None and (label := kept.get(part)):
            kept = {other: own for other, own in kept.items() if own != label}
            rest.append(label)

    renamed: dict[NamedTurn, str | None] = {}
    new = []
    for each in sorted(rest, key=lambda each: each[:2]):
        free = (t for t in shown_at(each[:2]) if t in whole and t not in kept and t not in renamed)
        if same := next((turn for turn in free if _is_at(turn[:2], each[:2])), None):
            renamed[same] = each.name
        else:
            new.append(each)
    return {*kept, *hidden}, renamed, new
