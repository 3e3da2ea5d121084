"""Resegmentation: with hindsight, moves the boundaries between voices cell by cell."""

from typing import NamedTuple

import numba
import numpy as np

from streamspk import tuning
from streamspk.arrays import Floats, Ints, unit_rows
from streamspk.diarization.change_detection import LOOKAHEAD_CELLS, NONE
from streamspk.diarization.voices import Assignment
from streamspk.model.extractor import CELL_S, Cells
from streamspk.scoring.voiceprint import Part


class ClusterTurn(NamedTuple):
    """A turn of a cluster. Times are cell numbers."""

    start: int
    end: int
    label: int
    membership: float


@numba.njit(cache=True)
def best_voices(scores: Floats, switch_costs: Floats) -> Ints:
    """The Viterbi path through (cells, voices) scores, with a cost for a change at each cell."""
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


def _switch_costs(chapter: Cells, speech: Ints) -> Floats:
    """The cost of a change of voice at each of the speech cells."""
    settings = tuning.RESEGMENTATION
    odds = np.append(chapter.change_odds[LOOKAHEAD_CELLS:], np.zeros(LOOKAHEAD_CELLS, np.float32))
    # After a short pause, the segmentation net may have marked the change anywhere in it.
    odds = np.logaddexp.reduceat(odds[: speech[-1] + 1], np.append(0, speech[:-1] + 1))
    costs = settings.switch_cost - settings.odds_weight * odds
    costs = np.maximum(costs, settings.min_switch_cost)
    costs[np.diff(speech, prepend=NONE) > tuning.PAUSE_CELLS] = 0
    return np.asarray(costs)


def _turns(speech: Ints, voices: Ints) -> list[Ints]:
    """Places in `speech`, by runs of one voice up to a pause. A sliver goes with a neighbour."""
    pause = tuning.PAUSE_CELLS
    gaps = np.diff(speech)
    is_cut = (np.diff(voices) != 0) | (gaps > tuning.BRIDGED_CELLS + 1)
    cuts = [0, *(np.flatnonzero(is_cut) + 1).tolist(), len(speech)]
    gap_before = np.concatenate(([pause + 1], gaps, [pause + 1]))
    for run in range(len(cuts) - 2, -1, -1):
        nearer = run + 1 if gap_before[cuts[run + 1]] < gap_before[cuts[run]] else run
        if cuts[run + 1] - cuts[run] < tuning.MIN_TURN_CELLS and gap_before[cuts[nearer]] <= pause:
            del cuts[nearer]
    runs = np.split(np.arange(len(speech)), cuts[1:-1])
    return [turn for run in runs for turn in np.split(run, _even_cuts(speech[run]))]


def _even_cuts(cells: Ints) -> Ints:
    """Where to cut a run of cells, so that no part is longer than a turn may be."""
    length = cells[-1] + 1 - cells[0]
    parts = -(-length // tuning.MAX_TURN_CELLS)
    return np.asarray(np.searchsorted(cells, cells[0] + np.arange(1, parts) * length // parts))


def resegment(cells: Cells, spans: Ints, assignment: Assignment) -> list[ClusterTurn]:
    """The turns in some cells. `spans` are the first cell and the end of each clustered piece.

    A Viterbi pass scores each cell's embedding against each cluster's mean, and favours the cluster
    of the cell's piece.
    """
    settings = tuning.RESEGMENTATION
    owners = np.full(cells.size, NONE)
    for piece, (start, end) in enumerate(spans.tolist()):
        owners[start:end] = piece
    speech = np.flatnonzero(cells.is_speech & (owners != NONE))
    owners = owners[speech]
    present, labels = np.unique(assignment.labels[owners], return_inverse=True)
    vectors = Part(cells.embeddings[speech]).vector
    is_member = labels[:, None] == np.arange(len(present))
    means = is_member.T.astype(np.float32) @ vectors
    usual_length = np.linalg.norm(means, axis=1).sum() / (len(speech) * CELL_S)
    scores = vectors @ unit_rows(means).T * (settings.evidence_per_s / usual_length)
    memberships = np.stack([assignment.memberships(label) for label in present], axis=1)[owners]
    scores += settings.piece_weight * memberships
    path = best_voices(scores, _switch_costs(cells, speech))
    turns = []
    for places in _turns(speech, path):
        label = np.bincount(path[places]).argmax()
        own = memberships[places, label]
        # The cells that were taken from a neighbouring piece count by how often that is right.
        membership = np.where(labels[places] == label, own, settings.moved_membership).mean()
        start, last = speech[places[[0, -1]]].tolist()
        turns.append(ClusterTurn(start, last + 1, int(present[label]), min(float(membership), 1)))
    return turns
