import json
import shutil

import pytest
import zmq

from tools.bench.rig import Rig


@pytest.fixture(scope="session")
def rig(enrolled_once, tmp_path_factory):
    """One daemon, with Ada and Ben, for the tests that neither stop nor change it. Each uses its own stream names."""
    with Rig(
        shutil.copytree(enrolled_once, tmp_path_factory.mktemp("rig") / "state"), feeds=["expected"]
    ) as running:
        yield running


@pytest.fixture
def own_rig(enrolled_once, tmp_path):
    with Rig(shutil.copytree(enrolled_once, tmp_path / "own")) as running:
        yield running


class Bare:
    """A client with nothing of ours in it."""

    def __init__(self, endpoint):
        self.socket = zmq.Context.instance().socket(zmq.DEALER)
        self.socket.linger = 0
        self.socket.rcvtimeo = 30_000
        self.socket.connect(endpoint)

    def send(self, kind, *payload, **fields):
        self.socket.send_multipart([json.dumps({"type": kind, **fields}).encode(), *payload])

    def reply(self):
        """The next that is no `ack`."""
        while (reply := json.loads(self.socket.recv_multipart()[0]))["type"] == "ack":
            pass
        return reply

    def ask(self, kind, *payload, **fields):
        self.send(kind, *payload, **fields)
        return self.reply()


@pytest.fixture
def bare():
    clients = []

    def connect(rig):
        clients.append(Bare(rig.address.endpoint))
        return clients[-1]

    yield connect
    for client in clients:
        client.socket.close()
