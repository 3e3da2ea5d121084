"""Daemons to test against, and a client in bare pyzmq."""

import json
import shutil

import pytest
import zmq

from tools.bench.rig import PATIENCE_S, Rig


@pytest.fixture(scope="session")
def rig(enrolled_once, tmp_path_factory):
    """One daemon with Ada and Ben, for the tests that neither stop nor change it.

    Each test uses stream names of its own.
    """
    state = shutil.copytree(enrolled_once, tmp_path_factory.mktemp("rig") / "state")
    with Rig(state, feeds=["expected"]) as running:
        yield running


@pytest.fixture
def own_rig(enrolled_once, tmp_path):
    """A daemon with Ada and Ben that the test may stop or change."""
    with Rig(shutil.copytree(enrolled_once, tmp_path / "own")) as running:
        yield running


class Bare:
    """A client in bare pyzmq, with nothing of ours in it."""

    def __init__(self, endpoint):
        self.socket = zmq.Context.instance().socket(zmq.DEALER)
        self.socket.linger = 0
        self.socket.rcvtimeo = 1000 * PATIENCE_S
        self.socket.connect(endpoint)

    def send(self, kind, *payload, **fields):
        self.socket.send_multipart([json.dumps({"type": kind, **fields}).encode(), *payload])

    def reply(self):
        """The next reply that is no `ack`."""
        while (reply := json.loads(self.socket.recv_multipart()[0]))["type"] == "ack":
            pass
        return reply

    def ask(self, kind, *payload, **fields):
        self.send(kind, *payload, **fields)
        return self.reply()


@pytest.fixture
def bare():
    """Connects `Bare` clients to a rig, and closes them after the test."""
    clients = []

    def connect(rig):
        clients.append(Bare(rig.address.endpoint))
        return clients[-1]

    yield connect
    for client in clients:
        client.socket.close()
