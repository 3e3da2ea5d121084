"""Writes one recording's turns as an ELAN annotation file (EAF 2.8)."""

import mimetypes
import time
from collections.abc import Iterable
from itertools import chain, count
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from streamspk.labels.document import Document, LabelledTurn
from streamspk.times import rfc3339
from streamspk.units import to_seconds

_SCHEMA_ATTRIBUTE = "{http://www.w3.org/2001/XMLSchema-instance}noNamespaceSchemaLocation"
_SCHEMA = "http://www.mpi.nl/tools/elan/EAFv2.8.xsd"


def elan(document: Document) -> str:
    """One tier for each label."""
    about = {"AUTHOR": "streamspk", "DATE": rfc3339(time.time()), "FORMAT": "2.8", "VERSION": "2.8"}
    root = Element("ANNOTATION_DOCUMENT", about | {_SCHEMA_ATTRIBUTE: _SCHEMA})
    header = _add(root, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    if document.media:
        mime_type = mimetypes.guess_type(document.media)[0] or "unknown"
        _add(header, "MEDIA_DESCRIPTOR", MEDIA_URL=document.media.as_uri(), MIME_TYPE=mime_type)
    tiers = document.tiers()
    slots = _add_time_slots(root, chain.from_iterable(tiers.values()))
    numbers = count(1)
    for label, turns in tiers.items():
        tier = _add(root, "TIER", LINGUISTIC_TYPE_REF="speech", PARTICIPANT=label, TIER_ID=label)
        for turn in turns:
            annotation = _add(
                _add(tier, "ANNOTATION"),
                "ALIGNABLE_ANNOTATION",
                ANNOTATION_ID=f"a{next(numbers)}",
                TIME_SLOT_REF1=slots[turn.start, turn.start],
                TIME_SLOT_REF2=slots[turn.end, turn.start],
            )
            _add(annotation, "ANNOTATION_VALUE").text = label
    _add(
        root,
        "LINGUISTIC_TYPE",
        GRAPHIC_REFERENCES="false",
        LINGUISTIC_TYPE_ID="speech",
        TIME_ALIGNABLE="true",
    )
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _add(parent: Element, tag: str, **attributes: str) -> Element:
    return ElementTree.SubElement(parent, tag, attributes)


def _add_time_slots(root: Element, turns: Iterable[LabelledTurn]) -> dict[tuple[int, int], str]:
    """Adds a slot for each edge of a turn. Gives their ids, by the time and the turn's start."""
    order = _add(root, "TIME_ORDER")
    edges = sorted({(at, turn.start) for turn in turns for at in (turn.start, turn.end)})
    slots = {edge: f"ts{number}" for number, edge in enumerate(edges, 1)}
    for (at, _), slot in slots.items():
        _add(order, "TIME_SLOT", TIME_SLOT_ID=slot, TIME_VALUE=str(round(1000 * to_seconds(at))))
    return slots
