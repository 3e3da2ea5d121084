"""The cells that a tracker or a second look may still need."""

from collections import deque

import numpy as np

from streamspk.model.extractor import Cells


class History:
    def __init__(self) -> None:
        self._batches: deque[tuple[int, Cells]] = deque()
        self._end = 0

    def add(self, cells: Cells) -> None:
        self._batches.append((self._end, cells))
        self._end += len(cells.odds)

    def forget_before(self, cell: int) -> None:
        while len(self._batches) > 1 and self._batches[1][0] <= cell:
            self._batches.popleft()

    def span(self, start: int, end: int) -> Cells:
        """A copy of those cells."""
        cut = [
            [field[max(start - first, 0) : end - first] for field in cells]
            for first, cells in self._batches
            if first < end and first + len(cells.odds) > start
        ]
        return Cells(*map(np.concatenate, zip(*cut, strict=True)))
