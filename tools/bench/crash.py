"""Kills the daemon at random moments, and checks that no event is lost or doubled.

Two file senders, a live source and a slow subscriber run meanwhile.

python -m tools.bench.crash --kills 50
"""

import argparse
import itertools
import logging
import random
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
import numpy as np
import soundfile
import zmq

from streamspk import bundled, events
from streamspk.audio.media import read_audio
from streamspk.service.client.link import LinkLost
from streamspk.service.client.sender import send
from streamspk.service.subscriber import subscribe
from streamspk.state.directory import State
from streamspk.units import RATE, to_seconds
from tools.bench.rig import Rig, enroll, wait_until


def content(run: list) -> list[dict]:
    """A run's events without what differs between two sendings of one file."""
    ignored = ("seq", "time", "run", "stream")
    return [
        {k: v for k, v in msgspec.to_builtins(event).items() if k not in ignored} for event in run
    ]


def check_turns(run: list) -> None:
    """Every turn that began has ended, once and in order."""
    began = [event.turn for event in run if event.type == "speaker_change"]
    turns = [event for event in run if event.type == "turn"]
    assert began == [turn.turn for turn in turns] == list(range(1, len(turns) + 1)), (began, turns)
    assert all(a.start <= a.end <= b.start for a, b in itertools.pairwise(turns)), turns
    assert all(a.at <= b.at for a, b in itertools.pairwise(run))
    assert [e.type for e in run if e.type.startswith("stream_")] == [
        "stream_started",
        "stream_ended",
    ]


def run(rig: Rig, kills: int, seed: int = 0) -> dict[str, int]:
    """Kills and restarts the daemon under load, checks the journal, and returns counts."""
    rng = random.Random(seed)
    done = threading.Event()
    audio = read_audio(bundled.CONVERSATION)
    file = rig.state.with_name("programme.wav")
    soundfile.write(file, np.tile(audio, 3), RATE)
    began = time.monotonic()
    send(rig.address, "unbroken", file)
    # So that on any machine some files get through, and most do not.
    max_life_s = 4 * (time.monotonic() - began)
    live_samples = 0

    def send_files(stream: str) -> None:
        while not done.is_set():
            try:
                send(rig.address, stream, file)
            except LinkLost:
                continue  # there was no daemon to begin with

    def live_audio():
        nonlocal live_samples
        for piece in itertools.cycle(np.array_split(audio, 100)):
            if done.wait(0.1):
                return
            live_samples += len(piece)
            yield piece

    def read_slowly(subscription) -> list:
        seen = []
        for event in subscription:
            seen.append(event)
            done.wait(0.005)
            if (event.type, event.stream) == ("stream_ended", "last"):
                break
        return seen

    def read_plainly() -> list:
        seen = []
        with zmq.Context.instance().socket(zmq.SUB) as plain:
            plain.connect(rig.events_endpoint)
            plain.subscribe("")
            while not done.is_set():
                if not plain.poll(100):
                    continue
                topic, body = plain.recv_multipart()
                if topic != b"heartbeat/":
                    seen.append(events.decode(body))
        return seen

    with ThreadPoolExecutor(5) as pool:
        slow = pool.submit(read_slowly, subscribe(rig.address, from_seq=1))
        plain = pool.submit(read_plainly)
        senders = [pool.submit(send, rig.address, "live", live_audio(), live=True)]
        try:
            wait_until(lambda: rig.events("live"))
            senders += [pool.submit(send_files, stream) for stream in ("a", "b")]
            wait_until(lambda: rig.events("a") and rig.events("b"))
            for _ in range(kills):
                time.sleep(rng.uniform(0, max_life_s))
                rig.kill()
                rig.start(wait=rng.random() < 0.8)  # some die while they start
        finally:
            done.set()
        try:
            for sender in senders:
                sender.result()
        finally:
            send(rig.address, "last", [])

    journal = rig.events()
    assert [event.seq for event in journal] == list(range(1, len(journal) + 1))
    assert slow.result() == journal
    assert all(event == journal[event.seq - 1] for event in plain.result())
    runs: dict[str, list] = {}
    for event in journal:
        runs.setdefault(event.run, []).append(event)
    unbroken, live, *files, _ = runs.values()
    assert files
    assert all(content(file_run) == content(unbroken) for file_run in files)
    check_turns(unbroken)
    check_turns(live)
    assert live[-1].duration == to_seconds(live_samples)
    assert not any(event.type == "gap" for event in journal)
    with State(rig.state) as state:
        assert state.db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert state.db.execute("PRAGMA foreign_key_check").fetchall() == []
        turns = sum(event.type == "turn" and event.end > event.start for event in journal)
        assert state.db.execute("SELECT count(*) FROM turns").fetchone() == (turns,)
    return {
        "kills": kills,
        "file runs": len(files),
        "events": len(journal),
        "seen by plain SUB": len(plain.result()),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    logging.basicConfig(level=logging.ERROR)
    with tempfile.TemporaryDirectory() as folder:
        state = Path(folder, "state")
        enroll(state)
        with Rig(state) as rig:
            print("nothing lost or doubled:", run(rig, options.kills, options.seed))


if __name__ == "__main__":
    main()
