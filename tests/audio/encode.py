"""Writes test audio in any container that FFmpeg can."""

import struct

import av
import numpy as np
import soundfile
import soxr


def encode(path, samples, codec, rate=16_000, gains=(1,), picture=None, options=None, **container):
    """`samples` at 16 kHz, with one channel for each gain. `picture` is "video" or "cover"."""
    resampled = soxr.resample(samples, 16_000, rate) if rate != 16_000 else samples
    channels = np.stack([resampled * np.float32(gain) for gain in gains])
    layout = {1: "mono", 2: "stereo", 6: "5.1"}[len(gains)]
    with av.open(f"file:{path}", "w", options=options or {}, **container) as out:
        video = add_picture(out, picture) if picture else None
        track = out.add_stream(codec, rate=rate, layout=layout)
        if not codec.startswith(("pcm", "flac")):
            track.bit_rate = 64_000 * len(gains)
        if video:
            mux_picture(
                out,
                video,
                1
                if picture == "cover"
                else int(len(samples) / 16_000 * video.codec_context.framerate),
            )
        for at in range(0, channels.shape[1], rate // 25):
            frame = av.AudioFrame.from_ndarray(
                channels[:, at : at + rate // 25].copy(), format="fltp", layout=layout
            )
            frame.rate = rate
            frame.pts = at
            out.mux(track.encode(frame))
        out.mux(track.encode(None))
    return path


def add_picture(out, kind="video"):
    codec, pixels = ("png", "rgb24") if kind == "cover" else ("mpeg2video", "yuv420p")
    video = out.add_stream(codec, rate=25, width=32, height=32, pix_fmt=pixels)
    if kind == "cover":
        video.disposition = av.stream.Disposition.attached_pic.value
    return video


def mux_picture(out, video, frames):
    for number in range(frames):
        frame = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8), format="rgb24")
        frame.pts = number
        out.mux(video.encode(frame))
    out.mux(video.encode(None))


def broadcast_wav(path, samples, date, time):
    """A WAV file with the `bext` chunk of EBU Tech 3285."""
    soundfile.write(path, samples, 16_000, "PCM_16")
    bext = (bytes(320) + date.encode() + time.encode()).ljust(602, b"\0")
    body = b"WAVE" + struct.pack("<4sI", b"bext", len(bext)) + bext + path.read_bytes()[12:]
    path.write_bytes(struct.pack("<4sI", b"RIFF", len(body)) + body)
    return path
