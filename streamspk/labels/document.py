"""One recording's labelled turns: what every label format is written from. Times are samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from streamspk.spans import without_self_overlap


class LabelledTurn(NamedTuple):
    """A turn, and its speaker's name or `unknown-N`."""

    start: int
    end: int
    label: str


@dataclass(frozen=True)
class Document:
    """The content of one label file."""

    stem: str  # the file's name, less the format's suffix
    turns: Sequence[LabelledTurn]
    samples: int = 0  # the recording's length
    channel: int = 0  # from 1; 0 is all channels mixed down
    media: Path | None = None  # an absolute path

    def tiers(self) -> dict[str, list[LabelledTurn]]:
        """Each label's turns. None overlaps the one before it."""
        tiers: dict[str, list[LabelledTurn]] = {}
        for turn in without_self_overlap(self.turns, lambda turn: turn.label):
            tiers.setdefault(turn.label, []).append(turn)
        return tiers
