"""`index` on real folders: changes, failures, drop folders and clusters."""

import faulthandler
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import numpy as np
import psutil
import pytest

from streamspk import bundled
from streamspk.archive.indexing import work
from streamspk.audio.media import read_audio
from streamspk.labels.rttm import read_rttm
from tests.archive.made import assert_finds
from tests.audio.encode import broadcast_wav, encode

RATE = 16_000
ROOT = Path(__file__).parents[2]


@pytest.fixture
def index(cli, enrolled):
    return lambda *arguments, **options: (
        cli("index", *arguments, "--state", enrolled.path, **options).stderr
    )


def statuses(lines, state):
    return {
        row["recording"].rpartition("/")[2]: row["status"] for row in lines(state, "recordings")
    }


def until(condition):
    deadline = time.monotonic() + 100
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@contextmanager
def running(*arguments):
    with subprocess.Popen([sys.executable, "-m", *map(str, arguments)], cwd=ROOT) as process:
        try:
            yield process
        finally:
            process.kill()


def test_a_messy_folder(index, enrolled, lines, talk, save, tmp_path):
    folder = tmp_path / "in"
    clip = talk[: 8 * RATE]
    for name in (
        "a.wav",
        "a.flac",
        "2024/Zoë 1.WAV",
        "2024/caf\udce9.wav",
        "123",
        "tape.dat1",
        "cut.flac",
    ):
        save(folder / name, clip)
    os.truncate(folder / "cut.flac", (folder / "cut.flac").stat().st_size * 3 // 4)
    (folder / "broken.mp3").write_bytes(b"no sound")
    for name in ("a.rttm", "notes.dat", ".hidden.wav"):
        (folder / name).write_text("text")
    os.mkfifo(folder / "pipe")
    before = {
        path: (path.stat().st_mtime_ns, path.read_bytes())
        for path in folder.rglob("*")
        if path.is_file()
    }

    said = index(folder, "--out", tmp_path / "out", status=1)
    assert "Indexed 7 files" in said
    assert "1 of them only in part; 1 failed; 3 passed over" in said
    assert f"failed: {folder}/broken.mp3: not audio" in said
    exports = {
        str(path.relative_to(tmp_path / "out")): read_rttm(path)
        for path in (tmp_path / "out").rglob("*.rttm")
    }
    names = ("a.wav", "a.flac", "2024/Zoë 1", "2024/caf\\xe9", "123", "tape", "cut")
    assert set(exports) == {f"{name}.rttm" for name in names}
    assert len({segments[0].speaker for segments in exports.values()}) == 1
    problems = lines(enrolled, "recordings", "--problems")
    assert [(row["status"], row["cause"][:3]) for row in problems] == [
        ("failed", "not"),
        ("partial", "dam"),
    ]
    assert "Indexed 0 files; 7 unchanged; 1 failed; 3 passed over" in index(folder, status=1)
    assert before == {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in before}


def test_only_what_has_changed_is_read_again(index, enrolled, lines, save, tmp_path):
    ada, ben = (read_audio(clip)[: 10 * RATE] for clip in (bundled.ADA, bundled.BEN))
    folder = tmp_path / "in"
    for number, name in enumerate(("same", "touched", "changed", "moved", "gone")):
        save(folder / f"{name}.wav", np.roll(ada, number * RATE))
    index(folder)
    os.utime(folder / "touched.wav", (1, 1))
    save(folder / "changed.wav", ben)
    (folder / "sub").mkdir()
    shutil.copy(folder / "moved.wav", folder / "sub/here.wav")
    for name in ("moved.wav", "gone.wav"):
        (folder / name).unlink()
    said = index(folder)
    assert "Indexed 1 file," in said
    assert "2 unchanged; 1 moved." in said

    def found(name):
        return {
            os.path.relpath(hit["recording"], folder) for hit in lines(enrolled, "search", name)
        }

    assert found("Ada") == {"same.wav", "touched.wav", "sub/here.wav", "gone.wav"}
    assert found("Ben") == {"changed.wav"}
    assert "Forgot 1 missing recording." in index(folder, "--forget-missing")
    assert "gone.wav" not in found("Ada")
    shutil.rmtree(folder / "sub")
    (folder / "sub").symlink_to("sub")  # a folder that cannot be entered, even by root
    assert "Forgot 0 missing recordings." in index(folder, "--forget-missing")
    assert "sub/here.wav" in found("Ada")


def test_audio_with_little_or_no_speech_succeeds(index, enrolled, lines, talk, save, tmp_path):
    seconds = np.arange(6 * RATE) / RATE
    hum = 0.2 * sum(np.sin(2 * np.pi * 50 * n * seconds) / n for n in (1, 2, 3))
    notes = (
        0.2
        * np.exp(-4 * (seconds % 0.5))
        * sum(
            np.sin(2 * np.pi * n * 220 * 1.122 ** (seconds // 0.5) * seconds) / n
            for n in (1, 2, 3, 4)
        )
    )
    quiet = {"empty": hum[:0], "one": hum[:1], "silence": 0 * hum, "hum": hum, "notes": notes}
    first = read_rttm(bundled.REFERENCE)[0]
    spoken = {
        "short": talk[first.start : first.start + 9_000],
        "abrupt": talk[: (first.start + first.end) // 2 + 7],
    }
    for name, samples in (quiet | spoken).items():
        save(tmp_path / f"in/{name}.wav", samples)
    index(tmp_path / "in", "--out", tmp_path / "out")
    assert all((tmp_path / f"out/{name}.rttm").read_text() == "" for name in quiet)
    assert all(turn.end <= 9_008 for turn in read_rttm(tmp_path / "out/short.rttm"))
    assert -8 <= len(spoken["abrupt"]) - read_rttm(tmp_path / "out/abrupt.rttm")[-1].end < RATE / 2


def test_level_offset_and_coding_do_not_change_who_is_found(
    index, enrolled, lines, talk, save, tmp_path
):
    save(tmp_path / "in/offset.wav", talk / 2 + 0.3)
    save(tmp_path / "in/clipped.wav", np.clip(talk * 2 / np.abs(talk).max(), -1, 1))
    encode(tmp_path / "in/quiet.wav", talk / 300, "pcm_s24le")
    encode(tmp_path / "in/inverted.wav", talk, "pcm_s16le", 22_050, (1, -1))
    index(tmp_path / "in")
    for name in ("offset", "clipped", "quiet", "inverted"):
        assert_finds(lines(enrolled, "search", "Ada", "--path", f"{name}.wav"), "Ada")


def test_channels_apart_stay_apart(index, enrolled, lines, save, tmp_path):
    path = save(
        tmp_path / "call.wav",
        np.stack([read_audio(c)[: 10 * RATE] for c in (bundled.ADA, bundled.BEN)], axis=1),
    )
    index(path, "--channels", "mix")
    assert [row["channel"] for row in lines(enrolled, "recordings")] == [None]
    index(path, "--channels", "apart", "--out", tmp_path)
    assert "1 unchanged" in index(path)
    for channel, name in enumerate(("Ada", "Ben"), 1):
        assert {(s.channel, s.speaker) for s in read_rttm(tmp_path / f"call.ch{channel}.rttm")} == {
            (channel, name)
        }
    assert [row["channel"] for row in lines(enrolled, "recordings")] == [1, 2]


def test_a_broadcast_wav_brings_its_air_time_and_a_pattern_overrules_it(
    index, enrolled, lines, talk, tmp_path
):
    path = broadcast_wav(tmp_path / "19990102.wav", talk[:RATE], "2024-03-01", "18:30:00")
    for options, time_ in [
        ((), datetime(2024, 3, 1, 18, 30)),
        (("--aired", "%Y%m%d"), datetime(1999, 1, 2)),
    ]:
        said = index(path, *options)
        assert (
            datetime.fromisoformat(lines(enrolled, "recordings")[0]["start_time"])
            == time_.astimezone()
        )
    assert "1 unchanged" in said


def test_a_file_that_kills_or_stalls_its_worker_costs_only_itself(
    index, enrolled, lines, talk, save, tmp_path, monkeypatch
):
    def treacherous(path):
        if path.endswith("crash.wav"):
            faulthandler.disable()
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            os.kill(os.getpid(), signal.SIGSEGV)
        if path.endswith("stall.wav"):
            time.sleep(100)
        return media(path)

    media = work.Media
    for name, seconds in [("crash", 4), ("fine", 2)]:
        save(tmp_path / f"in/{name}.wav", talk[: seconds * RATE])
    with monkeypatch.context() as patch:
        patch.setattr(work, "Media", treacherous)
        assert "crash.wav: its worker died: Segmentation fault" in index(
            tmp_path / "in", "--jobs", 1, status=1
        )
        patch.setattr("streamspk.archive.indexing.pool.STALL_S", 0.5)
        assert "stalled" in index(save(tmp_path / "in/stall.wav", talk[:RATE]), status=1)
    assert statuses(lines, enrolled) == {
        "crash.wav": "failed",
        "fine.wav": "done",
        "stall.wav": "failed",
    }
    assert "Indexed 2 files" in index(tmp_path / "in")


def test_wrong_arguments_change_nothing(index, enrolled, lines, show, tmp_path):
    assert (
        index(show, tmp_path / "gone", status=1)
        == f"streamspk: {tmp_path}/gone: No such file or directory\n"
    )
    assert index(show, "--out", show / "out", status=1).count("\n") == 1
    assert "--format needs --out" in index(show, "--format", "vtt", status=2)
    assert lines(enrolled, "recordings") == []
    assert index(bundled.REFERENCE, status=1).count("\n") == 1


def test_a_killed_run_is_taken_up_where_it_stopped(index, enrolled, lines, show, tmp_path):
    (tmp_path / "in").mkdir()
    for number in range(5):
        (tmp_path / f"in/{number}.flac").symlink_to(show)
    arguments = ("index", tmp_path / "in", "--jobs", 1, "--state", enrolled.path)
    # Its third file never ends, so the run cannot finish before it is killed.
    with running("tests.archive.stuck_on_third_file", *arguments) as process:
        until(lambda: enrolled.db.execute("SELECT 1 FROM recordings").fetchone())
        (worker,) = psutil.Process(process.pid).children()
    until(lambda: has_ended(worker))
    kept = len(statuses(lines, enrolled))
    assert 0 < kept < 5
    assert f"{kept} unchanged" in index(tmp_path / "in")
    turns = [
        [
            (hit["start"], hit["end"])
            for hit in lines(enrolled, "search", "Ada", "--path", f"/{n}.flac")
        ]
        for n in range(5)
    ]
    assert turns == [turns[0]] * 5


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells of a file's writers")
def test_a_drop_folder_gives_up_its_files_once_they_are_written(
    enrolled, lines, talk, save, tmp_path
):
    content = save(tmp_path / "whole.wav", talk[: 8 * RATE]).read_bytes()
    (drop := tmp_path / "drop").mkdir()
    arguments = (
        "index",
        drop,
        "--watch",
        "--settle",
        0.1,
        "--out",
        tmp_path / "out",
        "--state",
        enrolled.path,
    )
    with running("streamspk", *arguments) as process:
        with (drop / "slow.wav").open("wb", buffering=0) as slow:
            slow.write(content[:100_000])
            (drop / "upload.wav.part").write_bytes(content)
            (drop / "quick.wav").write_bytes(content)
            until((tmp_path / "out/quick.rttm").exists)
            assert statuses(lines, enrolled) == {"quick.wav": "done"}
            slow.write(content[100_000:])
        until((tmp_path / "out/slow.rttm").exists)
        process.terminate()
        assert process.wait() == 0
    assert [row["duration"] for row in lines(enrolled, "recordings")] == [8, 8]


def test_a_cluster_outlives_a_killed_worker(enrolled, indexed, lines, show, tmp_path):
    from distributed import Client, LocalCluster

    taken = tmp_path / "taken"

    def hang_on_the_first_file():
        def hang(_):
            taken.touch()
            time.sleep(1_000)

        work.Media = hang

    def is_busy():
        assert run.poll() is None
        return taken.exists()

    (tmp_path / "in").mkdir()
    for number in range(4):
        (tmp_path / f"in/{number}.flac").symlink_to(show)
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_port": 0,
        "protocol": "tcp",
    }
    with (
        LocalCluster(n_workers=0, processes=False, **loopback) as cluster,
        Client(cluster) as client,
    ):
        address = cluster.scheduler_address
        worker = (
            "distributed.cli.dask_worker",
            address,
            "--nthreads",
            1,
            "--no-nanny",
            "--no-dashboard",
        )
        worker += (
            "--host",
            "127.0.0.1",
            "--dashboard-address",
            "127.0.0.1:0",
            "--local-directory",
            tmp_path,
        )
        with running(*worker, "--name", "doomed") as doomed, running(*worker):
            client.wait_for_workers(2, timeout=100)
            (target,) = [
                a for a, w in client.scheduler_info()["workers"].items() if w["name"] == "doomed"
            ]
            # It never finishes its file, so the run cannot end before the worker is killed.
            client.run(hang_on_the_first_file, workers=[target])
            with running(
                "streamspk",
                "index",
                tmp_path / "in",
                "--scheduler",
                address,
                "--state",
                enrolled.path,
            ) as run:
                until(is_busy)
                doomed.kill()
                assert run.wait(100) == 0
    here = [
        (hit["start"], hit["end"], hit["confidence"]) for hit in lines(indexed, "search", "Ada")
    ]
    assert [
        (hit["start"], hit["end"], hit["confidence"])
        for number in range(4)
        for hit in lines(enrolled, "search", "Ada", "--path", f"/{number}.flac")
    ] == here * 4
