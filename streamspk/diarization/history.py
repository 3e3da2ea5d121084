"""The recent cells of a stream."""

from collections import deque
from typing import NamedTuple

from streamspk.model.extractor import Cells


class _Run(NamedTuple):
    start: int
    end: int
    cells: Cells


class History:
    """Keeps runs of cells until they are forgotten. Cells are numbered from the stream's start."""

    def __init__(self) -> None:
        self._runs: deque[_Run] = deque()
        self._end = 0

    def add(self, cells: Cells) -> None:
        self._runs.append(_Run(self._end, self._end + cells.size, cells))
        self._end += cells.size

    def forget_before(self, cell: int) -> None:
        while len(self._runs) > 1 and self._runs[0].end <= cell:
            self._runs.popleft()

    def span(self, start: int, end: int) -> Cells:
        """A copy of those cells."""
        runs = [run for run in self._runs if run.start < end and run.end > start]
        first = runs[0].start
        joined = Cells.joined([run.cells for run in runs])
        return joined.where(slice(max(start - first, 0), end - first))
