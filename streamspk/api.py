"""The Python API: push samples and get events, index files, search, and talk to the daemon."""

from __future__ import annotations

import functools
import logging
import os
import secrets
from collections.abc import Collection, Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeAlias

import numpy as np

from streamspk.archive.hits import Hit, hit
from streamspk.arrays import Samples
from streamspk.config import load_config, state_directory
from streamspk.diarization.decisions import Decision
from streamspk.diarization.reports import Stamp, event_of
from streamspk.errors import StreamspkError
from streamspk.events import Event, check_stream_name
from streamspk.review import Review
from streamspk.service import subscriber
from streamspk.service.client.pcm import Pcm, checked_samples
from streamspk.service.protocol import wire
from streamspk.service.protocol.addresses import Address, find_daemon
from streamspk.state.directory import State
from streamspk.store.folder import require_state
from streamspk.store.speakers import list_speakers
from streamspk.units import RATE, to_samples

if TYPE_CHECKING:
    from streamspk.diarization.pipeline import Pipeline
    from streamspk.speakers.enroll import EnrollmentReport

PathLike: TypeAlias = str | os.PathLike[str]

STEP_S = 0.32


class Stream:
    """The engine in this process.

    It stores nothing, and knows the speakers who were enrolled when it was made.
    """

    def __init__(self, pipeline: Pipeline, name: str, rate: int, step_s: float) -> None:
        from streamspk.audio.resampling import Resampler
        from streamspk.diarization.online import Engine

        if not 4_000 <= rate <= 768_000:
            raise StreamspkError(f"{rate} is no sample rate in Hz")
        self._name = check_stream_name(name)
        self._run = secrets.token_hex(8)
        self._seq = 0
        self._engine = Engine(pipeline)
        self._resampler = Resampler()
        self._rate = rate
        self._step = round(step_s * rate)
        self._waiting = list[Samples]()
        self._waiting_samples = 0
        self._is_finished = False

    def push(self, samples: Pcm) -> list[Event]:
        """Takes any number of samples. Gives the `speaker_change`, `identity` and `turn` events."""
        if self._is_finished:
            raise StreamspkError("the stream is finished")
        self._waiting.append(checked_samples(samples))
        self._waiting_samples += len(self._waiting[-1])
        return self._events(self._run_engine()) if self._waiting_samples >= self._step else []

    def finish(self) -> list[Event]:
        """Ends the stream, and gives its last events."""
        if self._is_finished:
            return []
        self._is_finished = True
        decisions = self._run_engine()
        decisions += self._engine.push(self._resampler.finish())
        decisions += self._engine.finish()
        return self._events(decisions)

    def _run_engine(self) -> list[Decision]:
        """Gives the engine the audio that has gathered."""
        if not self._waiting:
            return []
        samples = np.concatenate(self._waiting)
        self._waiting = []
        self._waiting_samples = 0
        return self._engine.push(self._resampler.push(samples, self._rate))

    def _events(self, decisions: Iterable[Decision]) -> list[Event]:
        events = []
        for decision in decisions:
            self._seq += 1
            stamp = Stamp(self._seq, self._name, self._run, datetime.now(UTC))
            events.append(event_of(decision, stamp))
        return events


class Streamspk(Review):
    """A state and its daemon, found as the commands find them. Use it from one thread."""

    def __init__(
        self,
        state: PathLike | None = None,
        config: PathLike | None = None,
        connect: str | None = None,
    ) -> None:
        self._config = load_config(Path(config) if config else None)
        self._connect = connect
        self._is_named = bool(state)
        self.path = state_directory(Path(state) if state else None, self._config)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if state := vars(self).pop("_state", None):
            state.close()

    @functools.cached_property
    def _state(self) -> State:
        """Opened when first needed: a client of a remote daemon has no state."""
        return State(self.path)

    def _address(self) -> Address:
        return find_daemon(self.path if self._is_named else None, self._config, self._connect)

    def speakers(self) -> list[str]:
        """The enrolled speakers' names."""
        return [speaker.name for speaker in list_speakers(self._state.db)]

    def enroll(
        self,
        name: str,
        *clips: PathLike | Pcm,
        replace: bool = False,
        force: bool = False,
        at: float | None = None,
    ) -> EnrollmentReport:
        """Enrolls a speaker, or adds to their clips, from files, folders or 16 kHz samples."""
        from streamspk.audio.clips import read_clips
        from streamspk.speakers.enroll import enroll

        paths = [Path(clip) for clip in clips if isinstance(clip, str | os.PathLike)]
        given = [checked_samples(clip) for clip in clips if not isinstance(clip, str | os.PathLike)]
        if paths:
            given += read_clips(paths)
        return enroll(
            self._state, name, given, replace, force, None if at is None else to_samples(at)
        )

    def stream(self, name: str = "stream", rate: int = RATE, step_s: float = STEP_S) -> Stream:
        """A new stream, whose engine runs whenever `step_s` of audio has gathered.

        A longer step is faster, and gives the same events later.
        """
        return Stream(self._state.pipeline(self._config), name, rate, step_s)

    def index(self, *paths: PathLike, jobs: int | None = None) -> list[Hit]:
        """Indexes files and folders, and gives all their turns.

        If a file fails, raises once the rest are stored.
        """
        from streamspk.archive.indexing.batch import Options, index_paths

        min_confidence = self._config.least_confidence
        options = Options(jobs, config=self._config)
        summary, rows = index_paths(self._state, list(map(Path, paths)), options)
        for path, cause in summary.partial:
            logging.getLogger(__name__).warning("%s: %s", path, cause)
        if summary.failed:
            (path, cause), *others = summary.failed
            more = f"; {len(others)} more failed too" if others else ""
            raise StreamspkError(f"{path}: {cause}{more}")
        index = self._state.index()
        return [hit(row, turn) for row in rows for turn in index.named_turns(row, min_confidence)]

    def search(
        self, name: str, least_confidence: float | None = None, path: str | None = None
    ) -> list[Hit]:
        """Where a speaker speaks, in indexed files and in the daemon's streams."""
        from streamspk.archive.search import queries

        require_state(self.path)
        min_confidence = (
            self._config.least_confidence if least_confidence is None else least_confidence
        )
        return list(queries.by_name(self._state, name, queries.Filter(min_confidence, path)))

    def send(
        self, source: PathLike | Iterable[Pcm], stream: str, live: bool | None = None
    ) -> wire.Closed:
        """Streams a file, a URL or chunks of 16 kHz samples to the daemon.

        Returns once the last event is stored.
        """
        from streamspk.service.client.sender import send

        if isinstance(source, str | os.PathLike):
            return send(self._address(), stream, os.fspath(source), live=live)
        chunks = [source] if isinstance(source, np.ndarray) else source
        return send(self._address(), stream, chunks, live=live)

    def subscribe(
        self,
        from_seq: int | None = None,
        follow: bool = True,
        types: Collection[str] = (),
        streams: Collection[str] = (),
        speakers: Collection[str] = (),
    ) -> Iterator[Event]:
        """The daemon's events, each once and in order, across its restarts.

        Without `from_seq`, from now on.
        """
        return subscriber.subscribe(self._address(), from_seq, follow, types, streams, speakers)


open = Streamspk
