"""Names the cues of an SRT or WebVTT file.

The names are set into the text as it is. A library that parses and writes again would change the
numbers, line ends, comments and styling.
"""

import html
import re
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from streamspk.errors import StreamspkError
from streamspk.labels.document import LabelledTurn
from streamspk.labels.transcripts.attribution import Word, attribute
from streamspk.labels.transcripts.passages import Labelled, Passage, srt_prefix, vtt_prefix
from streamspk.units import to_samples

_TIME = r"(?:\d{1,4}:)?\d{1,2}:\d{1,2}(?:[.,]\d{1,9})?"
_LINE = re.compile(r"(?P<text>[^\r\n]*)(?:\r\r?\n|\n|\r|\Z)")
_TIMING = re.compile(rf"\s*(?P<start>{_TIME})\s*--?>\s*(?P<end>{_TIME})(?!\S)")
_MEANT_AS_TIMING = re.compile(r"\s*-?\d+:\d.*-->")
_SRT_STYLING = re.compile(r"</?(?:[ibus]|font)\b[^<>]*>|\{\\[^{}]*\}", re.IGNORECASE)
_VTT_TAG = re.compile(rf"<(?:(?P<time>{_TIME})|(?P<closes>/)?(?P<name>[a-z]*)[^<>]*)>")
# What stands where a name would: our own label for a stranger, or WhisperX's.
_PLACEHOLDER = re.compile(r"unknown-\d+|\[?SPEAKER_\d+\]?")
_PREFIX = re.compile(r"(?P<name>[^\r\n]{1,500}?): ")
_OUR_VOICE = re.compile(r"(?:</v> )?<v (?P<name>[^<>]+)>(?P=name): ")
_VOICE = re.compile(r"<v(?:\.[^\s<>]*)?\s+(?P<name>[^<>]+)>")


class _Cue(NamedTuple):
    """A cue's times in samples, and where its text lies in the file."""

    start: int
    end: int
    first: int
    last: int


def _samples(time: str) -> int:
    parts = reversed(time.replace(",", ".").split(":"))
    return to_samples(sum(float(part) * 60**power for power, part in enumerate(parts)))


def _cues(text: str, is_vtt: bool) -> Iterator[_Cue]:
    """The cues that have text."""
    lines = list(_LINE.finditer(text))
    timings = {}
    for number, line in enumerate(lines):
        if timing := _TIMING.match(line["text"]):
            timings[number] = _samples(timing["start"]), _samples(timing["end"])
        elif _MEANT_AS_TIMING.match(line["text"]):
            raise StreamspkError(f"line {number + 1}: cannot read the times {line['text'][:80]!r}")
    if not timings and not is_vtt and text.strip():
        raise StreamspkError("it is not SRT, WebVTT or a Whisper's JSON: it has no times")
    for number, following in pairwise([*timings, len(lines)]):
        own = lines[number + 1 : following]
        if is_vtt:
            own = own[: next((i for i, line in enumerate(own) if not line["text"]), None)]
        elif own and own[-1]["text"].strip(" \t\ufeff").isdecimal():
            own.pop()  # the next cue's number
        if own := [line for line in own if line["text"].strip()]:
            yield _Cue(*timings[number], own[0].start(), own[-1].end("text"))


class Subtitles:
    """An SRT or WebVTT file."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._is_vtt = text.lstrip().startswith("WEBVTT")
        self.format = "vtt" if self._is_vtt else "srt"
        self._cues = list(_cues(text, self._is_vtt))

    def labelled(self, turns: Sequence[LabelledTurn], known: Sequence[str] = ()) -> Labelled:
        """`known` are further names which, at the start of a cue, are from an earlier run."""
        labels = {*known, *(turn.label for turn in turns)}
        prefixes = set(map(srt_prefix, labels))
        texts = [self._unnamed(self._text[cue.first : cue.last], prefixes) for cue in self._cues]
        marked = [self._words(cue, text) for cue, text in zip(self._cues, texts, strict=True)]
        plain = [[word._replace(text=self._plain(word.text)) for word in own] for own in marked]
        parts = []
        passages = []
        done = 0
        for cue, words, found in zip(self._cues, marked, attribute(plain, turns), strict=True):
            parts.append(self._text[done : cue.first])
            done = cue.last
            is_open = False  # whether a voice tag is
            for label, pairs in groupby(zip(found, words, strict=True), lambda pair: pair[0]):
                own = [word for _, word in pairs]
                text = "".join(word.text for word in own)
                if self._is_vtt and (voice := _VOICE.search(text)):
                    label = html.unescape(voice["name"])  # an editor has said who it is
                elif label:
                    prefix = vtt_prefix(label) if self._is_vtt else srt_prefix(label)
                    text = "</v> " * is_open + prefix + text
                    is_open = True
                parts.append(text)
                spoken = self._plain("".join(word.text for word in own))
                passages.append(Passage(own[0].start, own[-1].end, label, f" {spoken}"))
        return Labelled("".join(parts) + self._text[done:], passages)

    def _unnamed(self, text: str, prefixes: set[str]) -> str:
        """A cue's text without the labels that a program has put there."""

        def unless_ours(voice: re.Match[str]) -> str:
            name = html.unescape(voice["name"])
            return "" if srt_prefix(name) in prefixes or _PLACEHOLDER.fullmatch(name) else voice[0]

        if self._is_vtt:
            text = _OUR_VOICE.sub(unless_ours, text)
            if (voice := _VOICE.match(text)) and _PLACEHOLDER.fullmatch(voice["name"]):
                text = text[voice.end() :].replace("</v>", "", 1)
        for prefix in _PREFIX.finditer(text[:500]):
            head = text[: prefix.end()]
            if head in prefixes or _PLACEHOLDER.fullmatch(head[:-2]):
                return text[prefix.end() :]
        return text

    def _plain(self, text: str) -> str:
        if self._is_vtt:
            return html.unescape(_VTT_TAG.sub("", text))
        return _SRT_STYLING.sub("", text)

    def _words(self, cue: _Cue, text: str) -> list[Word]:
        """A cue's text, cut at each of WebVTT's word times that lies within no other tag."""
        cuts = [(0, cue.start)]
        depth = 0
        for tag in _VTT_TAG.finditer(text) if self._is_vtt else ():
            if tag["name"]:
                depth += -1 if tag["closes"] else 1
            elif tag["time"] and not depth and self._plain(text[cuts[-1][0] : tag.start()]).strip():
                cuts.append((tag.start(), _samples(tag["time"])))
        if len(cuts) > 1 and not self._plain(text[cuts[-1][0] :]).strip():
            cuts.pop()
        cuts.append((len(text), cue.end))
        return [Word(start, end, text[at:to]) for (at, start), (to, end) in pairwise(cuts)]
