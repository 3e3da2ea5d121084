"""Measure the archive's commands at size, each as a whole process, and print a Markdown table.

    python -m tools.bench.archive_scale PROGRAMMES [--rows index memory jobs] [--recordings N]
        [--hours N]

index   a generated index of half-hour recordings, each with 300 turns by 10 voices. Half the voices
        are those of the programmes' people, slightly disturbed; the others are strangers, pieced
        together from them.
memory  the peak memory of `index` for a long file, against ten minutes
jobs    the wall time of `index --jobs 2` against `--jobs 1`; it needs two idle cores
"""

import argparse
import multiprocessing
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from tools.bench.benchmark import run
from tools.bench.rig import STREAMSPK, enroll

VOICES = 10
TURNS = 300
TURN_SAMPLES = 6 * 16_000


def generate(state_path: Path, folder: Path, count: int) -> None:
    import numpy as np

    from streamspk.archive.indexing.outcome import IndexedChannel, Outcome, store
    from streamspk.scoring.voiceprint import Voiceprint
    from streamspk.state.directory import State
    from streamspk.store.index import recordings, voiceprints
    from streamspk.store.index.rows import File, StoredTurn

    rng = np.random.default_rng(0)
    with State(state_path) as state, state.transaction() as db:
        pipeline = state.pipeline()
        layout = pipeline.recogniser.layout
        batches = voiceprints.batches(db, pipeline.recogniser.id, None, 1_000)
        blobs = [blob for batch in batches for blob in batch.values()]
        real = np.array([np.frombuffer(blob, np.float32) for blob in blobs])
        real = real[Voiceprint.from_bytes(layout, blobs).seconds > 10]
        recordings.forget(db, [row.id for row in recordings.with_turns(db)])
        for number in range(count):
            path = folder / f"{number // 500}/{number}.wav"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(bytes(44))
            donors = rng.integers(len(real), size=(VOICES, real.shape[1]))
            donors[: VOICES // 2] = donors[: VOICES // 2, :1]
            noise = rng.uniform(0.9, 1.1, donors.shape).astype("f")
            vectors = np.take_along_axis(real, donors, axis=0) * noise
            voices = Voiceprint.from_bytes(layout, [vector.tobytes() for vector in vectors])
            speaking = rng.integers(1, VOICES + 1, TURNS).tolist()
            turns = [
                StoredTurn(n * TURN_SAMPLES, (n + 1) * TURN_SAMPLES, voice, 0.99)
                for n, voice in enumerate(speaking)
            ]
            by_number = dict(enumerate(voices, 1))
            levels = rng.normal(150, 8, 1800).astype(np.uint8).tobytes()
            heard = IndexedChannel(0, TURNS * TURN_SAMPLES, turns, by_number, levels, (), None)
            file = File(str(path), str(path.relative_to(folder)), 44, path.stat().st_mtime_ns)
            outcome = Outcome(file, "done", None, [heard], 1, 1.7e9 + 1800 * number)
            store(db, outcome, pipeline, state.revision())


def apart(function, *arguments) -> None:
    """Runs it in a process of its own: a child's peak memory is never less than its parent's."""
    process = multiprocessing.Process(target=function, args=arguments)
    process.start()
    process.join()
    if process.exitcode:
        raise SystemExit(process.exitcode)


def first_line_s(*arguments: object) -> float:
    began = time.perf_counter()
    with subprocess.Popen(map(str, (*STREAMSPK, *arguments)), stdout=subprocess.PIPE) as process:
        if not process.stdout.readline():
            raise SystemExit(f"no result from {arguments}")
        return time.perf_counter() - began


def row_index(given: argparse.Namespace, scratch: Path) -> Iterator[tuple[str, str]]:
    def timed(what: str, *arguments: object) -> tuple[str, str]:
        cost = run(*STREAMSPK, *arguments, "--state", state)
        return what, f"{cost.wall_s:.1f} s ({cost.cpu_s:.1f} s of CPU), {cost.peak_mb} MB"

    state = scratch / "state"
    folder = scratch / "audio"
    newcomer, *hosts = sorted((given.programmes / "enroll").iterdir())
    (scratch / "hosts").mkdir()
    for host in hosts:
        (scratch / "hosts" / host.name).symlink_to(host.resolve())
    enroll(state, scratch / "hosts")
    run(*STREAMSPK, "index", given.programmes / "studio", "--state", state)
    apart(generate, state, folder, given.recordings)
    size = sum(path.stat().st_size for path in state.iterdir())
    yield (
        f"The state, with {given.recordings:,} recordings of half an hour",
        f"{size / 1e6:,.0f} MB",
    )
    yield timed(
        "`enroll`, naming a new speaker throughout", "enroll", "--name", newcomer.name, newcomer
    )
    start_s = min(first_line_s("speakers", "list", "--state", state) for _ in range(5))
    found_s = min(
        first_line_s("search", newcomer.name, "--json", "--state", state) for _ in range(5)
    )
    yield (
        "`search NAME`, to the first result",
        f"{found_s:.2f} s, of which {start_s:.2f} s start-up",
    )
    yield timed("`search NAME`, all results", "search", newcomer.name, "--json")
    yield timed("`search --totals`", "search", "--totals")
    yield timed("`search --like`", "search", "--like", next(newcomer.iterdir()), "--json")
    yield timed("`voices list`", "voices", "list")
    yield timed("`index` again, nothing changed", "index", folder)


def repeat(programmes: Path, out: Path, seconds: float) -> None:
    import soundfile

    from tools.bench.benchmark_inputs import pieces

    with soundfile.SoundFile(out, "w", 16_000, 1) as file:
        for _, audio in zip(range(round(seconds / 60)), pieces(programmes, 60), strict=False):
            file.write(audio)


def row_memory(given: argparse.Namespace, scratch: Path) -> Iterator[tuple[str, str]]:
    peaks = []
    enroll(scratch / "state", given.programmes / "enroll")
    for seconds in (60, 600, given.hours * 3600):  # the first fills the cache of compiled code
        apart(repeat, given.programmes, scratch / "long.wav", seconds)
        peaks.append(
            run(*STREAMSPK, "index", scratch / "long.wav", "--state", scratch / "state").peak_mb
        )
    measured = f"{peaks[2]} MB against {peaks[1]} MB: {peaks[2] / peaks[1]:.2f} times"
    yield f"Peak memory of `index`, {given.hours:g} hours against 10 minutes", measured


def row_jobs(given: argparse.Namespace, scratch: Path) -> Iterator[tuple[str, str]]:
    enroll(scratch / "state", given.programmes / "enroll")
    apart(repeat, given.programmes, scratch / "0.flac", 1800)
    paths = [scratch / f"{number}.flac" for number in range(round(2 * given.hours))]
    for path in paths[1:]:
        path.symlink_to(paths[0])
    index = (*STREAMSPK, "index", "--again", "--state", scratch / "state")
    run(*index, paths[0])
    one, two = (run(*index, *paths, "--jobs", jobs, pinned=False).wall_s for jobs in (1, 2))
    yield (
        f"Two jobs against one, {given.hours:g} hours",
        f"{two:.1f} s against {one:.1f} s: {one / two:.2f} times",
    )


def main() -> None:
    rows = {"index": row_index, "memory": row_memory, "jobs": row_jobs}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("programmes", type=Path)
    parser.add_argument("--rows", nargs="+", choices=rows, default=list(rows))
    parser.add_argument("--recordings", type=int, default=20_000)
    parser.add_argument("--hours", type=float, default=10)
    given = parser.parse_args()
    print("| What | Measured |\n|---|---|")
    for name in given.rows:
        with tempfile.TemporaryDirectory() as scratch:
            for what, measured in rows[name](given, Path(scratch).resolve()):
                print(f"| {what} | {measured} |", flush=True)


if __name__ == "__main__":
    main()
