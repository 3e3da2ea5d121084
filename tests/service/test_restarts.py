"""Crashes, stops and a full disk."""

import itertools
import queue
import resource
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest

from streamspk import bundled
from streamspk.service.client.sender import send
from streamspk.service.server.checkpoint import Checkpoint
from streamspk.service.server.event_writer import EventWriter
from streamspk.service.server.session import Session, Started
from streamspk.service.subscriber import status, subscribe
from streamspk.units import RATE
from tools.bench import crash
from tools.bench.rig import wait_until


def test_kills_lose_and_double_nothing(own_rig):
    assert crash.run(own_rig, kills=3)["file runs"] >= 2


def through_crashes(state, audio, name, repeatable, crashes):
    """The events of a run whose daemon dies after each of the given positions."""
    pipeline = state.pipeline()
    writer = EventWriter(state)
    stream = Session(Checkpoint(name, name, False, repeatable, pipeline.diarization_id), pipeline)
    stream.notes.append(Started("audio"))
    stored = []
    for until in (*crashes, None):
        for position in range(stream.inbox.received, until or len(audio), 50_000):
            stream.inbox.add_audio(position, audio[position:until][:50_000], 1.0)
            stream.work()
        if until is None:
            stream.end("finished")
        stored += [event for event, _ in writer.commit([stream], pipeline, state.revision())]
        if until:
            (checkpoint,) = writer.unfinished_runs()
            stream = Session(checkpoint, pipeline)
    return stored


@pytest.mark.parametrize("seed", range(3))
def test_a_crash_anywhere_keeps_a_file_s_events_and_a_live_run_s_order(
    enrolled, conversation, seed
):
    crashes = np.random.default_rng(seed).integers(1, len(conversation), 4).tolist()
    unbroken = through_crashes(enrolled, conversation, "unbroken", True, [])
    broken = through_crashes(enrolled, conversation, "file", True, crashes)
    assert crash.content(broken) == crash.content(unbroken)
    live = through_crashes(enrolled, conversation, "live", False, sorted(crashes))
    crash.check_turns(live)
    spoken_s = [sum(e.end - e.start for e in run if e.type == "turn") for run in (unbroken, live)]
    assert spoken_s[1] == pytest.approx(spoken_s[0], abs=4)


def test_no_label_is_used_again_after_a_crash(state, conversation):
    run = through_crashes(state, conversation, "live", False, [25 * RATE])
    turns = [event for event in run if event.type == "turn"]
    before = {turn.label for turn in turns if turn.at <= 25}
    after = {turn.label for turn in turns if turn.at > 25}
    assert before
    assert after
    assert not before & after


def test_a_checkpoint_holds_no_name(enrolled, conversation):
    pipeline = enrolled.pipeline()
    stream = Session(Checkpoint("s", "r", True, False, pipeline.diarization_id), pipeline)
    named = 0
    for position in range(0, 20 * RATE, RATE):
        stream.inbox.add_audio(position, conversation[position : position + RATE], 1.0)
        stream.work()
        named += any(turn.naming.speaker_id for turn in stream.checkpoint.open_turns.values())
        assert not any(name in msgspec.json.encode(stream.checkpoint) for name in (b"Ada", b"Ben"))
    assert named


def test_a_stop_flushes_the_open_turn_and_a_long_absence_is_a_gap(
    own_rig, conversation, monkeypatch
):
    rig = own_rig
    pieces = queue.Queue()
    # The producer's buffer ages only when the test says so.
    clock = SimpleNamespace(now=0.0, time=time.time)
    clock.monotonic = lambda: clock.now
    monkeypatch.setattr("streamspk.service.client.backlog.time", clock)

    def source():
        while (piece := pieces.get()) is not None:
            yield piece
            pieces.task_done()

    def play(start_s, end_s):
        pieces.put(conversation[start_s * RATE : end_s * RATE])
        wait_until(lambda: not pieces.unfinished_tasks)

    with ThreadPoolExecutor() as pool:
        sender = pool.submit(send, replace(rig.address, buffer_s=0.3), "live", source(), live=True)
        try:
            play(0, 4)
            wait_until(lambda: rig.total("streamspk_audio_seconds_total") == 4)
            assert rig.kill(signal.SIGTERM) == 0
            flushed = rig.events()[-1]  # from the database, with no daemon
            assert (flushed.type, flushed.at) == ("turn", 4)
            assert abs(flushed.start_time.timestamp() - time.time()) < 60
            play(4, 6)
            clock.now += 0.4
            play(6, 20)
            rig.start()
        finally:
            pieces.put(None)
        assert sender.result().samples == 20 * RATE
    run = rig.events()
    crash.check_turns(run)
    assert [(e.start, e.end, e.reason) for e in run if e.type == "gap"] == [(4, 6, "buffer_full")]
    assert rig.total("streamspk_gap_seconds_total") == 2


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux has prlimit")
def test_a_full_disk_holds_everything_back_until_there_is_space(own_rig, bare, cli, conversation):
    rig = own_rig
    client = bare(own_rig)
    send(rig.address, "before", bundled.CONVERSATION)
    client.ask("open", stream="open")
    latest = rig.total("streamspk_journal_latest_seq")
    subscription = subscribe(rig.address)
    _, hard = resource.prlimit(rig.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(rig.process.pid, resource.RLIMIT_FSIZE, (0, hard))
    client.send("audio", conversation[: 3 * RATE], stream="open", position=0)
    client.send("close", stream="open")
    with ThreadPoolExecutor() as pool:
        try:
            sender = pool.submit(send, rig.address, "during", bundled.CONVERSATION)
            wait_until(lambda: rig.total("streamspk_store_failures_total") >= 2)
            assert rig.total("streamspk_store_up") == 0
            assert "cannot store" in cli("status", "--state", rig.state, status=1).stdout
            wait_until(lambda: "cannot store" in rig.log.read_text())  # it comes through a pipe
            assert rig.log.read_text().count("cannot store") == 1
            assert len(rig.events()) == latest
            totals = status(rig.address).totals
            assert sum(v for k, v in totals.items() if "events_total" in k) == latest
            assert not sender.done()
            assert not client.socket.poll(0)
        finally:
            resource.prlimit(rig.process.pid, resource.RLIMIT_FSIZE, (hard, hard))
        sender.result()
    assert client.reply()["type"] == "closed"
    assert crash.content(rig.events("during")) == crash.content(rig.events("before"))
    since = rig.events()[int(latest) :]
    assert list(itertools.islice(subscription, len(since))) == since
    assert rig.total("streamspk_store_up") == 1
    wait_until(lambda: rig.total("streamspk_worst_lag_seconds") == 0)
