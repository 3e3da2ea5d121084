"""How many people speak in a recording, as far as the user knows."""

import re
from typing import NamedTuple, TypeAlias

from streamspk.errors import StreamspkError

MAX_COUNT = 100
_NUMBER = r"\d{1,9}(?:[.,]0{1,2})?"  # a table's 2 may be saved as 2.0
_COUNT = re.compile(
    rf"(?P<min>{_NUMBER})(?:\s*(?:[-\u2010-\u2014\u2212]|to|or)\s*(?P<max>{_NUMBER})|\s*(?P<more>\+))?"
)


class SpeakerCount(NamedTuple):
    """A range. `max` is None if there may be any number more."""

    min: int = 1
    max: int | None = None

    def nearest(self, voices: int) -> int:
        """The number within the range that is nearest to this one."""
        return max(self.min, min(voices, self.max or voices))


ANY_COUNT = SpeakerCount()
GivenCount: TypeAlias = int | str | tuple[int, int | None]


def parse_count(given: GivenCount) -> SpeakerCount:
    """Reads 2, "2", "2-4", "2 to 4", "2+", "any" or (2, 4)."""
    if isinstance(given, tuple | list) and len(given) == 2:
        given = f"{given[0]}+" if given[1] is None else f"{given[0]}-{given[1]}"
    text = str(given).strip().casefold()
    if text == "any":
        return ANY_COUNT
    match = _COUNT.fullmatch(text)
    if match is None:
        raise StreamspkError(f"'{given}' is not a number of speakers: write 2, 2-4, 2+ or any")
    low = _number(match["min"])
    high = _number(match["max"] or match["min"])
    if not 1 <= low <= high <= MAX_COUNT:
        raise StreamspkError(
            f"'{given}' is not a number of speakers from 1 to {MAX_COUNT}, or a rising range"
        )
    return SpeakerCount(low, None if match["more"] else high)


def _number(text: str) -> int:
    return int(re.split(r"[.,]", text)[0])
