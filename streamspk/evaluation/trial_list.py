"""Reads a trial list: Kaldi's (model, test, answer) or VoxCeleb's (answer, model, test)."""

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
    """One line of a trial list."""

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
    """A line's model, test and answer, or None if it is not a trial."""
    cells = [cell for cell in cells if cell]
    if len(cells) == 3:
        for model, test, answer in (cells, (*cells[1:], cells[0])):
            if answer.casefold() in _ANSWERS:
                return model, test, _ANSWERS[answer.casefold()]
    return None


def read_trials(path: Path, root: Path, enrolled: Callable[[str], str | None]) -> list[Trial]:
    """Reads a list and checks its files. `enrolled` gives a name as stored, if someone has it."""

    @functools.cache
    def audio(cell: str) -> Path | None:
        found = path_in(root, cell)
        return found if found.exists() else None

    trials: list[Trial] = []
    named = functools.cache(enrolled)
    columns = None
    for number, cells in read_rows(path):
        ordered = [cells[i] for i in columns if i < len(cells)] if columns else cells
        parts = _parts(ordered)
        if parts is None:
            if not trials and not any(map(has_media_suffix, cells)):
                columns = _columns(cells)  # a title or a header
                continue
            form = "'MODEL TEST target|nontarget' or '1|0 MODEL TEST'"
            raise StreamspkError(
                f"{path}, line {number}: expected {form}, found {str(cells)[:120]}"
            )
        model_cell, test_cell, is_target = parts
        model = audio(model_cell) or named(model_cell)
        test = audio(test_cell)
        where = f"{path}, line {number}"
        if model is None:
            raise StreamspkError(f"{where}: '{model_cell}' is neither audio in {root} nor enrolled")
        if test is None or test.is_dir():
            raise StreamspkError(f"{where}: there is no file '{test_cell}' in {root}")
        trials.append(Trial(model, test, is_target))
    if len({trial.target for trial in trials}) < 2:
        raise StreamspkError(f"{path} needs both target and nontarget trials")
    return trials
