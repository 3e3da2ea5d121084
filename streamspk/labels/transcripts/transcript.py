"""Reads a transcript of any kind, and gives it back with its speakers."""

import dataclasses
import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from streamspk.errors import StreamspkError
from streamspk.labels.document import LabelledTurn
from streamspk.labels.transcripts.passages import WRITERS, Labelled
from streamspk.labels.transcripts.subtitles import Subtitles
from streamspk.labels.transcripts.whisper import WhisperJson

_BOM = "\ufeff"
_MAX_BYTES = 200 << 20
_UNDECODED = re.compile("[\udc80-\udcff]")
_HALF_A_PAIR = re.compile("[\ud800-\udc7f\udd00-\udfff]")  # JSON's escapes can spell these


class Transcript:
    """The text of an SRT, WebVTT or JSON file. `format` says which."""

    def __init__(self, text: str) -> None:
        self._bom = _BOM if text.startswith(_BOM) else ""
        text = text.removeprefix(_BOM)
        is_json = text.lstrip().startswith(("{", "["))
        # whisper.cpp's tokens can hold half of a character. Those bytes go back as they came.
        if "\0" in text or (not is_json and _UNDECODED.search(text)):
            raise StreamspkError("not UTF-8 text; save it as UTF-8")
        self._file = WhisperJson(text) if is_json else Subtitles(text)
        self.format = self._file.format

    def with_speakers(
        self, turns: Sequence[LabelledTurn], format_: str | None = None, known: Sequence[str] = ()
    ) -> Labelled:
        """In its own format, or in one of `WRITERS`. `known` are the enrolled names."""
        text, passages = self._file.labelled(turns, known)
        passages = [passage for passage in passages if passage.text.strip()]
        if format_ in (None, self.format):
            text = self._bom + text
        else:
            text = _UNDECODED.sub("\ufffd", WRITERS[format_](passages))
        return Labelled(_HALF_A_PAIR.sub(lambda half: ascii(half[0])[1:-1], text), passages)


def transcript_of(result: Iterable[Any]) -> Transcript:
    """A recogniser's result as it comes: Whisper's dictionary, or faster-whisper's segments."""

    def plain(value: Any) -> Any:
        if dataclasses.is_dataclass(type(value)):
            return dataclasses.asdict(value)
        if hasattr(value, "tolist"):  # NumPy's and PyTorch's numbers
            return value.tolist()
        return list(value)

    try:
        return Transcript(json.dumps(result, default=plain))
    except (TypeError, ValueError, StreamspkError) as error:
        raise StreamspkError(f"the transcript: {error}") from None


def read_transcript(path: Path) -> Transcript:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_BYTES + 1)
        if len(content) > _MAX_BYTES:
            raise StreamspkError(f"a transcript may have up to {_MAX_BYTES >> 20} MB")
        return Transcript(content.decode(errors="surrogateescape"))
    except OSError as error:
        raise StreamspkError(f"{path}: {error.strerror}") from error
    except StreamspkError as error:
        raise StreamspkError(f"{path}: {error}") from None
