"""Turns the sessions' notes into events, and stores them."""

import logging
from collections.abc import Collection
from dataclasses import replace
from datetime import UTC, datetime

import msgspec

from streamspk import events
from streamspk.diarization.decisions import FinalTurn, OpenTurn, TurnStart
from streamspk.diarization.pipeline import Pipeline
from streamspk.diarization.reports import Stamp, event_of, renamed
from streamspk.errors import StreamspkError
from streamspk.scoring.voiceprint import Voiceprint
from streamspk.service.server.checkpoint import Checkpoint
from streamspk.service.server.given_names import GivenNames
from streamspk.service.server.session import Ended, Lost, Note, Session, Started, TurnToStore
from streamspk.speakers.live import learn_voiceprint
from streamspk.state.directory import State
from streamspk.state.matching import put_voices
from streamspk.store import journal
from streamspk.store.index import corrections, recordings, turns, voices
from streamspk.store.index.voice_names import VoiceName
from streamspk.store.speakers import names_by_id
from streamspk.units import RATE, to_seconds

log = logging.getLogger(__name__)


class EventWriter:
    """Writes events, index rows and checkpoints in one transaction: all or nothing."""

    def __init__(self, state: State) -> None:
        self.given = GivenNames(state.db)
        self._state = state
        self._db = state.db
        self._names: dict[int, str] = {}
        self._names_version = (-1, -1)
        self.latest_seq = journal.latest_seq(state.db)

    def unfinished_runs(self) -> list[Checkpoint]:
        return [msgspec.json.decode(text, type=Checkpoint) for text in journal.open_runs(self._db)]

    def ended_run(self, run: str) -> Checkpoint | None:
        text = journal.ended_run(self._db, run)
        return None if text is None else msgspec.json.decode(text, type=Checkpoint)

    def commit(
        self, streams: Collection[Session], pipeline: Pipeline, revision: int
    ) -> list[tuple[events.Event, bytes]]:
        """Stores the notes, and returns each event with its JSON. A failed call can be repeated."""
        stored: list[tuple[events.Event, bytes]] = []
        with self._state.transaction() as db:
            # Names are read under the write lock, so that none is written after its removal.
            self.given.refresh()
            current = self._state.revision(), self.given.version
            if current != self._names_version:
                self._names = names_by_id(db) | self.given.by_mention()
                self._names_version = current
            seq = journal.latest_seq(db)
            now = datetime.now(UTC)
            for stream in streams:
                checkpoint = stream.checkpoint
                for note in stream.notes:
                    seq += 1
                    checkpoint.last_seq = seq
                    stamp = Stamp(seq, checkpoint.stream, checkpoint.run, now)
                    event, mentions = self._event_of(note, stamp)
                    stored.append((event, journal.append(db, event, mentions)))
                    if isinstance(note, OpenTurn | TurnToStore | Ended):
                        self._index(note, checkpoint, pipeline, revision)
                encoded = msgspec.json.encode(checkpoint)
                journal.save_run(db, checkpoint.run, now.timestamp(), checkpoint.ended, encoded)
        self.latest_seq = seq
        return stored

    def _event_of(self, note: Note, stamp: Stamp) -> tuple[events.Event, journal.Mentions | None]:
        match note:
            case Started():
                return events.StreamStarted(**stamp.fields(0), source=note.source), None
            case Ended():
                fields = stamp.fields(note.at)
                duration = to_seconds(note.at)
                return events.StreamEnded(**fields, duration=duration, reason=note.reason), None
            case Lost():
                start = to_seconds(note.start)
                end = to_seconds(note.end)
                fields = stamp.fields(note.end)
                return events.Gap(**fields, start=start, end=end, reason=note.reason), None
            case TurnStart():
                return event_of(note, stamp), None
            case OpenTurn():
                return self._attribution(note, stamp, None)
            case TurnToStore():
                return self._attribution(note.turn, stamp, note.on_air)

    def _attribution(
        self, decision: OpenTurn | FinalTurn, stamp: Stamp, on_air: float | None
    ) -> tuple[events.Event, journal.Mentions]:
        """An `identity` or `turn` event under today's names, and the ids that it mentions."""
        naming = renamed(decision.naming, self._names)
        mentions = journal.Mentions(
            decision.voice, naming.speaker_id, tuple(c.speaker_id for c in naming.candidates)
        )
        return event_of(replace(decision, naming=naming), stamp, on_air), mentions

    def _index(
        self,
        note: OpenTurn | TurnToStore | Ended,
        checkpoint: Checkpoint,
        pipeline: Pipeline,
        revision: int,
    ) -> None:
        """Brings the run's recording up to date, and adds a final turn with its voiceprint."""
        db = self._db
        recording = recordings.live_recording(db, checkpoint.stream, checkpoint.run)
        recordings.update_live(db, recording, checkpoint.heard, checkpoint.on_air)
        if not isinstance(note, TurnToStore):
            return
        turn = note.turn
        given = self.given.of_run(checkpoint.run).get(turn.voice)
        if turn.voiceprint is not None and note.pipeline and not self._is_erased(recording, turn):
            if note.pipeline.recogniser.id != pipeline.recogniser.id:
                pipeline = note.pipeline
                revision = 0
            elif given:
                self._learn(given, turn.voiceprint, pipeline)
            put_voices(db, recording, {turn.voice: turn.voiceprint}, pipeline, revision)
        aired = None if note.on_air is None else note.on_air + turn.start / RATE
        turns.add_turn(db, recording, turn.voice, turn.start, turn.end, turn.membership, aired)
        if given and (given.name is None or turn.membership >= pipeline.least_confidence):
            voice_id = voices.voice_id(db, recording, turn.voice)
            span = turn.start, turn.end
            corrections.add(db, recording, voice_id, *span, given.name, None, given.made)

    def _learn(self, given: VoiceName, voiceprint: Voiceprint, pipeline: Pipeline) -> None:
        """Goes on with the enrollment of a guest whom a person has named on air."""
        try:
            learn_voiceprint(self._db, pipeline, given, voiceprint)
        except StreamspkError:
            log.warning(
                "run %s: voice %d sounds like another speaker, and is not learned",
                given.run,
                given.voice,
            )

    def _is_erased(self, recording: int, turn: FinalTurn) -> bool:
        """Whether the turn's voice is a removed speaker's, which the engine still remembers.

        It is stored again only if they enroll again.
        """
        if turn.naming.speaker_id is not None:
            return turn.naming.speaker_id not in self._names
        return voices.is_erased(self._db, recording, turn.voice)
