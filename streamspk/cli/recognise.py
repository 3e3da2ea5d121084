"""`verify` and `identify`: one decision for one clip."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamspk.baselines.names import SYSTEMS
from streamspk.cli.options import ConfigOption, JsonOption, StateOption, open_state, printable, tell
from streamspk.jsonl import json_line

if TYPE_CHECKING:
    from streamspk.scoring.decision import Naming

app = typer.Typer()


def _known(system: str) -> str:
    if system not in SYSTEMS:
        raise typer.BadParameter(f"choose one of {', '.join(SYSTEMS)}")
    return system


ClipArgument = Annotated[Path, typer.Argument(metavar="FILE", help="A recording of one person.")]
SystemOption = Annotated[
    str, typer.Option(metavar="NAME", callback=_known, help=f"One of {', '.join(SYSTEMS)}.")
]
ZnormOption = Annotated[bool, typer.Option(help="Z-normalise the scores of the papers' systems.")]


def _decide(
    claim: str | None, file: Path, system: str, znorm: bool, state: Path | None, config: Path | None
) -> Naming:
    from streamspk.audio.clips import read_clips
    from streamspk.speakers.identify import identify as identify_clip

    opened, settings = open_state(state, config)
    with opened:
        clip = read_clips([file])[0]
        naming = identify_clip(opened, clip, claim, system, znorm, settings.least_confidence)
    if not naming.candidates:
        tell(f"{file} has no speech.")
    return naming


def _print(naming: Naming, otherwise: str, as_json: bool) -> None:
    """Prints the decision. `otherwise` is the text for one that names nobody."""
    if as_json:
        candidates = [
            {"speaker": c.speaker, "confidence": round(c.confidence, 4)} for c in naming.candidates
        ]
        decision = {
            "speaker": naming.speaker,
            "confidence": round(naming.confidence, 4),
            "llr": round(naming.llr, 2),
        }
        print(json_line({**decision, "candidates": candidates}), end="")
    elif naming.speaker:
        print(printable(f"{naming.speaker} ({naming.confidence:.2f})"))
    elif naming.candidates:
        best = naming.candidates[0]
        print(printable(f"{otherwise} ({best.confidence:.2f} for {best.speaker})"))
    else:
        print(otherwise)


@app.command()
def verify(
    name: Annotated[str, typer.Argument(metavar="NAME", help="Who the clip is said to be.")],
    file: ClipArgument,
    system: SystemOption = "default",
    znorm: ZnormOption = True,
    as_json: JsonOption = False,
    state: StateOption = None,
    config: ConfigOption = None,
) -> None:
    """Say whether a clip is that enrolled speaker.

    The answer is on stdout; "no" is not a failure.
    """
    _print(_decide(name, file, system, znorm, state, config), "not verified", as_json)


@app.command()
def identify(
    file: ClipArgument,
    system: SystemOption = "default",
    znorm: ZnormOption = True,
    as_json: JsonOption = False,
    state: StateOption = None,
    config: ConfigOption = None,
) -> None:
    """Say which enrolled speaker a clip is, or that it is nobody known."""
    _print(_decide(None, file, system, znorm, state, config), "unknown", as_json)
