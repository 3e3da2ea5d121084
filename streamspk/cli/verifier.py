"""`verifier` and `model`: what a state recognises voices with."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamspk.cli.options import ConfigOption, StateOption, open_state, tell
from streamspk.state.directory import State
from streamspk.store.speakers import list_speakers

if TYPE_CHECKING:
    from streamspk.arrays import Samples

verifier = typer.Typer(no_args_is_help=True, help="Add or remove the neural verifier.")
model = typer.Typer(no_args_is_help=True, help="Switch to another background model.")
app = typer.Typer()
app.add_typer(verifier, name="verifier")
app.add_typer(model, name="model")

CohortOption = Annotated[
    Path | None,
    typer.Option(
        "--cohort",
        metavar="FOLDER",
        help="Voices to calibrate a verifier on, a subfolder for each person."
        " Default: the enrolled speakers. CAM++ needs none.",
    ),
]
YesOption = Annotated[
    bool, typer.Option("--yes", "-y", help="Go on although some speakers have no clips.")
]


@verifier.command("use")
def use_verifier(
    source: Annotated[
        str, typer.Argument(metavar="MODEL", help="An ONNX file, or 'campplus' to download CAM++.")
    ],
    cohort: CohortOption = None,
    yes: YesOption = False,
    state: StateOption = None,
    config: ConfigOption = None,
) -> None:
    """Confirm names with a speaker-embedding network, in the 3D-Speaker or WeSpeaker convention."""
    from streamspk.nets.verifier.cache import load_verifier
    from streamspk.nets.verifier.hub import HUB
    from streamspk.nets.verifier.prepare import prepare
    from streamspk.speakers import switch

    with open_state(state, config, create=True)[0] as opened:
        people = _cohort(opened, cohort)
        file = Path(source)
        prepared = prepare(file.read_bytes(), source) if file.is_file() else load_verifier(source)
        known = prepared.verifier.known
        if source in HUB and known != source:
            tell(
                f"warning: this is not the network that was tested as {source},"
                " so it needs calibrating here."
            )
        if known and cohort:
            tell(f"The cohort is not needed: {known} comes calibrated.")
        switch.use_verifier(opened, prepared.verifier, people, partial(_confirm, yes))
        if known:
            calibrated = f"recognised as {known}"
        else:
            calibrated = "calibrated on the cohort" if cohort else "calibrated on the enrolled"
        form = "as given"
        if prepared.speed_up > 1:
            form = (
                f"in 8 bits, {prepared.speed_up:.1f} times as fast,"
                f" at a cosine of {prepared.agreement:.3f}"
            )
        print(f"The verifier is on: {calibrated}, and run {form}.")
        _report(opened)


@verifier.command()
def off(yes: YesOption = False, state: StateOption = None, config: ConfigOption = None) -> None:
    """Use the background model alone. The state remembers this, and fetches no CAM++."""
    from streamspk.speakers import switch

    with open_state(state, config, create=True)[0] as opened:
        switch.use_verifier(opened, None, None, partial(_confirm, yes))
        print("The verifier is off.")
        _report(opened)


@model.command("use")
def use_model(
    source: Annotated[
        str, typer.Argument(metavar="FILE", help="A model that `train` wrote, or 'builtin'.")
    ],
    cohort: CohortOption = None,
    yes: YesOption = False,
    state: StateOption = None,
    config: ConfigOption = None,
) -> None:
    """Switch this state to a background model. The state keeps its own copy."""
    from streamspk.speakers import switch

    with open_state(state, config, create=True)[0] as opened:
        path = None if source == "builtin" else Path(source)
        switch.use_model(opened, path, _cohort(opened, cohort), partial(_confirm, yes))
        print(f"The state uses the model {opened.model().id}.")
        _report(opened)


def _confirm(yes: bool, names: Sequence[str]) -> None:
    from streamspk.speakers.switch import describe_loss

    tell(describe_loss(names))
    if not yes:
        typer.confirm("Go on?", abort=True, err=True)


def _cohort(state: State, folder: Path | None) -> Iterator[list[Samples]] | None:
    """Each person's cleaned clips, read only if they are needed."""
    from streamspk.audio.clips import read_clips, speaker_folders
    from streamspk.model.recogniser import Recogniser
    from streamspk.speakers.cleaning import clean_clips

    if folder is None:
        return None
    people = speaker_folders(folder)
    recogniser = Recogniser(state.model())
    cleaned = (
        list(clean_clips(recogniser, read_clips(files)).clips) for files in people.values() if files
    )
    return filter(None, cleaned)


def _report(state: State) -> None:
    derived = sum(speaker.clips > 0 for speaker in list_speakers(state.db))
    print(f"Speakers derived from their stored audio: {derived}.")
    if count := state.index().count_outdated_files():
        print(
            f"Indexed recordings now out of date: {count}."
            " They stay searchable; the next `index` redoes them."
        )
