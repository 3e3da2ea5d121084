"""Reads RTTM, the usual format of speaker labels."""

import math
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from streamspk.errors import StreamspkError
from streamspk.units import to_samples

_OTHER_TYPES = re.compile(
    r"SPKR-INFO|SEGMENT|NOSCORE|NO_RT_METADATA|LEXEME|NON-LEX|NON-SPEECH|FILLER|EDIT|IP|SU|CB|A/P"
)
_FORM = "SPEAKER recording channel start duration <NA> <NA> name <NA> <NA>"
# Both the recording and the speaker may hold spaces: the fixed fields around them show their ends.
_LINE = re.compile(
    r"SPEAKER\s+(?P<recording>\S.*?)\s+(?P<channel>\d+|[A-Z]|<NA>)\s+"
    r"(?P<start>[-+.,\d]\S*)\s+(?P<duration>[-+.,\d]\S*)\s+[^\s\d]\S*\s+\S+\s+"
    r"(?P<speaker>\S.*?)(?:\s+[01]\s+<NA>|(?:\s+(?:<NA>|NA|\d[.,]\d+)){0,2})",
    re.IGNORECASE,
)
_MISSING = re.compile(r"NA|N/A|n/a|NULL|null|None|<NA>|-?NaN|-?nan|#NA|#N/A|-?1\.#IND|-?1\.#QNAN")
_LONGEST_LINE = 2000


@dataclass(frozen=True, slots=True)
class Segment:
    """One labelled stretch of a recording. Times are samples."""

    recording: str
    channel: int
    start: int
    end: int
    speaker: str


def token(text: str) -> str:
    """A name as RTTM can hold it: the format has no quoting."""
    return re.sub(r"\s", "_", text)


def field(name: str) -> str:
    """A name as an RTTM field that readers such as pyannote's take for text.

    It is never a missing value such as NA, and never opens a quote.
    """
    text = re.sub(r'^"', "\u201c", token(name))
    return f"{text}_" if _MISSING.fullmatch(text.rstrip("_")) else text


def _name(text: str) -> str:
    """Undoes the escaping of `field`."""
    return text.removesuffix("_") if _MISSING.fullmatch(text.rstrip("_")) else text


def read_rttm(path: Path) -> list[Segment]:
    """The SPEAKER lines of a file, in order of recording and time. Empty ones are left out."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise StreamspkError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise StreamspkError(f"{path}: not UTF-8 text; save it as UTF-8") from error
    segments = []
    for number, raw in enumerate(unicodedata.normalize("NFC", text).splitlines(), 1):
        line = " ".join(raw.lstrip("\ufeff").split())
        if not line or line.startswith((";", "#")) or _OTHER_TYPES.fullmatch(line.split()[0]):
            continue
        try:
            segments.append(_segment(line))
        except ValueError as error:
            raise StreamspkError(f"{path}, line {number}: {error}") from error
    return sorted((s for s in segments if s.end > s.start), key=lambda s: (s.recording, s.start))


def _fields(line: str) -> re.Match[str] | None:
    """`;;` begins a comment once the line is whole. Before that, it begins a name."""
    for end in re.finditer(r" ;;|$", line[: _LONGEST_LINE + 1]):
        if end.start() <= _LONGEST_LINE and (match := _LINE.fullmatch(line, 0, end.start())):
            return match
    return None


def _segment(line: str) -> Segment:
    match = _fields(line)
    if match is None or "<NA>" in match["speaker"].upper().split():
        raise ValueError(f"expected '{_FORM}', found {line[:80]!r}")
    start_s = _seconds(match["start"])
    duration_s = _seconds(match["duration"])
    channel = int(match["channel"]) if match["channel"].isdecimal() else 1
    start = to_samples(start_s)
    end = to_samples(start_s + duration_s)
    return Segment(_name(match["recording"]), channel, start, end, _name(match["speaker"]))


def _seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds < 1e9:
        raise ValueError(f"{text!r} is not a time: write seconds with a decimal point, like 12.5")
    return seconds
