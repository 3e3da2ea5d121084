"""A state directory's permissions, transactions and migrations, and speakers' names."""

import os
import sqlite3
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamspk.errors import StreamspkError
from streamspk.names import checked_name, name_key
from streamspk.state.directory import State
from streamspk.store import database, migrations


def modes(folder):
    return {stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()}


@pytest.fixture(params=[0o000, 0o077])
def umask(request):
    before = os.umask(request.param)
    yield
    os.umask(before)


@pytest.mark.parametrize("exists", [False, True])
def test_a_personal_state_is_private(tmp_path, umask, exists):
    if exists:
        (tmp_path / "state").mkdir(0o755)
    with State(tmp_path / "state") as state:
        assert stat.S_IMODE(state.path.stat().st_mode) == 0o700
        assert modes(state.path) == {0o600}


def test_a_setgid_state_is_shared_with_its_group_alone(tmp_path, umask):
    tmp_path.chmod(0o2770)
    with State(tmp_path) as state:
        assert len(list(tmp_path.iterdir())) == 3
        assert modes(state.path) == {0o660}


def test_a_personal_state_below_a_shared_folder_is_private(tmp_path):
    tmp_path.chmod(0o2775)
    with State(tmp_path / "state") as state:
        assert modes(state.path) == {0o600}


def test_a_folder_with_other_files_keeps_its_mode(tmp_path):
    tmp_path.chmod(0o755)
    (tmp_path / "notes.txt").touch()
    (tmp_path / "notes.txt").chmod(0o600)
    with State(tmp_path):
        assert (stat.S_IMODE(tmp_path.stat().st_mode), modes(tmp_path)) == (0o755, {0o600})


def test_many_can_create_one_state_at_once(tmp_path):
    def use(_):
        with State(tmp_path / "state") as state, state.transaction():
            state.raise_revision()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(use, range(16)))
    with State(tmp_path / "state") as state:
        assert state.revision() == 16


def test_a_failure_undoes_the_whole_transaction(state):
    with pytest.raises(KeyboardInterrupt), state.transaction():
        with state.transaction():
            state.raise_revision()
        raise KeyboardInterrupt
    assert state.revision() == 0


def test_a_newer_state_is_refused_untouched(state):
    state.db.execute("PRAGMA user_version = 99")
    state.close()
    before = {path: path.read_bytes() for path in state.path.iterdir()}
    with pytest.raises(StreamspkError, match="version 99, from a newer streamspk"):
        State(state.path)
    assert {path: path.read_bytes() for path in state.path.iterdir()} == before


def test_a_migration_runs_once_and_a_failed_one_changes_nothing(state, tmp_path, monkeypatch):
    script = tmp_path / "notes.sql"
    released = len(migrations.MIGRATIONS)
    monkeypatch.setattr(migrations, "MIGRATIONS", [*migrations.MIGRATIONS, (script,)])
    script.write_text(
        "UPDATE setup SET revision = revision + 5;\nALTER TABLE absent ADD note TEXT;\n"
    )
    with pytest.raises(StreamspkError, match="no such table"):
        State(state.path)
    assert (state.revision(), *state.db.execute("PRAGMA user_version").fetchone()) == (0, released)
    script.write_text("UPDATE setup SET revision = revision + 5;\n")
    for _ in range(2):
        with State(state.path) as reopened:
            assert (
                reopened.revision(),
                *reopened.db.execute("PRAGMA user_version").fetchone(),
            ) == (5, released + 1)


def test_what_is_no_state_gets_one_line(tmp_path):
    (tmp_path / database.FILE).write_text("This is not a database, although it is named like one.")
    with pytest.raises(StreamspkError, match=r"cannot open the state .*not a database"):
        State(tmp_path)
    with pytest.raises(StreamspkError, match=r"cannot open the state .*Not a directory"):
        State(tmp_path / database.FILE)


def test_erasing_reports_a_reader_that_holds_the_log(state):
    state.db.execute("PRAGMA busy_timeout = 10")
    with closing(sqlite3.connect(state.path / database.FILE, isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM setup").fetchall()
        with pytest.raises(sqlite3.OperationalError):
            database.erase_deleted(state.db)


@pytest.mark.parametrize(
    "name", ["NA", "007", "Zoë O'Brien", "[bold]x", "=1+1", "a/b", "李", "unknown soldier"]
)
def test_awkward_names_are_kept_as_they_are(name):
    assert checked_name(name) == name


@pytest.mark.parametrize(
    "name", ["", " ", "unknown", "Unknown-3", "unknown_12", "<NA>", "a\x1b[2J", "\udce9", "x" * 101]
)
def test_names_that_would_mislead_are_refused(name):
    with pytest.raises(StreamspkError):
        checked_name(name)


@pytest.mark.parametrize("name", ["_", "_ _", "\u200b", "\u200d", "\u3164", "\u0301", "\xad"])
def test_a_name_that_shows_nothing_is_refused(name):
    with pytest.raises(StreamspkError):
        checked_name(name)


def test_a_pasted_zero_width_space_is_no_part_of_a_name():
    assert checked_name("\u200bAda\u200b") == "Ada"


def test_spellings_of_one_name_are_one_person():
    assert {name_key(name) for name in ("Zoë Ball", "zoe\u0308_ball", " ZOË\u00a0 BALL\r\n")} == {
        "zoë ball"
    }


@given(st.text(max_size=20))
def test_a_stored_name_is_one_line_that_finds_itself(text):
    try:
        name = checked_name(text)
    except StreamspkError:
        return
    assert (checked_name(name), name_key(name), name.splitlines()) == (name, name_key(text), [name])
