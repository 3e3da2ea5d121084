"""A state directory: its database, and the recogniser and roster that follow from it."""

from __future__ import annotations

import sqlite3
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

from streamspk.store import database

if TYPE_CHECKING:
    from streamspk.model.background import Model
    from streamspk.model.recogniser import Recogniser
    from streamspk.nets.verifier.network import Verifier
    from streamspk.scoring.roster import Roster


@dataclass(frozen=True)
class Setup:
    """What recognises voices. `model` and `verifier` name files in the state directory."""

    model: str | None = None
    verifier: str | None = None
    calibration: bytes | None = None


class State:
    """Opens or creates a state. Like its SQLite connection, it belongs to one thread."""

    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().absolute()
        self.db = database.connect(self.path)
        self._loaded: tuple[Setup, Recogniser] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.db.close()

    def transaction(self) -> AbstractContextManager[sqlite3.Connection]:
        return database.transaction(self.db)

    def revision(self) -> int:
        """Rises with every change of the speakers, the model or the verifier. Cheap enough to poll."""
        return int(self.db.execute("SELECT revision FROM setup").fetchone()[0])

    def raise_revision(self) -> None:
        self.db.execute("UPDATE setup SET revision = revision + 1")

    def setup(self) -> Setup:
        return Setup(*self.db.execute("SELECT model, verifier, calibration FROM setup").fetchone())

    def model(self) -> Model:
        from streamspk.model.background import load_model

        name = self.setup().model
        return load_model(self.path / name if name else None)

    def verifier(self) -> Verifier | None:
        if (name := self.setup().verifier) is None:
            return None
        from streamspk.nets.verifier.network import Verifier

        return Verifier((self.path / name).read_bytes())

    def recogniser(self) -> Recogniser:
        """The same object until the model or the verifier changes."""
        from streamspk.model.recogniser import Recogniser

        setup = self.setup()
        if self._loaded is None or self._loaded[0] != setup:
            self._loaded = setup, Recogniser(self.model(), self.verifier(), setup.calibration)
        return self._loaded[1]

    def roster(self, least_confidence: float | None = None, svm_changes: bool = False) -> Roster:
        """The enrolled speakers. Those derived by an earlier release's built-in model are derived again first."""
        import numpy as np

        from streamspk.diarization.decisions import LEAST_CONFIDENCE
        from streamspk.scoring.roster import Enrolled, Roster
        from streamspk.speakers.switch import derive_again

        while True:
            recogniser = self.recogniser()
            rows = self.db.execute(
                "SELECT id, name, profile, recogniser FROM speakers ORDER BY id"
            ).fetchall()
            if all(row[3] == recogniser.id for row in rows):
                break
            derive_again(self)
        speakers = [
            Enrolled(number, name, np.frombuffer(profile, np.float32))
            for number, name, profile, _ in rows
        ]
        roster = Roster(
            recogniser, speakers, LEAST_CONFIDENCE if least_confidence is None else least_confidence
        )
        if svm_changes and speakers:
            from streamspk.baselines.svm_changes import svm_finder
            from streamspk.store.clips import load_clips

            roster.finder = svm_finder(
                recogniser, (list(load_clips(self.db, s.id).values()) for s in speakers)
            )
        return roster
