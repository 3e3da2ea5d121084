"""Chooses among the recordings that hold the same audio, so that each broadcast counts once."""

import os
from collections import defaultdict
from collections.abc import Iterable

from streamspk.store.index.rows import Recording
from streamspk.units import RATE

_SAME_AIR_TIME_S = 60  # a file's name gives the minute, and its header the second


def is_missing(row: Recording) -> bool:
    """Whether a recording's file is gone. One behind a closed folder or failing mount is not."""
    if row.path is None:
        return False
    try:
        os.stat(row.path)  # noqa: PTH116 (a Path costs more than the call)
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def counted_once(rows: Iterable[Recording]) -> set[int]:
    """The ids of the best copy of each content, and of each repeat at another air time."""
    by_content = defaultdict(list)
    for row in rows:
        if row.has_turns:
            by_content[row.content_id].append(row)
    return {row.id for copies in by_content.values() for row in _broadcasts(copies)}


def _broadcasts(copies: list[Recording]) -> list[Recording]:
    """A copy with no air time is taken for one of the broadcasts that have one."""
    if len(copies) == 1:
        return copies
    broadcasts: list[list[Recording]] = []
    free_at = -float("inf")
    for aired, row in sorted((row.aired, row) for row in copies if row.aired is not None):
        if aired >= free_at:
            broadcasts.append([])
            free_at = aired + min(row.samples / RATE, _SAME_AIR_TIME_S)
        broadcasts[-1].append(row)
    return [min(same, key=_rank) for same in broadcasts or [copies]]


def _rank(row: Recording) -> tuple[bool, bool, bool, int, int]:
    """The best copy is up to date, at hand and whole. The largest file is taken for the master."""
    return row.outdated, is_missing(row), row.status != "done", -(row.size or 0), row.id
