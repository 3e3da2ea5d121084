"""Keeps the daemon's speakers, model and verifier in step with the state."""

import logging
import time

import soundfile

from streamspk import bundled
from streamspk.config import Config
from streamspk.diarization.online import Engine
from streamspk.diarization.pipeline import Pipeline
from streamspk.service.server.metrics import Metrics
from streamspk.state.directory import State
from streamspk.units import RATE

log = logging.getLogger(__name__)

_RETRY_S = 10.0


class PipelineReloader:
    """Holds the daemon's pipeline, and loads it again when the state or the settings change."""

    def __init__(self, state: State, metrics: Metrics, config: Config) -> None:
        self._state = state
        self._metrics = metrics
        self.config = config
        self.problem: str | None = None
        self._failed_revision: int | None = None
        self._retry_at = 0.0
        self._rest_until = 0.0
        self._loaded_with = self.config
        self.revision, self.pipeline = self._load()
        _warm_up(self.pipeline)

    def refresh(self, at_once: bool) -> bool:
        """Reloads if need be. True if there is a new pipeline; if that fails, the old one stays."""
        began = time.monotonic()
        if began < self._rest_until and not at_once:
            return False
        revision = self._state.revision()
        if revision == self.revision and self._loaded_with == self.config:
            return False
        if revision == self._failed_revision and began < self._retry_at:
            return False
        try:
            self.revision, self.pipeline = self._load()
        except Exception as error:
            problem = (
                f"cannot load the state's model or speakers, and goes on with the old: {error}"
            )
            if problem != self.problem:
                log.error("%s", problem)
            self.problem = problem
            self._failed_revision = revision
            self._retry_at = time.monotonic() + _RETRY_S
        else:
            self.problem = None
            self._failed_revision = None
        # Enrolling a folder changes the speakers many times in a row, and streams must go on.
        self._rest_until = time.monotonic() + min(10 * (time.monotonic() - began), 1.0)
        self._metrics.model_current.set(self.problem is None)
        return self.problem is None

    def _load(self) -> tuple[int, Pipeline]:
        """The state's revision and its pipeline."""
        revision = self._state.revision()  # first, so that a change while loading is seen next time
        pipeline = self._state.pipeline(self.config)
        self._loaded_with = self.config
        recogniser = pipeline.recogniser.id
        verifier = "on" if self._state.setup().verifier else "off"
        self._metrics.speakers.set(len(pipeline.roster.speakers))
        self._metrics.model.info({"recogniser": recogniser, "verifier": verifier})
        log.info(
            "%d speakers enrolled; recogniser %s, verifier %s",
            len(pipeline.roster.speakers),
            recogniser,
            verifier,
        )
        return revision, pipeline


def _warm_up(pipeline: Pipeline) -> None:
    """Runs the engine on some speech, so that the first stream need not wait for compiled code."""
    engine = Engine(pipeline)
    speech, _ = soundfile.read(bundled.CONVERSATION, 12 * RATE, dtype="float32")
    engine.push(speech)
    engine.finish()
