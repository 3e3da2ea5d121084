"""Sends speech through real lossy codecs and back, for training and calibration."""

import io
import subprocess

import av
import numpy as np
import soundfile
import soxr

from streamspk.arrays import Samples
from streamspk.errors import StreamspkError
from streamspk.units import RATE

# Each codec's low bit rates. AMR needs the program sox, since PyAV has no encoder for it.
BIT_RATES = {
    "gsm": (13_000,),
    "amr": (4750, 5150, 5900, 6700, 7400, 7950, 10_200, 12_200),
    "mp3": (16_000, 24_000, 32_000),
    "aac": (12_000, 16_000, 24_000),
    "opus": (6000, 8000, 12_000),
}
_ENCODERS = {"mp3": ("libmp3lame", "mp3"), "aac": ("aac", "mp4"), "opus": ("libopus", "ogg")}
_TELEPHONE_RATE = 8000
_LEVEL = 0.05


def recoded(speech: Samples, codec: str, bit_rate: int) -> Samples:
    """The speech, given at about unit level, after one of BIT_RATES. It keeps its length."""
    quiet = (speech * np.float32(_LEVEL)).clip(-1, 1)
    if codec in _ENCODERS:
        decoded = _by_ffmpeg(quiet, *_ENCODERS[codec], bit_rate)
    else:
        narrow = soxr.resample(quiet, RATE, _TELEPHONE_RATE).clip(-1, 1)
        narrow = _by_gsm(narrow) if codec == "gsm" else _by_amr(narrow, bit_rate)
        decoded = soxr.resample(narrow, _TELEPHONE_RATE, RATE)
    return np.resize(decoded, len(speech)) / np.float32(_LEVEL)


def _by_ffmpeg(samples: Samples, encoder: str, container: str, bit_rate: int) -> Samples:
    frame = av.AudioFrame.from_ndarray(samples[None], "fltp", "mono")
    frame.sample_rate = RATE
    frame.pts = 0
    file = io.BytesIO()
    with av.open(file, "w", container) as written:
        stream = written.add_stream(encoder, RATE, layout="mono", bit_rate=bit_rate)
        assert isinstance(stream, av.AudioStream)
        written.mux(stream.encode(frame) + stream.encode(None))
    file.seek(0)
    with av.open(file, "r") as read:
        frames = list(read.decode(audio=0))
    decoded = np.concatenate([frame.to_ndarray()[0] for frame in frames])
    return np.asarray(soxr.resample(decoded, frames[0].sample_rate, RATE), np.float32)


def _by_gsm(samples: Samples) -> Samples:
    file = io.BytesIO()
    soundfile.write(file, samples, _TELEPHONE_RATE, format="WAV", subtype="GSM610")
    file.seek(0)
    return np.asarray(soundfile.read(file, dtype="float32")[0])


def _by_amr(samples: Samples, bit_rate: int) -> Samples:
    raw = ["-t", "f32", "-r", str(_TELEPHONE_RATE), "-c", "1", "-"]
    mode = str(BIT_RATES["amr"].index(bit_rate))
    content = samples.tobytes()
    for arguments in ([*raw, "-C", mode, "-t", "amr-nb", "-"], ["-t", "amr-nb", "-", *raw]):
        try:
            content = subprocess.check_output(["sox", "-R", "-V1", *arguments], input=content)
        except (OSError, subprocess.CalledProcessError) as error:
            raise StreamspkError(f"the codec amr needs the program sox: {error}") from error
    return np.frombuffer(content, np.float32)
