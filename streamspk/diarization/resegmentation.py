"""Resegmentation: with hindsight, clusters a chapter's turns afresh and moves their boundaries."""

from dataclasses import dataclass

import numba
import numpy as np

from streamspk import tuning
from streamspk.arrays import Floats, Ints, unit_rows
from streamspk.diarization.change_detection import LOOKAHEAD_CELLS, NONE
from streamspk.diarization.clustering import agglomerate, voice_posteriors
from streamspk.model.extractor import CELL_S, Cells
from streamspk.model.recogniser import Recogniser
from streamspk.scoring.fusion import FusedScorer
from streamspk.scoring.voiceprint import Part, Voiceprint


@dataclass(frozen=True)
class Chapter:
    """The turns of one stretch of a recording."""

    spans: Ints  # (turns, 2): the first cell and the end
    clusters: Ints  # (turns,) numbered from 0
    memberships: Floats  # (turns,)
    voiceprints: Voiceprint  # (clusters,)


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
    odds = np.append(chapter.change_odds[LOOKAHEAD_CELLS:], np.zeros(LOOKAHEAD_CELLS, np.float32))
    # After a short pause, the segmentation net may have marked the change anywhere in it.
    odds = np.logaddexp.reduceat(odds[: speech[-1] + 1], np.append(0, speech[:-1] + 1))
    costs = tuning.SWITCH_COST - tuning.SWITCH_ODDS_WEIGHT * odds
    costs = np.maximum(costs, tuning.MIN_SWITCH_COST)
    costs[np.diff(speech, prepend=NONE) > tuning.PAUSE_CELLS] = 0
    return np.asarray(costs)


def _spans(speech: Ints, voices: Ints) -> Ints:
    """Runs of speech cells by one voice, up to a pause. A sliver goes with its nearer neighbour."""
    pause = tuning.PAUSE_CELLS
    gaps = np.diff(speech)
    cuts = [0, *(np.flatnonzero((np.diff(voices) != 0) | (gaps > pause)) + 1).tolist(), len(speech)]
    gap_before = np.concatenate(([pause + 1], gaps, [pause + 1]))
    for run in range(len(cuts) - 2, -1, -1):
        nearer = run + 1 if gap_before[cuts[run + 1]] < gap_before[cuts[run]] else run
        if cuts[run + 1] - cuts[run] < tuning.MIN_TURN_CELLS and gap_before[cuts[nearer]] <= pause:
            del cuts[nearer]
    turns = (turn for run in np.split(speech, cuts[1:-1]) for turn in _within_limit(run))
    return np.array([(turn[0], turn[-1] + 1) for turn in turns])


def _within_limit(run: Ints) -> list[Ints]:
    """A run of cells, in as many even pieces as the longest turn calls for."""
    length = run[-1] + 1 - run[0]
    pieces = -(-length // tuning.MAX_TURN_CELLS)
    return np.split(run, np.searchsorted(run, run[0] + np.arange(1, pieces) * length // pieces))


def _memberships(scorer: FusedScorer, turns: Voiceprint, clusters: Ints) -> Floats:
    """The probability that each turn is its voice's: against the rest of it, and other voices."""
    voices = turns.pooled(clusters)
    rows = np.arange(len(turns))
    llrs = scorer(turns, voices)
    llrs[rows, clusters] = np.diagonal(scorer(turns, voices[clusters] - turns))
    own = voice_posteriors(llrs, voices.seconds)[rows, clusters]
    # Were the turn a voice of its own, it would still be the part of this voiceprint that it is.
    weight = turns.seconds / voices.seconds[clusters]
    return np.asarray(own + (1 - own) * weight, np.float32)


def resegment(recogniser: Recogniser, cells: Cells, verified: Part | None, spans: Ints) -> Chapter:
    """`spans` are the tracker's turns, at least one. `verified` is each cell's verifier part."""
    is_speech = np.zeros(cells.size, np.bool_)
    for start, end in spans:
        is_speech[start:end] = cells.speech_odds[start:end] > 0
    speech = np.flatnonzero(is_speech)
    costs = _switch_costs(cells, speech)

    def voiceprint(start: int, end: int) -> Voiceprint:
        rows = start + np.flatnonzero(is_speech[start:end])
        turn = cells.where(rows)
        return recogniser.assemble(
            turn.embedding, verified and Part(verified.values[rows].sum(0)), turn
        )

    for done in range(tuning.RESEGMENTATION_ROUNDS + 1):
        turns = Voiceprint.stack(recogniser.layout, (voiceprint(*span) for span in spans.tolist()))
        clusters = agglomerate(recogniser.within, turns)
        voices = turns.pooled(clusters)
        if done == tuning.RESEGMENTATION_ROUNDS:
            break
        vectors = voices.embedding.vector
        scores = (Part(cells.embeddings).vector @ unit_rows(vectors).T)[speech]
        usual_length = np.linalg.norm(vectors, axis=1).sum() / (len(speech) * CELL_S)
        path = best_voices(scores * (tuning.EVIDENCE_PER_S / usual_length), costs)
        moved = _spans(speech, path)
        if np.array_equal(moved, spans):
            break
        spans = moved
    return Chapter(spans, clusters, _memberships(recogniser.within, turns, clusters), voices)
