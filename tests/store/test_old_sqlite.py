"""The store works on SQLite 3.34, which is RHEL 9's. $STREAMSPK_OLD_SQLITE names that library."""

import os
import sqlite3
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from typer.testing import CliRunner

from streamspk import bundled
from streamspk.cli.main import build
from streamspk.service.client.sender import send
from tools.bench.rig import Rig


def test_a_state_lives_its_whole_life_on_sqlite_3_34(tmp_path):
    old = os.environ.get("STREAMSPK_OLD_SQLITE")
    if not old:
        pytest.skip("$STREAMSPK_OLD_SQLITE does not name a libsqlite3.so of version 3.34")
    # This Python may link to functions that 3.34 lacks, and that the store never calls. The usual
    # library, loaded second, supplies only those.
    usual = {part.path for part in psutil.Process().memory_maps() if "libsqlite3" in part.path}
    subprocess.run(
        [sys.executable, "-m", "tests.store.test_old_sqlite", tmp_path / "state"],
        env=os.environ | {"LD_PRELOAD": ":".join([old, *usual])},
        cwd=Path(__file__).parents[2],
        check=True,
    )


def use_everything(state):
    """Runs in a process that has loaded the old library."""
    assert sqlite3.sqlite_version.startswith("3.34."), sqlite3.sqlite_version
    app = build()

    def run(*arguments):
        words = [*map(str, arguments), "--state", str(state)]
        result = CliRunner().invoke(app, words, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    run("enroll", bundled.ENROLL)
    run("index", bundled.CONVERSATION, bundled.GUEST, "--jobs", 1)
    run("correct", bundled.CONVERSATION, 3, "Eve")
    run("index", bundled.CONVERSATION, "--again", "--jobs", 1)
    with Rig(state) as rig:
        send(rig.address, "studio", bundled.CONVERSATION)
    assert "studio/" in run("search", "Ben")
    assert "Eve" in run("search", "--totals")
    run("search", "Ada", "--totals", "--since", "2024-03-01")
    run("search", "--like", bundled.GUEST)
    assert "voice" in run("voices", "list")
    run("correct", bundled.CONVERSATION, 3, "--undo")
    run("enroll", "--name", "Cora", bundled.GUEST)
    run("speakers", "rename", "Ada", "Adele")
    assert "Erased Adele" in run("speakers", "remove", "Adele", "--yes")


if __name__ == "__main__":
    use_everything(Path(sys.argv[1]))
