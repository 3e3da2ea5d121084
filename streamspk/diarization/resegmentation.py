"""A second look at a stretch of a recording, with hindsight: regroups its turns and moves their boundaries."""

from dataclasses import dataclass

import numba
import numpy as np
from numpy.typing import NDArray

from streamspk.arrays import Floats
from streamspk.diarization.change_detection import LOOKAHEAD_CELLS, NONE
from streamspk.diarization.clustering import shares
from streamspk.model.extractor import CELL_S, CHANGE, SPEECH, Cells
from streamspk.model.recogniser import Recogniser
from streamspk.scoring.fusion import SECONDS, VECTOR, FusedScorer, put_row, unit_rows
from streamspk.tuning import LONGEST_TURN_CELLS, PAUSE_CELLS, SHORTEST_TURN_CELLS

Ints = NDArray[np.intp]
_ROUNDS = 2


@dataclass(frozen=True)
class Refined:
    spans: Ints  # (turns, 2) cells
    groups: Ints  # (turns,) numbered from 0
    memberships: Floats  # (turns,)
    voiceprints: Floats  # (groups, width)


def grouped(comparer: FusedScorer, prints: Floats) -> Ints:
    """Pools the likeliest two groups, again and again, while they are more likely one person than two."""
    pooled = prints.copy()
    groups = np.arange(len(prints))
    prepared = comparer.prepare(pooled)
    ratios = comparer.ratios(prepared, prepared)
    gone = np.zeros(len(prints), np.bool_)
    np.fill_diagonal(ratios, -np.inf)
    while True:
        kept, joined = divmod(int(ratios.argmax()), len(prints))
        if not ratios[kept, joined] > 0:
            return np.unique(groups, return_inverse=True)[1]
        pooled[kept] += pooled[joined]
        groups[groups == joined] = kept
        gone[joined] = True
        merged = comparer.prepare(pooled[kept : kept + 1])
        put_row(prepared, kept, merged)
        row = comparer.ratios(merged, prepared)[0]
        row[gone] = row[kept] = ratios[joined] = ratios[:, joined] = -np.inf
        ratios[kept] = ratios[:, kept] = row


def _pooled(prints: Floats, groups: Ints) -> Floats:
    return np.asarray((groups == np.arange(groups.max() + 1)[:, None]).astype(np.float32) @ prints)


@numba.njit(cache=True)
def best_voices(scores: Floats, switch_costs: Floats) -> Ints:
    """The Viterbi path through (cells, voices) scores, where a change of voice at a cell has that cell's cost."""
    paths = np.zeros(scores.shape[1])
    leaders = np.empty(len(scores), np.intp)
    switched = np.empty(scores.shape, np.bool_)
    for cell in range(len(scores)):
        leaders[cell] = paths.argmax()
        entry = paths[leaders[cell]] - switch_costs[cell]
        for voice in range(len(paths)):
            switched[cell, voice] = entry > paths[voice]
            paths[voice] = max(paths[voice], entry) + scores[cell, voice]
    path = np.empty(len(scores), np.intp)
    voice = int(paths.argmax())
    for cell in range(len(scores) - 1, -1, -1):
        path[cell] = voice
        if switched[cell, voice]:
            voice = leaders[cell]
    return path


def _spans(cells: Ints, voices: Ints) -> Ints:
    """Runs of speech cells by one voice, up to a pause. A sliver says too little, and goes with a neighbour."""
    gaps = np.diff(cells)
    cuts = [
        0,
        *(np.flatnonzero((np.diff(voices) != 0) | (gaps > PAUSE_CELLS)) + 1).tolist(),
        len(cells),
    ]
    gap_before = np.concatenate(([PAUSE_CELLS + 1], gaps, [PAUSE_CELLS + 1]))
    for run in range(len(cuts) - 2, -1, -1):
        nearer = run + int(gap_before[cuts[run + 1]] < gap_before[cuts[run]])
        if (
            cuts[run + 1] - cuts[run] < SHORTEST_TURN_CELLS
            and gap_before[cuts[nearer]] <= PAUSE_CELLS
        ):
            del cuts[nearer]
    runs = np.split(cells, cuts[1:-1])
    pieces = (
        piece
        for run in runs
        for piece in np.split(run, np.searchsorted(run, _even_cuts(run[0], run[-1] + 1)))
    )
    return np.array([(piece[0], piece[-1] + 1) for piece in pieces])


def _even_cuts(start: int, end: int) -> Ints:
    parts = -(-(end - start) // LONGEST_TURN_CELLS)
    return start + np.arange(1, parts) * (end - start) // parts


def _memberships(recogniser: Recogniser, turns: Floats, groups: Ints) -> Floats:
    """Each turn against its voice without it, and against the other voices."""
    within = recogniser.within
    voices = _pooled(turns, groups)
    rows = np.arange(len(turns))
    ratios = within(turns, voices)
    others = voices[groups] - turns
    ratios[rows, groups] = np.diagonal(within(turns, others))
    posteriors = shares(ratios, voices[:, SECONDS])
    # Were the turn a voice of its own, it would still be the part of this voiceprint that it is.
    weight = turns[:, SECONDS] / voices[groups, SECONDS]
    own = posteriors[rows, groups]
    return np.asarray(own + (1 - own) * weight, np.float32)


def resegment(recogniser: Recogniser, chapter: Cells, spans: Ints) -> Refined:
    """`spans` are the tracker's turns, at least one. The cells' prints include the verifier's, and are overwritten."""
    settings = recogniser.settings.refine
    vector = slice(VECTOR, recogniser.model.width)
    prints, odds, frames, _ = chapter
    speech = np.zeros(len(prints), np.bool_)
    for start, end in spans:
        speech[start:end] = odds[start:end, SPEECH] > 0
    prints[~speech] = frames[~speech] = 0
    cells = np.flatnonzero(speech)
    change = np.append(odds[LOOKAHEAD_CELLS:, CHANGE], np.zeros(LOOKAHEAD_CELLS, np.float32))
    # After a short pause, the detector may have marked the change anywhere in it.
    change = np.logaddexp.reduceat(change[: cells[-1] + 1], np.append(0, cells[:-1] + 1))
    costs = np.maximum(settings.switch - settings.odds_weight * change, settings.min_switch)
    costs[np.diff(cells, prepend=NONE) > PAUSE_CELLS] = 0
    for round_ in range(_ROUNDS + 1):
        turns = np.array(
            [recogniser.completed(prints[a:b].sum(0), frames[a:b]) for a, b in spans.tolist()]
        )
        groups = grouped(recogniser.within, turns)
        voices = _pooled(turns, groups)
        if round_ == _ROUNDS:
            break
        scores = (prints[:, vector] @ unit_rows(voices[:, vector]).T)[cells]
        usual_length = np.linalg.norm(voices[:, vector], axis=1).sum() / (len(cells) * CELL_S)
        before = spans
        spans = _spans(cells, best_voices(scores * (settings.evidence / usual_length), costs))
        if np.array_equal(before, spans):
            break
    return Refined(spans, groups, _memberships(recogniser, turns, groups), voices)
