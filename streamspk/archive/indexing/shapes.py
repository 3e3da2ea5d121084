"""Finds the contents that are nearest in shape, for when a whole index is compared at once."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from scipy.spatial import KDTree

from streamspk.archive.indexing.sameness import SLACK
from streamspk.store.index.contents import NEAREST, SHAPE_SIZE

_PER_SLACK = 10  # the distance that a copy's length may add: about what its shape does


class Shapes:
    """A k-d tree of lengths and shapes. The latest ones wait beside it, until it is built again."""

    def __init__(self) -> None:
        self._known = set[int]()
        self._ids = np.zeros(0, np.int64)
        self._tree = KDTree(np.zeros((0, 1 + SHAPE_SIZE)))
        self._waiting = np.zeros((0, 2 + SHAPE_SIZE))

    def add(self, rows: Iterable[Sequence[int]]) -> None:
        """Each row is a content's id, its samples and its shape."""
        new = [[row[0], *_point(row[1], row[2:])] for row in rows if row[0] not in self._known]
        if not new:
            return
        self._known.update(int(row[0]) for row in new)
        self._waiting = np.concatenate((self._waiting, new))
        if len(self._waiting) > 4 * math.isqrt(len(self._ids)):
            self._ids = np.append(self._ids, self._waiting[:, 0].astype(np.int64))
            self._tree = KDTree(np.concatenate((self._tree.data, self._waiting[:, 1:])))
            self._waiting = self._waiting[:0]

    def nearest(self, samples: int, shape: Sequence[int]) -> list[int]:
        """The ids of those of about this length, the nearest first."""
        point = np.array(_point(samples, shape))
        _, places = self._tree.query(point, NEAREST, p=1)
        places = places[places < len(self._ids)]
        ids = np.append(self._ids[places], self._waiting[:, 0].astype(np.int64))
        offsets = np.abs(np.concatenate((self._tree.data[places], self._waiting[:, 1:])) - point)
        order = np.argsort(offsets.sum(1), kind="stable")[:NEAREST]
        return list(ids[order[offsets[order, 0] <= _PER_SLACK]].tolist())


def _point(samples: int, shape: Sequence[int]) -> list[float]:
    return [samples * _PER_SLACK / SLACK, *shape]
