"""The names that a person gives to voices on air, and how a stream's engine comes to use them."""

import copy
import sqlite3
from collections.abc import Mapping

from streamspk.diarization.pipeline import Pipeline
from streamspk.scoring.decision import Match, VoiceMatch
from streamspk.scoring.roster import Roster
from streamspk.scoring.voiceprint import Voiceprint
from streamspk.store.index import voice_names
from streamspk.store.index.voice_names import VoiceName


class GivenNames:
    """The names in force in open runs. `version` rises whenever they change."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._commits: int | None = None
        self._by_run: dict[str, dict[int, VoiceName]] = {}
        self.version = 0

    def refresh(self) -> None:
        """Reads them again if another process has written anything. Cheap to poll."""
        commits = voice_names.others_commits(self._db)
        if commits == self._commits:
            return
        by_run: dict[str, dict[int, VoiceName]] = {}
        for given in voice_names.of_open_runs(self._db):
            by_run.setdefault(given.run, {})[given.voice] = given
        self.version += by_run != self._by_run
        self._by_run = by_run
        self._commits = commits

    def of_run(self, run: str) -> Mapping[int, VoiceName]:
        return self._by_run.get(run, {})

    def by_mention(self) -> dict[int, str]:
        given = (each for of_run in self._by_run.values() for each in of_run.values())
        return {each.mention: each.name for each in given if each.name}


def match_of(given: VoiceName | None, llr: float = 0.0) -> VoiceMatch:
    """A person's word is taken as certain. Whether a turn is that voice's is still in doubt."""
    if given is None or given.name is None:
        return VoiceMatch()
    return VoiceMatch((Match(given.mention, given.name, 1.0),), 0.0, llr)


class _OverruledRoster(Roster):
    def __init__(self, roster: Roster, given: Mapping[int, VoiceName]) -> None:
        vars(self).update(vars(roster))
        self._given = given

    def match_voices(self, voiceprints: Mapping[int, Voiceprint]) -> dict[int, VoiceMatch]:
        return {
            voice: match_of(self._given[voice], match.llr) if voice in self._given else match
            for voice, match in super().match_voices(voiceprints).items()
        }


def with_names(pipeline: Pipeline, given: Mapping[int, VoiceName]) -> Pipeline:
    """The pipeline of one run, in which these voices have these names."""
    if not given:
        return pipeline
    own = copy.copy(pipeline)
    own.roster = _OverruledRoster(pipeline.roster, given)
    return own
