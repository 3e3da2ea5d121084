"""The offline engine: tracks a whole recording, resegments each chapter, and links their voices.

It makes no names. `Roster.match_voices` names the voices, at once or from the index.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from streamspk import tuning
from streamspk.arrays import Samples
from streamspk.diarization.clustering import OnlineClustering
from streamspk.diarization.history import History
from streamspk.diarization.pipeline import Pipeline
from streamspk.diarization.resegmentation import Chapter, resegment
from streamspk.diarization.tracker import Step, Tracker, TurnClustered
from streamspk.features.filterbank import CELL_SAMPLES
from streamspk.model.extractor import CELL_S, Cells, cells_of
from streamspk.model.recogniser import Recogniser
from streamspk.scoring.voiceprint import Part, Voiceprint


class VoiceTurn(NamedTuple):
    """A turn of a numbered voice. Times are samples."""

    start: int
    end: int
    voice: int
    membership: float  # the probability that it belongs to its voice


@dataclass(frozen=True, slots=True)
class Diarization:
    """A whole recording: its length in samples, its turns in order, and each voice's voiceprint."""

    samples: int
    turns: tuple[VoiceTurn, ...]
    voiceprints: dict[int, Voiceprint]


class _ChapterBuffer:
    """The cells and turns since the last resegmentation."""

    def __init__(self, recogniser: Recogniser) -> None:
        self._recogniser = recogniser
        self._history = History()
        self.turns: list[TurnClustered] = []

    def add(self, cells: Cells) -> None:
        self._history.add(cells._replace(band_powers=np.empty((cells.size, 0), np.float32)))

    def close(self, end: int) -> Iterator[Chapter]:
        """Resegments the turns, which all lie before the cell `end`, and drops their cells."""
        if self.turns:
            first = self.turns[0].start
            cells = self._history.span(first, self.turns[-1].end)
            spans = np.array([(turn.start, turn.end) for turn in self.turns]) - first
            chapter = resegment(self._recogniser, cells, self._verified(cells, first), spans)
            yield replace(chapter, spans=chapter.spans + first)
        self.turns = []
        self._history.forget_before(end)

    def _verified(self, cells: Cells, first: int) -> Part | None:
        """What the verifier made of each turn, spread over the cells that it embedded."""
        if self._recogniser.verifier is None:
            return None
        verified = Part.zeros(self._recogniser.verifier.dim, cells.size)
        speech = np.flatnonzero(cells.is_speech)
        for turn in self.turns:
            part = turn.voiceprint.verifier
            count = round(float(part.seconds) / CELL_S)
            rows = speech[np.searchsorted(speech, turn.start - first) :][:count]
            verified.values[rows[rows < turn.end - first]] = part.values / count
        return verified


def chapters_of(pipeline: Pipeline, runs: Iterable[Cells]) -> Iterator[Chapter]:
    """A recording's chapters. Each ends with a turn, so the cutting into runs does not move it."""
    tracker = Tracker(pipeline)
    buffer = _ChapterBuffer(pipeline.recogniser)
    first = 0

    def take(steps: Iterable[Step]) -> Iterator[Chapter]:
        nonlocal first
        for step in steps:
            if isinstance(step, TurnClustered):
                buffer.turns.append(step)
                if step.end - first >= tuning.CHAPTER_CELLS:
                    first = step.end
                    yield from buffer.close(first)

    for cells in runs:
        buffer.add(cells)
        yield from take(tracker.push(cells))
        while tracker.quiet_until - first >= 2 * tuning.CHAPTER_CELLS:  # music must not pile up
            first += tuning.CHAPTER_CELLS
            yield from buffer.close(first)
    yield from take(tracker.finish())
    yield from buffer.close(first)


def diarize(pipeline: Pipeline, chunks: Iterable[Samples]) -> Diarization:
    """Who speaks when, in memory that does not grow with the audio."""
    recogniser = pipeline.recogniser
    samples = 0

    def counted() -> Iterator[Samples]:
        nonlocal samples
        for chunk in chunks:
            samples += len(chunk)
            yield chunk

    runs = cells_of(recogniser.model, counted(), recogniser.verifier is not None)
    clustering = OnlineClustering(recogniser.within, recogniser.layout)
    voiceprints: dict[int, Voiceprint] = {}
    turns: list[VoiceTurn] = []
    for chapter in chapters_of(pipeline, runs):
        clusters = chapter.clusters.tolist()
        links = {c: clustering.match(chapter.voiceprints[c]) for c in dict.fromkeys(clusters)}
        links_numbered = {c: (v or clustering.reserve(), p) for c, (v, p) in links.items()}
        for cluster, (voice, link) in links_numbered.items():
            voiceprints[voice] = clustering.add(voice, chapter.voiceprints[cluster], link)
        spans = (chapter.spans * CELL_SAMPLES).tolist()
        for (start, end), cluster, membership in zip(
            spans, clusters, chapter.memberships.tolist(), strict=True
        ):
            voice, link = links_numbered[cluster]
            turns.append(VoiceTurn(start, end, voice, membership * link))
    turns = [turn._replace(end=min(turn.end, samples)) for turn in turns if turn.start < samples]
    return Diarization(samples, tuple(turns), {t.voice: voiceprints[t.voice] for t in turns})
