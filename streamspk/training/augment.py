"""Clean speech as it would sound in other rooms, microphones, lines and backgrounds."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from streamspk.arrays import Samples
from streamspk.features import simulated_channels
from streamspk.features.filterbank import HOP_SAMPLES
from streamspk.features.simulated_channels import Array, ArrayBackend, at_unit_level, gain
from streamspk.training.pools import Pool, as_hops, at_speed, pool_of
from streamspk.units import RATE

BACKGROUNDS = ("music", "singing", "noise", "rooms")
_EQUALISER_RIPPLES = 10


def _synthetic_noise(rng: np.random.Generator) -> Samples:
    """Coloured noise with a wandering level, and sometimes clicks, bursts or mains hum."""
    time_s = np.arange(8 * RATE) / RATE
    noise = rng.standard_normal(len(time_s))
    if rng.random() < 0.3:
        noise *= 1 + rng.uniform(3, 30) * np.repeat(
            rng.random(len(noise) // 64) < rng.uniform(0.003, 0.1), 64
        )
    hz = np.fft.rfftfreq(len(noise), 1 / RATE)
    noise = np.fft.irfft(
        np.fft.rfft(noise) * (1 + hz / rng.uniform(40, 600)) ** -rng.uniform(0, 1.6)
    )
    knots = rng.integers(2, 30)
    noise *= gain(
        np.interp(time_s, np.linspace(0, 8, knots), rng.normal(0, rng.uniform(0, 5), knots))
    )
    if rng.random() < 0.35:  # thunder, knocks, paper: bursts of another colour that die away
        colour = np.exp(
            -((np.log((hz + 1) / np.exp(rng.uniform(4.5, 8))) / rng.uniform(0.4, 1.5)) ** 2)
        )
        burst = np.fft.irfft(np.fft.rfft(rng.standard_normal(len(noise))) * colour)
        burst *= gain(
            np.interp(time_s, np.linspace(0, 8, 80), rng.normal(0, rng.uniform(0, 6), 80))
        )
        for start_s in rng.uniform(0, 8, rng.integers(1, 8)):
            fading = np.exp(-np.abs(time_s - start_s) / np.exp(rng.uniform(-3.5, 0.7))) * (
                time_s > start_s
            )
            noise += at_unit_level(burst) * fading * np.median(np.abs(noise)) * rng.uniform(3, 30)
    if rng.random() < 0.2:
        mains_hz = rng.choice([50, 60, 100, 120, rng.uniform(100, 1000)])
        level = noise.std() * rng.uniform(1, 20)
        for harmonic in range(1, 8):
            noise += (
                level * rng.random() / harmonic * np.sin(2 * np.pi * mains_hz * harmonic * time_s)
            )
    return np.asarray(noise, np.float32)


def _tail_of(response: Samples) -> Samples:
    tail = np.zeros(simulated_channels.TAIL_SAMPLES, np.float32)
    late = response[np.abs(response).argmax() + 40 :][: len(tail) - 40]
    tail[40 : 40 + len(late)] = late
    return np.asarray(tail / (np.linalg.norm(tail) + 1e-9), np.float32)


class Augmenter:
    """Random channels. `backgrounds` maps any of BACKGROUNDS to clips; rooms and noise are also simulated."""

    def __init__(
        self,
        backend: ArrayBackend,
        backgrounds: Mapping[str, Sequence[Samples]],
        rng: np.random.Generator,
        rooms: int = 300,
    ) -> None:
        self.backend = backend
        self.rng = rng
        tails = [
            simulated_channels.room_tail(rng, float(np.exp(rng.uniform(-1.9, 0.5))))
            for _ in range(rooms)
        ]
        tails += [
            _tail_of(at_speed(room, speed))
            for room in backgrounds.get("rooms", ())
            for speed in (0.8, 1, 1.2)
        ]
        self._tails = backend.put(np.array(tails))
        self.noise = self._pool(
            [
                *backgrounds.get("noise", ()),
                *(_synthetic_noise(rng) for _ in range(min(rooms, 300))),
            ]
        )
        self.music = self._pool(backgrounds["music"]) if backgrounds.get("music") else self.noise
        self.singing = (
            self._pool(backgrounds["singing"]) if backgrounds.get("singing") else self.music
        )
        self._hiss = pool_of(backend, [as_hops(rng.standard_normal(60 * RATE, np.float32))])

    def _pool(self, clips: Sequence[Samples]) -> Pool:
        usable = [clip for clip in clips if len(clip) > RATE // 10]
        return pool_of(
            self.backend,
            (as_hops(at_speed(clip, speed)) for clip in usable for speed in (0.85, 1, 1.15)),
        )

    def sometimes(self, count: int, chance: float, low_db: float, high_db: float) -> Any:
        """A gain for each clip: in the range with that chance, else zero."""
        return gain(self.rng.uniform(low_db, high_db, count)) * (self.rng.random(count) < chance)

    def in_rooms(self, count: int, samples: int, chance: float) -> Array:
        tails = self._tails[self.backend.put(self.rng.integers(0, len(self._tails), count))]
        return simulated_channels.room_response(
            self.backend, tails, self.sometimes(count, chance, -16, 3), samples
        )

    def equalisers(self, count: int, samples: int, depth_db: float) -> Array:
        backend = self.backend
        orders = np.arange(1, _EQUALISER_RIPPLES + 1)
        warped = backend.xp.log1p(backend.hz(samples) / 300) * float(np.pi / np.log1p(RATE / 600))
        weights = (
            self.rng.normal(0, 1, (count, len(orders)))
            * orders**-0.7
            * self.rng.uniform(0, depth_db, (count, 1))
        )
        return gain(
            backend.put(weights.astype(np.float32))
            @ backend.xp.cos(backend.column(orders) * warped)
        )

    def songs(self, count: int, hops: int, sung: float) -> Array:
        """Music, some of it two pieces at once, and with singing in the given share."""
        column = self.backend.column
        rng = self.rng
        samples = hops * HOP_SAMPLES
        music = at_unit_level(self.music.draw(count, hops, rng))
        music = music + self.music.draw(count, hops, rng) * column(
            self.sometimes(count, 0.3, -12, 0)
        )
        voice = simulated_channels.filtered(
            self.backend, self.singing.draw(count, hops, rng), self.in_rooms(count, samples, 0.6)
        )
        alone = np.where(rng.random(count) < 0.1, 30, 1)
        return at_unit_level(
            music + at_unit_level(voice) * column(self.sometimes(count, sung, -6, 9) * alone)
        )

    def degrade(self, speech: Array, strength: float = 1.0, equaliser_db: float = 4.0) -> Array:
        """Clips of about unit level, whole hops long, through a room, backgrounds and a microphone."""
        backend = self.backend
        rng = self.rng
        (count, samples) = speech.shape
        hops = samples // HOP_SAMPLES
        column = backend.column
        response = self.in_rooms(count, samples, 0.4 * strength)
        spectrum = backend.xp.fft.rfft(speech) * (
            response / (abs(response) ** 2).mean(-1)[:, None] ** 0.5
        )
        noise = self.noise.draw(count, hops, rng) * column(
            self.sometimes(count, 0.45 * strength, -32, -7)
        )
        music = self.music.draw(count, hops, rng) + self.singing.draw(count, hops, rng) * column(
            self.sometimes(count, 0.3, -8, 0)
        )
        background = noise + music * column(self.sometimes(count, 0.3 * strength, -25, -7))
        spectrum = spectrum + backend.xp.fft.rfft(background) * self.equalisers(count, samples, 5)
        low_hz = np.where(rng.random(count) < 0.15, rng.uniform(60, 250, count), 10)
        high_hz = np.where(rng.random(count) < 0.15, rng.uniform(3500, 7500, count), 20_000)
        microphone = self.equalisers(
            count, samples, equaliser_db
        ) * simulated_channels.band_response(backend, low_hz, high_hz, samples)
        audio = backend.xp.fft.irfft(spectrum * microphone, samples)
        audio = audio + self._hiss.draw(count, hops, rng) * column(
            self.sometimes(count, 0.7, -65, -35)
        )
        ceiling = column(
            np.where(rng.random(count) < 0.05 * strength, rng.uniform(1.5, 5, count), 1000)
        )
        return audio.clip(-ceiling, ceiling)

    def telephone(self, audio: Array) -> Array:
        count = len(audio)
        rng = self.rng
        low_hz = np.where(
            rng.random(count) < 0.75, rng.uniform(200, 400, count), rng.uniform(20, 200, count)
        )
        high_hz = rng.uniform(3000, 4200, count)
        levels = rng.uniform(30, 128, count)
        return simulated_channels.by_telephone(self.backend, audio, low_hz, high_hz, levels)

    def anywhere(self, speech: Array, equaliser_db: float = 4.0) -> Array:
        """`degrade`, with the first quarter of the batch then sent down a telephone line."""
        audio = self.degrade(speech, equaliser_db=equaliser_db)
        audio[: len(audio) // 4 or 1] = self.telephone(audio[: len(audio) // 4 or 1])
        return audio
