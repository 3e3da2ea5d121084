"""Keeps the finished stages of a training in a folder, so that it can go on after a stop."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from streamspk.atomic import write_file
from streamspk.errors import StreamspkError
from streamspk.npz import digest, from_npz, to_npz

T = TypeVar("T")
_VERSION = 1


def fingerprint(files: Iterable[Path]) -> list[tuple[str, int]]:
    """What tells these files from others, wherever they have been copied to."""
    return [(file.name, file.stat().st_size) for file in files]


@dataclass(frozen=True)
class Checkpoints:
    """A stage's file is named after its inputs, so that other audio or settings start afresh."""

    folder: Path | None  # None keeps nothing
    inputs: object = ()  # those of every stage

    def stage(
        self, name: str, kind: type[T], inputs: object, make: Callable[[Path | None], T]
    ) -> T:
        """The stage's kept result, or else what `make` gives. It gets a file for its own state."""
        if self.folder is None:
            return make(None)
        path = self.folder / f"{name}-{digest(self.inputs, inputs)}.npz"
        if path.exists():
            try:
                return from_npz(path.read_bytes(), kind, _VERSION)
            except ValueError as error:
                raise StreamspkError(f"{path} is not a usable checkpoint: {error}") from error
        unfinished = path.with_suffix(".pt")
        result = make(unfinished)
        write_file(path, to_npz(result, _VERSION))
        unfinished.unlink(missing_ok=True)
        return result
