#!/usr/bin/env python3
"""Make one of benchmark.py's inputs from the programmes of make_programmes.py.

usage: benchmark_inputs.py recordings|speakers PROGRAMMES OUT COUNT SECONDS

A process of its own, because a child's peak memory is never reported as less than its parent's.
"""

import itertools
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile
import soxr

RATE = 16_000


def pieces(programmes: Path, seconds: float) -> Iterator[np.ndarray]:
    """The programmes, the conditions taking turns, cut to length and for ever."""
    paths = sorted(programmes.glob("*/*.flac"), key=lambda path: path.stem.rsplit("-", 1)[::-1])
    left = np.zeros(0, np.int16)
    length = round(seconds * RATE)
    for path in itertools.cycle(paths):
        left = np.concatenate([left, soundfile.read(path, dtype="int16")[0]])
        while len(left) >= length:
            yield left[:length]
            left = left[length:]


def main(kind: str, programmes: Path, out: Path, count: int, seconds: float) -> None:
    out.mkdir(parents=True)
    if (
        kind == "speakers"
    ):  # the hosts, then the hosts again at other speeds, which makes other voices
        hosts = [
            soundfile.read(path, dtype="float32")[0]
            for path in sorted(programmes.glob("enroll/*/*"))
        ]
        speeds = np.append(np.ones(len(hosts)), np.random.default_rng(0).uniform(0.75, 1.3, count))
        for number, host, speed in zip(range(count), itertools.cycle(hosts), speeds):
            (folder := out / f"speaker-{number}").mkdir()
            audio = soxr.resample(
                np.resize(host, round(seconds * speed * RATE)), RATE * speed, RATE
            )
            soundfile.write(folder / "enroll.flac", audio.clip(-1, 1), RATE)
    else:
        for number, audio in zip(range(count), pieces(programmes, seconds), strict=False):
            soundfile.write(out / f"{number}.flac", audio, RATE)


if __name__ == "__main__":
    if len(sys.argv) != 6:
        sys.exit(__doc__)
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]), int(sys.argv[4]), float(sys.argv[5]))
