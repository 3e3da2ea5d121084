"""With hindsight, gives overlapped speech to both speakers.

The second speaker is the voice that is heard nearest in time (Otterson and Ostendorf, 2007).
"""

import numpy as np
import scipy.special

from streamspk import tuning
from streamspk.diarization.resegmentation import ClusterTurn
from streamspk.model.extractor import Cells
from streamspk.spans import without_self_overlap


def overlaps_in(cells: Cells) -> list[list[int]]:
    """The first cell and the end of each run of overlapped speech."""
    edges = np.flatnonzero(np.diff(cells.is_overlap, prepend=False, append=False))
    return list(edges.reshape(-1, 2).tolist())


def with_overlaps(cells: Cells, turns: list[ClusterTurn]) -> list[ClusterTurn]:
    """Lengthens the turns that meet in an overlap, and adds one where somebody interjects.

    The result is in order of start. No voice overlaps itself.
    """
    settings = tuning.OVERLAP
    starts, ends, labels = np.array([turn[:3] for turn in turns], np.intp).reshape(-1, 3).T
    result = list(turns)
    for start, end in overlaps_in(cells) if turns else ():
        distances = np.maximum(starts - end, start - ends)  # below 0 where they share cells
        near = np.argsort(distances, kind="stable")[: (distances <= settings.reach_cells).sum()]
        nearest = near[np.sort(np.unique(labels[near], return_index=True)[1])].tolist()
        if end - start < settings.min_cells or len(nearest) < 2 or distances[nearest[0]] >= 0:
            continue
        for place in nearest[:2]:
            turn = result[place]
            if distances[place] <= settings.joined_cells:
                result[place] = turn._replace(start=min(turn.start, start), end=max(turn.end, end))
            elif (start, end) != result[nearest[0]][:2]:
                is_overlap = float(scipy.special.expit(cells.overlap_odds[start:end]).mean())
                is_theirs = 1 if len(nearest) == 2 else settings.nearest_of_many
                result.append(ClusterTurn(start, end, turn.label, is_overlap * is_theirs))
    return without_self_overlap(sorted(result), lambda turn: turn.label)
