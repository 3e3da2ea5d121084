#!/usr/bin/env python3
# /// script
# dependencies = ["numpy", "scipy", "soundfile", "soxr"]
# ///
"""Cut real speech into simulated talk programmes with exact reference labels.

usage: make_programmes.py SOURCE OUT [SEED]

SOURCE holds speakers/<speaker>/<session>.<ext>, music/, noise/ and rooms/ (impulse responses).
OUT gets enroll/<name>/enroll.flac and <condition>/<programme>.{flac,rttm}.

Two in three of the speakers who have several sessions are enrolled, from 60 s of one session;
the programmes use their other sessions only. Everyone else is a guest. All conditions share
the same turns. A SEED other than 0 also reshuffles who is a host, which session is enrolled
and who meets whom.
"""

import io
import sys
from collections import deque
from pathlib import Path

import numpy as np
import scipy.signal
import soundfile
import soxr

RATE = 16_000
HOP = 160
PROGRAMMES = 8
PROGRAMME_S = 240
ENROLL_S = 60
LEVEL = 0.05

Audio = np.ndarray
Turn = tuple[int, int, str]


def read(path: Path) -> Audio:
    samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
    return soxr.resample(samples[:, 0], rate, RATE)


def read_all(folder: Path) -> list[Audio]:
    return [read(path) for path in sorted(folder.iterdir()) if path.suffix in {".flac", ".opus"}]


def at_level(audio: Audio, decibels: float) -> Audio:
    return audio * (LEVEL * 10 ** (decibels / 20) / (audio.std() + 1e-9))


def phrases(audio: Audio) -> list[Audio]:
    """Stretches of speech between pauses of 0.25 s or more, with 0.1 s of margin."""
    frames = audio[: len(audio) // HOP * HOP].reshape(-1, HOP)
    energy = 10 * np.log10((np.diff(frames) ** 2).mean(1) + (frames**2).mean(1) / 10 + 1e-10)
    floor, peak = np.percentile(energy, [5, 95])
    loud = np.flatnonzero(energy > max(peak - 30, floor + 0.3 * (peak - floor)))
    runs = np.split(loud, np.flatnonzero(np.diff(loud) >= 25) + 1)
    return [
        audio[max(run[0] - 10, 0) * HOP : (run[-1] + 10) * HOP] for run in runs if len(run) > 25
    ]


def excerpt(pool: list[Audio], length: int, rng: np.random.Generator) -> Audio:
    source = pool[rng.integers(len(pool))]
    return np.resize(np.roll(source, -rng.integers(max(len(source) - length, 1))), length)


def take(speech: deque[Audio], wanted: int) -> Audio:
    """About `wanted` samples; a phrase that runs much longer is cut at its quietest moment."""
    said = speech.popleft()
    while speech and len(said) < wanted:
        said = np.concatenate([said, speech.popleft()])
    if len(said) < wanted + RATE:
        return said
    candidates = said[wanted : wanted + RATE // 2].reshape(-1, 2 * HOP)
    cut = wanted + int(candidates.std(1).argmin()) * 2 * HOP + HOP
    speech.appendleft(said[cut:])
    return said[:cut]


def converse(
    speech: dict[str, deque[Audio]], cast: list[str], music: list[Audio], rng: np.random.Generator
) -> tuple[Audio, list[Turn]]:
    """Turns of median 4 s; a third follow with no gap or a short overlap; two music breaks."""
    mix = np.zeros((PROGRAMME_S + 90) * RATE, np.float32)
    gain = {name: rng.uniform(-3, 3) for name in cast}
    breaks = [PROGRAMME_S * RATE // 3, PROGRAMME_S * RATE * 2 // 3]
    turns: list[Turn] = []
    now = RATE
    while now < PROGRAMME_S * RATE:
        ready = [name for name in cast if speech[name] and not (turns and turns[-1][2] == name)]
        if not ready:
            break
        name = ready[rng.integers(len(ready))]
        wanted = int(np.clip(rng.lognormal(np.log(3.5), 0.9), 0.7, 20) * RATE)
        turn = at_level(take(speech[name], wanted), gain[name])
        mix[now : now + len(turn)] += turn
        turns.append((now, now + len(turn), name))
        now += len(turn)
        if breaks and now > breaks[0]:
            breaks.pop(0)
            mix[now : now + 12 * RATE] += at_level(excerpt(music, 12 * RATE, rng), 0)
            now += 12 * RATE
        else:
            now += int(
                RATE * (rng.uniform(-0.5, 0) if rng.random() < 1 / 3 else rng.uniform(0, 0.7))
            )
    mix = mix[: now + RATE]
    return mix + at_level(rng.standard_normal(len(mix)), -45), turns


def in_room(mix: Audio, response: Audio, noise: Audio) -> Audio:
    """Direct sound 6 dB above a real room's reverberation, and ambience 15 dB down."""
    tail = response[np.abs(response).argmax() :][:RATE].copy()
    tail[: RATE // 200] = 0
    tail *= 0.5 / np.linalg.norm(tail)
    tail[0] = 1
    return at_level(scipy.signal.fftconvolve(mix, tail)[: len(mix)], 0) + at_level(noise, -15)


def by_phone(mix: Audio) -> Audio:
    """300-3400 Hz through G.711, back at the full rate as it would be in a broadcast."""
    band = scipy.signal.butter(4, [300, 3400], "band", fs=RATE, output="sos")
    narrow = soxr.resample(scipy.signal.sosfilt(band, mix), RATE, 8000)
    line = io.BytesIO()
    soundfile.write(line, narrow.clip(-1, 1), 8000, format="WAV", subtype="ULAW")
    line.seek(0)
    return soxr.resample(soundfile.read(line)[0], 8000, RATE)


def phone_in(mix: Audio, turns: list[Turn], cast: list[str]) -> Audio:
    """The guests and one host share a telephone line; a second host joins it half way."""
    line = at_level(by_phone(mix), 0)
    out = mix.copy()
    for start, end, name in turns:
        if (
            name.startswith("guest")
            or name == cast[0]
            or (name == cast[1] and start > len(mix) / 2)
        ):
            out[start:end] = line[start:end]
    return out


def write(path: Path, audio: Audio) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, audio.clip(-1, 1), RATE)


def write_labelled(path: Path, audio: np.ndarray, turns) -> None:
    """Writes a recording, and its reference turns as RTTM beside it."""
    write(path, audio)
    path.with_suffix(".rttm").write_text(
        "".join(
            f"SPEAKER {path.stem} 1 {start / RATE:.3f} {(end - start) / RATE:.3f}"
            f" <NA> <NA> {name} <NA> <NA>\n"
            for start, end, name in turns
        )
    )


def main(source: Path, out: Path, seed: int) -> None:
    rng = np.random.default_rng(seed)
    music, noise, rooms = (read_all(source / part) for part in ("music", "noise", "rooms"))
    speech: dict[str, deque[Audio]] = {}
    returning = 0
    folders = sorted((source / "speakers").iterdir())
    if seed:
        rng.shuffle(folders)
    for folder in folders:
        sessions = sorted(read_all(folder), key=len, reverse=True)
        if seed:
            sessions.sort(key=lambda audio: (len(audio) < ENROLL_S * RATE, rng.random()))
        returning += len(sessions) > 1
        name = f"guest-{folder.name}"
        if len(sessions) > 1 and returning % 3:
            name = f"host-{folder.name}"
            write(out / "enroll" / name / "enroll.flac", sessions.pop(0)[: ENROLL_S * RATE])
        speech[name] = deque(phrase for session in sessions for phrase in phrases(session))

    hosts, guests = (deque(n for n in speech if n.startswith(role)) for role in ("host", "guest"))
    for number in range(PROGRAMMES):
        cast = list(hosts)[:4] + list(guests)[:2]
        hosts.rotate(-4)
        guests.rotate(-2)
        mix, turns = converse(speech, cast, music, rng)
        conditions = {
            "studio": mix,
            "room": in_room(mix, rooms[number % len(rooms)], excerpt(noise, len(mix), rng)),
            "phone": by_phone(mix),
            "phone-in": phone_in(mix, turns, cast),
            "music-bed": mix + at_level(excerpt(music, len(mix), rng), -15),
        }
        for condition, audio in conditions.items():
            path = out / condition / f"{condition}-{number}.flac"
            write_labelled(path, audio, turns)


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]) if sys.argv[3:] else 0)
