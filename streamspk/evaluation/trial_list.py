"""Reads a trial list, in Kaldi's order (model, test, answer) or VoxCeleb's (answer, model, test)."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from streamspk.audio.files import has_media_suffix
from streamspk.errors import StreamspkError
from streamspk.labels.tables import path_in, read_rows

_ANSWERS = dict.fromkeys(("target", "tgt", "1", "1.0", "true", "yes"), True) | dict.fromkeys(
    ("nontarget", "non-target", "imp", "impostor", "imposter", "0", "0.0", "false", "no"), False
)

_HEADINGS = (
    ("model", "enrol", "speaker"),
    ("test", "segment"),
    ("answer", "key", "label", "target"),
)


class Trial(NamedTuple):
    model: Path | str  # audio to enroll, or an enrolled name
    test: Path
    target: bool


def _columns(header: list[str]) -> list[int] | None:
    """Where a header puts the model, the test and the answer, if it names all three."""
    found = [
        [i for i, cell in enumerate(header) if cell.casefold().startswith(words)]
        for words in _HEADINGS
    ]
    return [places[0] for places in found] if all(found) else None


def _parts(cells: list[str]) -> tuple[str, str, bool] | None:
    if len(cells := [cell for cell in cells if cell]) == 3:
        for model, test, answer in (cells, (*cells[1:], cells[0])):
            if answer.casefold() in _ANSWERS:
                return model, test, _ANSWERS[answer.casefold()]
    return None


def read_trials(path: Path, root: Path, enrolled: Callable[[str], str | None]) -> list[Trial]:
    """`enrolled` gives a name as it is stored, if someone has it. Every file is checked before any is scored."""

    @functools.cache
    def audio(cell: str) -> Path | None:
        return found if (found := path_in(root, cell)).exists() else None

    trials: list[Trial] = []
    named = functools.cache(enrolled)
    columns = None
    for number, cells in read_rows(path):
        if (
            parts := _parts([cells[i] for i in columns if i < len(cells)] if columns else cells)
        ) is None:
            if not trials and not any(map(has_media_suffix, cells)):
                columns = _columns(cells)  # a title or a header
                continue
            form = "'MODEL TEST target|nontarget' or '1|0 MODEL TEST'"
            raise StreamspkError(
                f"{path}, line {number}: expected {form}, found {str(cells)[:120]}"
            )
        model = audio(parts[0]) or named(parts[0])
        test = audio(parts[1])
        if model is None:
            raise StreamspkError(
                f"{path}, line {number}: '{parts[0]}' is neither audio in {root} nor enrolled"
            )
        if test is None or test.is_dir():
            raise StreamspkError(f"{path}, line {number}: there is no file '{parts[1]}' in {root}")
        trials.append(Trial(model, test, parts[2]))
    if len({trial.target for trial in trials}) < 2:
        raise StreamspkError(f"{path} needs both target and nontarget trials")
    return trials
