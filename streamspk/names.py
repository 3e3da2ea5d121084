"""Speakers' names: what is allowed, when two spellings are one person, and `unknown-N`."""

import re
import unicodedata

from streamspk.errors import StreamspkError

MAX_NAME_CHARACTERS = 100
_RESERVED = re.compile(r"unknown([-_ ]\d+)?|<na>", re.IGNORECASE)
_ZERO_WIDTH = re.compile("[\u200b\u2060\ufeff]")  # not the joiners, which some scripts spell with
_BLANKS = "_\u115f\u1160\u2800\u3164\uffa0"  # `_` stands for a space; the others are drawn as one
_BIDI_CONTROLS = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


def _tidy(name: str) -> str:
    """Composes accents and collapses spaces, so that macOS's folders and typed names agree."""
    return " ".join(unicodedata.normalize("NFC", _ZERO_WIDTH.sub("", name)).split())


def folded(text: str) -> str:
    """A form in which case and the coding of accents do not count."""
    return unicodedata.normalize("NFC", text).casefold()


def _is_control(character: str) -> bool:
    return (
        unicodedata.category(character) in {"Cc", "Cs"}
        or unicodedata.bidirectional(character) in _BIDI_CONTROLS
        or character in "\ufffe\uffff"
    )


def _is_visible(character: str) -> bool:
    category = unicodedata.category(character)
    return category not in {"Zs", "Cf", "Mn", "Me"} and character not in _BLANKS


def name_key(name: str) -> str:
    """Names with one key are one person: case does not count, and RTTM writes a space as `_`."""
    return _tidy(name).casefold().replace("_", " ")


def is_reserved(name: str) -> bool:
    """Whether it is a label for a voice that is not enrolled."""
    return bool(_RESERVED.fullmatch(_tidy(name)))


def checked_name(name: str) -> str:
    """The name as it is stored. One that is empty, too long, unsafe or reserved is an error."""
    tidy = _tidy(name)
    if not 0 < len(tidy) <= MAX_NAME_CHARACTERS:
        raise StreamspkError(
            f"a name must have 1 to {MAX_NAME_CHARACTERS} characters, not {len(tidy)}"
        )
    if any(map(_is_control, tidy)):
        raise StreamspkError(f"the name {tidy!a} has a control character, or is not UTF-8")
    if not any(map(_is_visible, tidy)):
        raise StreamspkError(f"the name {tidy!a} is blank: it needs a letter, a digit or a sign")
    if is_reserved(tidy):
        raise StreamspkError(
            f"'{tidy}' is kept for voices that are not enrolled: choose another name"
        )
    return tidy


def label(speaker: str | None, voice: int) -> str:
    """A speaker's name or, without one, `unknown-N` for a recording's Nth voice."""
    return f"unknown-{voice}" if speaker is None else speaker
