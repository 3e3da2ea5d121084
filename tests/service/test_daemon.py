"""The loop, a round at a time."""

from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np

from streamspk import events
from streamspk.config import Config
from streamspk.diarization.decisions import OpenTurn, TurnStart
from streamspk.diarization.online import Engine
from streamspk.scoring.decision import Naming
from streamspk.service.protocol.addresses import Address
from streamspk.service.server.daemon import Daemon
from streamspk.service.server.metrics import Metrics
from streamspk.service.server.sessions import SessionManager
from streamspk.service.server.sockets import listening
from streamspk.service.server.tcp import TcpListeners
from streamspk.state.directory import State
from streamspk.store import journal
from streamspk.units import RATE


@contextmanager
def stepping(state, bare):
    """A daemon in this thread, with functions that step it until a stream opens or it replies."""
    with listening(state.path, TcpListeners()) as sockets:
        daemon = Daemon(state, sockets, Metrics(), Config())
        endpoint = sockets.endpoints[sockets.requests][0]
        rig = SimpleNamespace(address=Address(endpoint))

        def reply(client):
            while True:
                while not client.socket.poll(0):
                    daemon.step()
                if (answer := client.socket.recv_json())["type"] != "ack":
                    return answer

        def opened(name):
            client = bare(rig)
            client.send("open", stream=name)
            assert reply(client)["type"] == "opened"
            return client

        yield daemon, opened, reply


def test_a_fault_in_one_engine_ends_only_its_stream(state, bare, monkeypatch):
    push = Engine.push
    monkeypatch.setattr(
        Engine, "push", lambda self, samples: 1 / 0 if len(samples) == 7 else push(self, samples)
    )
    with stepping(state, bare) as (_, opened, reply):
        unlucky = opened("unlucky")
        other = opened("other")
        unlucky.send("audio", np.zeros(7, np.float32), stream="unlucky", position=0)
        assert reply(unlucky)["reason"] == "error"
        other.send("audio", np.zeros(RATE, np.float32), stream="other", position=0)
        other.send("close", stream="other")
        assert reply(other)["reason"] == "finished"


def test_a_score_that_is_not_a_number_is_never_stored(state, bare, monkeypatch):
    decisions = [
        TurnStart(9, 1, 0),
        OpenTurn(9, 1, 0, 1, Naming(None, None, 0.5, float("nan"), ())),
    ]
    with stepping(state, bare) as (_, opened, reply):
        monkeypatch.setattr(Engine, "push", lambda *_: decisions)
        client = opened("nan")
        client.send("audio", np.zeros(9, np.float32), stream="nan", position=0)
        assert reply(client)["reason"] == "error"
    stored = [events.decode(body).type for _, body in journal.read(state.db, 1, 9)]
    assert stored == ["stream_started", "speaker_change", "turn", "stream_ended"]


def test_live_audio_goes_before_audio_that_came_in_bulk(state, bare, monkeypatch):
    with stepping(state, bare) as (daemon, opened, _):
        client = opened("live")
        pushed = []
        monkeypatch.setattr(Engine, "push", lambda _, samples: pushed.append(len(samples)) or [])
        monkeypatch.setattr("streamspk.service.server.sessions._BULK_S", 0)
        for name in ("first", "second"):
            client.send("open", stream=name)
            client.send("audio", np.zeros(8 * RATE, np.float32), stream=name, position=0)
        client.send("audio", np.zeros(100, np.float32), stream="live", position=0)
        waiting = []
        with monkeypatch.context() as patch:  # the engine rests until all three have arrived
            patch.setattr(SessionManager, "work", lambda self: waiting.append(len(self.waiting)))
            while 3 not in waiting:
                daemon.step()
        daemon.step()
        assert pushed == [100, 8 * RATE]
        daemon.step()
        assert pushed == [100, 8 * RATE, 8 * RATE]


def test_another_writer_holds_events_back_and_is_no_failure(state, bare, caplog):
    with stepping(state, bare) as (daemon, opened, reply), State(state.path) as other:
        client = opened("patient")
        with other.transaction():
            client.send("close", stream="patient")
            for _ in range(3):
                daemon.step()
            assert not client.socket.poll(0)
        assert reply(client)["last_seq"] == 2
    assert "cannot store" not in caplog.text
