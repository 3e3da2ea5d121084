"""One server and one daemon for all the tests. Each test changes only recordings of its own."""

import shutil

import pytest

from streamspk import bundled
from streamspk.state.directory import State
from tests.web.made import variable_mp3
from tools.bench.rig import Rig
from tools.bench.web import Web

STATION = "https://station.example"


@pytest.fixture(scope="session")
def served(cli, enrolled_once, tmp_path_factory):
    """The server's state: Ada and Ben enrolled, the conversation and the guest indexed."""
    path = shutil.copytree(enrolled_once, tmp_path_factory.mktemp("web") / "state")
    cli("index", bundled.CONVERSATION, bundled.GUEST, "--jobs", 1, "--state", path)
    with State(path) as state:
        yield state


@pytest.fixture(scope="session")
def web(served):
    with Web(served.path, "--allow-origin", STATION) as running:
        yield running
        assert running.stop() == 0
    assert running.log.read_text() == ""


@pytest.fixture(scope="session")
def rig(served):
    with Rig(served.path, feeds=["expected"]) as running:
        yield running


@pytest.fixture(scope="session")
def mp3(conversation, tmp_path_factory):
    """The path and the samples of a variable-bitrate MP3."""
    path = tmp_path_factory.mktemp("mp3") / "Émission.mp3"
    return path, variable_mp3(path, conversation)
