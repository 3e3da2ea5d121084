"""Deletes the voiceprints of strangers on live streams once their time is up."""

import logging
import time

from streamspk.config import Config
from streamspk.speakers.erase import expire_voiceprints
from streamspk.state.directory import State

log = logging.getLogger(__name__)

_ROUND_S = 3_600.0


class VoiceprintExpiry:
    """Looks once an hour, and deletes a batch at a time.

    It goes by the earlier of two rounds' times, so a clock that is briefly ahead deletes nothing.
    """

    def __init__(self, state: State) -> None:
        self._state = state
        self._last_round = time.monotonic()
        self._last_wall = time.time()
        self._deleted = 0

    def run(self, config: Config) -> None:
        if (days := config.keep_live_voiceprints_days) is None:
            return
        keep_s = 86_400 * days
        if time.monotonic() - self._last_round < min(keep_s, _ROUND_S):
            return
        before = min(self._last_wall, time.time()) - keep_s
        if deleted := expire_voiceprints(self._state, before, config.least_confidence):
            self._deleted += deleted
            return
        if self._deleted:
            log.info("deleted %d strangers' voiceprints older than %g days", self._deleted, days)
        self._deleted = 0
        self._last_round = time.monotonic()
        self._last_wall = time.time()
