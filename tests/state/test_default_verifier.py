"""A new state gets CAM++, or goes on without it. Each command is a process, as a user's is."""

import json
import os
import pty
import re
import shutil
import signal
import socket
import sqlite3
import time
from contextlib import closing, suppress
from itertools import groupby
from pathlib import Path

import pytest

from streamspk import bundled
from streamspk.state.directory import State
from streamspk.store import migrations
from tests import networks
from tests.hub import Hub
from tests.state.hub_user import ADDRESS, User, stand_in
from tools.bench.rig import Rig

REMEDY = "`streamspk verifier use campplus`"
ENROLL = ("enroll", "--name", "Ada", bundled.ADA)


@pytest.fixture
def user(tmp_path):
    with Hub({ADDRESS: stand_in()}) as hub:
        yield User(tmp_path, hub)


def assert_went_on_without(user, cause):
    out, err = user.run(*ENROLL)
    (line,) = err.splitlines()
    for part in (cause, "built-in", "share a microphone", "unfamiliar equipment", REMEDY):
        assert part in line
    assert "Ada: enrolled" in out
    assert user.condition() == "without"
    return line


@pytest.mark.parametrize(
    "arguments",
    [
        ENROLL,
        ("index", bundled.CONVERSATION, "--jobs", 2),
        ("evaluate", "recordings", bundled.CONVERSATION),
    ],
    ids=lambda arguments: arguments[0],
)
def test_the_first_command_that_needs_the_engine_fetches_it(user, arguments):
    assert "CAM++" not in user.run(*arguments)[1]
    assert (user.condition(), user.hub.requests) == ("campplus", [(ADDRESS, None)])


def test_the_python_api_fetches_it_or_says_why_not(user, tmp_path):
    code = "import streamspk; streamspk.open().stream()"
    user.hub.manner = "refusing"
    (line,) = user.run(code=code)[1].splitlines()
    assert REMEDY in line
    user.hub.manner = "prompt"
    user.state = tmp_path / "second"
    assert user.run(code=code) == ("", "")
    assert user.condition() == "campplus"


@pytest.mark.parametrize(
    ("systems", "expected", "condition"),
    [("engine", ["engine"], "new"), ("verifier,engine", ["verifier", "engine"], "campplus")],
)
def test_evaluate_fetches_it_only_for_a_system_that_uses_it(
    user, tmp_path, systems, expected, condition
):
    trials = tmp_path / "trials.txt"
    trials.write_text(f"{bundled.ADA} {bundled.ADA} target\n{bundled.ADA} {bundled.BEN} nontarget")
    out, _ = user.run("evaluate", "trials", trials, "--systems", systems, "--json")
    assert [json.loads(line)["system"] for line in out.splitlines()] == expected
    assert user.condition() == condition


def test_other_commands_leave_the_state_new(user):
    user.preamble = ""
    user.run("--help")
    user.run("speakers", "list")
    user.run("recordings")
    user.run("search", "Ada", status=1)
    user.run("model", "use", bundled.DATA / "builtin.npz")
    assert (user.condition(), user.hub.requests) == ("new", [])
    assert not user.cache.exists()


def test_a_verifier_from_a_file_needs_no_download(user, tmp_path):
    (file := tmp_path / "own.onnx").write_bytes(stand_in())
    user.run("verifier", "use", file)
    user.run(*ENROLL)
    assert (user.condition(), user.hub.requests) == ("campplus", [])


def test_off_is_remembered_by_a_state_that_never_needed_the_engine(user):
    user.run("verifier", "off")
    assert "CAM++" not in user.run("index", bundled.CONVERSATION)[1]
    assert (user.condition(), user.hub.requests) == ("off", [])


def test_later_states_need_neither_the_hub_nor_preparing_and_keep_a_copy(user, tmp_path):
    user.run(*ENROLL)
    user.variables["HF_HUB_OFFLINE"] = "1"
    user.preamble += "prepare.prepare = None\n"
    for name, arguments in {"second": ENROLL, "third": ("verifier", "use", "campplus")}.items():
        user.state = tmp_path / name
        assert user.run(*arguments)[1] == ""
    shutil.rmtree(user.cache)
    user.run(*ENROLL)
    assert (user.condition(), len(user.hub.requests)) == ("campplus", 1)


@pytest.mark.parametrize(("damaged", "requests"), [("*.prepared", 1), ("*", 2)])
def test_a_damaged_cache_is_mended(user, tmp_path, damaged, requests):
    user.run("verifier", "use", "campplus")
    for file in (user.cache / "streamspk/verifiers").glob(damaged):
        file.write_bytes(file.read_bytes()[:2000] + b"damage" + file.read_bytes()[2006:])
    user.state = tmp_path / "second"
    assert user.run(*ENROLL)[1] == ""
    assert (user.condition(), len(user.hub.requests)) == ("campplus", requests)


def test_a_cache_that_cannot_be_written_is_done_without(user):
    user.cache.touch()
    assert user.run(*ENROLL)[1] == ""
    assert user.condition() == "campplus"


def test_commands_at_once_share_one_slow_download(user, tmp_path):
    user.hub.manner = "slow"  # longer in all than a stall is borne
    running = [user.start(*ENROLL), user.start("enroll", "--name", "Ben", bundled.BEN)]
    first = user.state
    user.state = tmp_path / "second"
    running.append(user.start(*ENROLL))
    for process in running:
        assert "CAM++" not in process.communicate()[1]
        assert process.returncode == 0
    assert (user.condition(), len(user.hub.requests)) == ("campplus", 1)
    with State(first) as state:
        made_by = state.db.execute("SELECT recogniser FROM speakers").fetchall()
        assert state.verifier().known == "campplus"
        assert made_by == [(state.recogniser().id,)] * 2


@pytest.mark.parametrize(
    ("manner", "cause"),
    [
        ("refusing", "403"),
        ("busy", "503"),
        ("silent", "nothing for 3.5 s"),
        ("stalling", "nothing for 3.5 s"),
        ("cut", "closed"),
    ],
)
def test_a_bad_hub_costs_one_request_and_one_line(user, manner, cause):
    user.hub.manner = manner
    assert_went_on_without(user, cause)
    assert len(user.hub.requests) == 1


def test_a_command_that_waits_for_a_stalled_one_gives_up_in_time(user, tmp_path):
    user.hub.manner = "silent"
    with user.start("verifier", "use", "campplus") as other:
        assert user.hub.asked.wait(60)
        user.state = tmp_path / "second"
        assert_went_on_without(user, "nothing for 3.5 s")
        other.kill()


def test_no_network(user):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        user.variables["HF_ENDPOINT"] = f"http://127.0.0.1:{unused.getsockname()[1]}"
        assert_went_on_without(user, "refused")


def test_a_lookup_that_never_returns(user):
    user.preamble += "import socket, time; socket.getaddrinfo = lambda *_, **__: time.sleep(600)\n"
    assert_went_on_without(user, "nothing for 3.5 s")


def test_a_wrong_checksum_is_not_kept(user):
    user.hub.files[ADDRESS] = networks.small(seed=1)
    assert_went_on_without(user, "wrong checksum")
    assert [file for file in user.cache.rglob("*.*") if file.stat().st_size] == []


def test_a_network_that_is_not_the_tested_one_is_not_used_uncalibrated(user):
    user.preamble = ""
    assert_went_on_without(user, "not the tested network")


def test_offline_it_settles_and_adds_the_verifier_only_when_asked(user):
    user.variables["HF_HUB_OFFLINE"] = "1"
    assert_went_on_without(user, "HF_HUB_OFFLINE")
    assert "HF_HUB_OFFLINE" in user.run("verifier", "use", "campplus", status=1)[1]
    user.variables["HF_HUB_OFFLINE"] = "0"
    assert user.run("identify", bundled.ADA)[1] == ""
    assert (user.condition(), user.hub.requests) == ("without", [])
    user.run("verifier", "use", "campplus")
    assert user.condition() == "campplus"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_download_leaves_the_state_new(user, number):
    user.hub.manner = "slow"
    with user.start(*ENROLL) as process:
        assert user.hub.asked.wait(60)
        time.sleep(0.3)
        process.send_signal(number)
        assert process.communicate() == ("", "")
    assert user.condition() == "new"
    user.hub.manner = "prompt"
    user.run(*ENROLL)
    assert user.condition() == "campplus"


def test_a_terminal_shows_a_bar(user):
    user.hub.manner = "slow"
    user.hub.pause_s = 0.1
    screen, terminal = pty.openpty()
    shown = b""
    with user.start(*ENROLL, stderr=terminal) as process, os.fdopen(screen, "rb", 0) as reader:
        os.close(terminal)
        with suppress(OSError):
            while more := reader.read(4096):
                shown += more
    assert process.returncode == 0
    assert re.search(r"Downloading the verifier campplus.*━.*[kM]B", shown.decode())


def test_the_daemon_has_systemd_wait_for_a_slow_download(user, tmp_path):
    user.hub.manner = "slow"
    user.hub.pause_s = 0.4
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("")
        manager.settimeout(200)
        user.variables["NOTIFY_SOCKET"] = "@" + manager.getsockname()[1:].decode()
        with user.start("serve", "--metrics", "off") as daemon:
            try:
                before_ready = list(iter(lambda: manager.recv(256), b"READY=1"))
                advice = user.run("status")[1]
            finally:
                daemon.terminate()
    assert len(before_ready) > 1
    assert all(message.startswith(b"EXTEND_TIMEOUT_USEC=300000000\n") for message in before_ready)
    assert (user.condition(), advice) == ("campplus", "")


def test_a_state_of_format_1_is_told_of_the_gain_and_not_switched(user):
    shutil.copytree(Path(__file__).parents[1] / "formats/1/builtin/state", user.state)
    err = user.run("index", bundled.GUEST)[1]
    (line,) = (line for line in err.splitlines() if "CAM++" in line)
    assert REMEDY in line and "share a microphone" in line
    assert (user.condition(), user.hub.requests) == ("without", [])


def test_an_empty_state_of_format_1_is_not_new(user):
    user.state.mkdir()
    with closing(sqlite3.connect(user.state / "streamspk.db")) as db:
        for script in migrations.MIGRATIONS[0]:
            db.executescript((migrations.SCHEMA / script).read_text())
        db.execute("PRAGMA user_version = 1")
    assert user.condition() == "without"


def test_index_speaks_of_it_once_until_the_verifier_is_off(user):
    user.hub.manner = "refusing"
    assert user.run("index", bundled.GUEST)[1].count(REMEDY) == 1
    assert user.run("index", bundled.GUEST)[1].count(REMEDY) == 1
    user.run("verifier", "off")
    assert REMEDY not in user.run("index", bundled.GUEST)[1]


def test_status_speaks_of_it_until_the_verifier_is_off(cli, enrolled):
    here = ("--state", enrolled.path)
    with Rig(enrolled.path):
        (line,) = cli("status", *here).stderr.splitlines()
        assert REMEDY in line
        assert json.loads(cli("status", "--json", *here).stdout)["lacks_verifier"]
        cli("verifier", "off", *here)
        assert cli("status", *here).stderr == ""


def test_the_demo_runs_on_the_real_network(campplus, tmp_path):
    with Hub({ADDRESS: campplus.read_bytes()}) as hub:
        user = User(tmp_path, hub)
        user.preamble = ""
        out, err = user.run("demo")
    labels = [label for label, _ in groupby(re.findall(r" turn +(\S+) \(", out))]
    guest = labels[3]
    assert labels == ["Ada", "Ben", "Ada", guest, "Ben", guest, "Ada", "Ben"]
    assert guest.startswith("unknown-")
    assert "CAM++" not in err
    (prepared,) = user.cache.rglob("*.prepared")
    assert prepared.stat().st_size
