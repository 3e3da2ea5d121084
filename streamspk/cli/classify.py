"""`classify`: supervector classifiers for any labels."""

from pathlib import Path
from typing import Annotated

import typer

from streamspk.baselines.names import KernelName
from streamspk.cli.options import ConfigOption, JsonOption, StateOption, printable, tell
from streamspk.errors import StreamspkError
from streamspk.jsonl import json_line

classify = typer.Typer(
    no_args_is_help=True, help="Train and apply a classifier of utterances, for your own labels."
)
app = typer.Typer()
app.add_typer(classify, name="classify")


@classify.command()
def train(
    labels: Annotated[
        Path,
        typer.Argument(
            metavar="LABELS",
            help="A folder with a subfolder for each label, or a table of file and label.",
        ),
    ],
    out: Annotated[
        Path, typer.Option("--out", metavar="FILE", help="Where to write the classifier.")
    ],
    kernel: Annotated[KernelName, typer.Option(help="The SVM's kernel.")] = "kl",
    gmm: Annotated[
        bool, typer.Option("--gmm", help="No SVM: a plain mixture for each label.")
    ] = False,
    two_stage: Annotated[
        bool,
        typer.Option(
            "--two-stage",
            help="Sex first, then a model for each. Needs a column sex, or SEX/LABEL folders.",
        ),
    ] = False,
    gaussians: Annotated[int, typer.Option(min=1, max=2048, help="The size of each mixture.")] = 64,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    state: StateOption = None,
    config: ConfigOption = None,
) -> None:
    """Train a classifier on labelled utterances."""
    from streamspk.atomic import replacing
    from streamspk.audio.clips import read_clips
    from streamspk.baselines.classifier import CEPSTRA
    from streamspk.baselines.storage import save_classifier
    from streamspk.features.utterance import features_of
    from streamspk.training.classifier import MAX_EXAMPLES, Example, train_classifier
    from streamspk.training.labels import read_labels

    rows = read_labels(labels, two_stage)
    examples = []
    if len(rows) > MAX_EXAMPLES:
        raise StreamspkError(
            f"{labels} has {len(rows)} files, and a classifier takes at most {MAX_EXAMPLES}"
        )
    for row in rows:
        features = features_of(CEPSTRA, read_clips([row.path])[0])
        if len(features):
            examples.append(Example(features, row.label, row.sex))
        else:
            tell(f"warning: left out {row.path}, which has no speech")
    classifier = train_classifier(examples, None if gmm else kernel, gaussians, two_stage, seed)
    with replacing(out) as draft:
        save_classifier(classifier, draft)
    names = ", ".join(sorted({example.label for example in examples}))
    print(printable(f"Wrote {out}: {names}, from {len(examples)} files."))


@classify.command()
def apply(
    classifier: Annotated[
        Path, typer.Argument(metavar="CLASSIFIER", help="What `classify train` wrote.")
    ],
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH...", help="Utterances, or folders of them.")
    ],
    as_json: JsonOption = False,
    state: StateOption = None,
    config: ConfigOption = None,
) -> None:
    """Label each file. One with no speech gets no label."""
    from streamspk.audio.clips import read_clips
    from streamspk.audio.files import media_files
    from streamspk.baselines.storage import load_classifier
    from streamspk.features.utterance import features_of

    loaded = load_classifier(classifier)
    failed = False
    files = [file for path in paths for file in (media_files(path) if path.is_dir() else [path])]
    if not files:
        raise StreamspkError("found no audio or video files")
    for file in files:
        try:
            features = features_of(loaded.cepstra, read_clips([file])[0])
        except StreamspkError as error:
            tell(f"streamspk: {error}")
            failed = True
            continue
        found = loaded(features) if len(features) else None
        if as_json:
            fields = {
                "label": found and found.label,
                "confidence": found and round(found.confidence, 3),
            }
            print(json_line({"file": str(file), **fields, "sex": found and found.sex}), end="")
        elif found:
            print(printable(f"{file}: {found.label} ({found.confidence:.2f})"))
        else:
            print(printable(f"{file}: no speech"))
    if failed:
        raise typer.Exit(1)
