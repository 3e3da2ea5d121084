"""Writes test audio in any container that FFmpeg can."""

import struct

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
            mux_picture(out, video, frames)
        step = rate // FRAMES_PER_S
        for start in range(0, channels.shape[1], step):
            out.mux(track.encode(audio_frame(channels[:, start : start + step], rate, start)))
        out.mux(track.encode(None))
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


def mux_picture(out, video, frames):
    """Writes black frames to a track from `add_picture`."""
    for number in range(frames):
        frame = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8), format="rgb24")
        frame.pts = number
        out.mux(video.encode(frame))
    out.mux(video.encode(None))


def broadcast_wav(path, samples, date, time):
    """Writes a WAV file with the `bext` chunk of EBU Tech 3285. Returns `path`."""
    soundfile.write(path, samples, RATE, "PCM_16")
    bext = (bytes(320) + date.encode() + time.encode()).ljust(602, b"\0")
    body = b"WAVE" + struct.pack("<4sI", b"bext", len(bext)) + bext + path.read_bytes()[12:]
    path.write_bytes(struct.pack("<4sI", b"RIFF", len(body)) + body)
    return path
