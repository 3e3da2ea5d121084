"""Times as people type and read them: places in a recording, and times on air."""

import re
from datetime import date, datetime, timedelta

from streamspk.errors import StreamspkError
from streamspk.units import to_samples, to_seconds

_EPOCH = datetime(1970, 1, 1)  # without a zone, which would make printing it much slower
# What each of strptime's fields matches.
_FIELDS = {"Y": r"\d{4}", "z": r"Z|[-+]\d\d:?\d\d", "j": r"\d{3}"}
_FIELDS |= dict.fromkeys("ymdHMS", r"\d\d")


def clock(samples: int, decimals: int = 0) -> str:
    """H:MM:SS, with a fraction if asked."""
    seconds, fraction = divmod(round(to_seconds(samples) * 10**decimals), 10**decimals)
    whole = f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{whole}.{fraction:0{decimals}}" if decimals else whole


def parse_clock(text: str) -> int:
    """Seconds, M:SS or H:MM:SS, as samples."""
    match = re.fullmatch(r"(?:(?:(\d{1,6}):)?(\d{1,6}):)?(\d{1,10}(?:\.\d*)?)s?", text.strip())
    if match is None:
        raise StreamspkError(f"'{text}' is not a time: write it like 83.5, 1:23.5 or 1:02:03")
    hours, minutes, seconds = (float(part or 0) for part in match.groups())
    return to_samples(3600 * hours + 60 * minutes + seconds)


def parse_air_time(text: str, is_end: bool = False) -> float:
    """An ISO date or time as Unix time. It is local unless it has an offset.

    With `is_end`, a date stands for the end of that day.
    """
    try:
        try:
            day = date.fromisoformat(text)
        except ValueError:
            return datetime.fromisoformat(text).timestamp()
        if is_end:
            day += timedelta(days=1)
        return datetime(day.year, day.month, day.day).timestamp()
    except (ValueError, OverflowError):
        raise StreamspkError(
            f"'{text}' is not a date: write it like 2024-03-01 or 2024-03-01T18:30"
        ) from None


def rfc3339(unix_time: float) -> str:
    """A time in UTC, to the millisecond."""
    moment = _EPOCH + timedelta(0, unix_time)
    return moment.isoformat("T", "milliseconds") + "Z"


def local_time(unix_time: float | None) -> str:
    return "" if unix_time is None else datetime.fromtimestamp(unix_time).isoformat(" ", "seconds")


def _expression(part: str) -> str:
    """The regular expression for one field or character of a pattern."""
    if part.startswith("%"):
        return f"({_FIELDS[part[1]]})"
    return "[^/]*?" if part == "*" else re.escape(part)


class NamePattern:
    """Finds a file's air time in its path, by strptime's numeric fields and `*` for any text."""

    def __init__(self, pattern: str) -> None:
        self._fields = re.findall(r"%(.?)", pattern)
        fields = set(self._fields)
        has_date = fields & {"Y", "y"} and ("j" in fields or {"m", "d"} <= fields)
        if not has_date or fields - set(_FIELDS) or len(fields) < len(self._fields):
            known = " ".join(f"%{field}" for field in _FIELDS)
            raise StreamspkError(
                f"the pattern '{pattern}' must give a whole date, with each of {known} at most once"
            )
        parts = map(_expression, re.findall(r"%.|.", pattern))
        self._regex = re.compile(rf"(?<!\d)(?={''.join(parts)})")

    def aired(self, path: str) -> float | None:
        """The last time in the path that fits, so a file's name counts before its folder's."""
        form = " ".join(f"%{field}" for field in self._fields)
        for match in reversed(list(self._regex.finditer(path))):
            try:
                return datetime.strptime(" ".join(match.groups()), form).timestamp()
            except (ValueError, OverflowError):
                continue
        return None
