"""`verify` and `identify`: one decision for one clip."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamspk.baselines.names import SYSTEMS
from streamspk.cli.options import ConfigOption, JsonOption, StateOption, open_state, printable, tell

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
        naming = identify_clip(
            opened, read_clips([file])[0], claim, system, znorm, settings.least_confidence
        )
    if not naming.candidates:
        tell(f"{file} has no speech.")
    return naming


def _print(naming: Naming, otherwise: str, as_json: bool) -> None:
    if as_json:
        candidates = [
            {"speaker": c.speaker, "confidence": round(c.confidence, 4)} for c in naming.candidates
        ]
        decision = {
            "speaker": naming.speaker,
            "confidence": round(naming.confidence, 4),
            "llr": round(naming.llr, 2),
        }
        print(json.dumps({**decision, "candidates": candidates}))
    elif naming.speaker or not naming.candidates:
        print(
            printable(
                f"{naming.speaker} ({naming.confidence:.2f})" if naming.speaker else otherwise
            )
        )
    else:
        print(
            printable(
                f"{otherwise} ({naming.candidates[0].confidence:.2f} for {naming.candidates[0].speaker})"
            )
        )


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
    """Say whether a clip is that enrolled speaker. The answer is on stdout; "no" is not a failure."""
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
