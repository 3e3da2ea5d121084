"""The Python API: diarize a file, push samples, index files, search, and talk to the daemon."""

from __future__ import annotations

import functools
import json
import logging
import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np

from streamspk.archive.hits import Hit, hit
from streamspk.archive.one_file import Heard, hear_file, hear_samples
from streamspk.archive.one_file import SpeakerTurn as SpeakerTurn
from streamspk.config import load_config, state_directory
from streamspk.errors import StreamspkError
from streamspk.events import Event
from streamspk.review import Review
from streamspk.service import subscriber
from streamspk.service.client.pcm import Pcm, checked_samples
from streamspk.service.protocol import wire
from streamspk.service.protocol.addresses import Address, find_daemon
from streamspk.speaker_count import GivenCount, parse_count
from streamspk.state.directory import State
from streamspk.store.folder import holds_state, require_state
from streamspk.store.speakers import list_speakers
from streamspk.stream import STEP_S, chunks_of
from streamspk.stream import Stream as Stream
from streamspk.units import RATE, to_samples

if TYPE_CHECKING:
    from streamspk.speakers.enroll import EnrollmentReport

PathLike: TypeAlias = str | os.PathLike[str]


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

    def diarize(
        self,
        audio: PathLike | Pcm,
        speakers: GivenCount | None = None,
        *,
        rate: int = RATE,
        channel: int | None = None,
    ) -> list[SpeakerTurn]:
        """Who speaks when in a file, a URL or samples, as plain dictionaries. It stores nothing."""
        return self._hear(audio, speakers, rate, channel).records()

    def label_transcript(
        self,
        audio: PathLike | Pcm,
        transcript: PathLike | Iterable[Any],
        speakers: GivenCount | None = None,
        *,
        format: str | None = None,
        rate: int = RATE,
        channel: int | None = None,
    ) -> Any:
        """A transcript with its speakers, as `diarize --transcript` writes it.

        A file comes back as text, and a recogniser's result as dictionaries and lists. With a
        `format`, either comes back as text in that format.
        """
        from streamspk.labels.transcripts.passages import WRITERS
        from streamspk.labels.transcripts.transcript import read_transcript, transcript_of

        if format not in (None, *WRITERS):
            raise StreamspkError(f"a transcript's format is one of {', '.join(WRITERS)}")
        if isinstance(transcript, str | os.PathLike):
            words = read_transcript(Path(transcript))
        else:
            words = transcript_of(transcript)
        turns = self._hear(audio, speakers, rate, channel).labelled_turns()
        enrolled = self.speakers() if holds_state(self.path) else []
        text = words.with_speakers(turns, format, enrolled).text
        return text if format or isinstance(transcript, str | os.PathLike) else json.loads(text)

    def _hear(
        self, audio: PathLike | Pcm, speakers: GivenCount | None, rate: int, channel: int | None
    ) -> Heard:
        count = None if speakers is None else parse_count(speakers)
        state = self._state if holds_state(self.path) else None
        if isinstance(audio, str | os.PathLike):
            return hear_file(state, self._config, os.fspath(audio), count, channel)
        if channel is not None:
            raise StreamspkError("`channel` is for a file: samples are one channel already")
        return hear_samples(state, self._config, filter(len, chunks_of(audio, rate)), count)

    def index(
        self,
        *paths: PathLike,
        jobs: int | None = None,
        speakers: GivenCount | None = None,
        catalogue: PathLike | None = None,
    ) -> list[Hit]:
        """Indexes files and folders, and gives all their turns.

        If a file fails, raises once the rest are stored.
        """
        from streamspk.archive.indexing.batch import Options, index_paths
        from streamspk.archive.indexing.catalogue import Catalogue

        min_confidence = self._config.least_confidence
        count = None if speakers is None else parse_count(speakers)
        options = Options(jobs, config=self._config, count=count)
        listed = Catalogue(Path(catalogue), self.speakers()) if catalogue else None
        summary, rows = index_paths(self._state, list(map(Path, paths)), options, listed=listed)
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


def diarize(
    audio: PathLike | Pcm,
    speakers: GivenCount | None = None,
    *,
    rate: int = RATE,
    channel: int | None = None,
    state: PathLike | None = None,
) -> list[SpeakerTurn]:
    """`Streamspk.diarize` in one call. For many files, `open()` loads the models only once."""
    with Streamspk(state) as opened:
        return opened.diarize(audio, speakers, rate=rate, channel=channel)
