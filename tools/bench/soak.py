"""Hours of audio through one daemon. Fails if its memory or its open files grow.

python -m tools.bench.soak --hours 200 [--enroll FOLDER --audio FILE...]

Streams and subscribers come and go. One stream stays open, and carries a quarter of the audio.
"""

import argparse
import itertools
import queue
import random
import sys
import tempfile
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import zmq

from streamspk import bundled
from streamspk.audio.media import read_audio
from streamspk.service.client.link import Link
from streamspk.service.client.sender import send
from streamspk.service.protocol import wire
from streamspk.service.subscriber import status, subscribe
from streamspk.units import RATE
from tools.bench.rig import Rig, enroll, wait_until

_CHUNK = 4 * RATE


class Footprint(NamedTuple):
    """What the daemon holds after so many hours of audio."""

    audio_h: float
    memory_mb: float
    open_files: int


def excerpt(audio: np.ndarray, rng: random.Random, seconds: float):
    """Chunks of the audio, looped, from a random start."""
    start = rng.randrange(len(audio))
    for position in range(start, start + round(seconds * RATE), _CHUNK):
        yield audio[position % len(audio) :][:_CHUNK]


def misbehave(rig: Rig, name: str, audio: np.ndarray) -> None:
    """A producer that vanishes, a subscriber that never reads, a malformed message and a scrape."""
    with Link(rig.address) as link:
        link.ask(wire.Open(name))
        link.ask(wire.Status())
        link.send(wire.Audio(name, 0), audio[:_CHUNK].tobytes())
        time.sleep(0.05)
    context = zmq.Context.instance()
    with context.socket(zmq.SUB) as idle, context.socket(zmq.DEALER) as garbled:
        idle.connect(rig.events_endpoint)
        idle.subscribe("")
        garbled.connect(rig.address.endpoint)
        garbled.send(b"{")
        garbled.recv_multipart()
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    direct.open(status(rig.address).metrics).read()


def run(rig: Rig, audio: np.ndarray, hours: float, first_hours: float) -> list[Footprint]:
    """Sends the audio. Returns the daemon's footprint after `first_hours`, and at the end."""
    rng = random.Random(0)
    names = (f"visit-{n}" for n in itertools.count())
    samples = []
    lasting: queue.Queue = queue.Queue(8)

    def heard_h() -> float:
        return rig.total("streamspk_audio_seconds_total") / 3600

    def visit():
        chunks = list(excerpt(audio, rng, rng.uniform(1, 360)))
        return pool.submit(send, rig.address, next(names), chunks)

    with ThreadPoolExecutor(8) as pool:
        lasting_chunks = (chunk for (chunk,) in iter(lasting.get, None))
        whole = pool.submit(send, rig.address, "lasting", lasting_chunks, live=True)
        try:
            for goal_h in (first_hours, hours):
                while heard_h() < goal_h:
                    subscriber = subscribe(rig.address)
                    visits = [visit() for _ in range(5)]
                    misbehave(rig, next(names), audio)
                    for chunk in excerpt(audio, rng, 300):
                        lasting.put((chunk,), timeout=60)
                    last_seq = max(sent.result().last_seq for sent in visits)
                    coming = (event.seq for event in subscriber)
                    seqs = list(itertools.takewhile(lambda seq, end=last_seq: seq < end, coming))
                    assert seqs == list(range(last_seq - len(seqs), last_seq))
                    subscriber.close()
                wait_until(lambda: rig.total("streamspk_streams") == 1)
                time.sleep(0.5)  # for the last connection to close
                memory_mb = rig.memory_mb()
                files = rig.open_files()
                samples.append(Footprint(heard_h(), memory_mb, files))
                print("{:.1f} h: {:.1f} MB, {} open files".format(*samples[-1]), flush=True)
        finally:
            lasting.put(None, timeout=60)
        whole.result()
    return samples


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=float, default=200)
    parser.add_argument("--first-hours", type=float, default=10)
    parser.add_argument("--enroll", type=Path, default=bundled.ENROLL)
    parser.add_argument("--audio", type=Path, nargs="+", default=[bundled.CONVERSATION])
    options = parser.parse_args()
    audio = np.concatenate([read_audio(file) for file in options.audio])
    with tempfile.TemporaryDirectory() as folder:
        state = Path(folder, "state")
        enroll(state, options.enroll)
        with Rig(state, idle_timeout_s=3) as rig:
            first, last = run(rig, audio, options.hours, options.first_hours)
    growth = last.memory_mb / first.memory_mb - 1
    more_files = last.open_files - first.open_files
    print(f"memory {100 * growth:+.1f}%, open files {more_files:+}")
    sys.exit(1 if growth > 0.1 or more_files else 0)


if __name__ == "__main__":
    main()
