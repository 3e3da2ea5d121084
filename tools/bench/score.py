#!/usr/bin/env python3
# /// script
# dependencies = ["pyannote.metrics"]
# ///
"""Score RTTM output against reference RTTMs and print one JSON object, in percent.

usage: score.py REFERENCE_DIR OUTPUT_DIR

Files pair up by name; a missing output counts as all missed. Labels that start with "host-"
are enrolled names (so enroll everyone under that prefix) and every other label means "not
enrolled". 0.25 s either side of a
reference boundary is not scored; overlapped speech is.

naming_error  missed, falsely detected or misnamed time, of all speech; "unknown" is the right
              name for a guest and a wrong one for a host
wrong_name    of the time given an enrolled name, the part where that person is not speaking
named         of the hosts' speech, the part given the right name
der           diarization error rate: labels are matched freely, and guests must be told apart
change_f1     speaker changes found within 0.5 s of the reference's gap or overlap
"""

import json
import sys
import warnings
from itertools import pairwise
from pathlib import Path

from pyannote.core import Annotation, Segment
from pyannote.metrics.diarization import DiarizationErrorRate
from pyannote.metrics.identification import IdentificationErrorRate

COLLAR_S = 0.5
CHANGE_TOLERANCE_S = 0.5


def read(path: Path) -> Annotation:
    turns = Annotation()
    for track, line in enumerate(path.read_text().splitlines() if path.exists() else []):
        fields = line.split()
        turns[Segment(float(fields[3]), float(fields[3]) + float(fields[4])), track] = fields[7]
    return turns


def guests_as_unknown(turns: Annotation) -> Annotation:
    return turns.rename_labels({n: "unknown" for n in turns.labels() if not n.startswith("host-")})


def hosts(turns: Annotation) -> Annotation:
    return turns.subset([name for name in turns.labels() if name.startswith("host-")])


def changes(turns: Annotation) -> list[tuple[float, float]]:
    """For each change of speaker, the old one's end and the new one's start."""
    return [
        (min(old.end, new.end), new.start)
        for (old, _, was), (new, _, now) in pairwise(turns.itertracks(yield_label=True))
        if was != now
    ]


def matched(true: list[tuple[float, float]], found: list[tuple[float, float]]) -> int:
    """Counts the true changes that were found, each at the instant its new speaker starts."""
    left = [new_start for _, new_start in found]
    for start, end in map(sorted, true):
        near = [at for at in left if start - CHANGE_TOLERANCE_S <= at <= end + CHANGE_TOLERANCE_S]
        if near:
            left.remove(near[0])
    return len(found) - len(left)


def main(references: Path, outputs: Path) -> None:
    warnings.filterwarnings("ignore", message="'uem' was approximated")
    der = DiarizationErrorRate(collar=COLLAR_S)
    naming = IdentificationErrorRate(collar=COLLAR_S)
    names = IdentificationErrorRate()
    hits = candidates = 0
    if not (paths := sorted(references.glob("*.rttm"))):
        sys.exit(f"no reference RTTM in {references}")
    for path in paths:
        truth = read(path)
        output = read(outputs / path.name)
        der(truth, output)
        naming(guests_as_unknown(truth), guests_as_unknown(output))
        *_, scored = naming.uemify(truth, output, collar=COLLAR_S, returns_uem=True)
        names(hosts(truth), hosts(output), uem=scored)
        hits += matched(changes(truth), changes(output))
        candidates += len(changes(truth)) + len(changes(output))
    wrong = names["confusion"] + names["false alarm"]
    figures = {
        "naming_error": abs(naming),
        "wrong_name": wrong / max(wrong + names["correct"], 1e-9),
        "named": names["correct"] / max(names["total"], 1e-9),
        "der": abs(der),
        "change_f1": 2 * hits / max(candidates, 1),
    }
    print(json.dumps({name: round(100 * value, 2) for name, value in figures.items()}))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
