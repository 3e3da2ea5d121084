"""Audio without a header, whose coding is told by a file's suffix or by the user."""

import os
import re
from typing import NamedTuple

from streamspk.errors import StreamspkError

RAW_HINT = "if it is raw PCM, say which, as in `send --raw s16le,16000,1`"


class RawFormat(NamedTuple):
    """FFmpeg's demuxer, and what that cannot know. `codec` replaces the demuxer's own."""

    demuxer: str
    options: dict[str, str]
    codec: str | None = None


def _pcm(coding: str, rate: int, channels: int = 1) -> RawFormat:
    return RawFormat(coding, {"sample_rate": str(rate), "ch_layout": f"{channels}c"})


_LINEAR_RATES = {12: 12_000, 16: 16_000, 24: 24_000, 32: 32_000, 44: 44_100, 48: 48_000}
_LINEAR_RATES |= {96: 96_000, 192: 192_000}
# As Asterisk, FreeSWITCH and SoX name them.
RAW_FORMATS = {
    **dict.fromkeys(("ulaw", "mulaw", "ul", "ulw", "mu", "pcmu", "g711u"), _pcm("mulaw", 8_000)),
    **dict.fromkeys(("alaw", "al", "alw", "pcma", "g711a"), _pcm("alaw", 8_000)),
    **dict.fromkeys(("sln", "slin", "sln8", "r8", "l16"), _pcm("s16le", 8_000)),
    **{
        f"{prefix}{khz}": _pcm("s16le", rate)
        for prefix in ("sln", "slin")
        for khz, rate in _LINEAR_RATES.items()
    },
    "r16": _pcm("s16le", 16_000),
    **dict.fromkeys(("g722", "722"), RawFormat("g722", {})),
    **dict.fromkeys(("g723", "g723_1"), RawFormat("g723_1", {})),
    "g726": RawFormat("g726le", {"code_size": "4"}),
    **{f"g726-{8 * bits}": RawFormat("g726le", {"code_size": str(bits)}) for bits in (2, 3, 4, 5)},
    "g729": RawFormat("g729", {}),
    "gsm": RawFormat("gsm", {}),
    "vox": _pcm("u8", 8_000)._replace(codec="adpcm_ima_oki"),
}
_PCM_CODINGS = "u8 s8 s16le s16be s24le s24be s32le s32be f32le f32be f64le mulaw alaw"
_PCM_SPELLING = re.compile(r"(?P<coding>\w+),(?P<rate>\d{4,6})(,(?P<channels>[1-9]\d?))?", re.ASCII)
_HEADERS = (b"RIFF", b"RF64", b".snd", b"FORM", b"OggS", b"fLaC", b"ID3", b"#!AMR", b"NIST_1A")
_TEXT = re.compile(rb"(\xef\xbb\xbf)?(?=.*[a-z]{3})(?=.*\n)[\t\n\r -~]+", re.DOTALL)


def parse_raw(text: str) -> RawFormat:
    """Reads `CODING,RATE[,CHANNELS]`, or the suffix of a telephone system's files."""
    text = text.lower()
    if text in RAW_FORMATS:
        return RAW_FORMATS[text]
    pcm = _PCM_SPELLING.fullmatch(text)
    if not pcm or pcm["coding"] not in _PCM_CODINGS.split() or int(pcm["rate"]) < 1_000:
        raise StreamspkError(
            "expected CODING,RATE[,CHANNELS] such as s16le,48000,2, or a suffix such as ulaw;"
            f" the codings are {_PCM_CODINGS}"
        )
    return _pcm(pcm["coding"], int(pcm["rate"]), int(pcm["channels"] or 1))


def raw_by_suffix(name: str, head: bytes) -> RawFormat | None:
    """The format that a name stands for, unless the first bytes are a header or text.

    Visual Studio's solutions are `.sln` too.
    """
    found = RAW_FORMATS.get(os.path.splitext(name)[1][1:].lower())  # noqa: PTH122
    return None if not found or head.startswith(_HEADERS) or _TEXT.fullmatch(head) else found
