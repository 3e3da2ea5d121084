"""Who spoke when, against a reference: naming, diarization and change errors."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy.optimize
from numpy.typing import NDArray

from streamspk.units import to_samples

COLLAR = to_samples(0.25)  # not scored, on either side of a reference boundary
CHANGE_TOLERANCE = to_samples(0.5)
_STRANGER = ""


class Span(NamedTuple):
    start: int
    end: int
    label: str


class Tally(NamedTuple):
    """Amounts that add over recordings. Times are samples."""

    speech: float = 0
    naming_errors: float = 0
    diarization_errors: float = 0
    enrolled_speech: float = 0
    named: float = 0
    named_rightly: float = 0
    changes: float = 0  # true and found together
    changes_matched: float = 0

    @classmethod
    def sum(cls, tallies: Sequence["Tally"]) -> "Tally":
        return cls(*map(sum, zip(*tallies, strict=True)))

    def figures(self) -> dict[str, float]:
        """In percent."""
        ratios = {
            "naming_error": (self.naming_errors, self.speech),
            "wrong_name": (self.named - self.named_rightly, self.named),
            "named": (self.named_rightly, self.enrolled_speech),
            "der": (self.diarization_errors, self.speech),
            "change_f1": (2 * self.changes_matched, self.changes),
        }
        return {
            name: round(100 * (a / b if b else float(a > 0)), 2) for name, (a, b) in ratios.items()
        }


def _activity(
    spans: Sequence[Span], labels: Sequence[str], edges: NDArray[np.int64]
) -> NDArray[np.int16]:
    """(pieces, labels): how many spans of each label cover each piece between neighbouring edges."""
    column = {label: i for i, label in enumerate(labels)}
    steps = np.zeros((len(edges), len(labels)), np.int16)
    columns = np.array([column[span.label] for span in spans], np.intp)
    np.add.at(steps, (np.searchsorted(edges, [span.start for span in spans]), columns), 1)
    np.add.at(steps, (np.searchsorted(edges, [span.end for span in spans]), columns), -1)
    return steps.cumsum(0, dtype=np.int16)[:-1]


def _changes(spans: Sequence[Span]) -> list[tuple[int, int]]:
    """For each change of speaker, the old one's end and the new one's start."""
    return [
        (min(old.end, new.end), new.start)
        for old, new in pairwise(sorted(spans))
        if old.label != new.label
    ]


def _matched(true: Sequence[tuple[int, int]], found: Sequence[tuple[int, int]]) -> int:
    """A found change is the instant at which its new speaker starts, so leaving gaps earns nothing."""
    starts = np.array([start for _, start in found], np.int64)
    free = np.ones(len(found), np.bool_)
    for first, last in map(sorted, true):
        left, right = np.searchsorted(
            starts, [first - CHANGE_TOLERANCE, last + CHANGE_TOLERANCE + 1]
        )
        if free[left:right].any():
            free[left + free[left:right].argmax()] = False
    return int((~free).sum())


def tally(
    reference: Sequence[Span], found: Sequence[Span], is_enrolled: Callable[[str], bool]
) -> Tally:
    """Overlapped speech is scored. For naming, all labels that are not enrolled count as one."""
    collars = [Span(at - COLLAR, at + COLLAR, "") for span in reference for at in span[:2]]
    edges = np.unique([0, *(at for span in (*reference, *found, *collars) for at in span[:2])])
    lengths = (np.diff(edges) * (_activity(collars, [""], edges)[:, 0] == 0)).astype(np.float64)

    true, heard = (
        _activity(spans, sorted({s.label for s in spans}), edges) for spans in (reference, found)
    )
    at_most = lengths @ np.maximum(true.sum(1), heard.sum(1))
    rows, columns = scipy.optimize.linear_sum_assignment((true.T * lengths) @ heard, maximize=True)
    mapped = lengths @ np.minimum(true[:, rows], heard[:, columns]).sum(1)

    names = [_STRANGER, *sorted(filter(is_enrolled, {span.label for span in (*reference, *found)}))]
    true, heard = (
        _activity(
            [s if s.label in names else s._replace(label=_STRANGER) for s in spans], names, edges
        )
        for spans in (reference, found)
    )
    agreed = lengths @ np.minimum(true, heard)
    changes = _changes(reference), _changes(found)
    return Tally(
        speech=float(lengths @ true.sum(1)),
        naming_errors=float(at_most - agreed.sum()),
        diarization_errors=float(at_most - mapped),
        enrolled_speech=float(lengths @ true[:, 1:].sum(1)),
        named=float(lengths @ heard[:, 1:].sum(1)),
        named_rightly=float(agreed[1:].sum()),
        changes=sum(map(len, changes)),
        changes_matched=_matched(*changes),
    )
