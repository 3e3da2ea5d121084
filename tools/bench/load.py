"""Many real-time streams against a daemon on one core. Needs a second core for itself.

python -m tools.bench.load --streams 300 --seconds 60 [--enroll FOLDER --audio FILE...] [--bulk]

The lag is measured from outside: from the moment the audio behind an event was due, to that event's
arrival.
"""

import argparse
import itertools
import json
import multiprocessing
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import zmq

from streamspk import bundled, events
from streamspk.audio.media import read_audio
from streamspk.service.client.feeds import LIVE_PIECE_S
from streamspk.service.client.sender import send
from streamspk.service.protocol import wire
from streamspk.service.protocol.addresses import Address
from streamspk.service.subscriber import status
from streamspk.units import RATE, to_samples
from tools.bench.rig import Rig, enroll

PIECE = to_samples(LIVE_PIECE_S)


def next_reply(producer: zmq.Socket) -> wire.Reply:
    reply, _ = wire.parse_reply(producer.recv_multipart())
    return reply


def run(rig: Rig, audio: np.ndarray, streams: int, seconds: float) -> dict[str, float]:
    """Plays the streams for so many seconds, and returns the figures."""
    with zmq.Context() as context:
        context.linger = 0
        context.set(zmq.MAX_SOCKETS, streams + 16)
        subscriber = context.socket(zmq.SUB)
        subscriber.connect(rig.events_endpoint)
        for kind in ("speaker_change", "identity", "turn"):
            subscriber.subscribe(f"{kind}/live-")
        producers = [context.socket(zmq.DEALER) for _ in range(streams)]
        for number, producer in enumerate(producers):
            producer.connect(rig.address.endpoint)
            producer.send_multipart(wire.frames_of(wire.Open(f"live-{number}", live=True)))
        for producer in producers:
            assert isinstance(next_reply(producer), wire.Opened)
        before = status(rig.address).totals
        lags = []
        offsets = np.random.default_rng(0).integers(len(audio), size=streams)
        looped = np.concatenate([audio, audio[:PIECE]])
        began = time.monotonic() + np.arange(streams) * LIVE_PIECE_S / streams

        def listen_until(due: float) -> None:
            while subscriber.poll(max(1000 * (due - time.monotonic()), 0)):
                _topic, body = subscriber.recv_multipart()
                event = events.decode(body)
                stream_began = began[int(event.stream.removeprefix("live-"))]
                lags.append(time.monotonic() - stream_began - event.at)

        for position in range(0, to_samples(seconds), PIECE):
            for number, producer in enumerate(producers):
                listen_until(began[number] + (position + PIECE) / RATE)
                piece = looped[(offsets[number] + position) % len(audio) :][:PIECE]
                header = wire.Audio(f"live-{number}", position)
                producer.send_multipart(wire.frames_of(header, piece.tobytes()))
                while producer.poll(0):
                    assert isinstance(next_reply(producer), wire.Ack)
        listen_until(time.monotonic() + 2)
        after = status(rig.address).totals
        context.destroy()
    grown = {series: value - before.get(series, 0) for series, value in after.items()}
    timely = grown['streamspk_lag_seconds_bucket{le="0.5"}'] / grown["streamspk_lag_seconds_count"]
    return {
        "streams": streams,
        "events": len(lags),
        "median_lag_s": np.median(lags),
        "p99_lag_s": np.percentile(lags, 99),
        "worst_lag_s": max(lags),
        "share_under_half_a_second_by_metric": timely,
        "times_real_time": grown["streamspk_audio_seconds_total"] / seconds,
        "share_of_core": grown["process_cpu_seconds_total"] / seconds,
        "peak_mb": rig.memory_mb("VmHWM"),
    }


def flood(address: Address, audio: np.ndarray) -> None:
    """Sends audio for ever, as fast as the daemon takes it."""
    send(address, "bulk", itertools.repeat(audio))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=300)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--enroll", type=Path, default=bundled.ENROLL)
    parser.add_argument("--audio", type=Path, nargs="+", default=[bundled.CONVERSATION])
    parser.add_argument(
        "--bulk", action="store_true", help="add one sender that goes as fast as it is let"
    )
    options = parser.parse_args()
    audio = np.concatenate([read_audio(file) for file in options.audio])
    can_pin = hasattr(os, "sched_getaffinity")  # macOS cannot
    daemon_core, *others = sorted(os.sched_getaffinity(0)) if can_pin else [None]
    with tempfile.TemporaryDirectory() as folder:
        state = Path(folder, "state")
        enroll(state, options.enroll)
        with Rig(state, daemon_core, max_streams=options.streams + 1) as rig:
            if can_pin:
                os.sched_setaffinity(0, others or [daemon_core])
            bulk = multiprocessing.get_context("spawn").Process(
                target=flood, args=(rig.address, audio[: 60 * RATE])
            )
            if options.bulk:
                bulk.start()
            try:
                figures = run(rig, audio, options.streams, options.seconds)
                print(json.dumps({name: round(value, 3) for name, value in figures.items()}))
            finally:
                if options.bulk:
                    bulk.kill()
                    bulk.join()


if __name__ == "__main__":
    main()
