"""The offline engine: cuts a recording into pieces, clusters each chapter, and resegments it.

It makes no names. `Roster.match_voices` names the voices, at once or from the index.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from streamspk import tuning
from streamspk.arrays import Samples
from streamspk.diarization.counting import cluster_at_least, group_voices
from streamspk.diarization.history import History
from streamspk.diarization.overlap import overlaps_in, with_overlaps
from streamspk.diarization.pieces import Cut, Piece, PieceCutter, Step
from streamspk.diarization.pipeline import Pipeline
from streamspk.diarization.resegmentation import resegment
from streamspk.diarization.voices import Voices
from streamspk.features.filterbank import CELL_SAMPLES
from streamspk.model.extractor import Cells, cells_of
from streamspk.scoring.decision import LEAST_CONFIDENCE
from streamspk.scoring.voiceprint import Voiceprint
from streamspk.spans import without_self_overlap
from streamspk.speaker_count import ANY_COUNT, SpeakerCount


class VoiceTurn(NamedTuple):
    """A turn of a numbered voice. Times are samples."""

    start: int
    end: int
    voice: int
    membership: float  # the probability that it belongs to its voice


@dataclass(frozen=True, slots=True)
class Diarization:
    """A whole recording. Times are samples."""

    samples: int
    turns: tuple[VoiceTurn, ...]  # in order of start; those of two voices may overlap
    voiceprints: dict[int, Voiceprint]
    overlaps: tuple[tuple[int, int], ...]  # where several speak, whether or not it is known who


class _Chapters:
    """Diarizes a recording a chapter at a time, each together with the voices before it."""

    def __init__(self, pipeline: Pipeline, count: SpeakerCount) -> None:
        self.turns: list[VoiceTurn] = []
        self.voiceprints: dict[int, Voiceprint] = {}
        self.overlaps: list[tuple[int, int]] = []
        self._count = count
        self._calibration = pipeline.recogniser.within.direction_calibration
        self._cutter = PieceCutter(pipeline)
        self._voices = Voices(
            pipeline.recogniser, hindsight=True, cluster=partial(cluster_at_least, count.min)
        )
        self._history = History()
        self._pieces: list[Piece] = []

    def push(self, cells: Cells) -> None:
        self._history.add(cells.for_resegmentation())
        self._take(self._cutter.push(cells))
        if not self._pieces:
            self._history.forget_before(self._cutter.quiet_until)
        elif self._overrun(self._cutter.quiet_until) >= tuning.MAX_TURN_CELLS:
            self._close()  # hours of music must not pile up

    def finish(self) -> None:
        self._take(self._cutter.finish())
        self._close()
        if self._count != ANY_COUNT and self.turns:
            self._merge_to_count()

    def _merge_to_count(self) -> None:
        """Merges voices as the count asks, and numbers those that are left from 1."""
        numbers, voices = self._voices.settled()
        into, sureness = group_voices(voices, self._count, self._calibration)
        merges = {}
        for number, place, chance in zip(numbers, into.tolist(), sureness.tolist(), strict=True):
            if (kept := numbers[place]) != number:
                merges[number] = kept, chance
                if chance >= LEAST_CONFIDENCE:  # two people's voiceprint could pass for either's
                    self.voiceprints[kept] += self.voiceprints[number]
        renumbered: dict[int, int] = {}
        turns = []
        for turn in self.turns:
            kept, chance = merges.get(turn.voice, (turn.voice, 1))
            voice = renumbered.setdefault(kept, len(renumbered) + 1)
            turns.append(turn._replace(voice=voice, membership=turn.membership * chance))
        self.turns = without_self_overlap(turns, lambda turn: turn.voice)
        self.voiceprints = {new: self.voiceprints[old] for old, new in renumbered.items()}

    def _take(self, steps: Iterable[Step]) -> None:
        for step in steps:
            if isinstance(step, Piece) and step.extends:
                self._pieces[-1] = step
            elif isinstance(step, Piece):
                self._pieces.append(step)
            elif isinstance(step, Cut) and self._pieces and self._ends_chapter(step):
                self._cutter.begin_afresh()
                self._close()

    def _ends_chapter(self, cut: Cut) -> bool:
        """A chapter ends at a likely change of voice, if one comes soon enough."""
        return self._overrun(cut.start) >= (0 if cut.change_odds > 0 else tuning.MAX_TURN_CELLS)

    def _overrun(self, cell: int) -> int:
        """How far a cell lies past the usual end of the open chapter."""
        return cell - self._pieces[0].cut.start - tuning.CHAPTER_CELLS

    def _close(self) -> None:
        pieces = self._pieces
        if not pieces:
            return
        first = pieces[0].cut.start
        assignment = self._voices.assign(pieces)
        spans = np.array([(piece.cut.start, piece.end) for piece in pieces]) - first
        cells = self._history.span(first, pieces[-1].end)
        turns = with_overlaps(cells, resegment(cells, spans, assignment))
        for start, end in overlaps_in(cells):
            self.overlaps.append(((first + start) * CELL_SAMPLES, (first + end) * CELL_SAMPLES))
        numbers: dict[int, int] = {}
        for start, end, label, membership in turns:
            if label not in numbers:
                numbers[label] = assignment.numbers[label] or self._voices.reserve()
            times = (first + start) * CELL_SAMPLES, (first + end) * CELL_SAMPLES
            self.turns.append(VoiceTurn(*times, numbers[label], membership))
        memberships = assignment.memberships(assignment.labels).tolist()
        for piece, label, membership in zip(pieces, assignment.labels, memberships, strict=True):
            if label in numbers:
                voice = numbers[label]
                self.voiceprints[voice] = self._voices.settle(voice, piece, membership)
        self._history.forget_before(pieces[-1].end)
        self._pieces = []


def diarize(
    pipeline: Pipeline, chunks: Iterable[Samples], count: SpeakerCount = ANY_COUNT
) -> Diarization:
    """Who speaks when, in memory that does not grow with the audio.

    There are as many voices as `count` says, unless there is too little speech for that many.
    """
    recogniser = pipeline.recogniser
    samples = 0

    def counted() -> Iterator[Samples]:
        nonlocal samples
        for chunk in chunks:
            samples += len(chunk)
            yield chunk

    chapters = _Chapters(pipeline, count)
    for cells in cells_of(recogniser.model, counted(), recogniser.verifier is not None):
        chapters.push(cells)
    chapters.finish()
    turns = [t._replace(end=min(t.end, samples)) for t in chapters.turns if t.start < samples]
    voiceprints = {turn.voice: chapters.voiceprints[turn.voice] for turn in turns}
    return Diarization(samples, tuple(turns), voiceprints, tuple(chapters.overlaps))
