"""The daemon as its users meet it."""

import json
import os
import pty
import stat
import subprocess
import time
from pathlib import Path

import jsonschema
import msgspec
import numpy as np
import pytest
import soundfile
import zmq

from streamspk import bundled
from streamspk.errors import StreamspkError
from streamspk.service.client.sender import send
from streamspk.service.protocol import wire
from streamspk.service.protocol.addresses import socket_directory
from streamspk.service.subscriber import status, subscribe
from streamspk.units import RATE
from tools.bench.crash import check_turns, content
from tools.bench.rig import PATIENCE_S, STREAMSPK, wait_until

SCHEMA = json.loads((Path(__file__).parents[2] / "docs/events.schema.json").read_text())


def test_two_sends_and_a_listen_name_the_hosts(rig):
    state = ["--state", rig.state]
    first = str(int(rig.total("streamspk_journal_latest_seq")) + 1)
    named_s = rig.total('streamspk_turn_seconds_total{naming="named"}')
    only = ["--stream", "one", "--stream", "two"]
    listener = subprocess.Popen(
        [*STREAMSPK, "listen", "--from-seq", first, *only, *state], stdout=subprocess.PIPE
    )
    with listener, bundled.CONVERSATION.open("rb") as audio:
        try:
            one = subprocess.Popen(
                [*STREAMSPK, "send", bundled.CONVERSATION, "--stream", "one", *state]
            )
            two = subprocess.Popen(
                [*STREAMSPK, "send", "-", "--stream", "two", *state], stdin=audio
            )
            assert (one.wait(), two.wait()) == (0, 0)
            stored = rig.events("one", "two")
            heard = [json.loads(listener.stdout.readline()) for _ in stored]
        finally:
            listener.terminate()
    assert [event["seq"] for event in heard] == [event.seq for event in stored]
    validator = jsonschema.Draft202012Validator(SCHEMA)
    for event in heard:
        validator.validate(event)
    for stream in ("one", "two"):
        run = rig.events(stream)
        check_turns(run)
        for kind in ("identity", "turn"):
            assert {event.speaker for event in run if event.type == kind} == {"Ada", "Ben", None}
    named_s += sum(
        event.end - event.start for event in stored if event.type == "turn" and event.speaker
    )
    assert rig.total('streamspk_turn_seconds_total{naming="named"}') == pytest.approx(named_s)


def test_live_turns_can_be_searched(rig, cli):
    run = send(rig.address, "searched", bundled.CONVERSATION).run
    lines = cli("search", "Ada", "--json", "--state", rig.state).stdout.splitlines()
    found = map(json.loads, lines)
    turns = [
        (e.start, e.end) for e in rig.events("searched") if e.type == "turn" and e.speaker == "Ada"
    ]
    starts = [hit["start"] for hit in found if hit["recording"] == f"searched/{run}"]
    assert len(set(starts) & {start for start, _ in turns}) >= 0.8 * len(turns) > 0


def test_listen_filters_and_is_readable_on_a_terminal(rig, cli):
    send(rig.address, "filtered", bundled.CONVERSATION)
    filters = ["--stream", "filtered", "--type", "turn", "--speaker", "ada"]
    listen = ["listen", "--no-follow", *filters, "--state", rig.state]
    found = [json.loads(line) for line in cli(*listen).stdout.splitlines()]
    assert {(event["type"], event["stream"], event["speaker"]) for event in found} == {
        ("turn", "filtered", "Ada")
    }
    screen, terminal = pty.openpty()
    subprocess.run([*STREAMSPK, *listen], stdout=terminal, check=True)
    shown = b""
    while shown.count(b"\n") < len(found):  # a terminal hands its text over in its own time
        shown += os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    lines = shown.decode().splitlines()
    assert [line.split()[3:5] for line in lines] == [["turn", "Ada"]] * len(found)
    assert "speaker_change" in cli("listen", "--type", "turns", status=2).stderr


def test_a_plain_sub_socket_gets_topics_and_heartbeats(rig):
    with zmq.Context.instance().socket(zmq.SUB) as plain:
        plain.rcvtimeo = 1000 * PATIENCE_S
        plain.connect(rig.events_endpoint)
        plain.subscribe("stream_ended/plain/")
        plain.subscribe("heartbeat/")
        topic, beat = plain.recv_multipart()
        assert topic == b"heartbeat/"
        jsonschema.validate(json.loads(beat), SCHEMA)
        plain.unsubscribe("heartbeat/")
        send(rig.address, "plain2", [])
        closed = send(rig.address, "plain", [])
        assert json.loads(plain.recv_multipart()[1])["seq"] == closed.last_seq


def test_a_subscription_begins_when_it_is_made(rig):
    subscription = subscribe(rig.address, streams=["fresh"])
    send(rig.address, "fresh", [])
    assert [next(subscription).type, next(subscription).type] == ["stream_started", "stream_ended"]
    subscription.close()
    with pytest.raises(StreamspkError, match="journal ends at"):
        subscribe(rig.address, from_seq=10**9)


def test_a_name_has_one_producer_at_a_time_and_each_use_is_a_run(rig, bare, cli):
    holder = bare(rig)
    holder.ask("open", stream="taken")
    refused = cli("send", bundled.CONVERSATION, "--stream", "taken", "--state", rig.state, status=1)
    assert "another producer" in refused.stderr
    holder.socket.close()
    wait_until(lambda: bare(rig).ask("open", stream="taken")["type"] == "opened")
    first, ended, second = rig.events("taken")
    assert (ended.reason, ended.run, second.at) == ("replaced", first.run, 0)
    assert second.run != first.run


def test_sixteen_bit_samples_give_the_events_of_floats(rig, bare, conversation):
    pcm = (conversation[: 15 * RATE] * 32767).astype("<i2")
    client = bare(rig)
    client.ask("open", stream="s16", format="s16le", source="samples")
    for position in range(0, len(pcm), 12_345):
        client.send("audio", pcm[position : position + 12_345], stream="s16", position=position)
    client.ask("close", stream="s16")
    send(rig.address, "f32", [pcm / 32768])
    assert content(rig.events("s16")) == content(rig.events("f32"))


def test_a_paced_file_takes_its_own_length(rig, tmp_path):
    soundfile.write(tmp_path / "second.wav", np.zeros(RATE // 2), RATE)
    began = time.monotonic()
    assert send(rig.address, "paced", tmp_path / "second.wav", realtime=True).samples == RATE // 2
    assert time.monotonic() - began >= 0.5


@pytest.mark.parametrize("name", ["absent.wav", "text.wav", "."])
def test_an_unreadable_file_changes_nothing(rig, cli, tmp_path, name):
    (tmp_path / "text.wav").write_text("not audio")
    result = cli("send", tmp_path / name, "--stream", "unread", "--state", rig.state, status=1)
    assert len(result.stderr.splitlines()) == 1
    assert rig.events("unread") == []


def test_bad_samples_end_the_stream_with_the_cause(rig):
    with pytest.raises(StreamspkError, match="NaN"):
        send(rig.address, "nan", [np.zeros(RATE), np.full(RATE, np.nan)])
    assert (rig.events("nan")[-1].reason, rig.events("nan")[-1].duration) == ("failed", 1)


@pytest.mark.parametrize(
    "command", [["send", bundled.CONVERSATION, "--stream", "s"], ["listen"], ["status"]]
)
def test_an_absent_daemon_is_one_line_and_makes_no_state(cli, tmp_path, monkeypatch, command):
    monkeypatch.setattr("streamspk.service.client.link.START_GRACE_S", 0.1)
    (line,) = cli(*command, "--state", tmp_path / "none", status=1).stderr.splitlines()
    assert "no daemon is running" in line
    assert not (tmp_path / "none").exists()


def test_a_state_has_one_daemon_and_private_sockets(rig, process):
    assert "already running" in process("serve", "--state", rig.state, status=1).stderr
    sockets = socket_directory(rig.state).glob("*.sock")
    assert {stat.S_IMODE(path.stat().st_mode) for path in sockets} == {0o600}
    rig.await_notification("WATCHDOG=1")


def test_status_shows_streams_and_missing_feeds(rig, bare, cli):
    bare(rig).ask("open", stream="shown", live=True)
    lines = [line.split()[:2] for line in cli("status", "--state", rig.state).stdout.splitlines()]
    assert ["shown", "live"] in lines
    assert ["expected", "absent"] in lines


def test_status_has_typed_counts_and_reads_the_same_from_a_released_daemon(rig, cli, monkeypatch):
    send(rig.address, "counted", bundled.CONVERSATION)
    command = ["status", "--state", rig.state]
    printed = json.loads(cli(*command, "--json").stdout)
    released = {"type", "release", "recogniser", "requests", "events", "metrics", "problem"}
    assert set(printed) == released | {"uptime_s", "streams", "totals", "counts", "lacks_verifier"}
    counts = printed["counts"]
    assert counts["speakers"] == 2
    assert counts["audio_s"] > counts["speech_s"] > 0
    assert min(counts["named_s"], counts["unknown_s"], counts["stage_s"]["engine"]) > 0
    assert counts["database_bytes"] > 0
    assert sum(counts["events"].values()) == counts["latest_seq"] == counts["journal_events"]

    report = status(rig.address)
    fields = msgspec.to_builtins(report)
    del fields["counts"]
    del fields["lacks_verifier"]
    old_report, _ = wire.parse_reply([json.dumps(fields).encode()])
    replies = iter([report, old_report])
    monkeypatch.setattr("streamspk.service.subscriber.status", lambda _: next(replies))
    assert cli(*command).stdout == cli(*command).stdout
