"""What the commands share: the common options, and printing users' text safely."""

import sys
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated

import typer

from streamspk import times
from streamspk.config import Config, load_config, state_directory
from streamspk.state.directory import State
from streamspk.store.folder import NoState, require_state
from streamspk.units import to_samples

StateOption = Annotated[
    Path | None,
    typer.Option(
        "--state",
        metavar="DIR",
        help="The state directory. Default: $STREAMSPK_STATE,"
        " the configuration's, or your data directory.",
    ),
]
ConfigOption = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="A YAML file of settings.")
]
ConnectOption = Annotated[
    str | None,
    typer.Option(
        "--connect",
        metavar="ADDRESS",
        help="The daemon's address. Default: the state's own socket.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON lines.")]


def open_state(
    state: Path | None, config: Path | None, create: bool = False
) -> tuple[State, Config]:
    """The state and the settings that --state and --config stand for.

    `create` is for the commands that a new state can begin with.
    """
    settings = load_config(config)
    directory = state_directory(state, settings)
    if not create:
        require_state(directory)
    return State(directory), settings


def open_to_list(state: Path | None, config: Path | None) -> tuple[State, Config]:
    """As `open_state`, for a command that lists what a state holds: with none, that is nothing."""
    try:
        return open_state(state, config)
    except NoState as error:
        tell(f"Nothing to list: {error}.")
        raise typer.Exit from None


def printable(text: object) -> str:
    """Text as one line that cannot steer a terminal: control characters are spelled out."""
    return "".join(
        ascii(c)[1:-1] if unicodedata.category(c) in {"Cc", "Cs", "Zl", "Zp"} else c
        for c in str(text)
    )


def clock(seconds: float) -> str:
    """H:MM:SS.t"""
    return times.clock(to_samples(seconds), 1)


def tell(message: str) -> None:
    """A line for the user that is no result, so on stderr."""
    print(printable(message), file=sys.stderr)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns on stdout. Cells are never cut, wrapped or read as markup.

    rich measures the cells. Its `Table` takes 9 s for 20,000 rows of five, and this 0.3 s.
    """
    from rich.cells import cell_len, set_cell_size

    lines = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = (set_cell_size(cell, width) for cell, width in zip(line, widths, strict=True))
        print("  ".join(cells).rstrip())
