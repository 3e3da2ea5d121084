"""A whole recording: the stream's tracker, then a second look at each chapter, then names for the voices."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from streamspk.arrays import Floats, Samples
from streamspk.diarization.change_detection import Finder
from streamspk.diarization.clustering import OnlineClustering
from streamspk.diarization.decisions import Diarized, FinalTurn
from streamspk.diarization.history import History
from streamspk.diarization.resegmentation import Refined, resegment
from streamspk.diarization.tracker import Step, Tracker, TurnClustered
from streamspk.features.filterbank import CELL_SAMPLES
from streamspk.model.extractor import CELL_S, SPEECH, Cells, cells_of
from streamspk.model.recogniser import Recogniser
from streamspk.scoring.fusion import SECONDS
from streamspk.scoring.roster import Roster

CHAPTER_CELLS = 3750  # ten minutes are looked at together, which bounds time and memory


class _Chapter:
    """The cells and turns since the last second look."""

    def __init__(self, recogniser: Recogniser) -> None:
        self._recogniser = recogniser
        self._history = History()
        self.turns: list[TurnClustered] = []

    def add(self, cells: Cells) -> None:
        self._history.add(cells._replace(powers=np.empty((len(cells.odds), 0), np.float32)))

    def close(self, end: int) -> Iterator[tuple[int, Refined]]:
        """Refines the turns, which all lie before cell `end`, and drops their cells."""
        turns = self.turns
        self.turns = []
        if turns:
            first = turns[0].start
            verified = slice(self._recogniser.model.width, self._recogniser.brief_width)
            cells = self._history.span(first, turns[-1].end)
            spans = np.array([(turn.start - first, turn.end - first) for turn in turns])
            if (
                self._recogniser.verifier
            ):  # what it heard is spread over those cells, and moves with them
                cells = cells._replace(
                    prints=np.pad(cells.prints, ((0, 0), (0, verified.stop - verified.start)))
                )
                for turn, (start, stop) in zip(turns, spans, strict=True):
                    heard = round(turn.voiceprint[verified][SECONDS] / CELL_S)
                    rows = start + np.flatnonzero(cells.odds[start:stop, SPEECH] > 0)[:heard]
                    cells.prints[rows, verified] = turn.voiceprint[verified] / heard
            yield first, resegment(self._recogniser, cells, spans)
        self._history.forget_before(end)


def refined_chapters(
    recogniser: Recogniser, batches: Iterable[Cells], finder: Finder | None = None
) -> Iterator[tuple[int, Refined]]:
    """Each chapter's first cell and its turns. Chapters end with a turn, so chunking does not move them."""
    tracker = Tracker(recogniser, finder=finder)
    chapter = _Chapter(recogniser)
    first = 0

    def take(steps: Iterable[Step]) -> Iterator[tuple[int, Refined]]:
        nonlocal first
        for step in steps:
            if isinstance(step, TurnClustered):
                chapter.turns.append(step)
                if step.end - first >= CHAPTER_CELLS:
                    first = step.end
                    yield from chapter.close(first)

    for cells in batches:
        chapter.add(cells)
        yield from take(tracker.push(cells))
        while tracker.quiet_until - first >= 2 * CHAPTER_CELLS:  # hours of music must not pile up
            first += CHAPTER_CELLS
            yield from chapter.close(first)
    yield from take(tracker.finish())
    yield from chapter.close(first)


def diarize_cells(
    roster: Roster, batches: Iterable[Cells]
) -> tuple[list[FinalTurn], dict[int, Floats]]:
    recogniser = roster.recogniser
    voices = OnlineClustering(recogniser.within, recogniser.width)
    voiceprints: dict[int, Floats] = {}
    rows: list[tuple[int, int, int, float]] = []
    for first, chapter in refined_chapters(
        recogniser, batches, roster.finder() if roster.finder else None
    ):
        in_order = list(dict.fromkeys(chapter.groups.tolist()))
        links = {group: voices.match(chapter.voiceprints[group]) for group in in_order}
        numbers = {group: voice or voices.reserve() for group, (voice, _) in links.items()}
        for group, voice in numbers.items():
            voiceprints[voice] = voices.add(voice, chapter.voiceprints[group], links[group][1])
        spans = ((chapter.spans + first) * CELL_SAMPLES).tolist()
        for (start, end), group, share in zip(
            spans, chapter.groups, chapter.memberships.tolist(), strict=True
        ):
            rows.append((start, end, numbers[group], share * links[group][1]))
    namers = {voice: roster.namer(voiceprint) for voice, voiceprint in voiceprints.items()}
    turns = [
        FinalTurn(end, number, start, end, voice, membership, namers[voice](membership))
        for number, (start, end, voice, membership) in enumerate(rows, 1)
    ]
    return turns, voiceprints


def diarize(roster: Roster, chunks: Iterable[Samples]) -> Diarized:
    samples = 0

    def counted() -> Iterator[Samples]:
        nonlocal samples
        for chunk in chunks:
            samples += len(chunk)
            yield chunk

    batches = cells_of(roster.recogniser.model, counted(), roster.recogniser.verifier is not None)
    turns, voiceprints = diarize_cells(roster, batches)
    turns = [turn for turn in turns if turn.start < samples]
    if turns and turns[-1].end > samples:
        turns[-1] = replace(turns[-1], at=samples, end=samples)
    return Diarized(samples, tuple(turns), {turn.voice: voiceprints[turn.voice] for turn in turns})
