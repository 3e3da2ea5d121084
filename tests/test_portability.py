"""Machines unlike the developer's: a read-only install, an ASCII locale, macOS."""

import json
import os
import resource
import shutil
import socket
import stat
import subprocess
import sys
from pathlib import Path

import pytest

import streamspk
from streamspk import bundled
from streamspk.numba_cache import private_folder
from streamspk.service.server import serve, systemd

KERNEL = "import numba\n\n@numba.njit(cache=True)\ndef double(x):\n    return 2 * x\n"
USE_THE_ENGINE = """
import streamspk.archive.indexing.batch, streamspk.service.server.daemon, streamspk.api
from streamspk.features.probe import double
print(double(21))
"""
CACHE_NAME = f"streamspk-numba-{os.geteuid()}"
ENCODINGS = {
    "c-locale": {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"},
    "ascii-streams": {"PYTHONIOENCODING": "ascii"},
    "latin-1-streams": {"PYTHONIOENCODING": "latin-1"},
}


@pytest.fixture(scope="module")
def install(tmp_path_factory):
    """A copy of the package in which not even root can make a `__pycache__`: each is a file."""
    root = tmp_path_factory.mktemp("install")
    skipped = shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(Path(streamspk.__file__).parent, root / "streamspk", ignore=skipped)
    for marker in list(package.rglob("__init__.py")):
        marker.with_name("__pycache__").touch()
    (package / "features/probe.py").write_text(KERNEL)
    (root / "home").touch()
    return root


@pytest.fixture
def homeless(install, tmp_path):
    """Runs Python code on that copy, for a user whose home is no directory."""
    home = str(install / "home")
    environment = os.environ | {"HOME": home, "XDG_CACHE_HOME": home, "TMPDIR": str(tmp_path)}
    environment.pop("NUMBA_CACHE_DIR", None)

    def run(code):
        command = [sys.executable, "-c", code]
        result = subprocess.run(
            command, cwd=install, env=environment, capture_output=True, text=True
        )
        return result.stdout + result.stderr

    return run


def test_without_the_fallback_that_install_fails(homeless):
    no_hook = "import sys; finders = sys.meta_path[:]; import streamspk; sys.meta_path[:] = finders"
    assert "no locator available" in homeless(no_hook + USE_THE_ENGINE)


@pytest.mark.parametrize("before", ["", "import numba"])
def test_a_read_only_install_caches_in_a_private_folder(homeless, tmp_path, before):
    assert homeless(before + USE_THE_ENGINE) == "42\n"
    assert stat.S_IMODE((tmp_path / CACHE_NAME).stat().st_mode) == 0o700
    assert list((tmp_path / CACHE_NAME).rglob("probe.double*.nbi"))


def test_with_no_safe_folder_it_runs_without_a_cache(homeless, tmp_path):
    (tmp_path / CACHE_NAME).mkdir()
    (tmp_path / CACHE_NAME).chmod(0o777)
    assert homeless(USE_THE_ENGINE) == "42\n"
    assert list((tmp_path / CACHE_NAME).iterdir()) == []


def test_a_read_only_install_starts_without_numba(homeless):
    code = "import sys, streamspk.cli.main as cli; cli.build(); print('numba' in sys.modules)"
    assert homeless(code) == "False\n"


@pytest.mark.parametrize("fault", ["link", "owner", "replaceable"])
def test_a_folder_that_another_user_controls_is_no_cache(tmp_path, monkeypatch, fault):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    if fault == "link":
        (tmp_path / "elsewhere").mkdir(0o700)
        (tmp_path / CACHE_NAME).symlink_to(tmp_path / "elsewhere")
    elif fault == "owner":
        monkeypatch.setattr("os.geteuid", lambda: os.getuid() + 1)
    else:
        tmp_path.chmod(0o777)
    assert private_folder() is None


@pytest.mark.parametrize("variables", ENCODINGS.values(), ids=ENCODINGS)
def test_names_are_read_and_printed_as_utf_8(process, enrolled, variables):
    def run(*arguments, status=0):
        options = {"env": os.environ | variables, "encoding": "utf-8", "status": status}
        return process("speakers", *arguments, "--state", enrolled.path, **options)

    run("rename", "Ada", "Zoë 李")
    assert "Zoë 李" in run("list").stdout
    assert "Zoë 李" in json.loads(run("list", "--json").stdout.splitlines()[-1]).values()
    assert "'Noël'" in run("rename", "Noël", "x", status=1).stderr


def test_a_folder_gives_its_name_in_an_ascii_locale(process, cli, state, tmp_path):
    folder = tmp_path / "people/Zoë"
    folder.mkdir(parents=True)
    shutil.copy(bundled.ADA, folder)
    process("enroll", folder.parent, "--state", state.path, env=os.environ | ENCODINGS["c-locale"])
    assert "Zoë" in cli("speakers", "list", "--state", state.path).stdout


def test_a_system_that_refuses_more_open_files_still_serves(monkeypatch):
    def refuse(*_):
        raise ValueError("not allowed to raise maximum limit")

    monkeypatch.setattr(resource, "getrlimit", lambda _: (256, resource.RLIM_INFINITY))
    monkeypatch.setattr(resource, "setrlimit", refuse)
    serve._allow_many_connections()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has abstract sockets")
def test_systemd_is_notified_on_an_abstract_socket(monkeypatch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("")  # the kernel picks a free abstract name
        monkeypatch.setenv("NOTIFY_SOCKET", "@" + manager.getsockname()[1:].decode())
        systemd.notify("READY=1")
        assert manager.recv(64) == b"READY=1"
