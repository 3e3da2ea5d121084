"""A state directory: its database, and the recogniser and pipeline that follow from it.

The engine is imported only when it is needed, so that commands which read the index start quickly.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Self

from streamspk.config import Config
from streamspk.errors import StreamspkError
from streamspk.state import default_verifier, files
from streamspk.state.index import Index
from streamspk.store import database, folder, setup
from streamspk.store.clips import clip_ids
from streamspk.store.index import recordings, voices
from streamspk.store.setup import Setup

if TYPE_CHECKING:
    from streamspk.diarization.pipeline import Pipeline
    from streamspk.model.background import Model
    from streamspk.model.recogniser import Recogniser
    from streamspk.nets.verifier.network import Verifier


class State:
    """Opens or creates a state. Like its SQLite connection, it belongs to one thread.

    One that cannot be written can still be read: its upkeep is done in a temporary copy.
    """

    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().absolute()
        self._connections = ExitStack()
        self.db = self._connections.enter_context(closing(database.connect(self.path)))
        self._why_read_only = folder.why_read_only(self.path)
        self._loaded: tuple[Setup, Recogniser] | None = None
        if setup.has_format_1_ids(self.db):
            from streamspk.state.format_1 import migrate_ids

            migrate_ids(self._db_for_upkeep(), self.path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connections.close()

    def transaction(self) -> AbstractContextManager[sqlite3.Connection]:
        """A transaction for changes that must last."""
        if self._why_read_only:
            raise StreamspkError(self._why_read_only)
        return database.transaction(self.db)

    def upkeep(self) -> AbstractContextManager[sqlite3.Connection]:
        """A transaction for what can be worked out again, which a read-only state allows too."""
        return database.transaction(self._db_for_upkeep())

    def _db_for_upkeep(self) -> sqlite3.Connection:
        if self._why_read_only and not database.is_scratch_copy(self.db):
            self.db = self._connections.enter_context(closing(database.scratch_copy(self.db)))
        return self.db

    def revision(self) -> int:
        """Rises with every change of the speakers, the model or the verifier. Cheap to poll."""
        return setup.revision(self.db)

    def raise_revision(self) -> None:
        setup.raise_revision(self.db)

    def setup(self) -> Setup:
        return setup.read(self.db)

    def settle(self, on_move: Callable[[], None] = lambda: None) -> None:
        """Gives a new state CAM++ if it can be had. `on_move` is called as its download moves."""
        if setup.is_new(self.db) and not self._why_read_only:
            default_verifier.settle(self.db, self.path, on_move)

    def lacks_verifier(self) -> bool:
        """Whether the state has settled without a verifier, and not at the user's wish."""
        return setup.lacks_verifier(self.db)

    def model(self) -> Model:
        from streamspk.model.background import load_model

        if (name := self.setup().model) is None:
            return load_model()
        files.read(self.path / name)
        return load_model(self.path / name)

    def verifier(self) -> Verifier | None:
        if (name := self.setup().verifier) is None:
            return None
        from streamspk.nets.verifier.network import Verifier

        return Verifier(files.read(self.path / name))

    def recogniser(self) -> Recogniser:
        """The same object until the model, the verifier or its calibration changes."""
        from streamspk.model.recogniser import Recogniser, VerifierCalibration, shipped_calibration

        self.settle()
        now = self.setup()
        if self._loaded is None or self._loaded[0] != now:
            model = self.model()
            verifier = self.verifier()
            calibration = None
            if verifier and verifier.known:
                calibration = shipped_calibration(verifier.known, model)
            elif now.calibration:
                calibration = VerifierCalibration.from_bytes(now.calibration)
            self._loaded = now, Recogniser(model, verifier, calibration)
        return self._loaded[1]

    def index(self) -> Index:
        """The index, with its names brought up to date. It is the only way to read them."""
        self.update_index()
        return Index(self.db)

    def update_index(self) -> None:
        """Matches again the voices that are older than a change of speakers, model or verifier.

        A command that made the change calls it only so that the next reader need not wait. What an
        interruption leaves is done by the next call. With nothing to do, it loads no model.
        """
        while voices.has_stale(self.db, revision := self.revision()):
            from streamspk.state.matching import match_stale_voices

            pipeline = self.pipeline()
            self.index_recogniser()
            match_stale_voices(self.db, pipeline, revision)

    def index_recogniser(self) -> Recogniser:
        """The recogniser, for work on the index: files that another made are flagged out of date.

        A release with a new model or calibration raises no revision: only loading them shows it.
        """
        recogniser = self.recogniser()
        with self.upkeep() as db:
            recordings.mark_outdated_files(db, recogniser.id)
            setup.note_calibration(db, recogniser.calibration_id)
        return recogniser

    def pipeline(self, config: Config = Config()) -> Pipeline:  # noqa: B008 (it is immutable)
        """The recogniser and the enrolled speakers, to be run with these settings."""
        from streamspk.diarization.pipeline import Pipeline
        from streamspk.state import profiles

        recogniser = self.recogniser()
        speakers = profiles.enrolled(self._db_for_upkeep(), recogniser)
        if config.svm_changes and speakers:
            from streamspk.baselines.svm_changes import SvmPipeline
            from streamspk.state.clips import load_clips

            if with_clips := [speaker for speaker in speakers if clip_ids(self.db, speaker.id)]:
                clips = (list(load_clips(self.db, speaker.id).values()) for speaker in with_clips)
                return SvmPipeline(recogniser, speakers, config.least_confidence, clips)
        return Pipeline(recogniser, speakers, config.least_confidence)
