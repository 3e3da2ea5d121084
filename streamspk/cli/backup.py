"""The commands `backup` and `restore`."""

from pathlib import Path
from typing import Annotated

import typer

from streamspk.cli.options import ConfigOption, StateOption, open_state, printable
from streamspk.config import load_config, state_directory

app = typer.Typer()


@app.command()
def backup(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    state: StateOption = None,
    config: ConfigOption = None,
) -> None:
    """Copy the whole state into a folder. It is safe while the daemon or `index` runs."""
    from streamspk.state.backup import back_up

    with open_state(state, config)[0] as opened:
        back_up(opened.db, opened.path, folder)
    print(printable(f"Backed up {opened.path} to {folder}."))


@app.command()
def restore(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A folder that `backup` wrote.")],
    force: Annotated[
        bool, typer.Option("--force", help="Replace the state that is there.")
    ] = False,
    state: StateOption = None,
    config: ConfigOption = None,
) -> None:
    """Put a backup in the state's place. Stop the daemon first."""
    from streamspk.state.backup import restore

    directory = state_directory(state, load_config(config))
    restore(folder, directory, force)
    print(printable(f"Restored {directory} from {folder}."))
