"""Measure what the archive's features do to accuracy, and print a Markdown table.

    python -m tools.bench.archive_accuracy PROGRAMMES... [--rows formats order voices]
        [--verifier ONNX]

formats  the first studio programme in other containers, rates and channel layouts, against the
         original
order    indexing first and enrolling afterwards, against the usual order, over all conditions
voices   `voices list` with nobody enrolled: the people of two or more studio programmes who are
         found. Purity is the share of the speech in a voice's turns, less 0.25 s at each end, that
         is its main person's.
"""

import argparse
import json
import shutil
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import mean

from streamspk.archive.search.queries import Filter, by_voice
from streamspk.audio.media import read_audio
from streamspk.labels.rttm import read_rttm
from streamspk.state.directory import State
from streamspk.units import RATE
from tests.audio.encode import encode
from tools.bench.benchmark import TOOLS, run
from tools.bench.rig import STREAMSPK

CONDITIONS = ("studio", "room", "phone", "phone-in", "music-bed")
LAYOUTS = {"mono": (1,), "stereo": (1, 1), "one-sided": (0, 1), "inverted": (1, -1)}
FORMS = [
    ("wav", "pcm_u8", 22_050, "mono"),
    ("wav", "pcm_s16le", 44_100, "inverted"),
    ("wav", "pcm_s24le", 96_000, "stereo"),
    ("wav", "pcm_s32le", 48_000, "one-sided"),
    ("wav", "pcm_f32le", 32_000, "mono"),
    ("wav", "pcm_alaw", 16_000, "mono"),
    ("wav", "pcm_mulaw", 16_000, "mono"),
    ("flac", "flac", 88_200, "inverted"),
    ("mp3", "libmp3lame", 44_100, "stereo"),
    ("m4a", "aac", 44_100, "one-sided"),
    ("opus", "libopus", 48_000, "mono"),
    ("wma", "wmav2", 44_100, "stereo"),
    ("mp4", "aac", 48_000, "inverted"),
    ("mkv", "ac3", 48_000, "stereo"),
]
COLLAR_S = 0.25


class Archive:
    def __init__(self, path: Path, verifier: Path | None) -> None:
        self.path = path
        self("verifier", *(("use", verifier) if verifier else ("off",)))

    def __call__(self, *arguments: object) -> str:
        return run(*STREAMSPK, *arguments, "--state", self.path, pinned=False).output


def naming_error(references: Path, outputs: Path) -> float:
    return json.loads(
        run(sys.executable, TOOLS / "score.py", references, outputs, pinned=False).output
    )["naming_error"]


def row_formats(given: argparse.Namespace, scratch: Path) -> Iterator[tuple[str, str]]:
    archive = Archive(scratch / "state", given.verifier)
    source = min(given.programmes[0].glob("studio/*.flac"))
    archive("enroll", given.programmes[0] / "enroll")
    samples = read_audio(source)
    names = ["the original"]
    for number in range(len(FORMS) + 1):
        (scratch / f"in/{number}").mkdir(parents=True)
        shutil.copy(source.with_suffix(".rttm"), scratch / f"in/{number}")
    shutil.copy(source, scratch / "in/0")
    for number, (suffix, codec, rate, layout) in enumerate(FORMS, 1):
        picture = "video" if suffix in ("mp4", "mkv") else None
        encode(
            scratch / f"in/{number}/{source.stem}.{suffix}",
            samples,
            codec,
            rate,
            LAYOUTS[layout],
            picture,
        )
        names.append(f"{suffix.upper()}, {codec}, {rate / 1000:g} kHz, {layout}")
    archive("index", scratch / "in", "--out", scratch / "out")
    for number, name in enumerate(names):
        yield (
            f"`naming_error`: {name}",
            f"{naming_error(scratch / f'in/{number}', scratch / f'out/{number}'):.1f}",
        )


def row_order(given: argparse.Namespace, scratch: Path) -> Iterator[tuple[str, str]]:
    errors = defaultdict(list)
    for number, programmes in enumerate(given.programmes):
        steps = [
            ("enroll", programmes / "enroll"),
            ("index", *(programmes / name for name in CONDITIONS)),
        ]
        for order in (1, -1):
            archive = Archive(scratch / f"state{number}{order}", given.verifier)
            for step in steps[::order]:
                archive(*step)
            archive("export", "--out", archive.path / "out")
            for name in CONDITIONS:
                errors[name, order].append(naming_error(programmes / name, archive.path / "out"))
    for name in CONDITIONS:
        measured = f"{mean(errors[name, -1]):.1f} against {mean(errors[name, 1]):.1f}"
        yield f"`naming_error`, enrolling afterwards against first: {name}", measured


def people_in(state: State, voice_id: int) -> Counter[str]:
    seconds = Counter[str]()
    for hit in by_voice(state, voice_id, Filter(1)):
        turns = read_rttm(Path(hit.recording).with_suffix(".rttm"))
        for turn in turns:
            shared = min(hit.end - COLLAR_S, turn.end / RATE) - max(
                hit.start + COLLAR_S, turn.start / RATE
            )
            seconds[turn.speaker] += max(shared, 0)
    return seconds


def row_voices(given: argparse.Namespace, scratch: Path) -> Iterator[tuple[str, str]]:
    recurring = found = 0
    purities = []
    for number, programmes in enumerate(given.programmes):
        casts = [
            {turn.speaker for turn in read_rttm(path)} for path in programmes.glob("studio/*.rttm")
        ]
        people = {
            name
            for name, count in Counter(name for cast in casts for name in cast).items()
            if count > 1
        }
        archive = Archive(scratch / f"state{number}", given.verifier)
        pure = set()
        archive("index", programmes / "studio")
        with State(archive.path) as state:
            for line in archive("voices", "list", "--json").splitlines():
                seconds = people_in(state, json.loads(line)["id"])
                ((name, main_s),) = seconds.most_common(1)
                purities.append(main_s / seconds.total())
                pure |= {name} if purities[-1] >= 0.95 else set()
        recurring = recurring + len(people)
        found = found + len(people & pure)
    yield "Recurring people found in a voice that is at least 95% pure", f"{found} of {recurring}"
    yield (
        "Listed voices that are less pure",
        f"{sum(purity < 0.95 for purity in purities)} of {len(purities)}",
    )


def main() -> None:
    rows = {"formats": row_formats, "order": row_order, "voices": row_voices}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("programmes", type=Path, nargs="+")
    parser.add_argument("--rows", nargs="+", choices=rows, default=list(rows))
    parser.add_argument("--verifier", type=Path)
    given = parser.parse_args()
    print("| What | Measured |\n|---|---|")
    for name in given.rows:
        with tempfile.TemporaryDirectory() as scratch:
            for what, measured in rows[name](given, Path(scratch)):
                print(f"| {what} | {measured} |", flush=True)


if __name__ == "__main__":
    main()
