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
    """A labelled stretch of a recording. Times are samples."""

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
        shares = {name: a / b if b else float(a > 0) for name, (a, b) in ratios.items()}
        return {name: round(100 * share, 2) for name, share in shares.items()}


def _activity(
    spans: Sequence[Span], labels: Sequence[str], edges: NDArray[np.int64]
) -> NDArray[np.int16]:
    """(pieces, labels): how many spans of each label cover each piece between two edges."""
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
    """Counts the true changes that were found, each at the instant its new speaker starts."""
    starts = np.array([start for _, start in found], np.int64)
    free = np.ones(len(found), np.bool_)
    for first, last in map(sorted, true):
        near = [first - CHANGE_TOLERANCE, last + CHANGE_TOLERANCE + 1]
        left, right = np.searchsorted(starts, near)
        if free[left:right].any():
            free[left + free[left:right].argmax()] = False
    return int((~free).sum())


def tally(
    reference: Sequence[Span], found: Sequence[Span], is_enrolled: Callable[[str], bool]
) -> Tally:
    """Counts the errors, in overlapped speech too. For naming, all strangers count as one."""
    boundaries = [at for span in reference for at in (span.start, span.end)]
    collars = [Span(at - COLLAR, at + COLLAR, "") for at in boundaries]
    every_span = (*reference, *found, *collars)
    edges = np.unique([0, *(at for span in every_span for at in (span.start, span.end))])
    lengths = (np.diff(edges) * (_activity(collars, [""], edges)[:, 0] == 0)).astype(np.float64)

    true = _activity(reference, sorted({span.label for span in reference}), edges)
    given = _activity(found, sorted({span.label for span in found}), edges)
    max_errors = lengths @ np.maximum(true.sum(1), given.sum(1))
    rows, columns = scipy.optimize.linear_sum_assignment((true.T * lengths) @ given, maximize=True)
    mapped = lengths @ np.minimum(true[:, rows], given[:, columns]).sum(1)

    names = [_STRANGER, *sorted(filter(is_enrolled, {span.label for span in (*reference, *found)}))]

    def activity_by_name(spans: Sequence[Span]) -> NDArray[np.int16]:
        named = [s if s.label in names else s._replace(label=_STRANGER) for s in spans]
        return _activity(named, names, edges)

    true = activity_by_name(reference)
    given = activity_by_name(found)
    enrolled = slice(1, None)  # the columns after the stranger's
    agreed = lengths @ np.minimum(true, given)
    changes = _changes(reference), _changes(found)
    return Tally(
        speech=float(lengths @ true.sum(1)),
        naming_errors=float(max_errors - agreed.sum()),
        diarization_errors=float(max_errors - mapped),
        enrolled_speech=float(lengths @ true[:, enrolled].sum(1)),
        named=float(lengths @ given[:, enrolled].sum(1)),
        named_rightly=float(agreed[enrolled].sum()),
        changes=sum(map(len, changes)),
        changes_matched=_matched(*changes),
    )
