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
        loudness = rng.uniform(3, 30)
        clicks = rng.random(len(noise) // 64) < rng.uniform(0.003, 0.1)
        noise *= 1 + loudness * np.repeat(clicks, 64)
    hz = np.fft.rfftfreq(len(noise), 1 / RATE)
    tilt = (1 + hz / rng.uniform(40, 600)) ** -rng.uniform(0, 1.6)
    noise = np.fft.irfft(np.fft.rfft(noise) * tilt)

    def wandering_gain(knots: int, max_deviation_db: float) -> Any:
        decibels = rng.normal(0, rng.uniform(0, max_deviation_db), knots)
        return gain(np.interp(time_s, np.linspace(0, 8, knots), decibels))

    noise *= wandering_gain(int(rng.integers(2, 30)), 5)
    if rng.random() < 0.35:  # thunder, knocks, paper: bursts of another colour that die away
        centre_hz = np.exp(rng.uniform(4.5, 8))
        colour = np.exp(-((np.log((hz + 1) / centre_hz) / rng.uniform(0.4, 1.5)) ** 2))
        burst = np.fft.irfft(np.fft.rfft(rng.standard_normal(len(noise))) * colour)
        burst *= wandering_gain(80, 6)
        for start_s in rng.uniform(0, 8, rng.integers(1, 8)):
            decay_s = np.exp(rng.uniform(-3.5, 0.7))
            fading = np.exp(-np.abs(time_s - start_s) / decay_s) * (time_s > start_s)
            noise += at_unit_level(burst) * fading * np.median(np.abs(noise)) * rng.uniform(3, 30)
    if rng.random() < 0.2:
        mains_hz = rng.choice([50, 60, 100, 120, rng.uniform(100, 1000)])
        level = noise.std() * rng.uniform(1, 20)
        for harmonic in range(1, 8):
            amplitude = level * rng.random() / harmonic
            noise += amplitude * np.sin(2 * np.pi * mains_hz * harmonic * time_s)
    return np.asarray(noise, np.float32)


def _tail_of(response: Samples) -> Samples:
    """A measured room's response without its direct sound, at unit energy."""
    tail = np.zeros(simulated_channels.TAIL_SAMPLES, np.float32)
    late = response[np.abs(response).argmax() + 40 :][: len(tail) - 40]
    tail[40 : 40 + len(late)] = late
    return np.asarray(tail / (np.linalg.norm(tail) + 1e-9), np.float32)


class Augmenter:
    """Puts speech through random channels.

    `backgrounds` maps any of BACKGROUNDS to clips. Rooms and noise are also simulated.
    """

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
        synthetic = [_synthetic_noise(rng) for _ in range(min(rooms, 300))]
        self.noise = self._pool([*backgrounds.get("noise", ()), *synthetic])
        music = backgrounds.get("music")
        self.music = self._pool(music) if music else self.noise
        singing = backgrounds.get("singing")
        self.singing = self._pool(singing) if singing else self.music
        self._hiss = pool_of(backend, [as_hops(rng.standard_normal(60 * RATE, np.float32))])

    def _pool(self, clips: Sequence[Samples]) -> Pool:
        usable = [clip for clip in clips if len(clip) > RATE // 10]
        return pool_of(
            self.backend,
            (as_hops(at_speed(clip, speed)) for clip in usable for speed in (0.85, 1, 1.15)),
        )

    def sometimes(self, count: int, chance: Any, low_db: float, high_db: float) -> Any:
        """A gain for each clip: in the range with that chance, else zero."""
        return gain(self.rng.uniform(low_db, high_db, count)) * (self.rng.random(count) < chance)

    def _some_of(
        self, pool: Pool, count: int, hops: int, chance: float, low_db: float, high_db: float
    ) -> Array:
        """An excerpt of the pool for each clip, at the gains of `sometimes`."""
        excerpts = pool.draw(count, hops, self.rng)
        return excerpts * self.backend.column(self.sometimes(count, chance, low_db, high_db))

    def rooms(self, tail_gains: Any, samples: int) -> Array:
        """For each gain of the reverberation, a random room's frequency response at unit power."""
        backend = self.backend
        tails = self._tails[backend.put(self.rng.integers(0, len(self._tails), len(tail_gains)))]
        response = simulated_channels.room_response(backend, tails, tail_gains, samples)
        return response * backend.column((1 + tail_gains**2) ** -0.5)

    def _combs(self, count: int, samples: int, chance: float) -> Array:
        """With that chance, the magnitude of a sound added to its copy up to 8 ms later."""
        column = self.backend.column
        delays_s = np.exp(self.rng.uniform(np.log(1e-4), np.log(8e-3), count))
        echoes = column(self.sometimes(count, chance, -9, 0))
        ripple = self.backend.xp.cos(column(2 * np.pi * delays_s) * self.backend.hz(samples))
        return (1.001 + 2 * echoes * ripple / (1 + echoes**2)) ** 0.5

    def equalisers(self, count: int, samples: int, depth_db: float) -> Array:
        """A smooth random frequency response for each clip."""
        backend = self.backend
        orders = np.arange(1, _EQUALISER_RIPPLES + 1)
        warped = backend.xp.log1p(backend.hz(samples) / 300) * float(np.pi / np.log1p(RATE / 600))
        weights = self.rng.normal(0, 1, (count, len(orders))) * orders**-0.7
        weights *= self.rng.uniform(0, depth_db, (count, 1))
        ripples = backend.xp.cos(backend.column(orders) * warped)
        return gain(backend.put(weights.astype(np.float32)) @ ripples)

    def songs(self, count: int, hops: int, sung: float) -> Array:
        """Music, some of it two pieces at once, and with singing in the given share."""
        column = self.backend.column
        rng = self.rng
        samples = hops * HOP_SAMPLES
        music = at_unit_level(self.music.draw(count, hops, rng))
        music = music + self._some_of(self.music, count, hops, 0.3, -12, 0)
        dry = self.singing.draw(count, hops, rng)
        hall = self.rooms(self.sometimes(count, 0.6, -16, 3), samples)
        voice = simulated_channels.filtered(self.backend, dry, hall)
        alone = np.where(rng.random(count) < 0.1, 30, 1)
        voice_gains = column(self.sometimes(count, sung, -6, 9) * alone)
        return at_unit_level(music + at_unit_level(voice) * voice_gains)

    def degrade(self, speech: Array, strength: float = 1.0, equaliser_db: float = 4.0) -> Array:
        """Adds a room, backgrounds and a microphone to clips of whole hops at about unit level.

        `speech` is (channels, samples), or (clips, channels, samples) for clips that share them.
        """
        backend = self.backend
        rng = self.rng
        count, samples = speech.shape[-2:]
        hops = samples // HOP_SAMPLES
        column = backend.column
        response = self.rooms(self.sometimes(count, 0.4 * strength, -16, 3), samples)
        spectrum = backend.xp.fft.rfft(speech) * response
        noise = self._some_of(self.noise, count, hops, 0.45 * strength, -32, -7)
        music = self.music.draw(count, hops, rng)
        music = music + self._some_of(self.singing, count, hops, 0.3, -8, 0)
        music_gains = self.sometimes(count, 0.3 * strength, -25, -7)
        music_gains += self.sometimes(count, 0.05 * strength, -7, 0)
        background = noise + at_unit_level(music) * column(music_gains)
        spectrum = spectrum + backend.xp.fft.rfft(background) * self.equalisers(count, samples, 5)
        low_hz = np.where(rng.random(count) < 0.15, rng.uniform(60, 250, count), 10)
        high_hz = np.where(rng.random(count) < 0.15, rng.uniform(3500, 7500, count), 20_000)
        band = simulated_channels.band_response(backend, low_hz, high_hz, samples)
        microphone = self.equalisers(count, samples, equaliser_db) * band
        microphone = microphone * self._combs(count, samples, 0.1 * strength)
        audio = backend.xp.fft.irfft(spectrum * microphone, samples)
        audio = audio + self._some_of(self._hiss, count, hops, 0.7, -65, -35)
        is_clipped = rng.random(count) < 0.05 * strength
        ceiling = column(np.where(is_clipped, rng.uniform(1.5, 5, count), 1000))
        return audio.clip(-ceiling, ceiling)

    def telephone(self, audio: Array) -> Array:
        """Sends each clip down a random telephone line."""
        count = audio.shape[-2]
        rng = self.rng
        is_landline = rng.random(count) < 0.75
        low_hz = np.where(is_landline, rng.uniform(200, 400, count), rng.uniform(20, 200, count))
        high_hz = rng.uniform(3000, 4200, count)
        levels = rng.uniform(30, 128, count)
        return simulated_channels.by_telephone(self.backend, audio, low_hz, high_hz, levels)

    def anywhere(self, speech: Array, strength: float = 1.0, equaliser_db: float = 4.0) -> Array:
        """`degrade`, with the first fifth of the channels then ending in a telephone line."""
        audio = self.degrade(speech, strength, equaliser_db)
        lines = max(audio.shape[-2] // 5, 1)
        audio[..., :lines, :] = self.telephone(audio[..., :lines, :])
        return audio
