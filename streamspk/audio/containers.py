"""Opens a file, a URL or standard input with FFmpeg, limited to known formats and protocols."""

import io
import re
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer

from streamspk.audio.input.parts import Part
from streamspk.audio.input.playlists import Hls
from streamspk.audio.input.raw import RawFormat
from streamspk.audio.input.web import TIMEOUT_S
from streamspk.errors import StreamspkError

# Demuxers that read their own input and no other. Playlists (hls, dash, concat) are left out: one
# that is named like a recording could open any file.
_SELF_CONTAINED_FORMATS = (
    "wav,w64,aiff,au,caf,voc,ircam,nistsphere,sox,flac,ape,wv,tta,tak,shn,dsf,iff,mp3,aac,loas,ac3,"
    "eac3,dts,dtshd,truehd,mlp,ogg,amr,gsm,qcp,dss,oma,mpc,mpc8,xwma,mov,matroska,asf,avi,flv,"
    "live_flv,mxf,gxf,lxf,dv,mpeg,mpegts,rm,nut,nsv,wtv,ilbc"
)
_READ_BYTES = 1 << 18  # of a part at a time, if so many have come
WEB_SCHEMES = ("http", "https")
_PROTOCOLS_BY_SCHEME = {"rtmp": "rtmp,tcp", "rtsp": "rtsp,rtp,tcp,udp", "udp": "udp"}
_URL_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://")
_URL_SECRETS = re.compile(r"(?<=://)[^/]*@|[?#].*")  # `user:password@`, and the query or fragment


class NotMediaError(StreamspkError):
    """The input holds no audio that can be recognised."""


class NoAudioError(NotMediaError):
    """The input can be read, but has no audio track."""


def is_url(source: str | Path) -> bool:
    """Whether the source is a string that begins `SCHEME://`. A `Path` is never a URL."""
    return isinstance(source, str) and _URL_SCHEME.match(source) is not None


def shown(source: str | Path) -> str:
    """The source's name for messages and events. A URL loses its password and its query."""
    if is_url(source):
        return _URL_SECRETS.sub("", str(source))
    return "standard input" if source == "-" else str(source)


def open_part(
    part: Part | Path | io.BytesIO, options: dict[str, str], raw: RawFormat | None = None
) -> InputContainer:
    """Opens a part of a source, or a whole file. `options` go to FFmpeg's demuxer.

    Here and below, an error gives the cause alone: the caller adds the source's name.
    """
    limits = {"format_whitelist": _SELF_CONTAINED_FORMATS, "protocol_whitelist": "file"}
    # With `file:`, FFmpeg does not take `a:b.wav` for the protocol `a`.
    address = f"file:{part}" if isinstance(part, Path) else part
    if raw is None:
        return _open(address, options | limits, buffer_size=_READ_BYTES)
    # There is nothing to probe, and a live pipe must not wait for it.
    options = raw.options | {"max_probe_packets": "1", "analyzeduration": "1"}
    return _open(address, options, format=raw.demuxer)


def open_hls(playlist: Hls) -> InputContainer:
    """Opens an HLS playlist. Its segments go by their content, whatever their names."""
    options = {
        "format_whitelist": f"{_SELF_CONTAINED_FORMATS},hls,webvtt",
        "extension_picky": "0",
        "http_persistent": "0",  # it needs FFmpeg's own connections
        "http_multiple": "0",
        "seg_format_options": "merge_pmt_versions=1",
    }
    return _open(playlist.url, options, format="hls", io_open=playlist.fetch, timeout=TIMEOUT_S)


def open_stream(url: str) -> InputContainer:
    """Opens a URL of one of FFmpeg's own streaming protocols."""
    scheme, _, rest = url.partition("://")
    scheme = scheme.lower()
    if scheme not in _PROTOCOLS_BY_SCHEME:
        schemes = ", ".join((*WEB_SCHEMES, *_PROTOCOLS_BY_SCHEME))
        raise StreamspkError(f"a URL must begin with one of {schemes}")
    options = {
        "format_whitelist": f"{_SELF_CONTAINED_FORMATS},rtsp",
        "protocol_whitelist": _PROTOCOLS_BY_SCHEME[scheme],
        "merge_pmt_versions": "1",  # a track that moves to another PID stays the same track
    }
    return _open(f"{scheme}://{rest}", options, timeout=TIMEOUT_S)


def _open(address: Any, options: dict[str, str], **settings: Any) -> InputContainer:
    """Calls `av.open`, and turns FFmpeg's errors into ours."""
    try:
        container: InputContainer = av.open(
            address, "r", container_options=options, metadata_errors="replace", **settings
        )
    except (av.InvalidDataError, av.ArgumentError, av.EOFError) as error:
        raise NotMediaError("not audio or video, or damaged beyond reading") from error
    except av.ExitError as error:
        raise StreamspkError(f"no answer in {TIMEOUT_S:.0f} s") from error
    except av.FFmpegError as error:
        raise StreamspkError(str(error.strerror)) from error
    return container
