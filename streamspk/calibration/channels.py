"""Real channels that speech is sent through for calibration: rooms, music, lines and codecs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from streamspk.arrays import Samples
from streamspk.audio.codecs import recoded
from streamspk.features import simulated_channels as simulated
from streamspk.units import RATE

_BACKEND = simulated.ArrayBackend()


@dataclass(frozen=True)
class Backgrounds:
    """Sounds to mix in. Without them, rooms and noise are simulated and there is no music."""

    rooms: Sequence[Samples] = ()
    noise: Sequence[Samples] = ()
    music: Sequence[Samples] = ()


def _excerpt(sounds: Sequence[Samples], length: int, rng: np.random.Generator) -> Samples:
    if not sounds:
        white = rng.standard_normal(length, np.float32)
        sound = simulated.filtered(_BACKEND, white, (1 + _BACKEND.hz(length) / 200) ** -0.8)
    else:
        source = sounds[int(rng.integers(len(sounds)))]
        sound = np.resize(np.roll(source, -rng.integers(len(source))), length)
    return np.asarray(simulated.at_unit_level(sound), np.float32)


def _clean(speech: Samples, backgrounds: Backgrounds, rng: np.random.Generator) -> Samples:
    return speech


def _in_room(speech: Samples, backgrounds: Backgrounds, rng: np.random.Generator) -> Samples:
    if backgrounds.rooms:
        response = backgrounds.rooms[int(rng.integers(len(backgrounds.rooms)))]
        tail = response[np.abs(response).argmax() :][:RATE].copy()
        tail[: RATE // 200] = 0
        tail /= np.linalg.norm(tail) + 1e-9
    else:
        tail = simulated.room_tail(rng, rng.uniform(0.2, 1))
    room = simulated.room_response(_BACKEND, tail[None], rng.uniform(0.3, 0.8), len(speech))
    echoing = simulated.at_unit_level(simulated.filtered(_BACKEND, speech[None], room)[0])
    noise = _excerpt(backgrounds.noise, len(speech), rng) * simulated.gain(rng.uniform(-22, -12))
    return np.asarray(echoing + noise, np.float32)


def _over_music(speech: Samples, backgrounds: Backgrounds, rng: np.random.Generator) -> Samples:
    music = _excerpt(backgrounds.music, len(speech), rng)
    return np.asarray(speech + music * simulated.gain(rng.uniform(-18, -10)), np.float32)


def _by_telephone(speech: Samples, backgrounds: Backgrounds, rng: np.random.Generator) -> Samples:
    low_hz = rng.uniform(200, 400)
    high_hz = rng.uniform(3200, 3800)
    line = simulated.by_telephone(_BACKEND, speech[None], low_hz, high_hz, 128)
    return np.asarray(line[0], np.float32)


def _by_gsm(speech: Samples, backgrounds: Backgrounds, rng: np.random.Generator) -> Samples:
    return recoded(speech, "gsm", 13_000)


def _by_mp3(speech: Samples, backgrounds: Backgrounds, rng: np.random.Generator) -> Samples:
    return recoded(speech, "mp3", 24_000)


CHANNELS: dict[str, Callable[[Samples, Backgrounds, np.random.Generator], Samples]] = {
    "clean": _clean,
    "room": _in_room,
    "music": _over_music,
    "telephone": _by_telephone,
    "gsm": _by_gsm,
    "mp3": _by_mp3,
}


def through(channel: str, speech: Samples, backgrounds: Backgrounds, seed: int) -> Samples:
    """The speech on one of CHANNELS. One seed is one room, one piece of music or one line."""
    speech = simulated.at_unit_level(speech[: len(speech) // 1024 * 1024])
    return CHANNELS[channel](speech, backgrounds, np.random.default_rng(seed))
