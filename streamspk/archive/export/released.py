"""Recognises the files that streamspk 0.1.0 exported, of which it kept no record.

Such a file has exactly that release's layout, its turns begin on that release's grid, and it names
only people whom the state knows. Another program's file, or one saved by an editor, fails these.
"""

import hashlib
import html
import json
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple
from xml.sax.saxutils import escape

from streamspk.labels.formats import csv_table
from streamspk.labels.rttm import field
from streamspk.names import folded, is_reserved

_GRID_MS = 160
_SITE_ASSETS = {"75591c1c9699f1af", "a1ea28609676e4b9"}  # SHA-256 of site.css and site.js
_PAGE_HEAD = re.compile(
    r'<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
    r'<meta name="viewport"[^\n]*\n<title>[^<]* · streamspk</title>\n'
)


class _Layout(NamedTuple):
    """A format's text as patterns. `turn` has the group `label`, and may have `start`."""

    head: str
    turn: str
    spell: Callable[[str], str] = str
    tail: str = ""


_CSV_CELL = r'(?:"(?:[^"]|"")*"|[^",\r\n]*)'
_JSON_TEXT = r'"(?:[^"\\]|\\.)*"'
_LAYOUTS = {
    "rttm": _Layout(
        "",
        r"SPEAKER \S+ \d+ (?P<start>\d+\.\d{3}) \d+\.\d{3} <NA> <NA> (?P<label>\S+) <NA> <NA>\n",
        field,
    ),
    "vtt": _Layout(
        r"WEBVTT\n",
        r"\n(?P<start>[\d:]+\.\d{3}) --> [\d:]+\.\d{3}\n<v (?P<label>[^>\n]+)>(?P=label)\n",
        lambda name: html.escape(name, quote=False),
    ),
    "audacity": _Layout("", r"(?P<start>\d+\.\d{3})\t\d+\.\d{3}\t(?P<label>.+)\n"),
    "textgrid": _Layout(
        r'File type = "ooTextFile"\nObject class = "TextGrid"\n\nxmin = 0\nxmax = [\d.]+\n'
        r"tiers\? <exists>\nsize = \d+\nitem \[\]:\n",
        r' {4}item \[\d+\]:\n {8}class = "IntervalTier"\n {8}name = ".*"\n'
        r" {8}xmin = 0\n {8}xmax = [\d.]+\n {8}intervals: size = \d+\n"
        r"| {8}intervals \[\d+\]:\n {12}xmin = (?P<start>[\d.]+)\n"
        r' {12}xmax = [\d.]+\n {12}text = "(?P<label>.*)"\n',
        lambda name: name.replace('"', '""'),
    ),
    "eaf": _Layout(
        r'<\?xml .*\n<ANNOTATION_DOCUMENT [^\n]*AUTHOR="streamspk".*\n',
        r' {4}<TIME_SLOT TIME_SLOT_ID="ts\d+" TIME_VALUE="\d+" />\n'
        r"| {8}<ANNOTATION_VALUE>(?P<label>.*)</ANNOTATION_VALUE>\n"
        r"| {2}</?(?:HEADER|TIME_ORDER|TIER|LINGUISTIC_TYPE)\b.*\n"
        r"| {4}</?(?:MEDIA_DESCRIPTOR|ANNOTATION)\b.*\n| {6}</?ALIGNABLE_ANNOTATION\b.*\n",
        escape,
        "</ANNOTATION_DOCUMENT>\n",
    ),
    "csv": _Layout(
        "\ufeffrecording,channel,start,end,speaker,label,confidence,start_time,corrected,"
        "out_of_date\r\n",
        rf"{_CSV_CELL},\d*,(?P<start>\d+\.\d+),\d+\.\d+,{_CSV_CELL},(?P<label>{_CSV_CELL}),"
        r"\d\.\d+,[^,]*,(?:true|false),(?:true|false)\r\n",
        lambda name: csv_table([], [[name]]).split("\r\n")[1],
    ),
    "jsonl": _Layout(
        "",
        rf'\{{"recording":{_JSON_TEXT},"channel":\w+,"start":(?P<start>[\d.]+),"end":[\d.]+,'
        rf'"speaker":(?:null|{_JSON_TEXT}),"label":"(?P<label>(?:[^"\\]|\\.)*)",'
        r'"confidence":[\d.]+,"start_time":[^,]+,"corrected":\w+,"out_of_date":\w+\}\n',
        lambda name: json.dumps(name, ensure_ascii=False)[1:-1],
    ),
}


def is_released_export(format_: str, names: Iterable[str], is_live: bool, text: str) -> bool:
    """Whether a label file or table is as 0.1.0 wrote it. A gap takes a live run off the grid."""
    layout = _LAYOUTS[format_]
    if not (head := re.match(layout.head, text)):
        return False
    known = {folded(layout.spell(name)) for name in names}
    pattern = re.compile(layout.turn)
    position = head.end()
    while turn := pattern.match(text, position):
        position = turn.end()
        if label := turn["label"]:
            start = turn.groupdict().get("start")
            if not (folded(label) in known or is_reserved(label)):
                return False
            if start and not is_live and _milliseconds(start) % _GRID_MS:
                return False
    return text[position:] == layout.tail


def _milliseconds(time: str) -> int:
    """Of seconds, or of H:MM:SS.mmm."""
    parts = reversed(time.split(":"))
    return round(1000 * sum(float(part or 0) * 60**place for place, part in enumerate(parts)))


def is_released_site_file(text: str) -> bool:
    """Whether it is a page, the style sheet or the script of 0.1.0's review site."""
    digest = hashlib.sha256(text.encode()).hexdigest()[:16]
    return digest in _SITE_ASSETS or _PAGE_HEAD.match(text.lstrip()) is not None
