"""Writes test audio in any container that FFmpeg can."""

import struct
from collections.abc import Callable
from typing import NamedTuple

import av
import numpy as np
import soundfile
import soxr

from streamspk.units import RATE

FRAMES_PER_S = 25  # of video, and of the audio frames that go to the encoder
LAYOUTS = {1: "mono", 2: "stereo", 6: "5.1"}


def encode(path, samples, codec, rate=RATE, gains=(1,), picture=None, options=None, **container):
    """Writes 16 kHz `samples` to a file at `rate`, with one channel for each gain.

    `picture` is None, "video" or "cover". `options` go to FFmpeg. Returns `path`.
    """
    resampled = soxr.resample(samples, RATE, rate) if rate != RATE else samples
    channels = np.stack([resampled * np.float32(gain) for gain in gains])
    with av.open(f"file:{path}", "w", options=options or {}, **container) as out:
        video = add_picture(out, picture) if picture else None
        track = out.add_stream(codec, rate=rate, layout=LAYOUTS[len(gains)])
        if not codec.startswith(("pcm", "flac")):
            track.bit_rate = 64_000 * len(gains)
        if video:
            frames = 1 if picture == "cover" else int(len(samples) / RATE * FRAMES_PER_S)
            out.mux(picture_packets(video, frames))
        step = rate // FRAMES_PER_S
        for start in range(0, channels.shape[1], step):
            out.mux(track.encode(audio_frame(channels[:, start : start + step], rate, start)))
        out.mux(track.encode(None))
    return path


class Take(NamedTuple):
    """A mono track for `encode_tracks`. `keep` says of a packet's time whether it is written."""

    samples: np.ndarray
    codec: str = "aac"
    rate: int = RATE
    start_s: float = 0
    keep: Callable[[float], bool] = lambda _: True


def encode_tracks(path, *takes, picture_s=0, **options):
    """Writes a file with a track for each take, and with a picture of that length."""
    with av.open(f"file:{path}", "w", options=options) as out:
        video = add_picture(out) if picture_s else None
        tracks = [out.add_stream(take.codec, rate=take.rate, layout="mono") for take in takes]
        packets = picture_packets(video, picture_s * FRAMES_PER_S) if video else []
        for track, take in zip(tracks, takes, strict=True):
            track.bit_rate = 64_000
            samples = soxr.resample(take.samples, RATE, take.rate)[None]
            frame = audio_frame(samples, take.rate, round(take.start_s * take.rate))
            coded = (*track.encode(frame), *track.encode(None))
            packets += [packet for packet in coded if take.keep(packet.pts * packet.time_base)]
        out.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return path


def audio_frame(channels, rate, start):
    """A frame of (channels, n) float samples, which begins at sample number `start`."""
    layout = LAYOUTS[len(channels)]
    frame = av.AudioFrame.from_ndarray(channels.copy(), format="fltp", layout=layout)
    frame.rate = rate
    frame.pts = start
    return frame


def add_picture(out, kind="video"):
    """Adds a small video track, or a track for a cover image."""
    form = {"rate": FRAMES_PER_S, "width": 32, "height": 32}
    if kind != "cover":
        return out.add_stream("mpeg2video", pix_fmt="yuv420p", **form)
    cover = out.add_stream("png", pix_fmt="rgb24", **form)
    cover.disposition = av.stream.Disposition.attached_pic.value
    return cover


def picture_packets(video, frames):
    """Black frames for a track from `add_picture`."""
    packets = []
    for number in range(frames):
        frame = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8), format="rgb24")
        frame.pts = number
        packets += video.encode(frame)
    return packets + video.encode(None)


def broadcast_wav(path, samples, date, time, reference=0, tail=b""):
    """Writes a WAV file with the `bext` chunk of EBU Tech 3285, and more chunks in `tail`."""
    soundfile.write(path, samples, RATE, "PCM_16")
    bext = (bytes(320) + date.encode() + time.encode() + struct.pack("<Q", reference)).ljust(
        602, b"\0"
    )
    body = b"WAVE" + struct.pack("<4sI", b"bext", len(bext)) + bext + path.read_bytes()[12:]
    body += tail
    path.write_bytes(struct.pack("<4sI", b"RIFF", len(body)) + body)
    return path
