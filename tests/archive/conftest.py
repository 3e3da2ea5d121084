"""A small indexed archive, and ways to add audio and read results."""

import json
import shutil

import pytest
import soundfile

from streamspk import bundled
from streamspk.audio.media import read_audio
from streamspk.state.directory import State


@pytest.fixture(scope="session")
def talk():
    """The bundled conversation of Ada, Ben and a guest."""
    return read_audio(bundled.CONVERSATION)


@pytest.fixture(scope="session")
def save():
    def write(path, samples, rate=16_000):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            soundfile.write(file, samples, rate, format="FLAC" if path.suffix == ".flac" else "WAV")
        return path

    return write


@pytest.fixture(scope="session")
def lines(cli):
    """Runs a command with --json on a state, and gives its objects."""

    def run(state, *arguments):
        return [
            json.loads(line)
            for line in cli(*arguments, "--json", "--state", state.path).stdout.splitlines()
        ]

    return run


@pytest.fixture(scope="session")
def archive_once(cli, enrolled_once, talk, save, tmp_path_factory):
    root = tmp_path_factory.mktemp("archive")
    save(root / "audio/show_2024-03-01_1800.flac", talk)
    save(root / "audio/old/guest_2023-12-31_2300.wav", read_audio(bundled.GUEST))
    shutil.copytree(enrolled_once, root / "state")
    cli("index", root / "audio", "--aired", "%Y-%m-%d_%H%M", "--state", root / "state")
    return root


@pytest.fixture
def indexed(archive_once, tmp_path):
    """A state of the test's own: Ada and Ben enrolled, the conversation and the guest indexed."""
    with State(shutil.copytree(archive_once / "state", tmp_path / "indexed")) as opened:
        yield opened


@pytest.fixture(scope="session")
def show(archive_once):
    return archive_once / "audio/show_2024-03-01_1800.flac"
