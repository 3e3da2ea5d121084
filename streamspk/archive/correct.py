"""A person overrules the name of a turn, a stretch or a voice, or withdraws that.

No audio is read, and no engine is needed. archive/learn.py adds the speech to an enrollment.
"""

import time
from collections.abc import Iterable

from streamspk.archive import places
from streamspk.archive.amend import amend, current, of_turn
from streamspk.archive.overlay import ROUNDING
from streamspk.archive.places import Moment, Place, Stretch, Voice, span_text
from streamspk.errors import StreamspkError
from streamspk.intervals import shared
from streamspk.names import checked_name, is_reserved
from streamspk.speakers.unlearn import withdraw_name
from streamspk.state.directory import State
from streamspk.state.index import Index, NamedTurn
from streamspk.store.index import corrections, voice_names, voices
from streamspk.store.index.corrections import Correction, Kind
from streamspk.store.index.rows import Recording, StoredTurn
from streamspk.store.index.voice_names import VoiceName
from streamspk.store.speakers import find_person
from streamspk.times import clock
from streamspk.units import RATE


def stored_name(state: State, name: str) -> str | None:
    """The name as the state already spells it, if it does. None for "unknown"."""
    if is_reserved(name):
        return None
    person = find_person(state.db, name)
    return person.name if person else checked_name(name)


def select(
    state: State, recording: Recording, place: Place | int, whole_voice: bool
) -> tuple[list[StoredTurn], int | None]:
    """The turns at a place, removed ones too, and their voice's number if all of it is meant."""
    if isinstance(place, int):
        place = Moment(place)
    if isinstance(place, Stretch):
        if whole_voice:
            raise StreamspkError("--voice takes a time, not a stretch")
        near = places.turns_near(state, recording, *place)
        return [turn for turn in near if shared(turn[:2], place) > ROUNDING], None
    if whole_voice or isinstance(place, Voice):
        voice = places.voice_at(state, recording, place)
        return places.turns_of(state, recording, voice), voice
    return [places.turn_at(state, recording, place)], None


def named(
    state: State, recording: Recording, turns: Iterable[StoredTurn], least_confidence: float
) -> list[NamedTurn]:
    """Some stored turns with their names. Call `State.index` first, outside any transaction."""
    wanted = {(turn.start, turn.voice) for turn in turns}
    ids = voices.ids_by_number(state.db, recording.id)
    among = {ids[voice] for _, voice in wanted}
    found = Index(state.db).stored_turns(recording, least_confidence, among)
    return [turn for turn in found if (turn.start, turn.voice) in wanted]


def correct(
    state: State,
    recording: Recording,
    place: Place | int,
    name: str | None,
    whole_voice: bool,
    least_confidence: float,
) -> list[NamedTurn]:
    """Names what is at a place, in all copies. Gives that speech under the names that it had.

    A number is a `Moment`, and None or "unknown" takes a name away. `whole_voice` widens a moment
    to all its voice's turns; a `Voice` spares those that a person has given to someone else. On
    air, a voice's open and later turns get the name too. A stretch without speech becomes a turn.
    """
    # That takes seconds after an enrollment, and only tells the old names. A caption cannot wait.
    if not places.is_on_air(state, recording):
        state.update_index()
    with state.transaction():
        recording = current(state, recording)
        name = None if name is None else stored_name(state, name)
        found, voice = select(state, recording, place, whole_voice)
        found = [turn for turn in found if not turn.is_removed]
        were = named(state, recording, found, least_confidence)
        if isinstance(place, Stretch):
            return _correct_stretch(state, recording, place, name, were)
        earlier = {each.id: each for each in corrections.of_content(state.db, recording.content_id)}
        given = given_name(state, recording, voice)
        if isinstance(place, Voice):
            found, were = _without_others(found, were, {name, given and given.name})
        made = time.time()
        if voice is not None and recording.run:
            name_later_turns(state, recording, voice, name, made)
        # An earlier one may cover other turns too, if a later model has cut its stretch in two.
        replaced = {
            old.id
            for turn in found
            if (old := earlier.get(turn.correction_id or 0))
            and (old.kind, old.start, old.end) == (Kind.TURN, turn.start, turn.end)
        }
        amend(state, recording, [of_turn(turn, name) for turn in found], replaced, made)
    return were


def _without_others(
    found: list[StoredTurn], were: list[NamedTurn], own: set[str | None]
) -> tuple[list[StoredTurn], list[NamedTurn]]:
    """A voice's turns but for those corrected to other names, unless that is all of them."""
    others = {turn.start for turn in were if turn.corrected and turn.speaker not in {None, *own}}
    if len(others) == len(were):
        return found, were
    return [t for t in found if t.start not in others], [t for t in were if t.start not in others]


def _correct_stretch(
    state: State, recording: Recording, place: Stretch, name: str | None, were: list[NamedTurn]
) -> list[NamedTurn]:
    start, end = place
    if start >= recording.samples - ROUNDING:
        raise StreamspkError(f"{recording.title} ends at {clock(recording.samples, 2)}")
    if not were and (name is None or recording.run):
        raise StreamspkError(f"nobody speaks at {span_text(*place)} in {recording.title}")
    end = min(end, max([recording.samples, *(turn.end for turn in were)]))
    kind = Kind.STRETCH if were else Kind.LABEL
    (added,) = amend(state, recording, [Correction(0, start, end, name=name, kind=kind)])
    by_voice: dict[int, list[NamedTurn]] = {}
    for turn in were:
        by_voice.setdefault(turn.voice, []).append(turn)
    return [
        _clipped(was, piece.start, piece.end)
        for piece in places.turns_near(state, recording, start, end)
        if piece.correction_id == added
        for was in by_voice.get(piece.voice, ())
        if was.start <= piece.start < was.end
    ]


def _clipped(turn: NamedTurn, start: int, end: int) -> NamedTurn:
    aired = None if turn.aired is None else turn.aired + (start - turn.start) / RATE
    return turn._replace(start=start, end=end, aired=aired)


def given_name(state: State, recording: Recording, voice: int | None) -> VoiceName | None:
    """The name that a person has given to a whole live voice, if any."""
    if recording.run is None or voice is None:
        return None
    return voice_names.of_run(state.db, recording.run).get(voice)


def name_later_turns(
    state: State, recording: Recording, voice: int, name: str | None, made: float
) -> None:
    """Has the daemon give a live voice's turns a name, in the caller's transaction."""
    assert recording.run
    given = given_name(state, recording, voice)
    if given and given.name == name:
        voice_names.set_made(state.db, given.id, made)
        return
    if given:
        withdraw_name(state.db, given)
    voice_names.add(state.db, recording.run, voice, name, made)


def undo(
    state: State, recording: Recording, place: Place | int | None, whole_voice: bool = False
) -> int:
    """Withdraws the corrections at a place or, with None, those of the last command.

    What they have added to an enrollment goes too. Gives the number of turns that they covered.
    """
    with state.transaction() as db:
        recording = current(state, recording)
        known = corrections.of_content(db, recording.content_id)
        if place is None:
            withdrawn, names = _latest(state, recording, known)
        else:
            found, voice = select(state, recording, place, whole_voice)
            withdrawn = _with_hidden(known, {turn.correction_id for turn in found})
            names = list(filter(None, [given_name(state, recording, voice)]))
        if not withdrawn and not names:
            raise StreamspkError(f"nothing {_at(place)}in {recording.title} was corrected")
        for given in names:
            withdraw_name(db, given)
        spans = [each[1:3] for each in known if each.id in withdrawn] or [(0, 0)]
        covered = places.turns_near(state, recording, min(spans)[0], max(end for _, end in spans))
        amend(state, recording, withdrawn=withdrawn)
    own = [turn for turn in covered if turn.correction_id in withdrawn]
    return sum(not turn.is_removed for turn in own) or len(own)


def _latest(
    state: State, recording: Recording, known: list[Correction]
) -> tuple[set[int], list[VoiceName]]:
    """The corrections and the names of voices that the last command made."""
    names = list(voice_names.of_run(state.db, recording.run).values()) if recording.run else []
    times = [each.made for each in known if each.made] + [each.made for each in names]
    if not times:  # from a release that noted no times
        return {each.id for each in known[-1:]}, []
    made = max(times)
    return {each.id for each in known if each.made == made}, [n for n in names if n.made == made]


def _with_hidden(known: list[Correction], ids: set[int | None]) -> set[int]:
    """These corrections, and the earlier ones of the very same speech."""
    voices_at: dict[tuple[int, int], set[int | None]] = {}
    for each in known:
        if each.id in ids:
            voices_at.setdefault(each[1:3], set()).update((each.voice, None))
    return {each.id for each in known if each.voice in voices_at.get(each[1:3], ())}


def _at(place: Place | int | None) -> str:
    match place:
        case Stretch():
            return f"at {span_text(*place)} "
        case Voice(number):
            return f"of unknown-{number} "
        case Moment(at) | int(at):
            return f"at {clock(at, 2)} "
    return ""
