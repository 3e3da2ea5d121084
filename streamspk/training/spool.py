"""A list of arrays that lives on disk."""

import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray


class Spool:
    """Arrays in a temporary file. It has no name, so not even a crash leaves it behind."""

    def __init__(self, folder: Path | None = None, arrays: Iterable[NDArray[Any]] = ()) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._offsets = [0]
        for array in arrays:
            self.append(array)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._file.close()

    def append(self, array: NDArray[Any]) -> None:
        self._file.seek(self._offsets[-1])
        np.save(self._file, array)
        self._offsets.append(self._file.tell())

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, number: int) -> NDArray[Any]:
        self._file.seek(self._offsets[number])
        return np.asarray(np.load(self._file))

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return (self[number] for number in range(len(self)))
