"""Writes text with its speakers as SRT, WebVTT, JSON or a text for reading."""

import html
import json
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import NamedTuple

from streamspk.labels.formats import srt_name, srt_time
from streamspk.units import RATE, to_seconds

_PARAGRAPH_PAUSE = 2 * RATE


class Passage(NamedTuple):
    """One speaker's part of a cue or a segment. Times are samples."""

    start: int
    end: int
    label: str | None  # None where nobody is heard
    text: str  # without styling. It begins with a space, unless it goes on with a word


class Labelled(NamedTuple):
    """A transcript with its speakers: as a file in its own format, and as passages."""

    text: str
    passages: list[Passage]


def srt_prefix(label: str) -> str:
    return f"{srt_name(label)}: "


def vtt_prefix(label: str) -> str:
    """The name is in the text too: some players do not show voice tags."""
    name = html.escape(label, quote=False)
    return f"<v {name}>{name}: "


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _timing(passage: Passage) -> str:
    return f"{srt_time(passage.start)} --> {srt_time(passage.end)}"


def _srt(passages: Sequence[Passage]) -> str:
    cues = []
    for number, passage in enumerate(passages, 1):
        prefix = srt_prefix(passage.label) if passage.label else ""
        cues.append(f"{number}\n{_timing(passage)}\n{prefix}{_one_line(passage.text)}\n\n")
    return "".join(cues)


def _vtt(passages: Sequence[Passage]) -> str:
    cues = ["WEBVTT\n"]
    for passage in passages:
        prefix = vtt_prefix(passage.label) if passage.label else ""
        text = html.escape(_one_line(passage.text), quote=False)
        cues.append(f"{_timing(passage).replace(',', '.')}\n{prefix}{text}\n")
    return "\n".join(cues)


def _json(passages: Sequence[Passage]) -> str:
    segments = [
        {"start": to_seconds(start), "end": to_seconds(end), "text": text.strip(), "speaker": label}
        for start, end, label, text in passages
    ]
    return json.dumps({"segments": segments}, ensure_ascii=False) + "\n"


def _reading_text(passages: Sequence[Passage]) -> str:
    """A paragraph for each speaker's turn, and another after a long pause."""
    paragraphs = []
    for label, own in groupby(passages, lambda passage: passage.label):
        paragraphs.append([f"{label or 'unknown'}: "])
        ended = None
        for passage in own:
            if ended is not None and passage.start - ended > _PARAGRAPH_PAUSE:
                paragraphs.append([])
            paragraphs[-1].append(passage.text)
            ended = passage.end
    return "\n".join(_one_line("".join(texts)) + "\n" for texts in paragraphs)


WRITERS: dict[str, Callable[[Sequence[Passage]], str]] = {
    "srt": _srt,
    "vtt": _vtt,
    "json": _json,
    "txt": _reading_text,
}
