"""The commands `enroll` and `speakers`."""

from __future__ import annotations

import shlex
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamspk.cli.options import (
    ConfigOption,
    JsonOption,
    StateOption,
    clock,
    open_state,
    open_to_list,
    print_table,
    printable,
    tell,
)
from streamspk.cli.results import counted, usage
from streamspk.errors import StreamspkError
from streamspk.jsonl import json_line
from streamspk.names import checked_name, is_reserved, name_key
from streamspk.store.index.corrections import count_naming
from streamspk.store.setup import Setup
from streamspk.store.speakers import Speaker, find_person, list_speakers
from streamspk.times import parse_clock
from streamspk.units import to_seconds

if TYPE_CHECKING:
    from streamspk.archive.learn import Learned
    from streamspk.arrays import Samples
    from streamspk.speakers.enroll import EnrollmentReport

_BUILTIN_ALONE = (
    "The built-in model, without CAM++, can be trusted to name people on much the equipment that"
    " they were enrolled on. Elsewhere they often stay unknown, and it may take two alike voices on"
    " one microphone for one."
)

app = typer.Typer()
speakers = typer.Typer(no_args_is_help=True, help="List, rename and remove the enrolled speakers.")
NameArgument = Annotated[
    str, typer.Argument(metavar="NAME", help="As `speakers list` shows it, in any case.")
]


@app.command()
def enroll(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="PATH...",
            help="A folder with a subfolder for each person; or, with --name, recordings.",
        ),
    ],
    name: Annotated[
        str | None,
        typer.Option(
            "--name",
            metavar="NAME",
            help="Whose recordings these are; with --from, the one label to take.",
        ),
    ] = None,
    labels: Annotated[
        Path | None,
        typer.Option(
            "--from", metavar="RTTM", help="Take the speakers from this labelling of one recording."
        ),
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Drop a speaker's earlier clips.")
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Add clips although they sound like someone else.")
    ] = False,
    at: Annotated[
        str | None,
        typer.Option(
            "--at", metavar="TIME", help="With --name and one file: take the voice heard then."
        ),
    ] = None,
    state: StateOption = None,
    config: ConfigOption = None,
) -> None:
    """Enroll speakers, or add to their clips. Give each about a minute of speech."""
    if labels and len(paths) > 1:
        raise typer.BadParameter("--from takes one recording")
    if at and (name is None or labels or len(paths) > 1 or paths[0].is_dir()):
        raise typer.BadParameter("--at takes --name and one recording")
    with usage():
        sample = parse_clock(at) if at else None
    people = _people(paths, name, labels)
    from streamspk.speakers.enroll import add_speaker, conclude

    reports = []
    with open_state(state, config, create=True)[0] as opened:
        is_first = not list_speakers(opened.db)
        for person, read in people:
            try:
                reports.append(
                    add_speaker(opened, checked_name(person), read(), replace, force, sample)
                )
                print(printable(describe_enrollment(reports[-1])), flush=True)
                _warn_of_rival(reports[-1])
            except StreamspkError as error:
                who = "" if str(error).startswith(person) else f"{person}: "
                tell(f"streamspk: {who}{error}")
        for report in conclude(opened, reports) if reports else []:
            warn_of_double(report)
        if is_first and reports and opened.setup() == Setup():
            print(_BUILTIN_ALONE)
    if len(reports) < len(people):
        raise typer.Exit(1)


def _people(
    paths: list[Path], name: str | None, labels: Path | None
) -> list[tuple[str, Callable[[], list[Samples]]]]:
    """Each name, and a way to read that person's audio when their turn comes."""
    from streamspk.audio.clips import read_clips, speaker_folders
    from streamspk.speakers.labelled import labelled_clips

    for path in paths:
        path.stat()
    if labels:
        found = labelled_clips(labels, paths[0])
        chosen = [
            n
            for n in found
            if not is_reserved(n) and (name is None or name_key(n) == name_key(name))
        ]
        if not chosen:
            wanted = f"label to enroll as {name}" if name else "label to enroll"
            raise StreamspkError(f"{labels} has no {wanted}; it has {', '.join(found)}")
        return [(label, found[label].copy) for label in chosen]
    if name is not None:
        return [(checked_name(name), partial(read_clips, paths))]
    people: dict[str, tuple[str, list[Path]]] = {}
    for path in paths:
        for person, files in speaker_folders(path).items():
            people.setdefault(name_key(person), (person, []))[1].extend(files)
    return [(person, partial(read_clips, files)) for person, files in people.values()]


def _warn_of_rival(report: EnrollmentReport) -> None:
    if rival := report.rival:
        which = f" of their recording {rival.clip + 1}" if rival.clip else ""
        at = clock(rival.at_s)
        tell(
            f"warning: {report.name}: two voices speak about equally. Kept the one at"
            f" {clock(rival.kept_at_s)}{which}, and left out {rival.seconds:.0f} s of the one at"
            f" {at}. Listen there; to take the other, enroll that file with"
            f" --name {shlex.quote(report.name)} --at {at} --replace"
        )


def warn_of_double(report: EnrollmentReport) -> None:
    if report.sounds_like:
        tell(
            f"warning: {report.name} sounds like {report.sounds_like}."
            " One voice under two names gets neither."
        )


def describe_enrollment(report: EnrollmentReport) -> str:
    """One line on what was kept of a speaker's audio, and what was left out."""
    if not report.kept_s:
        return f"{report.name}: already has this audio"
    line = f"{report.name}: enrolled with {report.kept_s:.0f} s of speech"
    if report.total_s - report.kept_s >= 1:
        line = (
            f"{report.name}: added {report.kept_s:.0f} s of speech, {report.total_s:.0f} s in all"
        )
    amounts = {"without speech": report.non_speech_s, "of other voices": report.other_voices_s}
    dropped = [f"{seconds:.0f} s {what}" for what, seconds in amounts.items() if seconds >= 1]
    if report.repeated_clips:
        dropped.append(counted(report.repeated_clips, "repeated clip"))
    return f"{line}; left out {', '.join(dropped)}" if dropped else line


def report_learning(learned: Learned) -> None:
    """Says what enrollments have gained from corrections. A refusal ends the command."""
    from streamspk.tuning import MIN_ENROLL_S

    for report in learned.reports:
        print(printable(describe_enrollment(report)))
        warn_of_double(report)
    if name := learned.awaited:
        print(
            printable(f"{name}: will be enrolled once that voice has {MIN_ENROLL_S:g} s of speech")
        )
    if not learned.has_audio and (learned.reports or learned.awaited):
        tell(
            "Live audio is not kept, so this holds only for the present model and verifier."
            " `enroll --name` adds clips, which outlast a change of either."
        )
    for cause in learned.refused:
        tell(f"streamspk: the correction stands, but nothing was learned: {cause}")
    if learned.refused:
        raise typer.Exit(1)


@speakers.command("list")
def list_(
    as_json: JsonOption = False, state: StateOption = None, config: ConfigOption = None
) -> None:
    """Show who is enrolled, and with how much speech."""
    with open_to_list(state, config)[0] as opened:
        enrolled = list_speakers(opened.db)
    if as_json:
        for speaker in enrolled:
            record = {"speaker": speaker.name, "speech_s": to_seconds(speaker.samples)}
            if speaker.live_samples:
                record["live_s"] = to_seconds(speaker.live_samples)
            print(json_line(record), end="")
    elif enrolled:
        print_table(("speaker", "speech"), [(s.name, _speech(s)) for s in enrolled])
    else:
        tell(f"Nobody is enrolled in {opened.path}.")


def _speech(speaker: Speaker) -> str:
    clips = f"{to_seconds(speaker.samples):.0f} s"
    live = f"{to_seconds(speaker.live_samples):.0f} s heard live"
    if not speaker.live_samples:
        return clips
    return f"{clips}, and {live}" if speaker.clips else f"{live}, no clips"


@speakers.command()
def rename(
    name: NameArgument,
    new_name: Annotated[
        str, typer.Argument(metavar="NEW_NAME", help="A name that no other speaker has.")
    ],
    state: StateOption = None,
    config: ConfigOption = None,
) -> None:
    """Rename a speaker, or someone whom only corrections name, in the index too."""
    from streamspk.speakers import erase

    with open_state(state, config)[0] as opened:
        print(printable(f"{name} is now {erase.rename(opened, name, new_name)}"))


@speakers.command()
def remove(
    name: NameArgument,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    state: StateOption = None,
    config: ConfigOption = None,
) -> None:
    """Erase a speaker: their clips, their profile, their turns' voiceprints, and their name in
    stored events.
    """
    from streamspk.speakers import erase

    with open_state(state, config)[0] as opened:
        was_cut_short = erase.finish_erasing(opened)
        if was_cut_short:
            tell("Finished erasing an earlier removal.")
        person = find_person(opened.db, name)
        if person is None:
            if was_cut_short:
                return
            # No other name is offered: this one may have just been removed.
            raise StreamspkError(f"nobody is enrolled as '{name}'")
        name = person.name
        if corrected := count_naming(opened.db, name):
            tell(f"This makes {counted(corrected, 'correction')} say 'unknown' in place of {name}.")
        if not yes:
            typer.confirm(
                f"Erase {name}'s clips and voiceprints? This cannot be undone", abort=True, err=True
            )
        voiceprints, events = erase.remove(opened, name)
    print(
        f"Erased {name}: the clips, the profile, {voiceprints} voiceprints,"
        f" and the name in {events} events."
    )
    print(
        "Exports, backups and events already delivered to subscribers"
        " are beyond this command's reach."
    )


app.add_typer(speakers, name="speakers")
