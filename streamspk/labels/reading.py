"""Reads a label file that a person has edited: RTTM, ELAN, Praat TextGrid or Audacity labels."""

import codecs
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import unquote
from xml.etree import ElementTree

from streamspk.errors import StreamspkError
from streamspk.labels.rttm import read_rttm
from streamspk.units import to_samples

# Praat reads a text file as strings, numbers and flags, and passes over all else.
_PRAAT_TOKEN = re.compile(r'"((?:[^"]|"")*)"|(?<!\S)([-+]?\.?\d\S*)|^\s*!.*|\[[^]\n]*\]', re.M)
_NUMBER = r'"?((?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?)"?'
_AUDACITY_LINE = re.compile(rf"{_NUMBER}\s+{_NUMBER}(?:\s+(.*))?")
_LATEST_S = 1e9


class Label(NamedTuple):
    """A labelled stretch, in samples. `recording` and `channel` are as the file gives them."""

    start: int
    end: int
    text: str
    tier: str | None = None
    recording: str | None = None
    channel: int | None = None


def read_labels(path: Path) -> list[Label]:
    """A file's labels in order of time. Its suffix gives the format. Points are left out."""
    readers = {".rttm": _rttm, ".eaf": _elan, ".textgrid": _textgrid, ".txt": _audacity}
    if (reader := readers.get(path.suffix.lower())) is None:
        raise StreamspkError(f"{path}: a label file must end in .rttm, .eaf, .TextGrid or .txt")
    try:
        labels = list(reader(path))
    except OSError as error:
        raise StreamspkError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise StreamspkError(f"{path}: not UTF-8 text; save it as UTF-8") from error
    except ValueError as error:
        raise StreamspkError(f"{path}: {error}") from error
    return sorted((label for label in labels if label.end > label.start), key=lambda at: at[:2])


def _label(start_s: float, end_s: float, text: str, tier: str | None = None) -> Label:
    if not -_LATEST_S < start_s <= end_s < _LATEST_S:
        raise ValueError(f"the label {text[:40]!r} runs from {start_s:g} s to {end_s:g} s")
    start = to_samples(max(start_s, 0))
    return Label(start, to_samples(end_s), " ".join(text.split()), tier and tier.strip())


def _rttm(path: Path) -> Iterator[Label]:
    for each in read_rttm(path):
        yield Label(each.start, each.end, each.speaker, None, each.recording, each.channel)


def _audacity(path: Path) -> Iterator[Label]:
    """A line that begins with a backslash holds the frequencies of the label before it."""
    for number, raw in enumerate(path.read_text(encoding="utf-8-sig").splitlines(), 1):
        line = raw.strip()
        if not line or line.startswith("\\"):
            continue
        if (match := _AUDACITY_LINE.fullmatch(line)) is None:
            raise ValueError(f"line {number}: expected 'start end name', found {line[:80]!r}")
        start_s, end_s = (float(time.replace(",", ".")) for time in match.groups()[:2])
        text = match[3] or ""
        if quoted := re.fullmatch(r'"(.*)"', text):  # by a spreadsheet
            text = quoted[1].replace('""', '"')
        if not text and end_s > start_s:
            raise ValueError(f"line {number}: the label has no name; write one, or 'unknown'")
        yield _label(start_s, end_s, text)


def _textgrid(path: Path) -> Iterator[Label]:
    """The long and the short text form. Praat saves UTF-16 as soon as a name has an accent."""
    content = path.read_bytes()
    if content.startswith(b"ooBinaryFile"):
        raise ValueError("this is Praat's binary form; save it as a text file")
    is_wide = content.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE))
    found = _PRAAT_TOKEN.finditer(content.decode("utf-16" if is_wide else "utf-8-sig"))
    tokens = (match for match in found if match.lastindex)

    def take(group: int) -> str:
        match = next(tokens, None)
        if match is None or match.lastindex != group:
            found = "its end" if match is None else repr(match[0][:40])
            raise ValueError(f"not a whole TextGrid: it cannot be read from {found} on")
        return match[group].replace('""', '"')

    def numbers(count: int) -> list[float]:
        return [float(take(2)) for _ in range(count)]

    if not take(1).startswith("ooTextFile") or take(1) != "TextGrid":
        raise ValueError("not a TextGrid")
    numbers(2)
    for _ in range(int(take(2))):
        has_intervals = take(1) == "IntervalTier"
        tier = take(1)
        numbers(2)
        for _ in range(int(take(2))):
            times = numbers(2 if has_intervals else 1)
            if (text := take(1)).strip():
                yield _label(times[0], times[-1], text, tier)
    if extra := next(tokens, None):
        raise ValueError(f"it has more than its sizes say, from {extra[0][:40]!r} on")


def _elan(path: Path) -> Iterator[Label]:
    """Only top tiers count: those below them hold words, glosses and the like."""
    try:
        root = ElementTree.parse(path).getroot()
    except ElementTree.ParseError as error:
        raise ValueError(f"not an ELAN file: {error}") from error
    if root.tag != "ANNOTATION_DOCUMENT":
        raise ValueError("not an ELAN file")
    media = root.find("HEADER/MEDIA_DESCRIPTOR")
    about = {} if media is None else media.attrib
    file = unicodedata.normalize("NFC", unquote(about.get("MEDIA_URL", "")))
    origin_ms = float(about.get("TIME_ORIGIN", 0))
    slots = {slot.get("TIME_SLOT_ID"): slot.get("TIME_VALUE") for slot in root.iter("TIME_SLOT")}
    for tier in root.iter("TIER"):
        if tier.get("PARENT_REF"):
            continue
        for annotation in tier.iter("ALIGNABLE_ANNOTATION"):
            text = annotation.findtext("ANNOTATION_VALUE", "")
            start_ms, end_ms = (slots.get(annotation.get(f"TIME_SLOT_REF{n}")) for n in (1, 2))
            if start_ms is None or end_ms is None:
                raise ValueError(f"the annotation {text[:40]!r} is not aligned in time")
            start_s, end_s = ((float(ms) + origin_ms) / 1000 for ms in (start_ms, end_ms))
            label = _label(start_s, end_s, text, tier.get("TIER_ID", ""))
            yield label._replace(recording=PurePosixPath(file).stem or None)
