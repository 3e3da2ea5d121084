"""The commands `correct` and `corrections`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from streamspk.archive.places import Place, Stretch, Voice, is_on_air, parse_place, span_text
from streamspk.cli.options import (
    ConfigOption,
    JsonOption,
    StateOption,
    open_state,
    open_to_list,
    print_table,
    printable,
    tell,
)
from streamspk.cli.results import (
    ChannelOption,
    CsvOption,
    PathOption,
    RecordingArgument,
    chosen_filter,
    counted,
    print_records,
    usage,
)
from streamspk.cli.speakers import report_learning
from streamspk.state.directory import State
from streamspk.state.index import NamedTurn
from streamspk.store.index.rows import Recording
from streamspk.store.speakers import find_speaker, list_speakers
from streamspk.times import clock, local_time, parse_air_time
from streamspk.units import to_samples

app = typer.Typer()


@app.command()
def correct(
    recording: RecordingArgument,
    time: Annotated[
        str | None,
        typer.Argument(
            metavar="[PLACE]",
            help="A time in seconds, M:SS or H:MM:SS; a stretch START-END; or a label unknown-N.",
        ),
    ] = None,
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="Who it is, or 'unknown'.")
    ] = None,
    whole_voice: Annotated[
        bool, typer.Option("--voice", help="All of that voice's turns in the recording.")
    ] = False,
    labels: Annotated[
        Path | None,
        typer.Option(
            "--from", metavar="LABELS", help="An edited RTTM, ELAN, TextGrid or Audacity file."
        ),
    ] = None,
    partial: Annotated[
        bool, typer.Option("--partial", help="Keep the speech that this file does not label.")
    ] = False,
    learns: Annotated[
        bool, typer.Option("--learn", help="Add the corrected speech to the person's enrollment.")
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Learn although it sounds like another speaker.")
    ] = False,
    channel: ChannelOption = None,
    undo: Annotated[
        bool, typer.Option("--undo", help="Withdraw a correction; with no PLACE, the last one.")
    ] = False,
    state: StateOption = None,
    config: ConfigOption = None,
) -> None:
    """Overrule the name of a turn, a stretch or a voice. It survives indexing again and a change
    of model.
    """
    from streamspk.archive import correct as correcting
    from streamspk.archive.search.lookup import find_recording

    if sum([name is not None, undo, labels is not None]) != 1 or (labels and time is not None):
        raise typer.BadParameter("give either PLACE and NAME, or --undo, or --from")
    with usage():
        place = None if time is None else parse_place(time)
    for is_given, option, is_met, need in (
        (partial, "--partial", labels, "--from"),
        (learns, "--learn", not undo, "NAME or --from"),
        (force, "--force", learns, "--learn"),
        (whole_voice, "--voice", place is not None and not isinstance(place, Stretch), "a time"),
    ):
        if is_given and not is_met:
            raise typer.BadParameter(f"{option} goes with {need}")
    opened, settings = open_state(state, config)
    with opened:
        found = find_recording(opened, recording, channel)
        if undo:
            _undo(opened, found, place, whole_voice)
            return
        if labels:
            names = _load(opened, found, labels, settings.least_confidence, partial)
        else:
            assert place is not None and name is not None
            stored = correcting.stored_name(opened, name)
            least = settings.least_confidence
            were = correcting.correct(opened, found, place, stored, whole_voice, least)
            print(printable(_describe(found, place, were, stored)))
            if (whole_voice or isinstance(place, Voice)) and is_on_air(opened, found):
                print("So are that voice's open and later turns.")
            names = [stored] if stored else []
        if learns:
            from streamspk.archive.learn import learn

            sys.stdout.flush()
            report_learning(learn(opened, found, place, whole_voice, force))
            return
        for person in names:
            if not find_speaker(opened.db, person):
                tell(
                    f"{person} is not enrolled, so only corrected turns carry that name."
                    " --learn enrolls from them."
                )


def _describe(recording: Recording, place: Place, were: list[NamedTurn], name: str | None) -> str:
    now = name or "unknown"
    if were:
        span = f"{clock(were[0].start, 2)} - {clock(max(turn.end for turn in were), 2)}"
        was = ", ".join(sorted({turn.label for turn in were}))
        return f"{recording.title}, {counted(len(were), 'turn')}, {span}: {was} is now {now}"
    if isinstance(place, Stretch):
        return f"{recording.title}, {span_text(*place)}: added a turn of {now} where none was found"
    return f"{recording.title}: the voice on air is now {now}"


def _undo(state: State, recording: Recording, place: Place | None, whole_voice: bool) -> None:
    from streamspk.archive.correct import undo

    before = list_speakers(state.db)
    withdrawn = undo(state, recording, place, whole_voice)
    print(f"Withdrew the correction of {counted(withdrawn, 'turn')}.")
    after = {speaker.id: speaker for speaker in list_speakers(state.db)}
    for speaker in before:
        if speaker.id not in after:
            print(printable(f"{speaker.name} is enrolled no more."))
        elif after[speaker.id] != speaker:
            print(printable(f"{speaker.name} no longer has that speech in their enrollment."))
    state.update_index()


def _load(
    state: State, recording: Recording, labels: Path, least_confidence: float, partial: bool
) -> list[str]:
    from streamspk.archive.relabel import correct_from

    done = correct_from(state, recording, labels, least_confidence, partial)
    amounts = {"renamed": done.renamed_s, "added": done.added_s, "took out": done.removed_s}
    parts = [f"{what} {seconds:.1f} s" for what, seconds in amounts.items() if seconds]
    if done.corrections:
        made = counted(done.corrections, "correction")
        what = f"{', '.join(parts)} of speech" if parts else "only the turns' edges have changed"
        print(printable(f"{recording.title}, {made}: {what}"))
    else:
        print(printable(f"{recording.title} has these labels already."))
    if done.unlabelled_s:
        tell(f"The file leaves {done.unlabelled_s:.1f} s unlabelled; that stays as it was.")
    elif done.removed_s:
        tell("To keep what the file does not label, use --undo, and load it with --partial.")
    return done.names


@app.command("corrections")
def list_(
    recording: Annotated[
        str | None, typer.Argument(metavar="[RECORDING]", help="Only this one's.")
    ] = None,
    channel: ChannelOption = None,
    path: PathOption = None,
    as_csv: CsvOption = False,
    as_json: JsonOption = False,
    state: StateOption = None,
    config: ConfigOption = None,
) -> None:
    """List the corrections, and which of them were learned."""
    from streamspk.archive.listing import ListedCorrection, corrected_recordings, list_corrections
    from streamspk.archive.search.lookup import find_recording

    opened, settings = open_to_list(state, config)
    with opened:
        if recording is None:
            rows = corrected_recordings(opened, chosen_filter(settings, None, path))
        else:
            rows = [find_recording(opened, recording, channel)]
        found = list(list_corrections(opened, rows))
    if print_records(ListedCorrection, found, as_csv, as_json):
        return
    if not found:
        tell("Found no corrections.")
        return
    cells = [
        (
            each.recording + (f" (channel {each.channel})" if each.channel else ""),
            span_text(to_samples(each.start), to_samples(each.end)),
            "" if each.kind == "removed" else each.speaker or "unknown",
            each.kind,
            each.status + (", learned" if each.learned else ""),
            local_time(parse_air_time(each.made)) if each.made else "",
        )
        for each in found
    ]
    print_table(("recording", "time", "speaker", "kind", "status", "made"), cells)
