"""The networks' training speech: each clip at several speeds, some of them coded or whispered."""

import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
import scipy.fft
import scipy.ndimage
import scipy.signal
from numpy.typing import NDArray

from streamspk.arrays import Samples
from streamspk.audio.codecs import BIT_RATES, recoded
from streamspk.features.filterbank import HOP_SAMPLES
from streamspk.features.simulated_channels import ArrayBackend, at_unit_level
from streamspk.training.corpus import CorpusPiece, workers_for
from streamspk.training.nets.settings import NetworkSettings
from streamspk.training.nets.teacher import fetch_teacher, speech_probabilities
from streamspk.training.pools import Pool, as_hops, at_speed, pool_of

_MARGIN_HOPS = 15  # of a pause, on either side of speech, stay in the clip
_MIN_SPEECH_HOPS = 50
_MIN_PAUSE_HOPS = 30
_SURE_PAUSE = 0.1  # a probability of speech
_CODED_SHARE = 0.22
_WHISPERED_SHARE = 0.04
_ENVELOPE_CEPSTRA = 28  # too few to follow the harmonics of any voice


class _Take(NamedTuple):
    """A clip at one speed."""

    speaker: int
    speed: int  # its place among the speeds
    hops: NDArray[np.float16]
    is_speech: NDArray[np.bool_]


@dataclass(frozen=True)
class SpeechPool:
    """Clips without long pauses. Each speaker at each speed is a voice of their own."""

    pool: Pool
    is_speech: Pool  # a label for each hop of `pool`
    pauses: Pool | None  # what was cut out: room tone, breaths and clicks
    speakers: NDArray[np.int64]  # these three have an entry for each clip
    voices: NDArray[np.int64]
    phrase_starts: list[list[int]]
    # Sets of voices that share a microphone, each voice as its clips.
    studios: list[list[list[int]]]
    speeds_of_one_speaker: list[list[list[int]]]

    def casts(
        self, count: int, size: int, in_studio: float, at_speeds: float, rng: np.random.Generator
    ) -> NDArray[np.int64]:
        """(count, size) clips. Those shares of the rows are voices on one microphone."""
        casts = self.pool.choose(count * size, rng).reshape(count, size)
        chance = random.Random(int(rng.integers(1 << 62)))
        for cast, draw in zip(casts, rng.random(count).tolist(), strict=True):
            sets = self.studios if draw < in_studio else self.speeds_of_one_speaker
            if sets and draw < in_studio + at_speeds:
                voices = chance.choice(sets)
                chosen = chance.sample(voices, min(size, len(voices)))
                cast[: len(chosen)] = [chance.choice(clips) for clips in chosen]
        return casts


def whispered(speech: Samples, rng: np.random.Generator) -> Samples:
    """Noise with the speech's spectral envelope, and little below the first formant."""
    transform = scipy.signal.ShortTimeFFT.from_window("hann", 1, 400, 300, mfft=512)
    cepstra = scipy.fft.irfft(np.log(np.abs(transform.stft(speech)) + 1e-4), axis=0)
    cepstra[_ENVELOPE_CEPSTRA:-_ENVELOPE_CEPSTRA] = 0
    envelope = np.exp(scipy.fft.rfft(cepstra, axis=0).real)
    high_pass = 1 / (1 + (rng.uniform(0.02, 0.05) / (transform.f + 1e-3)) ** 3)
    noise = transform.stft(rng.standard_normal(len(speech)))
    whisper = transform.istft(noise * envelope * high_pass[:, None], k1=len(speech))
    return np.asarray(whisper, np.float32)


def _takes_of(
    piece: CorpusPiece, settings: NetworkSettings, teacher: Path | None, seed: Sequence[int]
) -> tuple[list[_Take], NDArray[np.float16]]:
    """A piece's takes, and the hops of its pauses."""
    rng = np.random.default_rng(seed)
    probabilities = speech_probabilities(piece.samples, teacher)
    hops = piece.samples[: len(probabilities) * HOP_SAMPLES].reshape(-1, HOP_SAMPLES)
    is_speech = probabilities > 0.5
    is_kept = scipy.ndimage.maximum_filter1d(is_speech, 2 * _MARGIN_HOPS + 1)
    pauses = as_hops(hops[~is_kept & (probabilities < _SURE_PAUSE)].ravel())
    takes = []
    for number, speed in enumerate(settings.speeds if is_speech.sum() >= _MIN_SPEECH_HOPS else ()):
        versions = [at_unit_level(at_speed(hops[is_kept].ravel(), speed))]
        if settings.codecs and rng.random() < _CODED_SHARE:
            codec = str(rng.choice(settings.codecs))
            versions.append(recoded(versions[0], codec, int(rng.choice(BIT_RATES[codec]))))
        if rng.random() < _WHISPERED_SHARE:
            versions.append(whispered(versions[0], rng))
        places = (np.arange(len(versions[0]) // HOP_SAMPLES) * speed).astype(np.intp)
        labels = is_speech[is_kept][places]
        takes += [_Take(piece.speaker, number, as_hops(version), labels) for version in versions]
    return takes, pauses


def _sets(keys: Iterable[object], voices: Iterable[int]) -> list[list[list[int]]]:
    """For each key that several voices have, each voice's clips. None is no key."""
    sets: dict[object, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for clip, (key, voice) in enumerate(zip(keys, voices, strict=True)):
        if key is not None:
            sets[key][voice].append(clip)
    return [list(clips.values()) for clips in sets.values() if len(clips) > 1]


def speech_of(
    backend: ArrayBackend,
    corpus: Sequence[CorpusPiece],
    studios: Mapping[int, str],
    settings: NetworkSettings,
    seed: int,
) -> SpeechPool:
    """Speakers with the same entry in `studios` share a microphone and are hard to tell apart."""
    teacher = fetch_teacher(settings.teacher) if settings.teacher else None
    jobs = (
        joblib.delayed(_takes_of)(piece, settings, teacher, (seed, number))
        for number, piece in enumerate(corpus)
    )
    takes: list[_Take] = []
    pauses = []

    def clips() -> Iterator[NDArray[np.float16]]:
        for made, pause in workers_for(len(corpus))(jobs):
            if len(pause) >= _MIN_PAUSE_HOPS:
                pauses.append(pause)
            for take in made:
                takes.append(take._replace(hops=take.hops[:0].copy()))
                yield take.hops

    pool = pool_of(backend, clips())
    voices = [take.speaker * len(settings.speeds) + take.speed for take in takes]
    return SpeechPool(
        pool=pool,
        is_speech=pool_of(backend, (take.is_speech for take in takes)),
        pauses=pool_of(backend, pauses) if pauses else None,
        speakers=np.array([take.speaker for take in takes]),
        voices=np.array(voices),
        phrase_starts=[_phrase_starts(take.is_speech) for take in takes],
        studios=_sets(
            ((studios[t.speaker], t.speed) if t.speaker in studios else None for t in takes), voices
        ),
        speeds_of_one_speaker=_sets((take.speaker for take in takes), voices),
    )


def _phrase_starts(is_speech: NDArray[np.bool_]) -> list[int]:
    """The middle of each pause, and the clip's two ends."""
    edges = np.flatnonzero(np.diff(is_speech, prepend=True, append=True)).reshape(-1, 2)
    return sorted({0, *(edges.sum(1) // 2).tolist(), len(is_speech)})
