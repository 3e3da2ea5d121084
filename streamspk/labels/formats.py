"""Writes one recording's turns as RTTM, subtitles, Praat TextGrid, Audacity labels or CSV."""

import csv
import html
import io
import textwrap
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from streamspk.labels.document import Document, LabelledTurn
from streamspk.labels.elan import elan
from streamspk.labels.rttm import field
from streamspk.times import clock
from streamspk.units import RATE, to_seconds

_FORMULA_STARTS = tuple("=+-@\t\r")  # a spreadsheet takes text that begins so as a formula


def rttm(document: Document) -> str:
    head = f"SPEAKER {field(document.stem)} {document.channel or 1}"
    lines = []
    for turn in document.turns:
        start_s = to_seconds(turn.start)
        duration_s = to_seconds(turn.end) - start_s
        speaker = field(turn.label)
        lines.append(f"{head} {start_s:.3f} {duration_s:.3f} <NA> <NA> {speaker} <NA> <NA>\n")
    return "".join(lines)


def webvtt(document: Document) -> str:
    """One cue for each turn. The name is also its text: some players do not show voice tags."""
    cues = ["WEBVTT\n"]
    for turn in document.turns:
        start = clock(turn.start, 3).zfill(12)
        end = clock(turn.end, 3).zfill(12)
        name = html.escape(turn.label, quote=False)
        cues.append(f"{start} --> {end}\n<v {name}>{name}\n")
    return "\n".join(cues)


def srt(document: Document) -> str:
    """One cue for each turn, whose text is the name."""
    return "".join(
        f"{number}\n{srt_time(turn.start)} --> {srt_time(turn.end)}\n{srt_name(turn.label)}\n\n"
        for number, turn in enumerate(document.turns, 1)
    )


def srt_time(samples: int) -> str:
    return clock(samples, 3).zfill(12).replace(".", ",")


def srt_name(label: str) -> str:
    """SRT has no escapes, so look-alikes stand for the signs that players take for styling."""
    return label.translate(str.maketrans("<>{}\\", "\u2039\u203a()\u29f5"))


def textgrid(document: Document) -> str:
    """One interval tier for each label. Praat wants a length above zero and at least one tier."""
    length = max(document.samples, RATE // 100, *(turn.end for turn in document.turns))
    tiers = document.tiers() or {"speech": []}
    parts = [
        'File type = "ooTextFile"\nObject class = "TextGrid"\n\n',
        f"xmin = 0\nxmax = {to_seconds(length)}\n",
        f"tiers? <exists>\nsize = {len(tiers)}\nitem []:\n",
    ]
    for number, (label, turns) in enumerate(tiers.items(), 1):
        parts.append(f"    item [{number}]:\n")
        parts.append(textwrap.indent(_interval_tier(label, turns, length), " " * 8))
    return "".join(parts)


def _interval_tier(label: str, turns: Sequence[LabelledTurn], length: int) -> str:
    """A label's turns, with empty intervals that fill the tier from end to end."""
    name = label.replace('"', '""')
    edges = [0, *(at for turn in turns for at in (turn.start, turn.end)), length]
    intervals: list[str] = []
    for position, (start_s, end_s) in enumerate(pairwise(map(to_seconds, edges))):
        if start_s < end_s:
            text = name if position % 2 else ""
            intervals.append(
                f"intervals [{len(intervals) + 1}]:\n"
                f'    xmin = {start_s}\n    xmax = {end_s}\n    text = "{text}"\n'
            )
    head = f'class = "IntervalTier"\nname = "{name}"\nxmin = 0\nxmax = {to_seconds(length)}\n'
    return f"{head}intervals: size = {len(intervals)}\n{''.join(intervals)}"


def audacity(document: Document) -> str:
    return "".join(
        f"{to_seconds(turn.start):.3f}\t{to_seconds(turn.end):.3f}\t{turn.label}\n"
        for turn in document.turns
    )


def csv_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A CSV file that a spreadsheet opens safely."""
    out = io.StringIO()
    out.write("\ufeff")  # without it, Excel misreads accents
    writer = csv.writer(out)
    writer.writerow(header)
    writer.writerows(map(_cell, row) for row in rows)
    return out.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str) and value.startswith(_FORMULA_STARTS):
        return f"'{value}"
    return value


class LabelFormat(NamedTuple):
    """A format's file suffix, and the function that gives a file's text."""

    suffix: str
    write: Callable[[Document], str]


LABEL_FORMATS = {
    "rttm": LabelFormat(".rttm", rttm),
    "vtt": LabelFormat(".vtt", webvtt),
    "eaf": LabelFormat(".eaf", elan),
    "textgrid": LabelFormat(".TextGrid", textgrid),
    "audacity": LabelFormat(".txt", audacity),
}
