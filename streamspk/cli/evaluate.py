"""`evaluate`: error rates on labelled speakers, a trial list, or recordings with references."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamspk.baselines.names import PAPER_SYSTEMS, SYSTEMS
from streamspk.cli.options import (
    ConfigOption,
    JsonOption,
    StateOption,
    open_state,
    print_table,
    tell,
)
from streamspk.jsonl import json_line
from streamspk.names import name_key
from streamspk.state.directory import State
from streamspk.store.speakers import find_speaker, get_speaker

if TYPE_CHECKING:
    from streamspk.arrays import Samples
    from streamspk.evaluation.trials import Results

evaluate = typer.Typer(no_args_is_help=True, help="Measure error rates on your own labelled audio.")
app = typer.Typer()
app.add_typer(evaluate, name="evaluate")

SystemsOption = Annotated[
    str, typer.Option("--systems", metavar="NAME,...", help=f"Any of {', '.join(SYSTEMS)}; or all.")
]
ModelOption = Annotated[
    Path | None,
    typer.Option("--model", metavar="FILE", help="Try this model instead of the state's."),
]
PlotOption = Annotated[
    Path | None, typer.Option("--plot", metavar="FILE", help="Draw DET curves: .png, .svg or .pdf.")
]


def _systems(text: str, plot: Path | None, state: State | None) -> list[str]:
    """The names that --systems gives. It also checks --plot, which would fail after a long run."""
    if plot:
        if plot.suffix.lower() not in (".png", ".svg", ".pdf"):
            raise typer.BadParameter("--plot takes a .png, .svg or .pdf file")
        import streamspk.evaluation.plots  # noqa: F401
    names = list(dict.fromkeys(text.lower().replace(",", " ").split()))
    if names == ["all"]:
        if state:
            state.settle()
        has_verifier = state and state.setup().verifier
        return [*PAPER_SYSTEMS, "engine", *(["verifier"] if has_verifier else [])]
    if not names or not set(names) <= set(SYSTEMS):
        raise typer.BadParameter(f"--systems takes all, or any of {', '.join(SYSTEMS)}")
    return names


def _lengths(text: str | None) -> Sequence[float | None]:
    """The lengths that --seconds gives. None stands for whole files."""
    try:
        lengths = [float(part) for part in (text or "").split(",") if text]
    except ValueError:
        lengths = [math.nan]
    if not all(0.5 <= length <= 600 for length in lengths):
        raise typer.BadParameter("--seconds takes lengths from 0.5 to 600, such as 2,5,20")
    return lengths or [None]


def _report(found: Mapping[float | None, Results], plot: Path | None, as_json: bool) -> None:
    """Prints each system's error rates for each length of test, and draws the plot."""
    from streamspk.evaluation.rates import Estimate

    panels = {}
    rows = []
    for seconds, results in found.items():
        title = "whole files" if seconds is None else f"{seconds:g} s"
        panels[title] = results.errors()
        counts = {"targets": sum(results.target), "trials": len(results.target)}
        for system, errors in panels[title].items():
            draws = {
                "eer": errors.eer,
                "min_dcf": errors.min_dcf,
                "identification_error": errors.identification,
            }
            rates = {
                name: None if rate is None else Estimate.of(rate) for name, rate in draws.items()
            }
            if as_json:
                fields = {name: rate and rate._asdict() for name, rate in rates.items()}
                print(json_line({"system": system, "seconds": seconds, **counts, **fields}), end="")
            cells = [
                f"{r.value:.2f} ({r.low:.2f}-{r.high:.2f})" if r else "" for r in rates.values()
            ]
            rows.append([system, title, *counts.values(), *cells])
    if not as_json:
        print_table(
            ("system", "tests", "targets", "trials", "EER %", "minDCF %", "identification error %"),
            rows,
        )
    if plot:
        from streamspk.evaluation.plots import save_det

        save_det(panels, plot)


@evaluate.command()
def speakers(
    folder: Annotated[
        Path, typer.Argument(metavar="FOLDER", help="A subfolder of recordings for each speaker.")
    ],
    systems: SystemsOption = "default",
    seconds: Annotated[
        str | None,
        typer.Option(metavar="S,...", help="Cut tests to these lengths. Default: whole files."),
    ] = None,
    enroll_seconds: Annotated[
        int, typer.Option(min=1, max=600, help="Audio to enroll each speaker on.")
    ] = 60,
    tests: Annotated[
        int, typer.Option(min=1, help="The most tests of one length from one session.")
    ] = 10,
    model: ModelOption = None,
    plot: PlotOption = None,
    as_json: JsonOption = False,
    state: StateOption = None,
    config: ConfigOption = None,
) -> None:
    """Enroll each speaker on one session, and test on the others. No speaker is stored."""
    test_s = _lengths(seconds)
    from streamspk.evaluation.scorers import trial_scorer_of
    from streamspk.evaluation.trials import Plan, run_folder
    from streamspk.model.background import load_model

    with open_state(state, config, create=True)[0] as opened:
        names = _systems(systems, plot, None if model else opened)
        other = load_model(model) if model else None
        scorers = [trial_scorer_of(name, opened, other) for name in names]
    plan = Plan(enroll_s=enroll_seconds, test_s=test_s, tests_a_session=tests)
    _report(run_folder(folder, scorers, plan, tell), plot, as_json)


def _clips_of(state: State, model: Path | str) -> Sequence[Samples]:
    from streamspk.audio.clips import read_clips
    from streamspk.state.clips import load_clips

    if isinstance(model, Path):
        return read_clips([model])
    return list(load_clips(state.db, get_speaker(state.db, model).id).values())


@evaluate.command()
def trials(
    trial_list: Annotated[
        Path, typer.Argument(metavar="LIST", help="Lines of MODEL TEST target|nontarget.")
    ],
    root: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER", help="Where the list's paths start. Default: its own folder."
        ),
    ] = None,
    systems: SystemsOption = "default",
    model: ModelOption = None,
    plot: PlotOption = None,
    as_json: JsonOption = False,
    state: StateOption = None,
    config: ConfigOption = None,
) -> None:
    """Score a trial list. MODEL is a file, a folder or an enrolled name."""
    from streamspk.evaluation.scorers import trial_scorer_of
    from streamspk.evaluation.trial_list import read_trials
    from streamspk.evaluation.trials import run_list
    from streamspk.model.background import load_model

    with open_state(state, config, create=True)[0] as opened:
        names = _systems(systems, plot, None if model else opened)
        other = load_model(model) if model else None

        def enrolled(name: str) -> str | None:
            speaker = find_speaker(opened.db, name)
            return speaker.name if speaker else None

        listed = read_trials(trial_list, root or trial_list.parent, enrolled)
        results = run_list(
            listed,
            lambda: [trial_scorer_of(name, opened, other) for name in names],
            lambda m: _clips_of(opened, m),
            tell,
        )
    _report({None: results}, plot, as_json)


@evaluate.command()
def recordings(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="PATH...", help="Recordings or folders; show.wav needs show.rttm beside it."
        ),
    ],
    wrong_name: Annotated[
        float,
        typer.Option(
            metavar="PERCENT",
            min=0,
            max=100,
            help="Find the setting that holds wrong names to this.",
        ),
    ] = 1.0,
    as_json: JsonOption = False,
    state: StateOption = None,
    config: ConfigOption = None,
) -> None:
    """Compare the engine's turns and names with reference RTTM. Nothing is indexed."""
    from streamspk.audio.media import read_chunks
    from streamspk.diarization.offline import diarize
    from streamspk.evaluation.recordings import (
        SETTINGS,
        ScoredRecording,
        figures_at,
        safe_setting,
        with_references,
    )

    references, unlabelled = with_references(paths)
    if unlabelled:
        tell(
            f"warning: left out {len(unlabelled)} recordings that have no reference,"
            f" such as {unlabelled[0]}"
        )
    opened, settings = open_state(state, config, create=True)
    with opened:
        pipeline = opened.pipeline(settings)
    enrolled = frozenset(name_key(speaker.name) for speaker in pipeline.roster.speakers)
    if enrolled and not enrolled & {span.label for spans in references.values() for span in spans}:
        tell("warning: no reference label is an enrolled name, so every name given counts as wrong")
    scored = []
    for path, spans in references.items():
        found = diarize(pipeline, read_chunks(path))
        matches = pipeline.roster.match_voices(found.voiceprints)
        scored.append(ScoredRecording(spans, found.turns, matches, enrolled))
    now = settings.least_confidence
    figures = {setting: figures_at(scored, setting) for setting in SETTINGS}
    safe = safe_setting(figures, wrong_name)
    current = figures_at(scored, now)
    if as_json:
        suggested = safe and {"least_confidence": safe, **figures[safe]}
        summary = {"recordings": len(scored), "least_confidence": now, **current}
        print(json_line({**summary, "suggested": suggested}), end="")
        return
    rows = [["now", now, *current.values()]]
    if safe:
        rows.append(["suggested", safe, *figures[safe].values()])
    print_table(("", "least_confidence", *(f"{name} %" for name in current)), rows)
    if not safe:
        print(f"No setting names anyone while holding wrong names to {wrong_name:g}%.")
