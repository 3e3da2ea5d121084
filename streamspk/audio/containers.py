"""Opens a file, a URL or standard input with FFmpeg, limited to known formats and protocols."""

import re
import ssl
from pathlib import Path

import av
from av.container import InputContainer

from streamspk.errors import StreamspkError

# Demuxers that read their own input and no other. Playlists (hls, dash, concat) are left out: one
# that is named like a recording could open any file.
_SELF_CONTAINED_FORMATS = (
    "wav,w64,aiff,au,caf,voc,ircam,nistsphere,sox,flac,ape,wv,tta,tak,shn,dsf,iff,mp3,aac,loas,ac3,"
    "eac3,dts,dtshd,truehd,mlp,ogg,amr,gsm,qcp,dss,oma,mpc,mpc8,xwma,mov,matroska,asf,avi,flv,"
    "live_flv,mxf,gxf,lxf,dv,mpeg,mpegts,rm,nut,nsv,wtv"
)
_WEB_PROTOCOLS = "http,https,tcp,tls,crypto,httpproxy"
_PROTOCOLS_BY_SCHEME = {
    "http": _WEB_PROTOCOLS,
    "https": _WEB_PROTOCOLS,
    "rtmp": "rtmp,tcp",
    "rtsp": "rtsp,rtp,tcp,udp",
    "udp": "udp",
}
_URL_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://")
_URL_SECRETS = re.compile(r"(?<=://)[^/]*@|[?#].*")  # `user:password@`, and the query or fragment
_NETWORK_TIMEOUT_S = 15.0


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


def open_container(source: str | Path, options: dict[str, str]) -> InputContainer:
    """Opens a file, a URL or "-" (standard input). `options` go to FFmpeg's demuxer.

    An error gives the cause alone: the caller adds the source's name.
    """
    if is_url(source):
        return _open_url(str(source), options)
    if source == "-":
        protocol = "pipe"
        address = "pipe:0"
    else:
        protocol = "file"
        address = f"file:{source}"  # or FFmpeg would take `a:b.wav` for the protocol `a`
    limits = {"format_whitelist": _SELF_CONTAINED_FORMATS, "protocol_whitelist": protocol}
    return _open(address, options | limits, timeout_s=None)


def _open_url(url: str, options: dict[str, str]) -> InputContainer:
    scheme, _, rest = url.partition("://")
    scheme = scheme.lower()
    if scheme not in _PROTOCOLS_BY_SCHEME:
        raise StreamspkError(f"a URL must begin with one of {', '.join(_PROTOCOLS_BY_SCHEME)}")
    # A playlist from the network cannot open a local file, because `file` is not a listed protocol.
    network_format = "rtsp" if scheme == "rtsp" else "hls"
    limits = {
        "format_whitelist": f"{_SELF_CONTAINED_FORMATS},{network_format}",
        "protocol_whitelist": _PROTOCOLS_BY_SCHEME[scheme],
        "tls_verify": "1",  # FFmpeg does not pass this on to an HLS playlist's segments
    }
    if ca_file := ssl.get_default_verify_paths().cafile:
        limits["ca_file"] = ca_file
    return _open(f"{scheme}://{rest}", options | limits, timeout_s=_NETWORK_TIMEOUT_S)


def _open(address: str, options: dict[str, str], timeout_s: float | None) -> InputContainer:
    """Calls `av.open`, and turns FFmpeg's errors into ours."""
    try:
        return av.open(
            address, container_options=options, timeout=timeout_s, metadata_errors="replace"
        )
    except (av.InvalidDataError, av.ArgumentError, av.EOFError) as error:
        raise NotMediaError("not audio or video, or damaged beyond reading") from error
    except av.ExitError as error:
        raise StreamspkError(f"no answer in {_NETWORK_TIMEOUT_S:.0f} s") from error
    except av.FFmpegError as error:
        raise StreamspkError(str(error.strerror)) from error
