"""The command `forget`."""

from typing import Annotated

import typer

from streamspk.cli.options import ConfigOption, StateOption, open_state, printable, tell
from streamspk.cli.results import counted
from streamspk.errors import StreamspkError

app = typer.Typer()


@app.command()
def forget(
    recording: Annotated[
        str, typer.Argument(metavar="RECORDING", help="A file, or a name as `search` prints it.")
    ],
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="Delete its corrections without asking.")
    ] = False,
    state: StateOption = None,
    config: ConfigOption = None,
) -> None:
    """Drop a file or a live run from the index, with its voiceprints. The file itself stays."""
    from streamspk.archive import forget as forgetting
    from streamspk.archive.search.lookup import NotIndexedError
    from streamspk.speakers.erase import finish_erasing

    with open_state(state, config)[0] as opened:
        was_cut_short = finish_erasing(opened)
        if was_cut_short:
            tell("Finished erasing an earlier removal.")
        try:
            doomed = forgetting.plan(opened, recording)
        except NotIndexedError:
            if was_cut_short:
                return
            raise
        if doomed.corrections:
            tell(f"This deletes {counted(doomed.corrections, 'correction')} of {doomed.name}.")
            if not yes:
                typer.confirm("Go on? This cannot be undone", abort=True, err=True)
        if not forgetting.forget(opened, recording, doomed.corrections):
            raise StreamspkError(f"{doomed.name} has just been corrected; try again")
    print(printable(f"Forgot {doomed.name}, with its turns and voiceprints."))
    for name in dict.fromkeys(copy.name for copy in doomed.copies):
        tell(f"The same audio stays in the index as {name}.")
