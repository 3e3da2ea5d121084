"""Simulated broadcasts, interviews, calls and meetings, labelled for the segmentation net."""

import math
import random
from bisect import bisect_left
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from streamspk.features import simulated_channels
from streamspk.features.filterbank import CELL_FRAMES, HOP_SAMPLES
from streamspk.features.simulated_channels import at_unit_level, gain
from streamspk.training.augment import Augmenter
from streamspk.training.nets.speech import SpeechPool

CAST = 3
_FADE = np.linspace(1, 0.1, 6, dtype=np.float32)
_AUDIBLE = 0.05  # a gain below which a speaker counts as silent


class Scene(NamedTuple):
    """A kind of recording. Fields without a unit are chances."""

    share: float
    one_microphone: float = 0.0
    spread_db: float = 4.0  # the most that the speakers' levels deviate by
    overlap: float = 0.25  # that the next speaker begins early
    max_overlap_s: float = 0.6
    interjections_per_s: float = 0.02
    silence: float = 0.1  # that a turn is followed by seconds without speech
    interlude: float = 0.7  # that music or noise fills such a silence
    music_bed: float = 0.0
    own_line: float = 0.0  # that a speaker is on the telephone
    distant: float = 0.0  # that a speaker is far from the microphone
    bumps: float = 0.2  # that there are short noises as loud as the speech
    is_spoken: bool = True


# Calls come first, since `Augmenter.anywhere` sends the first rows down a telephone line.
SCENES = (
    Scene(0.16, 0.2, 7, 0.3, 1.2, 0.08, silence=0.15, interlude=0.1, own_line=0.5, bumps=0.4),
    Scene(0.26, 0.1, 5, music_bed=0.35, own_line=0.08, distant=0.05),  # broadcasts
    Scene(0.22, 1.0, 3, silence=0.05, music_bed=0.1),  # interviews
    Scene(0.2, 0.3, 7, 0.45, 2.0, 0.13, silence=0.25, interlude=0, distant=0.7, bumps=0.8),
    Scene(0.16, is_spoken=False),  # songs and noise
)


class Conversations(NamedTuple):
    """A batch of simulated audio, with a label for each cell."""

    audio: Tensor  # (batch, samples)
    speech: Tensor  # (batch, cells): the share of the cell in which somebody speaks
    change: Tensor  # 1 where somebody is heard alone, and the last one heard alone was another
    overlap: Tensor  # the share in which several speak


class _Script:
    """For each conversation, speaker and hop: the place in their clip, and their gain."""

    def __init__(self, speech: SpeechPool, count: int, hops: int, seed: int) -> None:
        self._speech = speech
        self._hops = hops
        self._chance = random.Random(seed)
        self.shifts = np.zeros((count, CAST, hops), np.int16)  # from the hop to that place
        self.gains = np.zeros((count, CAST, hops), np.float32)
        self.interludes = np.zeros((count, hops), np.float32)

    def write(self, row: int, clips: list[int], scene: Scene) -> None:
        chance = self._chance
        if not scene.is_spoken:
            self.interludes[row] = 1
            return
        spread_db = chance.uniform(0, scene.spread_db)
        levels_db = [chance.gauss(0, spread_db) for _ in clips]
        now = int(chance.expovariate(1 / 60))
        who = 0
        while now < self._hops:
            wanted = int(min(max(chance.lognormvariate(5.2, 0.9), 35), 900))
            end = self._say(row, who, clips[who], now, wanted, levels_db[who])
            if chance.random() < scene.interjections_per_s * (end - now) / 100:
                other = (who + chance.randrange(1, CAST)) % CAST
                at = chance.randint(now, end)
                wanted = int(min(chance.lognormvariate(4.1, 0.7) + 15, 300))
                level_db = levels_db[who] + chance.uniform(-9, 3)
                self._say(row, other, clips[other], at, wanted, level_db)
            changes = chance.random() < 0.55
            if chance.random() < scene.silence:
                gap = chance.randrange(100, 900)
                self.interludes[row, end : end + gap] = chance.random() < scene.interlude
            elif changes and chance.random() < scene.overlap:
                gap = -int(chance.uniform(0, min(100 * scene.max_overlap_s, 0.8 * (end - now))))
            else:
                gap = int(chance.uniform(0, 80)) * (chance.random() < 0.8)
            if changes:
                who = (who + chance.randrange(1, CAST)) % CAST
            now = end + gap if end < self._hops else end

    def _say(self, row: int, who: int, clip: int, now: int, wanted: int, level_db: float) -> int:
        """Writes a turn of about the wanted length, and returns its end."""
        starts = self._speech.phrase_starts[clip]
        first = self._snapped(starts, self._chance.randrange(starts[-1]), 300)
        length = self._snapped(starts, first + wanted, min(wanted, 150)) - first
        end = min(now + length, self._hops)
        self.shifts[row, who, now:end] = first - now
        gains = self.gains[row, who, now:end]
        gains[:] = 10 ** ((level_db + self._chance.gauss(0, 1)) / 20)
        if len(gains) > len(_FADE):
            gains[-len(_FADE) :] *= _FADE
        return end

    def _snapped(self, starts: list[int], hop: int, reach: int) -> int:
        """Usually the next phrase boundary, if one is near."""
        following = starts[min(bisect_left(starts, hop), len(starts) - 1)]
        return following if 0 <= following - hop < reach and self._chance.random() < 0.85 else hop


def labels_of(is_speaking: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """From (batch, speakers, hops) to the labels of `Conversations`."""
    speakers = is_speaking.sum(1)
    hops = torch.arange(speakers.shape[1], device=speakers.device)
    last_alone = torch.where(speakers == 1, hops, -1).cummax(1).values
    holder = is_speaking.to(torch.uint8).argmax(1).gather(1, last_alone.clamp(min=0))
    changes = (holder != holder.roll(1, 1)) & (last_alone.roll(1, 1) >= 0) & (hops > 0)

    def by_cell(flags: Tensor) -> Tensor:
        return flags.float().unflatten(1, (-1, CELL_FRAMES))

    nearest_edge = by_cell((changes & (hops < len(hops) - CELL_FRAMES)).roll(CELL_FRAMES // 2, 1))
    return by_cell(speakers > 0).mean(2), nearest_edge.amax(2), by_cell(speakers > 1).mean(2)


def _heard(tracks: Tensor, scene: Scene, augmenter: Augmenter) -> Tensor:
    """Mixes (batch, CAST, samples), each speaker from a place or a line of their own."""
    backend = augmenter.backend
    rng = augmenter.rng
    count, _, samples = tracks.shape
    voices = count * CAST
    is_line = rng.random(voices) < np.repeat(scene.own_line, CAST)
    low_hz = np.where(is_line, rng.uniform(100, 450, voices), 1)
    high_hz = np.where(is_line, rng.uniform(2800, 3800, voices), 30_000)
    is_distant = rng.random(voices) < np.repeat(scene.distant, CAST)
    response = augmenter.rooms(gain(rng.uniform(-8, 8, voices)) * is_distant, samples)
    response *= simulated_channels.band_response(backend, low_hz, high_hz, samples)
    spectrum = (torch.fft.rfft(tracks) * response.unflatten(0, (count, CAST))).sum(1)
    mixed: Tensor = torch.fft.irfft(spectrum, samples)
    return mixed


def _bumps(speech: SpeechPool, scene: Scene, augmenter: Augmenter, hops: int) -> Tensor:
    """Room tone with breaths and clicks, and short bursts of noise."""
    backend = augmenter.backend
    rng = augmenter.rng
    count = len(scene.bumps)  # type: ignore[arg-type]
    has_bumps = rng.random(count) < scene.bumps
    starts, log_lengths, decibels = rng.uniform(
        (0, 1, -22), (hops, math.log(120), 3), (count, 6, 3)
    ).T[..., None]
    age = torch.arange(hops, device=speech.pool.hops.device) - backend.put(starts.astype("f4"))
    decay = torch.exp(-age.abs() / backend.put(np.exp(log_lengths, dtype="f4"))) * (age > 0)
    envelope = (decay * backend.put((gain(decibels) * has_bumps[:, None]).astype("f4"))).sum(0)
    noise = at_unit_level(augmenter.noise.draw(count, hops, rng))
    bumps: Tensor = noise * envelope.repeat_interleave(HOP_SAMPLES, 1)
    if speech.pauses:
        tone_gains = augmenter.sometimes(count, 0.6, -40, -18) * np.where(has_bumps, 3, 1)
        bumps += speech.pauses.draw(count, hops, rng) * backend.column(tone_gains)
    return bumps


def _interludes(speech: SpeechPool, augmenter: Augmenter, songs: Tensor, hops: int) -> Tensor:
    """Songs or noise, at unit level."""
    backend = augmenter.backend
    rng = augmenter.rng
    count = len(songs)
    # Some singers all but speak. What gives them away is a voice that stays below the band.
    buried = speech.pool.draw(count, hops, rng) * backend.column(
        augmenter.sometimes(count, 0.2, -12, -5)
    )
    is_noise = backend.column(rng.random(count) < 0.3)
    noise = augmenter.noise.draw(count, hops, rng)
    interludes: Tensor = at_unit_level(is_noise * noise + (1 - is_noise) * (songs + buried))
    return interludes


def simulate(speech: SpeechPool, augmenter: Augmenter, count: int, hops: int) -> Conversations:
    """Makes `count` conversations of up to CAST people, each `hops` long."""
    rng = augmenter.rng
    backend = augmenter.backend
    kinds = rng.choice(len(SCENES), count, p=[scene.share for scene in SCENES])
    scenes = [SCENES[kind] for kind in sorted(kinds, key=bool)]
    columns = Scene(*np.array(scenes).T)
    casts = np.where(
        (rng.random(count) < columns.one_microphone)[:, None],
        speech.casts(count, CAST, 0.6, 0.4, rng),
        speech.casts(count, CAST, 0, 0, rng),
    )
    script = _Script(speech, count, hops, int(rng.integers(1 << 62)))
    for row, (clips, scene) in enumerate(zip(casts.tolist(), scenes, strict=True)):
        script.write(row, clips, scene)
    gains = backend.put(script.gains)
    places = backend.put(script.shifts) + backend.put(np.arange(hops))
    tracks = speech.pool.rows(casts[..., None], places) * gains[..., None]
    is_speaking = speech.is_speech.rows(casts[..., None], places) & (gains > _AUDIBLE)

    songs = augmenter.songs(count, hops, 0.6)
    equalisers = augmenter.equalisers(count, songs.shape[1], 6)
    songs = at_unit_level(simulated_channels.filtered(backend, songs, equalisers))
    interlude_gains = script.interludes * gain(rng.uniform(-10, 4, (count, 1))).astype(np.float32)
    interludes = _interludes(speech, augmenter, songs, hops)
    audio = (
        _heard(tracks.flatten(2), columns, augmenter)
        + interludes * backend.put(interlude_gains).repeat_interleave(HOP_SAMPLES, 1)
        + songs * backend.column(augmenter.sometimes(count, columns.music_bed, -15, 3))
        + _bumps(speech, columns, augmenter, hops)
    )
    return Conversations(augmenter.anywhere(audio, 0.7), *labels_of(is_speaking))
