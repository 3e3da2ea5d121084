"""Training speech from folders: decoded once, cut into pieces, and kept on disk."""

import logging
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import chain, islice, takewhile, zip_longest
from pathlib import Path
from typing import NamedTuple, Self

import joblib
import numpy as np

from streamspk.arrays import Samples
from streamspk.audio.files import media_files
from streamspk.audio.pieces import pieces_of
from streamspk.errors import StreamspkError
from streamspk.features.simulated_channels import at_unit_level
from streamspk.progress import Progress
from streamspk.training.spool import Spool
from streamspk.units import RATE

PIECE_S = 30
LEVEL = 0.05
_MIN_SAMPLES = RATE
_JOBS_A_WORKER = 150  # fewer are done before another process has started

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CorpusSettings:
    """How much audio training reads."""

    hours: float = 20.0  # of a larger corpus, this much is drawn, from all speakers in turn
    minutes_a_file: float = 5.0

    def __post_init__(self) -> None:
        if not (self.hours > 0 and 0 < self.minutes_a_file < 1e6):
            raise StreamspkError("corpus: hours and minutes_a_file must be positive")


class Owner(NamedTuple):
    """The numbers of a piece's speaker and file."""

    speaker: int
    session: int


class CorpusPiece(NamedTuple):
    """Up to PIECE_S of one file."""

    speaker: int
    session: int
    samples: Samples


def files_by_speaker(folders: Sequence[Path], labelled: bool = True) -> list[list[Path]]:
    """Groups files by subfolder. A file in none, or any if not `labelled`, is its own speaker."""
    speakers: dict[Path, list[Path]] = defaultdict(list)
    for folder in folders:
        files = media_files(folder)
        if not files:
            raise StreamspkError(f"{folder} has no audio or video files")
        for file in files:
            top = file.relative_to(folder).parts[0]
            speakers[Path(top) if labelled and folder / top != file else file].append(file)
    return list(speakers.values())


def workers_for(jobs: int) -> joblib.Parallel:
    """Processes for that many short jobs. The results come one by one, in order."""
    count = min(1 + jobs // _JOBS_A_WORKER, joblib.cpu_count())
    return joblib.Parallel(count, return_as="generator", max_nbytes=None)


def _read(file: Path, max_pieces: int) -> tuple[list[Samples], str | None]:
    """A file's first pieces, and the error that ended them, if one did."""
    pieces: list[Samples] = []
    try:
        pieces.extend(islice(pieces_of(file, PIECE_S * RATE), max_pieces))
    except StreamspkError as error:
        return pieces, str(error)
    return pieces, None


class Corpus(Sequence[CorpusPiece]):
    """Pieces of speech on disk, which can be read any number of times. A session is a file."""

    def __init__(self, scratch: Path | None = None) -> None:
        self.scratch = scratch
        self._spool = Spool(scratch)
        self.owners: list[Owner] = []  # one for each piece
        self.seconds = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._spool.close()

    def add(self, speaker: int, session: int, samples: Samples) -> None:
        self._spool.append(at_unit_level(samples).astype(np.float16))
        self.owners.append(Owner(speaker, session))
        self.seconds += len(samples) / RATE

    def __len__(self) -> int:
        return len(self.owners)

    def __getitem__(self, number: int) -> CorpusPiece:  # type: ignore[override]
        return CorpusPiece(*self.owners[number], self._spool[number].astype(np.float32) * LEVEL)

    def speakers_within(self, pieces: Collection[int]) -> set[int]:
        """The speakers who have no other pieces than these."""
        others = {owner.speaker for at, owner in enumerate(self.owners) if at not in pieces}
        return {owner.speaker for owner in self.owners} - others

    def read(
        self,
        speakers: Sequence[Sequence[Path]],
        settings: CorpusSettings,
        rng: np.random.Generator,
        progress: Progress,
    ) -> None:
        """Takes two files of each speaker in turn, since two sessions show how one voice varies."""
        shuffled = [
            [(who, file) for file in speakers[who]]
            for who in rng.permutation(len(speakers)).tolist()
        ]
        for files in shuffled:
            rng.shuffle(files)
        pairs = zip_longest(
            *([files[at : at + 2] for at in range(0, len(files), 2)] for files in shuffled),
            fillvalue=[],
        )
        max_pieces = max(round(settings.minutes_a_file * 60 / PIECE_S), 1)
        order = list(chain.from_iterable(chain.from_iterable(pairs)))

        def has_room(_: object) -> bool:
            return self.seconds < settings.hours * 3600

        jobs = (joblib.delayed(_read)(file, max_pieces) for _, file in takewhile(has_room, order))
        results = filter(has_room, workers_for(len(order))(jobs))
        for session, (pieces, error) in enumerate(results):
            before = self.seconds
            for samples in pieces:
                if len(samples) >= _MIN_SAMPLES:
                    self.add(order[session][0], session, samples)
            if error:
                log.warning("left out %r", error)
            if self.seconds // 1800 > before // 1800:
                progress(f"read {self.seconds / 3600:.1f} h")
        people = len({owner.speaker for owner in self.owners})
        progress(f"read {self.seconds / 60:.0f} minutes of {people} speakers")
