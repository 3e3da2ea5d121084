"""One recording's turns as the text of each export format."""

import csv
import html
import io
import mimetypes
import os
import textwrap
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree

import msgspec

from streamspk.archive.hits import Hit, hit
from streamspk.jsonl import json_line
from streamspk.labels.rttm import field
from streamspk.state.index import NamedTurn
from streamspk.store.index.rows import Recording
from streamspk.times import clock, rfc3339
from streamspk.units import RATE, to_seconds


@dataclass(frozen=True)
class Document:
    """`stem` is the name of the file to be written, less the format's suffix."""

    stem: str
    recording: Recording
    turns: Sequence[NamedTurn]

    def tiers(self) -> dict[str, list[NamedTurn]]:
        """Each label's turns. None overlaps the one before it."""
        tiers: dict[str, list[NamedTurn]] = {}
        for turn in self.turns:
            tier = tiers.setdefault(turn.label, [])
            start = max(turn.start, tier[-1].end if tier else 0)
            if start < turn.end:
                tier.append(turn._replace(start=start))
        return tiers


def rttm(document: Document) -> str:
    head = f"SPEAKER {field(document.stem)} {document.recording.channel or 1}"
    return "".join(
        f"{head} {to_seconds(t.start):.3f} {to_seconds(t.end) - to_seconds(t.start):.3f}"
        f" <NA> <NA> {field(t.label)} <NA> <NA>\n"
        for t in document.turns
    )


def webvtt(document: Document) -> str:
    cues = ["WEBVTT\n"]
    for turn in document.turns:
        start, end = (clock(at, 3).zfill(12) for at in (turn.start, turn.end))
        name = html.escape(turn.label, quote=False)
        cues.append(
            f"{start} --> {end}\n<v {name}>{name}\n"
        )  # some players do not show the voice tag
    return "\n".join(cues)


def elan(document: Document) -> str:
    def add(parent: ElementTree.Element, tag: str, **attributes: str) -> ElementTree.Element:
        return ElementTree.SubElement(parent, tag, attributes)

    schema = {
        "{http://www.w3.org/2001/XMLSchema-instance}noNamespaceSchemaLocation": "http://www.mpi.nl/tools/elan/EAFv2.8.xsd"
    }
    about = {"AUTHOR": "streamspk", "DATE": rfc3339(time.time()), "FORMAT": "2.8", "VERSION": "2.8"}
    root = ElementTree.Element("ANNOTATION_DOCUMENT", about | schema)
    header = add(root, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    if document.recording.path:
        media = Path(os.fsdecode(document.recording.path))
        add(
            header,
            "MEDIA_DESCRIPTOR",
            MEDIA_URL=media.as_uri(),
            MIME_TYPE=mimetypes.guess_type(media)[0] or "unknown",
        )
    slots = add(root, "TIME_ORDER")
    count = 0
    times = sorted(
        {
            (at, turn.start, side)
            for tier in document.tiers().values()
            for turn in tier
            for side, at in enumerate((turn.start, turn.end))
        }
    )
    ids = {key: f"ts{number}" for number, key in enumerate(times, 1)}
    for (at, _, _), slot in ids.items():
        add(slots, "TIME_SLOT", TIME_SLOT_ID=slot, TIME_VALUE=str(round(1000 * to_seconds(at))))
    for label, turns in document.tiers().items():
        tier = add(root, "TIER", LINGUISTIC_TYPE_REF="speech", PARTICIPANT=label, TIER_ID=label)
        for turn in turns:
            count += 1
            span = {
                "TIME_SLOT_REF1": ids[turn.start, turn.start, 0],
                "TIME_SLOT_REF2": ids[turn.end, turn.start, 1],
            }
            annotation = add(
                add(tier, "ANNOTATION"), "ALIGNABLE_ANNOTATION", ANNOTATION_ID=f"a{count}", **span
            )
            add(annotation, "ANNOTATION_VALUE").text = label
    add(
        root,
        "LINGUISTIC_TYPE",
        GRAPHIC_REFERENCES="false",
        LINGUISTIC_TYPE_ID="speech",
        TIME_ALIGNABLE="true",
    )
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + ElementTree.tostring(root, "unicode") + "\n"


def textgrid(document: Document) -> str:
    # Praat wants a length above zero and at least one tier, which intervals fill from end to end.
    length = max(document.recording.samples, RATE // 100, *(turn.end for turn in document.turns))
    tiers = document.tiers() or {"speech": []}
    span = f"xmin = 0\nxmax = {to_seconds(length)}\n"
    parts = [
        f'File type = "ooTextFile"\nObject class = "TextGrid"\n\n{span}tiers? <exists>\nsize = {len(tiers)}\nitem []:\n'
    ]
    for number, (label, turns) in enumerate(tiers.items(), 1):
        text = label.replace('"', '""')
        edges = map(
            to_seconds, [0, *(at for turn in turns for at in (turn.start, turn.end)), length]
        )
        intervals = [
            (a, b, text if n % 2 else "") for n, (a, b) in enumerate(pairwise(edges)) if a < b
        ]
        tier = (
            f'class = "IntervalTier"\nname = "{text}"\n{span}intervals: size = {len(intervals)}\n'
            + "".join(
                f'intervals [{n}]:\n    xmin = {a}\n    xmax = {b}\n    text = "{said}"\n'
                for n, (a, b, said) in enumerate(intervals, 1)
            )
        )
        parts.append(f"    item [{number}]:\n{textwrap.indent(tier, ' ' * 8)}")
    return "".join(parts)


def audacity(document: Document) -> str:
    return "".join(
        f"{to_seconds(t.start):.3f}\t{to_seconds(t.end):.3f}\t{t.label}\n" for t in document.turns
    )


def _cell(value: object) -> object:
    """A spreadsheet takes text that begins with one of these as a formula."""
    if isinstance(value, bool):
        return str(value).lower()
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value


def table(document: Document) -> str:
    out = io.StringIO()
    out.write("\ufeff")  # without it, Excel misreads accents
    writer = csv.writer(out)
    writer.writerow(Hit.__struct_fields__)
    writer.writerows(
        map(_cell, msgspec.structs.astuple(hit(document.recording, turn)))
        for turn in document.turns
    )
    return out.getvalue()


def json_lines(document: Document) -> str:
    return "".join(json_line(hit(document.recording, turn)) for turn in document.turns)


FORMATS: dict[str, tuple[str, Callable[[Document], str]]] = {
    "rttm": (".rttm", rttm),
    "vtt": (".vtt", webvtt),
    "eaf": (".eaf", elan),
    "textgrid": (".TextGrid", textgrid),
    "audacity": (".txt", audacity),
    "csv": (".csv", table),
    "jsonl": (".jsonl", json_lines),
}
