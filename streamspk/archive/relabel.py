"""Loads an edited label file back: whatever differs from the index becomes a correction."""

import functools
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from streamspk.archive.amend import amend, current
from streamspk.archive.correct import stored_name
from streamspk.archive.differences import Wanted, differences
from streamspk.archive.overlay import ROUNDING
from streamspk.archive.places import parse_voice, span_text
from streamspk.errors import StreamspkError
from streamspk.intervals import length, merged, overlapping, shared, without
from streamspk.labels.reading import Label, read_labels
from streamspk.labels.rttm import token
from streamspk.labels.tiers import Was, resolve
from streamspk.names import label, name_key
from streamspk.scoring.decision import decide
from streamspk.state.directory import State
from streamspk.state.index import Index, NamedTurn
from streamspk.store.index import recordings, turns
from streamspk.store.index.rows import Recording
from streamspk.store.speakers import find_person
from streamspk.times import clock
from streamspk.units import RATE, to_seconds

_OVERRUN = 2 * RATE  # two decoders may disagree a little on a file's length


class Relabelled(NamedTuple):
    """What a label file has changed, in corrections and in seconds of speech."""

    corrections: int
    renamed_s: float
    added_s: float
    removed_s: float
    unlabelled_s: float  # what a partial file leaves as it was
    names: list[str]  # of the people who have gained speech


def correct_from(
    state: State, recording: Recording, path: Path, least_confidence: float, partial: bool = False
) -> Relabelled:
    """Makes a recording's turns those of a label file. `undo` with no place takes that back.

    Speech that the file does not label is taken out, unless the file is `partial`. One that leaves
    more unlabelled than it labels is taken to be so.
    """
    labels = _of_recording(state, recording, read_labels(path), path)
    state.update_index()
    with state.transaction() as db:
        recording = current(state, recording)
        heard = Index(db).stored_turns(recording, least_confidence)
        try:
            wanted = _with_names(state, recording, labels, heard, least_confidence)
        except StreamspkError as error:
            raise StreamspkError(f"{path}: {error}") from error
        spoken = merged(turn[:2] for turn in heard)
        labelled = merged(each[:2] for each in wanted)
        unlabelled = without(spoken, labelled, ROUNDING)
        partial = partial or length(unlabelled) > length(labelled)
        stored = turns.stored(db, recording.id)
        new = differences(heard, stored, wanted, partial, is_live=recording.run is not None)
        amend(state, recording, new)
    added = without(labelled, spoken, ROUNDING)
    gained = [
        span
        for name in {each.name for each in wanted}
        for span in without(
            merged(each[:2] for each in wanted if each.name == name),
            [*added, *(turn[:2] for turn in heard if turn.speaker == name)],
            ROUNDING,
        )
    ]
    return Relabelled(
        len(new),
        renamed_s=to_seconds(length(gained)),
        added_s=0 if recording.run else to_seconds(length(added)),
        removed_s=0 if partial else to_seconds(length(unlabelled)),
        unlabelled_s=to_seconds(length(unlabelled)) if partial else 0,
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
    if last > recording.samples + _OVERRUN:
        raise StreamspkError(
            f"{path} has labels up to {clock(last)},"
            f" but {recording.title} ends at {clock(recording.samples)}"
        )
    return [each._replace(end=min(each.end, recording.samples)) for each in labels]


def _is_indexed(state: State, title: str) -> bool:
    key = name_key(token(title))
    rows = recordings.with_turns(state.db)
    return any(key in _titles(row) for row in rows if key[:3] in name_key(row.name))


def _with_names(
    state: State,
    recording: Recording,
    labels: list[Label],
    heard: list[NamedTurn],
    least_confidence: float,
) -> list[Wanted]:
    """The labels with their names as the state spells them."""
    matches = {voice.voice_id: voice for voice in turns.totals(state.db, recording, None)}
    meeting = overlapping(heard)

    def by_model(turn: NamedTurn) -> str:
        voice = matches[turn.voice_id]
        is_named, _ = decide(voice.posterior, voice.stranger, turn.membership, least_confidence)
        return label(voice.candidate if is_named else None, turn.voice)

    def was(each: Label) -> Was:
        there = [
            turn
            for turn in meeting(each[:2])
            if 2 * shared(turn[:2], each[:2]) > min(turn.end - turn.start, each.end - each.start)
        ]
        numbered = {name_key(label(None, turn.voice)) for turn in there}
        return Was(
            {name_key(by_model(turn)) for turn in there} | numbered,
            {name_key(turn.label) for turn in there},
        )

    is_known = functools.cache(lambda name: find_person(state.db, name) is not None)
    spelled: dict[str, str | None] = {}
    wanted = []
    for each in resolve(labels, was, is_known):
        if (key := name_key(each.text)) not in spelled:
            try:
                spelled[key] = stored_name(state, each.text)
            except StreamspkError as error:
                raise StreamspkError(f"at {span_text(*each[:2])}, {error}") from error
        voice = parse_voice(each.text)
        if each.end - each.start > ROUNDING:
            wanted.append(Wanted(*each[:2], spelled[key], voice.number if voice else None))
    if not wanted:
        raise StreamspkError("it has no speakers' names, as the names of tiers or as texts")
    return wanted
