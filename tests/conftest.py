"""Fixtures for every test. The bundled audio's paths are in `streamspk.bundled`."""

from tests.environment import standardise

standardise()  # before the libraries load and read it

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings
from typer.testing import CliRunner

from streamspk import bundled
from streamspk.audio.media import read_audio
from streamspk.cli.main import build
from streamspk.diarization.pipeline import Pipeline
from streamspk.model.background import load_model
from streamspk.model.profile import derive_profile
from streamspk.model.recogniser import Recogniser, shipped_calibration
from streamspk.scoring.roster import Enrolled
from streamspk.state.directory import State

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _no_personal_state(tmp_path_factory):
    """Keeps the tests away from the machine's own state, settings and cache."""
    with pytest.MonkeyPatch.context() as patch:
        home = tmp_path_factory.mktemp("home")
        patch.setenv("XDG_DATA_HOME", str(home / "data"))
        patch.setenv("XDG_CACHE_HOME", str(home / "cache"))
        patch.setenv("XDG_CONFIG_HOME", str(home / "config"))
        # A named file, so that a real /etc/streamspk/streamspk.yaml is never read.
        (home / "defaults.yaml").touch()
        patch.setenv("STREAMSPK_CONFIG", str(home / "defaults.yaml"))
        yield


@pytest.fixture(scope="session")
def cli():
    """Runs a command in this process and checks its status. Gives `.stdout` and `.stderr`."""
    app = build()

    def run(*arguments, status=0, input=None):
        result = CliRunner().invoke(
            app, list(map(str, arguments)), input=input, catch_exceptions=False
        )
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture(scope="session")
def process():
    """As `cli`, in a process of its own. Further keywords go to `subprocess.run`."""

    def run(*arguments, status=0, **options):
        command = [sys.executable, "-m", "streamspk", *map(str, arguments)]
        result = subprocess.run(command, **{"capture_output": True, "text": True, **options})
        assert result.returncode == status, result.stderr
        return result

    return run


@pytest.fixture
def state(tmp_path):
    """An open, empty state."""
    with State(tmp_path / "state") as opened:
        yield opened


@pytest.fixture(scope="session")
def enrolled_once(cli, tmp_path_factory):
    """The path of a state with Ada and Ben enrolled. Copy it before changing it."""
    path = tmp_path_factory.mktemp("enrolled") / "state"
    cli("enroll", bundled.ENROLL, "--state", path)
    return path


@pytest.fixture
def enrolled(enrolled_once, tmp_path):
    """An open state of the test's own, with Ada and Ben enrolled."""
    with State(shutil.copytree(enrolled_once, tmp_path / "enrolled")) as opened:
        yield opened


def _named_by(variable, what):
    if not os.environ.get(variable):
        pytest.skip(f"${variable} does not name {what}")
    return Path(os.environ[variable])


@pytest.fixture(scope="session")
def data():
    """The folder of development audio, without which the test is skipped."""
    return _named_by("STREAMSPK_DATA", "the development audio")


@pytest.fixture(scope="session")
def campplus():
    """The CAM++ model file, without which the test is skipped."""
    return _named_by("STREAMSPK_CAMPPLUS", "an ONNX file of CAM++")


@pytest.fixture(scope="session")
def voices():
    """The samples of each bundled voice, by name."""
    return {
        "Ada": read_audio(bundled.ADA),
        "Ben": read_audio(bundled.BEN),
        "guest": read_audio(bundled.GUEST),
    }


@pytest.fixture(scope="session")
def conversation():
    return read_audio(bundled.CONVERSATION)


@pytest.fixture(scope="session")
def recogniser():
    return Recogniser(load_model())


@pytest.fixture(scope="session")
def verified(campplus):
    """The default recogniser: the built-in model with CAM++."""
    from streamspk.nets.verifier.prepare import prepare

    model = load_model()
    verifier = prepare(campplus.read_bytes()).verifier
    return Recogniser(model, verifier, shipped_calibration("campplus", model))


@pytest.fixture(scope="session")
def pipeline(recogniser, voices):
    """The bundled model with Ada and Ben enrolled, and no state."""
    names = enumerate(("Ada", "Ben"), 1)
    return Pipeline(
        recogniser,
        [Enrolled(n, name, derive_profile(recogniser, [voices[name]])) for n, name in names],
    )
