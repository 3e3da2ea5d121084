"""Speakers' names: what is allowed, when two spellings are one person, and `unknown-N`."""

import re
import unicodedata

from streamspk.errors import StreamspkError

MAX_NAME_CHARACTERS = 100
_RESERVED = re.compile(r"unknown([-_ ]\d+)?|<na>", re.IGNORECASE)
_BIDI_CONTROLS = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


def _tidy(name: str) -> str:
    """Composed accents and single spaces, so that a folder made on macOS and a typed name agree."""
    return " ".join(unicodedata.normalize("NFC", name).replace("\ufeff", "").split())


def name_key(name: str) -> str:
    """Names with one key are one person: case does not count, and RTTM writes a space as `_`."""
    return _tidy(name).casefold().replace("_", " ")


def is_reserved(name: str) -> bool:
    """Whether it is a label for a voice that is not enrolled."""
    return bool(_RESERVED.fullmatch(_tidy(name)))


def checked_name(name: str) -> str:
    """The name as it is stored."""
    tidy = _tidy(name)
    if not 0 < len(tidy) <= MAX_NAME_CHARACTERS:
        raise StreamspkError(
            f"a name must have 1 to {MAX_NAME_CHARACTERS} characters, not {len(tidy)}"
        )
    for c in tidy:
        if (
            unicodedata.category(c) in {"Cc", "Cs"}
            or unicodedata.bidirectional(c) in _BIDI_CONTROLS
            or c in "\ufffe\uffff"
        ):
            raise StreamspkError(f"the name {tidy!a} has a control character, or is not UTF-8")
    if is_reserved(tidy):
        raise StreamspkError(
            f"'{tidy}' is kept for voices that are not enrolled: choose another name"
        )
    return tidy


def label(speaker: str | None, voice: int) -> str:
    return f"unknown-{voice}" if speaker is None else speaker
