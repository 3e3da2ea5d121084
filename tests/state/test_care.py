"""A state that is copied, damaged, mistyped, read-only, backed up or restored."""

import os
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import pytest

import streamspk
from streamspk import bundled
from streamspk.errors import StreamspkError
from streamspk.nets.verifier.network import Verifier
from streamspk.speakers import enroll, switch
from streamspk.state.directory import State
from streamspk.store import folder
from streamspk.store.clips import delete_clips
from streamspk.store.speakers import get_speaker, list_speakers, put_profile
from streamspk.units import RATE
from tests.archive.made import add_recording

RELEASED = Path(__file__).parents[1] / "formats/1"


def modes(path):
    return {stat.S_IMODE(each.stat().st_mode) for each in (path, *path.iterdir())}


def contents(path):
    return {file.name: file.read_bytes() for file in path.iterdir()}


@pytest.fixture
def custom(tmp_path):
    """The path of a state with a model and a verifier of its own, as `cp -r` leaves it."""
    return shutil.copytree(RELEASED / "custom/state", tmp_path / "custom")


@pytest.mark.parametrize(("given", "wanted"), [(0o755, {0o700, 0o600}), (0o2775, {0o2770, 0o660})])
def test_a_copied_state_is_made_private(custom, given, wanted):
    custom.chmod(given)
    for file in custom.iterdir():
        file.chmod(0o664)
    with State(custom):
        assert modes(custom) == wanted


@pytest.mark.parametrize(
    "command",
    [
        ("search", "Ada"),
        ("search", "--totals"),
        ("voices", "list"),
        ("export", "--out", "out"),
        ("speakers", "remove", "Ada", "--yes"),
        ("backup", "out"),
    ],
)
def test_a_mistyped_state_is_not_made(cli, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    assert f"no state in {tmp_path}/typo" in cli(*command, "--state", "typo", status=1).stderr
    for listing in (("speakers", "list"), ("recordings",)):
        assert "no state in" in cli(*listing, "--state", "typo").stderr
    with pytest.raises(StreamspkError, match="no state in"):
        streamspk.open("typo").search("Ada")
    assert list(tmp_path.iterdir()) == []


def test_damaged_files_are_named_and_put_back(cli, custom, tmp_path):
    (verifier,) = custom.glob("*.onnx")
    (model,) = custom.glob("*.npz")
    whole = contents(custom)
    State(custom).close()
    os.truncate(verifier, 1000)
    told = cli("identify", bundled.GUEST, "--state", custom, status=1).stderr
    assert f"{verifier} is damaged" in told
    model.unlink()
    with State(custom) as state:
        with pytest.raises(StreamspkError, match=f"{model} cannot be read"):
            switch.use_verifier(state, Verifier(whole[verifier.name]))
        assert verifier.read_bytes() == whole[verifier.name]
    # Two speakers are too few to calibrate the verifier again, but the file is mended first.
    with State(custom) as state, pytest.raises(StreamspkError, match="calibrat"):
        switch.use_model(state, RELEASED / "custom/state" / model.name)
    assert model.read_bytes() == whole[model.name]


def test_a_removal_that_fails_for_the_verifier_removes_nobody(cli, custom):
    cli("search", "Ada", "--state", custom)
    (verifier,) = custom.glob("*.onnx")
    verifier.unlink()
    remove = ("speakers", "remove", "Ada", "--yes", "--state", custom)
    assert str(verifier) in cli(*remove, status=1).stderr
    assert "Ada" in cli("speakers", "list", "--state", custom).stdout


@pytest.fixture
def on_nfs(tmp_path, monkeypatch):
    """Call it to have the system list the tests' disk as NFS."""

    def mount():
        device = tmp_path.stat().st_dev
        line = f"36 25 {os.major(device)}:{os.minor(device)} / /home rw - nfs4 nas:/home rw\n"
        (tmp_path / "mountinfo").write_text(line)
        monkeypatch.setattr(folder, "MOUNTS", tmp_path / "mountinfo")

    return mount


def test_a_state_on_nfs_is_read_but_never_written(cli, tmp_path, on_nfs):
    path = shutil.copytree(RELEASED / "builtin/state", tmp_path / "state")
    local = shutil.copytree(path, tmp_path / "local")
    reads = [("search", "Ada"), ("search", "--like", bundled.GUEST), ("voices", "list")]
    wanted = [cli(*command, "--state", local).stdout for command in reads]
    before = contents(path)
    on_nfs()
    assert [cli(*command, "--state", path).stdout for command in reads] == wanted
    cli("export", "--out", tmp_path / "site", "--format", "html", "--state", path)
    cli("backup", tmp_path / "backup", "--state", path)
    for command in (("speakers", "rename", "Ada", "Ava"), ("verifier", "off")):
        assert "(nfs4)" in cli(*command, "--state", path, status=1).stderr
    assert contents(path) == before
    assert "(nfs4)" in cli("verifier", "off", "--state", tmp_path / "new", status=1).stderr
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize("logs", [(), ("-wal",), ("-wal", "-shm")])
def test_a_state_on_a_read_only_disk_is_searched(enrolled, tmp_path, logs):
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("a read-only mount needs a namespace")
    add_recording(enrolled, "/a.wav", [(0, RATE, "Ada")])
    if not logs:
        enrolled.close()
    (disk := tmp_path / "disk").mkdir()
    for suffix in ("", *logs):
        shutil.copy(f"{enrolled.path / folder.FILE}{suffix}", disk)
    script = 'mount --bind -o ro "$1" "$1" && exec "$0" -m streamspk search Ada --state "$1"'
    command = ["unshare", "-rm", "sh", "-c", script, sys.executable, disk]
    result = subprocess.run(command, capture_output=True, text=True)
    assert "/a.wav" in result.stdout, result.stderr


def test_two_enrollments_of_one_file_at_once_add_it_once(state, voices, monkeypatch):
    clips = [voices["Ada"][: 20 * RATE]]
    clean_clips = enroll.clean_clips
    rivals = []

    def overtaken(*arguments):
        monkeypatch.setattr(enroll, "clean_clips", clean_clips)
        with State(state.path) as other:
            rivals.append(enroll.enroll(other, "Ada", clips))
        return clean_clips(*arguments)

    monkeypatch.setattr(enroll, "clean_clips", overtaken)
    report = enroll.enroll(state, "Ada", clips)
    assert (report.kept_s, report.total_s) == (0, rivals[0].total_s)


def test_a_speaker_who_cannot_be_derived_does_not_hold_up_the_rest(enrolled, caplog):
    ada = get_speaker(enrolled.db, "Ada").id
    delete_clips(enrolled.db, ada)
    put_profile(enrolled.db, ada, "another", b"")
    assert [speaker.name for speaker in enrolled.pipeline().roster.speakers] == ["Ben"]
    assert "Ada has no stored audio" in caplog.text


def test_a_backup_restores_whole(cli, custom, tmp_path):
    backup = tmp_path / "back ups/é?"
    cli("export", "--out", tmp_path / "out", "--state", custom)
    with State(custom):
        cli("speakers", "rename", "Ada", "Ava", "--state", custom)  # it stays in the log
        cli("backup", backup, "--state", custom)
    assert modes(backup) == {0o700, 0o600}
    assert "not empty" in cli("backup", backup, "--state", custom, status=1).stderr
    saved = contents(backup)
    restored = tmp_path / "restored"
    cli("restore", backup, "--state", restored)
    assert modes(restored) == {0o700, 0o600}
    assert contents(backup) == saved
    for command in (("search", "Ava"), ("listen", "--no-follow"), ("identify", bundled.GUEST)):
        assert cli(*command, "--state", restored).stdout == cli(*command, "--state", custom).stdout
    cli("export", "--out", tmp_path / "out", "--state", restored)


@pytest.mark.parametrize("is_damaged", [False, True])
def test_a_restore_replaces_a_state_only_by_force(cli, custom, state, tmp_path, is_damaged):
    cli("backup", tmp_path / "backup", "--state", state.path)
    if is_damaged:
        (custom / folder.FILE).write_bytes(b"Ada" * 9000)
    restore = ("restore", tmp_path / "backup", "--state", custom)
    assert "--force" in cli(*restore, status=1).stderr
    with folder.daemon_lock(custom):
        assert "daemon" in cli(*restore, "--force", status=1).stderr
    cli(*restore, "--force")
    assert contents(custom).keys() == {folder.FILE, "daemon.lock"}
    assert b"Ada" not in contents(custom)[folder.FILE]
    with State(custom) as restored:
        assert list_speakers(restored.db) == []


def test_a_damaged_backup_changes_nothing(cli, custom, enrolled, tmp_path):
    cli("backup", tmp_path / "backup", "--state", enrolled.path)
    os.truncate(tmp_path / "backup" / folder.FILE, 200_000)
    before = contents(custom)
    for source in (tmp_path / "backup", tmp_path / "absent"):
        assert str(source) in cli("restore", source, "--force", "--state", custom, status=1).stderr
    assert contents(custom) == before
