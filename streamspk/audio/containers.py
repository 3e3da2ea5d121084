"""Opens a file, a URL or standard input with FFmpeg, and lets it reach nothing else."""

import re
import ssl
from pathlib import Path

import av
from av.container import InputContainer

from streamspk.errors import StreamspkError

# Demuxers that read their own input and no other. Playlists (hls, dash, concat) are left out: one
# that is named like a recording could open any file.
_FORMATS = (
    "wav,w64,aiff,au,caf,voc,ircam,nistsphere,sox,flac,ape,wv,tta,tak,shn,dsf,iff,mp3,aac,loas,ac3,"
    "eac3,dts,dtshd,truehd,mlp,ogg,amr,gsm,qcp,dss,oma,mpc,mpc8,xwma,mov,matroska,asf,avi,flv,"
    "live_flv,mxf,gxf,lxf,dv,mpeg,mpegts,rm,nut,nsv,wtv"
)
_WEB = "http,https,tcp,tls,crypto,httpproxy"
_PROTOCOLS = {
    "http": _WEB,
    "https": _WEB,
    "rtmp": "rtmp,tcp",
    "rtsp": "rtsp,rtp,tcp,udp",
    "udp": "udp",
}
_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://")
_SILENT_SERVER_S = 15.0


class NotMediaError(StreamspkError):
    """The input holds no audio that can be recognised."""


class NoAudioError(NotMediaError):
    """The input can be read, but has no audio track."""


def is_url(source: str | Path) -> bool:
    return isinstance(source, str) and _URL.match(source) is not None


def shown(source: str | Path) -> str:
    """The source as messages and events may name it: a URL loses its password and its query."""
    if is_url(source):
        return re.sub(r"(?<=://)[^/]*@|[?#].*", "", str(source))
    return "standard input" if source == "-" else str(source)


def open_container(source: str | Path, options: dict[str, str]) -> InputContainer:
    """Raises an error that gives the cause alone: the caller names the source."""
    options = {"format_whitelist": _FORMATS, **options}
    timeout = None
    if is_url(source):
        scheme, _, rest = str(source).partition("://")
        if (scheme := scheme.lower()) not in _PROTOCOLS:
            raise StreamspkError(f"a URL must begin with one of {', '.join(_PROTOCOLS)}")
        address = f"{scheme}://{rest}"
        timeout = _SILENT_SERVER_S
        options["protocol_whitelist"] = _PROTOCOLS[scheme]
        options["format_whitelist"] += ",rtsp" if scheme == "rtsp" else ",hls"
        options["tls_verify"] = "1"
        if authorities := ssl.get_default_verify_paths().cafile:
            options["ca_file"] = authorities
    else:
        address = "pipe:0" if source == "-" else f"file:{source}"
        options["protocol_whitelist"] = address[:4]
    try:
        return av.open(
            address, container_options=options, timeout=timeout, metadata_errors="replace"
        )
    except (av.InvalidDataError, av.ArgumentError, av.EOFError) as error:
        raise NotMediaError("not audio or video, or damaged beyond reading") from error
    except av.ExitError as error:
        raise StreamspkError(f"no answer in {_SILENT_SERVER_S:.0f} s") from error
    except av.FFmpegError as error:
        raise StreamspkError(str(error.strerror)) from error
