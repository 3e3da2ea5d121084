"""`train`: a background model from the user's own audio."""

import os
from pathlib import Path
from typing import Annotated

import typer

from streamspk.cli.options import ConfigOption, StateOption, open_state, printable, tell
from streamspk.errors import StreamspkError

app = typer.Typer()


@app.command()
def train(
    folders: Annotated[
        list[Path],
        typer.Argument(
            metavar="FOLDER...", help="Speech, in a subfolder for each speaker if known."
        ),
    ],
    out: Annotated[Path, typer.Option("--out", metavar="FILE", help="Where to write the model.")],
    recipe: Annotated[
        str, typer.Option(metavar="NAME|FILE", help="A shipped recipe, or a YAML file.")
    ] = "wideband",
    backgrounds: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER", help="Subfolders music, singing, noise and rooms, to augment with."
        ),
    ] = None,
    networks_from: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="Take the networks from this model file.")
    ] = None,
    checkpoints: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Keep the work there, and go on from what it holds."),
    ] = None,
    unlabelled: Annotated[
        bool, typer.Option("--unlabelled", help="The subfolders are not speakers.")
    ] = False,
    seed: Annotated[
        int, typer.Option(min=0, help="The same audio, recipe and seed give the same model.")
    ] = 0,
    use: Annotated[
        bool, typer.Option("--use", help="Switch the state to the model, as `model use` does.")
    ] = False,
    state: StateOption = None,
    config: ConfigOption = None,
) -> None:
    """Train a background model for your own language, channel or task."""
    import sklearn  # noqa: F401  # needed last, so missed first

    from streamspk.atomic import replacing
    from streamspk.model.background import load_model, save_model
    from streamspk.speakers.switch import use_model
    from streamspk.training.corpus import files_by_speaker
    from streamspk.training.pipeline import train_model
    from streamspk.training.recipe import load_recipe

    chosen = load_recipe(recipe)
    speakers = files_by_speaker(folders, not unlabelled)
    out.parent.mkdir(parents=True, exist_ok=True)
    if out.is_dir() or not os.access(out.parent, os.W_OK):
        raise StreamspkError(f"cannot write {out}: give a file in a folder that you may write to")
    lender = load_model(networks_from) if networks_from else None
    model = train_model(speakers, chosen, seed, tell, out.parent, backgrounds, lender, checkpoints)
    with replacing(out) as draft:
        save_model(model, draft)
    print(printable(f"Wrote the model {model.id} to {out}."))
    if use:
        with open_state(state, config, create=True)[0] as opened:
            use_model(opened, out)
        print("The state now uses it.")
