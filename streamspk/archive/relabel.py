"""Loads an edited label file back: whatever differs from the index becomes a correction."""

import functools
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from streamspk.archive.amend import amend, current, of_turn
from streamspk.archive.correct import stored_name
from streamspk.archive.overlay import ROUNDING
from streamspk.archive.places import span_text
from streamspk.errors import StreamspkError
from streamspk.intervals import Span, length, merged, shared, without
from streamspk.labels.reading import Label, read_labels
from streamspk.labels.rttm import token
from streamspk.labels.tiers import Was, resolve
from streamspk.names import label, name_key
from streamspk.scoring.decision import decide
from streamspk.speakers.labelled import OVERRUN_S
from streamspk.state.directory import State
from streamspk.state.index import Index, NamedTurn
from streamspk.store.index import recordings, turns
from streamspk.store.index.corrections import Correction, Kind
from streamspk.store.index.rows import Recording, StoredTurn
from streamspk.store.speakers import find_person
from streamspk.times import clock
from streamspk.units import to_samples, to_seconds


class Relabelled(NamedTuple):
    """What a label file has changed, in corrections and in seconds of speech."""

    corrections: int
    renamed_s: float
    added_s: float
    removed_s: float
    unlabelled_s: float  # what a partial file leaves as it was
    names: list[str]  # of the people who have gained speech


class _Heard(NamedTuple):
    stored: StoredTurn
    named: NamedTurn


def correct_from(
    state: State, recording: Recording, path: Path, least_confidence: float, partial: bool = False
) -> Relabelled:
    """Makes a recording's turns those of a label file. `undo` with no place takes that back.

    Speech that the file does not label is taken out, unless the file is `partial`. One that labels
    less than half of the speech is taken to be so.
    """
    labels = _of_recording(state, recording, read_labels(path), path)
    state.update_index()
    with state.transaction() as db:
        recording = current(state, recording)
        stored = {(t.start, t.voice): t for t in turns.stored(db, recording.id) if not t.is_removed}
        heard = [
            _Heard(stored[turn.start, turn.voice], turn)
            for turn in Index(db).stored_turns(recording, least_confidence)
        ]
        try:
            wanted = _speech_by_name(state, recording, labels, heard, least_confidence)
        except StreamspkError as error:
            raise StreamspkError(f"{path}: {error}") from error
        spoken = merged(turn.stored[:2] for turn in heard)
        unlabelled = without(spoken, (each[:2] for each in labels))
        partial = partial or 2 * length(unlabelled) > length(spoken)
        new = _differences(heard, wanted, partial, is_live=recording.run is not None)
        amend(state, recording, new)

    def total(*kinds: Kind) -> float:
        return to_seconds(length(each[1:3] for each in new if each.kind in kinds))

    return Relabelled(
        len(new),
        renamed_s=total(Kind.TURN, Kind.STRETCH),
        added_s=total(Kind.MISSED, Kind.OVERLAP),
        removed_s=total(Kind.REMOVED),
        unlabelled_s=to_seconds(length(without(unlabelled, [], ROUNDING))) if partial else 0,
        names=sorted({each.name for each in new if each.name}),
    )


def _titles(recording: Recording) -> set[str]:
    """The keys of what a label file may call a recording."""
    file = PurePosixPath(recording.name)
    channel = f".ch{recording.channel}"
    names = (file.stem, file.name, file.stem + channel, file.name + channel)
    return {name_key(token(name)) for name in names}


def _of_recording(
    state: State, recording: Recording, labels: list[Label], path: Path
) -> list[Label]:
    """The labels that are this recording's. It is an error if they seem to be another's."""
    if not labels:
        raise StreamspkError(f"{path} has no labels")
    titles = set().union(*map(_titles, recordings.holding(state.db, [recording.content_id])))
    called = sorted({each.recording for each in labels if each.recording})
    if own := {title for title in called if name_key(token(title)) in titles}:
        labels = [each for each in labels if each.recording in own]
    elif called and (len(called) > 1 or _is_indexed(state, called[0])):
        raise StreamspkError(f"{path} labels '{called[0]}', and not {recording.title}")
    if recording.channel and len({each.channel for each in labels}) > 1:
        labels = [each for each in labels if each.channel == recording.channel]
        if not labels:
            raise StreamspkError(f"{path} has no labels of channel {recording.channel}")
    last = max(each.end for each in labels)
    if last > recording.samples + to_samples(OVERRUN_S):
        raise StreamspkError(
            f"{path} has labels up to {clock(last)},"
            f" but {recording.title} ends at {clock(recording.samples)}"
        )
    return [each._replace(end=min(each.end, recording.samples)) for each in labels]


def _is_indexed(state: State, title: str) -> bool:
    key = name_key(token(title))
    rows = recordings.with_turns(state.db)
    return any(key in _titles(row) for row in rows if key[:3] in name_key(row.name))


def _near(spans: Sequence[Span]) -> Callable[[Span], range]:
    """For spans in order of start, a function that gives the positions of all near another."""
    longest = max((end - start for start, end in spans), default=0)
    return lambda span: range(
        bisect_left(spans, (span[0] - longest,)), bisect_left(spans, (span[1],))
    )


def _speech_by_name(
    state: State,
    recording: Recording,
    labels: list[Label],
    heard: list[_Heard],
    least_confidence: float,
) -> dict[str | None, list[Label]]:
    """The labels of each person, as the state spells them. All unknown voices come under None."""
    matches = {voice.voice_id: voice for voice in turns.totals(state.db, recording, None)}
    near = _near([turn.stored[:2] for turn in heard])

    def by_model(turn: NamedTurn) -> str:
        voice = matches[turn.voice_id]
        is_named, _ = decide(voice.posterior, voice.stranger, turn.membership, least_confidence)
        return label(voice.candidate if is_named else None, turn.voice)

    def was(each: Label) -> Was:
        there = [heard[position].named for position in near(each[:2])]
        there = [
            t for t in there if 2 * shared(t[:2], each[:2]) > min(t.end - t.start, _span(each))
        ]
        numbered = {name_key(label(None, turn.voice)) for turn in there}
        return Was(
            {name_key(by_model(turn)) for turn in there} | numbered,
            {name_key(turn.label) for turn in there},
        )

    is_known = functools.cache(lambda name: find_person(state.db, name) is not None)
    spelled: dict[str, str | None] = {}
    speech = defaultdict(list)
    for each in resolve(labels, was, is_known):
        if (key := name_key(each.text)) not in spelled:
            try:
                spelled[key] = stored_name(state, each.text)
            except StreamspkError as error:
                raise StreamspkError(f"at {span_text(*each[:2])}, {error}") from error
        speech[spelled[key]].append(each)
    if not speech:
        raise StreamspkError("no tier has speakers' names, as its own name or as its texts")
    return speech


def _span(each: Label) -> int:
    return each.end - each.start


def _differences(
    heard: list[_Heard], wanted: dict[str | None, list[Label]], partial: bool, is_live: bool
) -> list[Correction]:
    """The corrections that turn what is heard into what is wanted."""
    has = defaultdict(list)
    for turn in heard:
        has[turn.named.speaker].append(turn)
    # Both are the speech that the other side lacks under that name.
    surplus: list[tuple[Span, StoredTurn]] = []
    lacking: list[tuple[Span, str | None]] = []
    for name in sorted({*has, *wanted}, key=lambda name: name or ""):
        unmatched, unclaimed = _match(has[name], wanted.get(name, []), name is None)
        surplus += unmatched
        lacking += [(span, name) for span in unclaimed]
    surplus.sort(key=lambda pair: pair[0])
    near = _near([span for span, _ in surplus])
    rests = [[span] for span, _ in surplus]
    renamed = []
    added = []
    for span, name in sorted(lacking, key=lambda pair: pair[0]):
        left = [span]
        for position in sorted(near(span), key=lambda at: -_fit(surplus[at][0], span)):
            taken = without(rests[position], without(rests[position], left), ROUNDING)
            renamed += [of_turn(surplus[position][1], name, piece) for piece in taken]
            rests[position] = without(rests[position], taken, ROUNDING)
            left = without(left, taken, ROUNDING)
        added += [Correction(0, *piece, name=name) for piece in left]
    removed = [
        of_turn(turn, None, piece, Kind.REMOVED)
        for (_, turn), rest in zip(surplus, rests, strict=True)
        for piece in rest
    ]
    # Nobody can have heard a live run again, to find speech that was missed.
    new = [] if is_live else _with_kinds(added, [turn.stored[:2] for turn in heard])
    return [*renamed, *([] if partial else removed), *new]


def _match(
    own: list[_Heard], labels: list[Label], is_unknown: bool
) -> tuple[list[tuple[Span, StoredTurn]], list[Span]]:
    """What is left of one name's turns and of its labels, once their common time is taken off.

    Two unknown voices may speak at once, so there a label first pairs off with its own voice.
    """
    pieces = [(turn.stored[:2], turn.stored) for turn in own]
    if not is_unknown:
        return _cancel(pieces, merged(each[:2] for each in labels))
    by_voice = defaultdict(list)
    for span, turn in pieces:
        by_voice[name_key(label(None, turn.voice))].append((span, turn))
    by_text = defaultdict(list)
    for each in labels:
        by_text[name_key(each.text)].append(each[:2])
    pairs = [_cancel(by_voice[key], merged(by_text[key])) for key in sorted({*by_voice, *by_text})]
    rest = [piece for unmatched, _ in pairs for piece in unmatched]
    return _cancel(rest, merged(span for _, unclaimed in pairs for span in unclaimed))


def _cancel(
    pieces: list[tuple[Span, StoredTurn]], spans: list[Span]
) -> tuple[list[tuple[Span, StoredTurn]], list[Span]]:
    near = _near(spans)
    unmatched = [
        (rest, turn)
        for span, turn in pieces
        for rest in without([span], map(spans.__getitem__, near(span)), ROUNDING)
    ]
    return unmatched, without(spans, (span for span, _ in pieces), ROUNDING)


def _fit(a: Span, b: Span) -> float:
    return shared(a, b) / (length([a, b]) - shared(a, b))


def _with_kinds(added: Iterable[Correction], spoken: list[Span]) -> list[Correction]:
    """Added speech, each as what the model missed or as what is said over someone else."""
    found = []
    spoken = merged(spoken)
    near = _near(spoken)
    free_from = 0
    for each in sorted(added, key=lambda each: each.start):
        span = each.start, each.end
        busy = [(0, free_from), *map(spoken.__getitem__, near(span))]
        is_alone = without([span], busy) == [span]
        found.append(each._replace(kind=Kind.MISSED if is_alone else Kind.OVERLAP))
        free_from = max(free_from, each.end)
    return found
