"""Time each interface as a whole process on one core, beside the peers, and print a Markdown table.

    python -m tools.bench.benchmark PROGRAMMES [--rows ROW...] [--quick]

Speed is audio seconds per CPU second, start-up included. Waits are wall time, the best of three.
The peers leave out their start-up and decoding, so ten minutes of audio is enough for them. They
and CAM++ come from tools/peers/setup.sh; what lacks them, or ffmpeg, is reported as not run.
"""

import argparse
import compileall
import functools
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tools.bench.rig import STREAMSPK, Rig, enroll

TOOLS = Path(__file__).parents[1]
PEERS = Path(os.environ.get("PEERS", Path.home() / ".cache/streamspk-peers"))
CAMPPLUS = Path(os.environ.get("STREAMSPK_CAMPPLUS", PEERS / "models/campplus.onnx"))
CORE = max(os.sched_getaffinity(0))
FEED_20_MS = """
import sys, soundfile, streamspk
with streamspk.open(sys.argv[2]) as state:
    stream = state.stream()
    for block in soundfile.blocks(sys.argv[1], 160_000, dtype="float32"):
        for at in range(0, len(block), 320):
            stream.push(block[at : at + 320])
    stream.finish()
"""

Line = tuple[str, str, str, bool | None]  # what, measured, target, whether it is met


@dataclass(frozen=True)
class Cost:
    """What one run of a command took."""

    cpu_s: float
    wall_s: float
    peak_mb: int
    output: str


def one_core() -> None:
    os.sched_setaffinity(0, {CORE})


def run(*command: object, pinned: bool = True) -> Cost:
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        began = time.perf_counter()
        process = subprocess.Popen(
            map(str, command), stdout=out, stderr=errors, preexec_fn=one_core if pinned else None
        )
        _, process.returncode, usage = os.wait4(process.pid, 0)
        wall_s = time.perf_counter() - began
        out.seek(0)
        errors.seek(0)
        if process.returncode:
            sys.exit(f"failed: {' '.join(map(str, command))}\n{errors.read()[-2000:]}")
        return Cost(usage.ru_utime + usage.ru_stime, wall_s, usage.ru_maxrss // 1024, out.read())


class Benchmark:
    """The measurements: each `row_` method gives lines of the table."""

    def __init__(self, programmes: Path, inputs: Path, scratch: Path, quick: bool) -> None:
        self.programmes = programmes
        self.inputs = inputs
        self.scratch = scratch
        self.scale = 10 if quick else 1
        self.long_s = 3600 // self.scale
        self.peer_s = 600 // self.scale

    def made(self, kind: str, count: int, seconds: int) -> Path:
        folder = self.inputs / f"{kind}-{count}x{seconds}"
        if not folder.exists():
            draft = folder.with_suffix(".part")
            shutil.rmtree(draft, ignore_errors=True)
            run(
                sys.executable,
                TOOLS / "bench/benchmark_inputs.py",
                kind,
                self.programmes,
                draft,
                count,
                seconds,
            )
            draft.rename(folder)
        return folder

    def recording(self, seconds: int) -> Path:
        return self.made("recordings", 1, seconds) / "0.flac"

    def copy(self, state: Path | None) -> Path:
        copied = Path(tempfile.mkdtemp(dir=self.scratch))
        return shutil.copytree(state, copied, dirs_exist_ok=True) if state else copied

    def enrolled(self, folder: Path) -> Path:
        enroll(state := self.copy(None), folder)
        return state

    @functools.cached_property
    def hosts(self) -> Path:
        state = self.enrolled(self.made("speakers", 20, 60))
        self.indexing(self.recording(30), state)  # fills the cache of compiled code
        return state

    def indexing(self, path: Path, state: Path) -> Cost:
        return run(*STREAMSPK, "index", path, "--jobs", 1, "--state", self.copy(state))

    @functools.cached_property
    def flac(self) -> Cost:
        return self.indexing(self.recording(self.long_s), self.hosts)

    def against_peer(self, peer: str, cost: Cost, min_ratio: float) -> Line:
        what = f"against `{peer}`"
        target = f"{min_ratio} times its speed"
        if not (PEERS / "main").exists():
            return what, "not run: the peers are not installed", target, None
        arguments = peer, self.programmes / "enroll", self.copy(None), self.recording(self.peer_s)
        theirs = json.loads(run(TOOLS / "peers/run", *arguments).output.splitlines()[-1])
        ratio = self.long_s / cost.cpu_s / theirs["audio_per_cpu_s"]
        return (
            what,
            f"{ratio:.1f} times its {theirs['audio_per_cpu_s']:.0f}x ({theirs['peak_mb']} MB)",
            target,
            ratio >= min_ratio,
        )

    def against_index(self, what: str, speed: float, min_ratio: float) -> Line:
        share = speed * self.flac.cpu_s / self.long_s
        return what, f"{speed:.0f}x, {share:.0%} of `index`", f"{min_ratio:.0%}", share >= min_ratio

    def row_index(self) -> Iterator[Line]:
        measured = f"{self.long_s / self.flac.cpu_s:.0f}x, {self.flac.peak_mb} MB"
        yield (
            f"`index`, built-in, {self.long_s // 60} min of FLAC",
            measured,
            "under 250 MB",
            self.flac.peak_mb < 250,
        )
        yield self.against_peer("resemblyzer", self.flac, 6)
        yield (
            "`index`, a file of 30 s",
            f"{self.indexing(self.recording(30), self.hosts).cpu_s:.2f} s",
            "",
            None,
        )

    def row_campplus(self) -> Iterator[Line]:
        if not CAMPPLUS.exists():
            yield "`index` with CAM++", "not run: $STREAMSPK_CAMPPLUS is not set", "", None
            return
        run(*STREAMSPK, "verifier", "use", CAMPPLUS, "--state", state := self.copy(self.hosts))
        cost = self.indexing(self.recording(self.long_s), state)
        yield "`index` with CAM++", f"{self.long_s / cost.cpu_s:.0f}x, {cost.peak_mb} MB", "", None
        yield self.against_peer("sherpa", cost, 2.5)
        yield self.against_peer("campplus-windows", cost, 6)

    def row_compressed(self) -> Iterator[Line]:
        for name, suffix in {"MP3": "mp3", "AAC": "m4a"}.items():
            what = f"`index`, 44.1 kHz stereo {name}"
            target = "1.2 times the FLAC run plus ffmpeg"
            if not shutil.which("ffmpeg"):
                yield what, "not run: no ffmpeg", target, None
                continue
            source = self.recording(self.long_s)
            ffmpeg = ("ffmpeg", "-nostdin", "-threads", 1, "-i")
            if not (path := source.with_suffix(f".{suffix}")).exists():
                run(
                    *ffmpeg,
                    source,
                    "-ar",
                    44100,
                    "-ac",
                    2,
                    "-b:a",
                    "128k",
                    draft := self.scratch / path.name,
                )
                shutil.move(draft, path)
            decoding = run(
                *ffmpeg, path, "-ar", 16000, "-ac", 1, "-c:a", "pcm_f32le", "-f", "null", "-"
            )
            cost = self.indexing(path, self.hosts)
            ratio = cost.cpu_s / (self.flac.cpu_s + decoding.cpu_s)
            yield what, f"{self.long_s / cost.cpu_s:.0f}x, {ratio:.2f} times", target, ratio <= 1.2

    def row_send(self) -> Iterator[Line]:
        with Rig(self.copy(self.hosts), CORE) as rig:
            before = rig.total("process_cpu_seconds_total")
            sender = run(
                *STREAMSPK,
                "send",
                self.recording(self.long_s),
                "--stream",
                "long",
                "--state",
                rig.state,
            )
            cpu_s = sender.cpu_s + rig.total("process_cpu_seconds_total") - before
        yield self.against_index("`send` and the daemon together", self.long_s / cpu_s, 0.6)

    def row_api(self) -> Iterator[Line]:
        cost = run(sys.executable, "-c", FEED_20_MS, self.recording(self.long_s), self.hosts)
        yield self.against_index("The Python API, fed 20 ms chunks", self.long_s / cost.cpu_s, 0.6)

    def row_clips(self) -> Iterator[Line]:
        cost = self.indexing(self.made("recordings", count := 2000 // self.scale, 5), self.hosts)
        yield self.against_index(f"`index`, {count:,} clips of 5 s", count * 5 / cost.cpu_s, 0.5)

    def row_speakers(self) -> Iterator[Line]:
        state = self.enrolled(self.made("speakers", count := 1000 // self.scale, 25))
        cost = self.indexing(self.recording(self.long_s), state)
        ratio = cost.cpu_s / self.flac.cpu_s
        more_mb = cost.peak_mb - self.flac.peak_mb
        measured = f"{ratio:.2f} times the time, {more_mb:+} MB"
        met = ratio <= 1.5 and more_mb <= 300
        yield f"`index`, {count:,} enrolled against 20", measured, "1.5 times, +300 MB", met

    def row_live(self) -> Iterator[Line]:
        inputs = "--enroll", self.made("speakers", 20, 60), "--audio", self.recording(self.peer_s)
        size = "--streams", (streams := 300 // self.scale), "--seconds", 60 // self.scale
        output = run(sys.executable, "-m", "tools.bench.load", *inputs, *size, pinned=False).output
        figures = json.loads(output.splitlines()[-1])
        lag_s = figures["p99_lag_s"]
        measured = f"{lag_s:.2f} s, {figures['peak_mb']:.0f} MB"
        yield f"{streams} live streams, 99th-percentile lag", measured, "under 0.5 s", lag_s < 0.5

    def row_enroll(self) -> Iterator[Line]:
        folder = self.made("speakers", count := 100 // self.scale, 60)
        _ = self.hosts
        run(*STREAMSPK, "verifier", "off", "--state", state := self.copy(None))
        cost = run(*STREAMSPK, "enroll", folder, "--state", state)
        max_s = 30 / self.scale
        yield (
            f"`enroll`, {count} speakers of 60 s",
            f"{cost.cpu_s:.1f} s",
            f"under {max_s:g} s",
            cost.cpu_s < max_s,
        )

    def row_start(self) -> Iterator[Line]:
        def line(what: str, max_s: float, waits_s: list[float]) -> Line:
            return what, f"{min(waits_s):.2f} s", f"under {max_s:g} s", min(waits_s) < max_s

        def waits(*arguments: object) -> list[float]:
            return [run(*STREAMSPK, *arguments).wall_s for _ in range(3)]

        yield line("`--help`", 0.4, waits("--help"))
        state = self.copy(self.hosts)
        ready_s = []
        for _ in range(3):
            began = time.perf_counter()
            with Rig(state, CORE):
                ready_s.append(time.perf_counter() - began)
        with Rig(state, CORE):
            run(
                *STREAMSPK,
                "send",
                self.recording(self.peer_s),
                "--stream",
                "feed",
                "--state",
                state,
            )
            yield line("`search`", 0.4, waits("search", "speaker-0", "--state", state))
            yield line(
                "`listen --no-follow`", 0.4, waits("listen", "--no-follow", "--state", state)
            )
        yield line("The daemon ready", 2, ready_s)
        yield line(
            "`identify`, a clip of 5 s",
            2,
            waits("identify", self.recording(5), "--state", self.hosts),
        )


def main() -> None:
    rows = [name.removeprefix("row_") for name in vars(Benchmark) if name.startswith("row_")]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "programmes", type=Path, help="the output of make_programmes.py, with a seed not tuned on"
    )
    parser.add_argument("--rows", nargs="+", choices=rows, default=rows)
    parser.add_argument(
        "--quick", action="store_true", help="a tenth of each size: start-up then weighs too much"
    )
    parser.add_argument(
        "--inputs", type=Path, help="keep the generated inputs (about 1 GB) here, for the next run"
    )
    options = parser.parse_args()
    if not (options.programmes / "enroll").is_dir():
        parser.error(f"{options.programmes} has no folder enroll/")
    compileall.compile_dir(TOOLS.with_name("streamspk"), quiet=1)  # as an installed wheel is
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(f"One core of: {processor[1] if processor else os.uname().machine}\n")
    print("| What | Measured | Target | Met |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        (scratch / "defaults.yaml").touch()
        os.environ["STREAMSPK_CONFIG"] = str(scratch / "defaults.yaml")
        benchmark = Benchmark(options.programmes, options.inputs or scratch, scratch, options.quick)
        for row in options.rows:
            for what, measured, target, met in getattr(benchmark, f"row_{row}")():
                verdict = {None: "", True: "yes", False: "no"}[met]
                print(f"| {what} | {measured} | {target} | {verdict} |", flush=True)


if __name__ == "__main__":
    main()
