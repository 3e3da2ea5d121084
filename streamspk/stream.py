"""The part of the Python API that takes a program's samples."""

from __future__ import annotations

import secrets
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import numpy as np

from streamspk.arrays import Samples
from streamspk.diarization.decisions import Decision
from streamspk.diarization.reports import Stamp, event_of
from streamspk.errors import StreamspkError
from streamspk.events import Event, check_stream_name
from streamspk.service.client.pcm import Pcm, checked_samples

if TYPE_CHECKING:
    from streamspk.diarization.pipeline import Pipeline

STEP_S = 0.32
_CHUNK_S = 8


def _checked_rate(rate: int) -> int:
    if not 4_000 <= rate <= 768_000:
        raise StreamspkError(f"{rate} is no sample rate in Hz")
    return rate


def chunks_of(samples: Pcm, rate: int) -> Iterator[Samples]:
    """At 16 kHz, a few seconds at a time, so that a long array is never copied whole."""
    from streamspk.audio.resampling import Resampler

    array: Any = np.asarray(samples)
    if array.ndim != 1:
        checked_samples(array)  # raises
    resampler = Resampler()
    step = round(_CHUNK_S * _checked_rate(rate))
    for first in range(0, len(array), step):
        yield resampler.push(checked_samples(array[first : first + step]), rate)
    yield resampler.finish()


class Stream:
    """The engine in this process.

    It stores nothing, and knows the speakers who were enrolled when it was made.
    """

    def __init__(self, pipeline: Pipeline, name: str, rate: int, step_s: float) -> None:
        from streamspk.audio.resampling import Resampler
        from streamspk.diarization.online import Engine

        self._name = check_stream_name(name)
        self._run = secrets.token_hex(8)
        self._seq = 0
        self._engine = Engine(pipeline)
        self._resampler = Resampler()
        self._rate = _checked_rate(rate)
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
