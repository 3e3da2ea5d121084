"""Adds speakers to the JSON of Whisper and its kin, and splits a segment where the speaker changes.

| Made by                           | Segments are in  | Times           | Word times |
|-----------------------------------|------------------|-----------------|------------|
| Whisper, faster-whisper, WhisperX | segments, or top | start, end      | words      |
| whisper.cpp                       | transcription    | offsets (in ms) | tokens     |
| transformers                      | chunks           | timestamp       |            |
"""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import count, groupby, pairwise
from typing import Any, NamedTuple, TypeAlias

from streamspk.errors import StreamspkError
from streamspk.labels.document import LabelledTurn
from streamspk.labels.formats import srt_time
from streamspk.labels.transcripts.attribution import Word, attribute
from streamspk.labels.transcripts.passages import Labelled, Passage
from streamspk.units import RATE, to_samples

_Entry: TypeAlias = dict[str, Any]  # a segment, a word or a token
_SEGMENT_LISTS = ("segments", "transcription", "chunks")
_WORD_LISTS = ("words", "tokens")
_ALL_WORDS = ("word_segments", "words")  # at the top, beside the segments
_LAST_WORD = RATE // 2  # transformers leaves the last end open
_MAX_SKIPPED = 40  # characters of a segment's text that its words may leave out at once


def _span(entry: _Entry) -> tuple[int, int] | None:
    """An entry's start and end, in samples."""
    match entry:
        case {"offsets": {"from": int(start) | float(start), "to": int(end) | float(end)}}:
            scale = 0.001
        case {"start": int(start) | float(start), "end": int(end) | float(end)}:
            scale = 1
        case {"timestamp": [int(start) | float(start), int(end) | float(end)]}:
            scale = 1
        case {"timestamp": [int(start) | float(start), None]} if 0 <= start < 1e9:
            return to_samples(start), to_samples(start) + _LAST_WORD
        case _:
            return None
    if not (0 <= start < 1e9 and 0 <= end < 1e9):
        return None
    return to_samples(start * scale), to_samples(max(start, end) * scale)


def _text_of(entry: _Entry) -> str:
    return str(entry.get("word", entry.get("text")) or "")


def _entries(holder: _Entry, key: str) -> list[_Entry]:
    """The list under a key, if it is one of objects."""
    found = holder.get(key)
    return found if isinstance(found, list) and all(isinstance(e, dict) for e in found) else []


def _timed(entries: Sequence[_Entry], start: int, end: int) -> Iterator[Word]:
    """Each entry as a word. One without times, as WhisperX's numbers are, fills the gap."""
    for has_times, places in groupby(range(len(entries)), lambda i: bool(_span(entries[i]))):
        run = list(places)
        following = (
            None if has_times or run[-1] + 1 == len(entries) else _span(entries[run[-1] + 1])
        )
        gap = start, max(start, following[0] if following else end)
        for place in run:
            word = Word(*(_span(entries[place]) or gap), _text_of(entries[place]))
            start = word.end
            yield word


class _Cut(NamedTuple):
    """Where a word begins: in its segment's list of words or tokens, and in its text."""

    entry: int
    character: int


class _Segment:
    """A segment, cut into the words that can be found in its text."""

    def __init__(self, fields: _Entry, span: tuple[int, int]) -> None:
        self._fields = fields
        self._span = span
        self._text = _text_of(fields)
        self._key = next((key for key in _WORD_LISTS if _entries(fields, key)), "")
        self._entries = _entries(fields, self._key)
        timed = list(_timed(self._entries, *span))
        cuts = self._find_cuts(timed) if any(map(_span, self._entries)) else ()
        self._cuts = [_Cut(0, 0), *cuts, _Cut(len(timed), len(self._text))]
        self.words = [
            Word(
                timed[a.entry].start, timed[b.entry - 1].end, self._text[a.character : b.character]
            )
            for a, b in pairwise(self._cuts)
            if len(self._cuts) > 2
        ] or [Word(*span, self._text)]

    def _find_cuts(self, timed: Sequence[Word]) -> Iterator[_Cut]:
        """A token that goes on with a word begins none, unless the script has no spaces."""
        has_spaces = len(self._text.split()) > 1 or self._text.isascii()
        done = 0
        for place, word in enumerate(timed):
            sought = word.text.strip()
            at = self._text.find(sought, done, done + len(sought) + _MAX_SKIPPED) if sought else -1
            if at < 0:
                continue
            if done and self._text[at - 1].isspace():
                yield _Cut(place, at - 1)
            elif done and not has_spaces and sought[0].isalnum():
                yield _Cut(place, at)
            done = at + len(sought)

    def parts(self, labels: Sequence[str | None]) -> Iterator[tuple[_Entry, Passage]]:
        """The segment as one for each speaker in turn."""
        changes = [i for i in range(1, len(labels)) if labels[i] != labels[i - 1]]
        for first, last in pairwise([0, *changes, len(labels)]):
            label = labels[first]
            begin, stop = self._cuts[first], self._cuts[last]
            entries = self._entries[begin.entry : stop.entry]
            text = self._text[begin.character : stop.character]
            part = dict(self._fields)
            start, end = self._span
            if changes:
                if first:
                    # Lists that cannot be split, such as Whisper's token ids, stay with the first.
                    part |= {key: [] for key, value in part.items() if isinstance(value, list)}
                    start = self.words[first].start
                if last < len(labels):
                    end = self.words[last - 1].end
                end = max(start, end)
                part["text"] = text if self._text[0].isspace() else text.strip()
                part |= _times(self._fields, start, end)
            if entries:
                part[self._key] = [entry | {"speaker": label} for entry in entries]
            yield part | {"speaker": label}, Passage(start, end, label, text)


def _times(like: _Entry, start: int, end: int) -> _Entry:
    """A segment's fields of time, with new values."""
    start_ms, end_ms = round(1000 * start / RATE), round(1000 * end / RATE)
    fields = {
        "start": start_ms / 1000,
        "end": end_ms / 1000,
        "timestamp": [start_ms / 1000, end_ms / 1000],
        "offsets": {"from": start_ms, "to": end_ms},
        "timestamps": {"from": srt_time(start), "to": srt_time(end)},
    }
    return {key: value for key, value in fields.items() if key in like}


class WhisperJson:
    """A JSON transcript, or its segments as JSON lines."""

    format = "json"

    def __init__(self, text: str) -> None:
        self._text = text
        self._is_lines = False
        self._root = self._parse()
        holder = self._root if isinstance(self._root, dict) else {"segments": self._root}
        self._key = next((key for key in _SEGMENT_LISTS if isinstance(holder.get(key), list)), "")
        if not (self._key or _entries(holder, "words")):
            raise StreamspkError(
                f"it has no list called {', '.join(_SEGMENT_LISTS)}: is it a transcript with times?"
            )
        self._key = self._key or "words"
        self._holder = holder
        self._segments = []
        for number, fields in enumerate(holder[self._key], 1):
            if not isinstance(fields, dict) or (span := _span(fields)) is None:
                raise StreamspkError(
                    f"segment {number} has no start and end, as numbers of seconds"
                )
            self._segments.append(_Segment(fields, span))

    def _parse(self) -> Any:
        try:
            try:
                root = json.loads(self._text, strict=False)
            except json.JSONDecodeError as error:
                if error.msg != "Extra data":
                    raise
                root = [json.loads(line) for line in self._text.split("\n") if line.strip()]
                self._is_lines = True
        except (ValueError, RecursionError) as error:
            raise StreamspkError(f"it is not valid JSON: {error}") from None
        if isinstance(root, dict) and _span(root) and not set(root).intersection(_SEGMENT_LISTS):
            self._is_lines = True
            return [root]
        return root

    def labelled(self, turns: Sequence[LabelledTurn], known: Sequence[str] = ()) -> Labelled:
        found = attribute([segment.words for segment in self._segments], turns)
        ids = (fields.get("id") for fields in self._holder[self._key])
        new_ids = count(max((each for each in ids if isinstance(each, int)), default=0) + 1)
        segments = []
        passages = []
        for segment, labels in zip(self._segments, found, strict=True):
            for place, (part, passage) in enumerate(segment.parts(labels)):
                if place and "id" in part:
                    part["id"] = next(new_ids)
                segments.append(part)
                passages.append(passage)
        holder = self._holder | {self._key: segments}
        for key in _ALL_WORDS:
            if key != self._key and (words := _entries(holder, key)):
                holder[key] = _labelled_words(words, segments, turns)
        if 2 * sum(passage.text[:1].isspace() for passage in passages) <= len(passages):
            passages = [passage._replace(text=f" {passage.text}") for passage in passages]
        return Labelled(self._dump(holder if isinstance(self._root, dict) else segments), passages)

    def _dump(self, root: Any) -> str:
        """In the file's own layout: indents, escapes and line ends."""
        text = self._text
        indent = re.match(r"\s*[\[{]\r?\n([ \t]*)", text)
        is_compact = not indent and '": ' not in text[:200]
        encoder = json.JSONEncoder(
            ensure_ascii=text.isascii() and "\\u" in text,
            indent=indent[1] if indent else None,
            separators=(",", ":") if is_compact else None,
        )
        dumped = "\n".join(map(encoder.encode, root if self._is_lines else [root]))
        dumped += "\n" * text.endswith("\n")
        return dumped.replace("\n", "\r\n") if "\r\n" in text else dumped


def _labelled_words(
    words: Sequence[_Entry], segments: Sequence[_Entry], turns: Sequence[LabelledTurn]
) -> list[_Entry]:
    """A list of all words. Where it repeats the segments' words, it repeats their speakers."""
    within = [word for segment in segments for word in _entries(segment, "words")]
    if list(map(_text_of, within)) == list(map(_text_of, words)):
        labels = [word["speaker"] for word in within]
    else:
        last_end = max((span[1] for span in map(_span, words) if span), default=0)
        (labels,) = attribute([list(_timed(words, 0, last_end))], turns)
    return [word | {"speaker": label} for word, label in zip(words, labels, strict=True)]
