"""Simulated channels: rooms, equalisers and telephone lines, on batches of audio.

Audio is (clips, samples). Filters are circular, which suits training crops and enrollment copies.
The arithmetic runs in NumPy or, for training on a GPU, in PyTorch; every random choice is NumPy's.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from streamspk.arrays import Floats
from streamspk.units import RATE

Array: TypeAlias = Any  # a NumPy array or a PyTorch tensor
TAIL_SAMPLES = 12_800
_MU = 255


@dataclass(frozen=True)
class ArrayBackend:
    """An array library, and the way to move a NumPy array into it."""

    xp: Any = np
    put: Callable[[Any], Array] = np.asarray

    def column(self, values: Any) -> Array:
        return self.put(np.asarray(values, np.float32).reshape(-1, 1))

    def hz(self, samples: int) -> Array:
        return self.put(np.fft.rfftfreq(samples, 1 / RATE).astype(np.float32))


def gain(decibels: Any) -> Any:
    """The amplitude ratio of that many decibels."""
    return 10 ** (decibels / 20)


def at_unit_level(audio: Array) -> Array:
    """Each clip scaled to a root mean square of 1."""
    return audio / ((audio * audio).mean(-1)[..., None] ** 0.5 + 1e-9)


def room_tail(rng: np.random.Generator, decay_s: float) -> Floats:
    """Reverberation of unit energy: a few echoes, then noise whose high frequencies die first."""
    time_s = np.arange(TAIL_SAMPLES) / RATE
    octaves = np.log2(np.maximum(np.fft.rfftfreq(TAIL_SAMPLES, 1 / RATE), 250) / 250)
    noise = np.fft.rfft(rng.standard_normal(TAIL_SAMPLES))
    damping = rng.uniform(0.75, 1)
    tail = np.zeros(TAIL_SAMPLES)
    for octave in range(6):
        band = np.fft.irfft(noise * np.maximum(1 - np.abs(octaves - octave), 0))
        band *= gain(rng.normal(-octave, 2.5))
        tail += band * gain(-60 * time_s / (decay_s * damping ** (octave - 1)))
    tail *= np.clip((time_s - 0.002) / rng.uniform(0.002, 0.03), 0, 1)
    echoes = rng.integers(30, 700, 8)
    tail[echoes] += rng.normal(0, rng.uniform(0, 0.25), 8) * np.linalg.norm(tail)
    return np.asarray(tail / np.linalg.norm(tail), np.float32)


def filtered(backend: ArrayBackend, audio: Array, response: Array) -> Array:
    return backend.xp.fft.irfft(backend.xp.fft.rfft(audio) * response, audio.shape[-1])


def room_response(backend: ArrayBackend, tails: Array, tail_gains: Any, samples: int) -> Array:
    """The frequency responses of direct sound plus each tail at its gain."""
    return 1 + backend.xp.fft.rfft(tails, samples) * backend.column(tail_gains)


def band_response(backend: ArrayBackend, low_hz: Any, high_hz: Any, samples: int) -> Array:
    """The magnitude of fourth-order Butterworth edges."""
    hz = backend.hz(samples) + 1
    high_pass = (1 + (backend.column(low_hz) / hz) ** 8) ** -0.5
    low_pass = (1 + (hz / backend.column(high_hz)) ** 8) ** -0.5
    return high_pass * low_pass


def by_telephone(
    backend: ArrayBackend, audio: Array, low_hz: Any, high_hz: Any, levels: Any
) -> Array:
    """A telephone line: a pass band below 4 kHz, and mu-law with `levels` steps each side of 0."""
    xp = backend.xp
    samples = audio.shape[-1]
    below_nyquist = ((3950 - backend.hz(samples)) / 250).clip(0, 1)
    response = band_response(backend, low_hz, high_hz, samples) * below_nyquist
    line = at_unit_level(filtered(backend, audio, response)) / 20
    steps = backend.column(levels) / float(np.log1p(_MU))
    coded = xp.round(xp.log1p(_MU * abs(line)) * steps) / steps
    return filtered(backend, xp.sign(line) * xp.expm1(coded) * (20 / _MU), below_nyquist)
