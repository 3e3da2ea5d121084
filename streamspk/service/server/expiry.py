"""Deletes the voiceprints of strangers on live streams once their time is up."""

import logging
import math
import time

from streamspk.config import Config
from streamspk.service.server.retention import DAY_S, clock_for
from streamspk.speakers.erase import expire_voiceprints
from streamspk.state.directory import State

log = logging.getLogger(__name__)

_ROUND_S = 3_600.0


class VoiceprintExpiry:
    """Looks once an hour, and deletes a batch at a time. After a start, it may be a day late."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._clock = clock_for(state.db)
        self._last_round = -math.inf
        self._deleted = 0

    def run(self, config: Config) -> None:
        if (days := config.keep_live_voiceprints_days) is None:
            return
        keep_s = DAY_S * days
        elapsed = time.monotonic()
        before = self._clock.now(time.time(), elapsed, min(keep_s, DAY_S)) - keep_s
        if elapsed - self._last_round < min(keep_s, _ROUND_S):
            return
        if deleted := expire_voiceprints(self._state, before, config.least_confidence):
            self._deleted += deleted
            return
        if self._deleted:
            log.info("deleted %d strangers' voiceprints older than %g days", self._deleted, days)
        self._deleted = 0
        self._last_round = elapsed
