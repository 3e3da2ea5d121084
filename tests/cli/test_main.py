"""What all commands share: help, exit statuses and one-line failures."""

import os
import signal
import subprocess
import sys

import pytest
import typer.main

from streamspk.cli.main import build
from streamspk.cli.options import print_table


def commands(group, path=()):
    """Every command below the group, with the words that call it."""
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, (*path, name))
        else:
            yield (*path, name), command


def test_every_command_has_help_and_takes_state_and_config(cli):
    for path, command in commands(typer.main.get_command(build())):
        assert {"--state", "--config"} <= {
            option for param in command.params for option in param.opts
        }, path
        assert command.help.split()[0] in cli(*path, "--help").stdout


def test_help_loads_no_heavy_library():
    code = "import sys; from streamspk.cli.main import build; build(); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"av", "numba", "numpy", "onnxruntime", "scipy", "sklearn"}.intersection(loaded)


def test_wrong_usage_is_status_2(cli):
    assert "No such command" in cli("enrol", status=2).stderr
    assert "Missing argument" in cli("speakers", "rename", "Ada", status=2).stderr


def test_a_failure_is_one_line_that_cannot_steer_the_terminal(cli, state):
    result = cli("speakers", "rename", "a\x1b[2J\nb", "c", "--state", state.path, status=1)
    assert (result.stdout, result.stderr) == (
        "",
        "streamspk: nobody is enrolled as 'a\\x1b[2J\\nb'\n",
    )


def test_a_missing_extra_is_named(cli, state, monkeypatch):
    monkeypatch.delitem(sys.modules, "streamspk.evaluation.plots", raising=False)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    result = cli("evaluate", "speakers", ".", "--plot", "a.png", "--state", state.path, status=1)
    assert (
        result.stderr == "streamspk: this needs the extra 'train': pip install 'streamspk[train]'\n"
    )


@pytest.fixture
def one_speaker(state):
    state.db.execute("INSERT INTO speakers VALUES (1, 'Ada', '', x'')")
    return state.path


def test_a_closed_pipe_ends_quietly(process, one_speaker):
    reading, writing = os.pipe()
    os.close(reading)
    streams = {"capture_output": False, "stdout": writing, "stderr": subprocess.PIPE}
    assert process("speakers", "list", "--state", one_speaker, status=141, **streams).stderr == ""
    os.close(writing)


def test_ctrl_c_ends_without_a_traceback(tmp_path):
    settings = tmp_path / "settings.yaml"
    os.mkfifo(settings)
    command = [sys.executable, "-m", "streamspk", "speakers", "list", "--config", settings]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as running:
        # Closed at once: a signal that comes just before the read does not interrupt it.
        with settings.open("w"):
            running.send_signal(signal.SIGINT)
        assert (running.communicate()[1], running.returncode) == (b"", 130)


def test_tables_align_wide_characters_and_read_no_markup(capsys):
    print_table(("name", "n"), [("李李李", 1), ("[red]", 2)])
    assert capsys.readouterr().out == "name    n\n李李李  1\n[red]   2\n"
