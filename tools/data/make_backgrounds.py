"""Gather the music, singing, noise and rooms that the built-in recipe mixes with speech.

usage: python tools/data/make_backgrounds.py TRAIN OUT

TRAIN holds speakers/, music/, noise/ and rooms/. More music comes from Debian packages, which
are downloaded and unpacked but not installed. The singing is synthetic: TRAIN's speech, held
on its vowels and set to random melodies. Needs praat-parselmouth.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import av
import numpy as np
import parselmouth
import soundfile
from parselmouth.praat import call

RATE = 16_000
PIECE_S = 70
SONGS = 400
MUSIC = {
    "asterisk-moh-opsound-g722": ["**/*.g722"],
    "drascula-music": ["**/*.ogg"],
    "fretsonfire-songs-muldjord": ["**/*.ogg"],
    "fretsonfire-songs-sectoid": ["**/*.ogg"],
    "hyperrogue-music": ["**/music/hr3-*.ogg", "**/music/hr-domina-*.ogg"],
    "singularity-music": ["**/*.ogg"],
    "sonic-pi-samples": ["**/loop_*.flac", "**/guit_*.flac", "**/ambi_*.flac", "**/tabla_*.flac"],
}
MAJOR_SCALE = np.array(
    [octave + step for octave in range(-24, 36, 12) for step in (0, 2, 4, 5, 7, 9, 11)]
)


def read(path: Path) -> np.ndarray:
    resampler = av.AudioResampler("flt", "mono", RATE)
    with av.open(str(path)) as media:
        parts = [
            out.to_ndarray()[0]
            for frame in media.decode(audio=0)
            for out in resampler.resample(frame)
        ]
    return np.concatenate(parts)


def write(path: Path, samples: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    scaled = 0.7 * samples / np.abs(samples).max()
    soundfile.write(path, scaled, RATE, format="OGG", subtype="OPUS", compression_level=0.93)


def sing(speech: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    sound = parselmouth.Sound(speech.astype(np.float64), RATE)
    pitch = sound.to_pitch(0.01)
    times = pitch.xs()
    hz = pitch.selected_array["frequency"]
    edit = call(sound, "To Manipulation", 0.01, 65, 600)
    melody = call("Create PitchTier", "melody", 0, sound.duration)
    lengths = call("Create DurationTier", "lengths", 0, sound.duration)
    key_hz = np.median(hz[hz > 0]) * 2 ** (rng.uniform(1, 12) / 12)
    hold = rng.uniform(0.1, 1.6)
    spoken = rng.uniform(0, 0.4)
    vibrato = rng.uniform(0, 0.5)
    degree = 14
    voiced = np.flatnonzero(hz > 0)
    for run in np.split(voiced, np.flatnonzero(np.diff(voiced) > 1) + 1):
        for note in np.array_split(run, max(len(run) // 17, 1)):
            if len(note) < 5:
                continue
            degree = int(np.clip(degree + rng.choice([-2, -1, -1, 0, 0, 0, 1, 1, 2]), 11, 19))
            stretch = min(1 + rng.exponential(hold), 7)
            sung_s = (times[note] - times[note[0]]) * stretch
            semitones = MAJOR_SCALE[degree] + spoken * 12 * np.log2(hz[note] / np.median(hz[note]))
            semitones += vibrato * np.minimum(sung_s * 2, 1) * np.sin(2 * np.pi * 5.5 * sung_s)
            semitones -= rng.uniform(0, 2) * np.exp(-sung_s / 0.05)
            for at, value in zip(times[note], semitones, strict=True):
                call(melody, "Add point", at, key_hz * 2 ** (value / 12))
            for index, factor in ((0, 1), (2, stretch), (-2, stretch), (-1, 1)):
                call(lengths, "Add point", times[note[index]], factor)
    call([edit, melody], "Replace pitch tier")
    call([edit, lengths], "Replace duration tier")
    return call(edit, "Get resynthesis (overlap-add)").values[0]


def main(train: Path, out: Path) -> None:
    for part in ("music", "noise", "rooms"):
        shutil.copytree(train / part, out / part, dirs_exist_ok=True, copy_function=shutil.copyfile)
        (out / part).chmod(0o755)
    for package, patterns in MUSIC.items():
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run(["apt-get", "download", "-qq", package], cwd=folder, check=True)
            subprocess.run(["dpkg", "-x", next(Path(folder).glob("*.deb")), folder], check=True)
            paths = sorted(
                path
                for pattern in patterns
                for path in Path(folder).glob(pattern)
                if path.is_file() and not path.is_symlink()
            )
            for number, path in enumerate(paths):
                samples = read(path)
                start = max(len(samples) - PIECE_S * RATE, 0) // 2
                write(
                    out / "music" / f"{package}-{number}.opus",
                    samples[start : start + PIECE_S * RATE],
                )
    rng = np.random.default_rng(0)
    speeches = sorted((train / "speakers").glob("*/*.opus"))
    for number, choice in enumerate(rng.choice(len(speeches), SONGS, replace=False)):
        speech = soundfile.read(speeches[choice], 7 * RATE, dtype="float32")[0]
        write(out / "singing" / f"synthetic-{number}.opus", sing(speech, rng))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
