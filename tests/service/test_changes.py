"""Speakers, models and settings that change while the daemon runs."""

import json
import signal
import stat

import numpy as np
import pytest
import zmq
from msgspec.structs import replace

from streamspk import bundled
from streamspk.config import Client, Config, Tcp
from streamspk.errors import StreamspkError
from streamspk.model.background import load_model, save_model
from streamspk.service.client.link import Link, LinkLost
from streamspk.service.client.sender import send
from streamspk.service.protocol import wire
from streamspk.service.protocol.addresses import find_daemon, socket_directory
from streamspk.service.protocol.keys import read_key_pair, read_public_key
from streamspk.service.server.sockets import listening
from streamspk.service.server.tcp import tcp_listeners
from streamspk.service.subscriber import Pruned, status, subscribe
from streamspk.state.directory import State
from streamspk.units import RATE
from tools.bench.crash import check_turns
from tools.bench.rig import Rig, wait_until


def reload(rig, **settings):
    """Replaces the settings, and returns once the daemon has taken or refused them."""

    def outcomes():
        return rig.log.read_text().count(" settings")

    before = outcomes()
    rig.write_settings(**settings)
    rig.process.send_signal(signal.SIGHUP)
    wait_until(lambda: outcomes() > before)


def wait_until_heard(rig, stream, seconds):
    """Returns once the engine has had that much of the stream. Its events may not be stored yet."""

    def is_heard():
        reports = status(rig.address).streams
        return any(r.stream == stream and r.audio_s > seconds - 0.01 for r in reports)

    wait_until(is_heard)


def test_one_open_stream_follows_enroll_rename_remove_and_a_new_model(
    own_rig, cli, conversation, tmp_path
):
    rig = own_rig
    state = ["--state", own_rig.state]
    marks = []
    model = load_model()
    save_model(replace(model, centre=model.centre + np.float32(1e-4)), tmp_path / "another.npz")
    changes = [
        ["enroll", "--name", "Cordelia", bundled.GUEST],
        ["speakers", "rename", "Ada", "Adalberta"],
        ["speakers", "remove", "Adalberta", "--yes"],
        ["model", "use", tmp_path / "another.npz"],
    ]

    named = []
    since = [0]

    def note_names():
        turns = [event for event in rig.events("long") if event.type == "turn"]
        named.append({turn.speaker for turn in turns if turn.at > since[-1]})

    def programme():
        for change in changes:
            yield conversation
            heard_s = (len(marks) + 1) * len(conversation) / RATE
            wait_until_heard(rig, "long", heard_s)
            rig.store_pending()
            note_names()
            cli(*change, *state)
            marks.append(status(rig.address).recogniser)
            since.append(heard_s)
        yield conversation

    send(rig.address, "long", programme(), live=True)
    note_names()
    assert [names - {None} for names in named] == [
        {"Ada", "Ben"},
        {"Ada", "Ben", "Cordelia"},
        {"Adalberta", "Ben", "Cordelia"},
        {"Ben", "Cordelia"},
        {"Ben", "Cordelia"},
    ]
    assert marks[-1] != marks[0]
    check_turns(rig.events("long"))
    seqs = [event.seq for event in rig.events()]
    assert seqs == list(range(1, len(seqs) + 1))
    files = ("streamspk.db", "streamspk.db-wal")
    stored = b"".join((rig.state / file).read_bytes() for file in files)
    assert b"Adalberta" not in stored
    assert b'"Ada"' not in stored
    with State(rig.state) as opened:
        query = "SELECT count(*) FROM voices WHERE id NOT IN (SELECT voice_id FROM voiceprints)"
        (erased,) = opened.db.execute(query).fetchone()
    assert erased >= 1  # her voice went on speaking, and stays erased


def test_reloads_limits_timeouts_and_retention(own_rig, bare, cli):
    rig = own_rig
    send(rig.address, "old", bundled.CONVERSATION)
    found = cli("search", "Ada", "--json", "--state", rig.state).stdout
    reload(rig, max_streams=1, idle_timeout_s=3600)
    silent = bare(rig)
    silent.ask("open", stream="silent", live=True)
    reload(rig, max_streams="many")
    assert "keeping the old settings" in rig.log.read_text()
    assert bare(rig).ask("open", stream="second")["code"] == "too_many"
    assert rig.total("streamspk_config_current") == 0
    reload(rig, idle_timeout_s=1)
    assert silent.reply()["reason"] == "timeout"
    silence = 'streamspk_feed_silence_seconds{stream="silent"}'
    wait_until(lambda: status(rig.address).totals.get(silence, 0) > 1)

    def stalling_pipe():
        """The timeout is short only during the stall, so that no other delay can end a run."""
        yield np.zeros(RATE)
        wait_until_heard(rig, "pipe", 1)
        reload(rig, idle_timeout_s=1)
        wait_until(lambda: any(event.type == "stream_ended" for event in rig.events("pipe")))
        reload(rig)
        yield np.zeros(2 * RATE)

    reload(rig)
    last_seq = send(rig.address, "pipe", stalling_pipe()).last_seq
    ends = [
        (event.reason, event.duration)
        for event in rig.events("pipe")
        if event.type == "stream_ended"
    ]
    assert ends == [("timeout", 1), ("finished", 2)]

    reload(rig, keep_events_days=1e-9)
    wait_until(lambda: rig.total("streamspk_journal_events") == 0)
    with pytest.raises(Pruned) as raised:
        next(subscribe(rig.address, from_seq=1))
    assert raised.value.first_seq == last_seq + 1
    told = cli("listen", "--from-seq", 1, "--no-follow", "--state", rig.state)
    assert f"events 1 to {last_seq} have been pruned" in told.stderr
    assert cli("search", "Ada", "--json", "--state", rig.state).stdout == found != ""

    def like_the_guest():
        return cli("search", "--like", bundled.GUEST, "--state", rig.state).stdout

    send(rig.address, "visit", bundled.GUEST)
    assert "visit/" in like_the_guest()
    reload(rig, keep_live_voiceprints_days=1e-9)
    wait_until(lambda: "strangers' voiceprints" in rig.log.read_text())
    wait_until(lambda: "visit/" not in like_the_guest())
    assert cli("search", "Ada", "--json", "--state", rig.state).stdout == found

    with State(rig.state) as state:
        state.db.execute("UPDATE setup SET model = 'lost.npz', revision = revision + 1")
    assert "cannot load" in status(rig.address).problem
    assert send(rig.address, "on-the-old-model", bundled.ADA).reason == "finished"


def test_tcp_admits_only_listed_keys_and_a_reload_revokes_one(tmp_path, cli):
    for name in ("daemon", "studio", "stranger"):
        cli("keys", tmp_path / name)
    assert stat.S_IMODE((tmp_path / "daemon.key_secret").stat().st_mode) == 0o600
    assert "exists" in cli("keys", tmp_path / "daemon", status=1).stderr
    tcp = {"requests": "127.0.0.1:0", "events": "127.0.0.1:0", "secret_key": "daemon.key_secret"}
    # So long a path that its sockets must live elsewhere.
    with Rig(tmp_path / ("state" * 20), tcp=tcp | {"allowed_keys": ["studio.key"]}) as rig:
        report = status(rig.address)

        def address(name):
            client = Client(
                report.requests[1], tmp_path / "daemon.key", tmp_path / f"{name}.key_secret"
            )
            return find_daemon(None, Config(client=client))

        def subscriber(name):
            socket = zmq.Context.instance().socket(zmq.SUB)
            if name:
                keys = read_key_pair(tmp_path / f"{name}.key_secret")
                socket.curve_serverkey = read_public_key(tmp_path / "daemon.key")
                socket.curve_publickey = keys.public
                socket.curve_secretkey = keys.secret
            socket.connect(report.events[1])
            socket.subscribe("")
            return socket

        with (
            subscriber("stranger") as stranger,
            subscriber(None) as keyless,
            subscriber("studio") as studio,
        ):
            assert json.loads(studio.recv_multipart()[1])["type"] == "heartbeat"
            assert send(address("studio"), "remote", [np.zeros(RATE)]).samples == RATE
            with pytest.raises(StreamspkError, match="refuses this key"):
                status(address("stranger"))
            with pytest.raises(StreamspkError, match="no handshake"):
                status(find_daemon(None, Config(), report.requests[1]))
            assert (stranger.poll(0), keyless.poll(0)) == (0, 0)

        fixed = tcp | {"requests": report.requests[1], "events": report.events[1]}
        reload(rig, tcp=fixed | {"allowed_keys": ["studio.key", "stranger.key"]})
        subscription = subscribe(address("stranger"))
        with Link(address("stranger")) as idle:
            reload(rig, tcp=fixed | {"allowed_keys": ["studio.key"]})
            # Its socket reconnects by itself and is refused. Sending must then fail, not block.
            with pytest.raises(LinkLost):
                wait_until(lambda: idle.send(wire.Status()))
        assert status(address("studio")).problem is None
        with pytest.raises(StreamspkError, match="refuses this key"):
            next(subscription)
        assert rig.kill(signal.SIGINT) == 0
    assert not socket_directory(rig.state).exists()


@pytest.mark.parametrize(
    "tcp", [Tcp(requests="0.0.0.0:5570"), Tcp(events="tcp://*:5571"), Tcp(events="[::]:1")]
)
def test_settings_for_tcp_beyond_loopback_need_keys(tcp):
    with pytest.raises(StreamspkError, match="beyond loopback"):
        tcp_listeners(tcp)


def test_a_shared_state_shares_its_sockets_with_its_group(tmp_path):
    tmp_path.chmod(0o2770)
    with listening(tmp_path, tcp_listeners(Tcp())):
        sockets = socket_directory(tmp_path).glob("*.sock")
        assert {stat.S_IMODE(path.stat().st_mode) for path in sockets} == {0o660}
