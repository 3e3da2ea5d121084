"""An export replaces and deletes only what it wrote."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from streamspk import bundled
from streamspk.atomic import remove_drafts, writing
from streamspk.state.directory import State
from tests.archive.made import add_recording

RELEASED = Path(__file__).parents[1] / "formats/1/builtin"
FORMATS = ["rttm", "vtt", "eaf", "textgrid", "audacity", "csv", "jsonl"]
TURNS = [(0, 25_600, "Ada"), (51_200, 76_800, None)]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def export(cli, tmp_path):
    def run(state, format_, *more, out=tmp_path / "out", status=0):
        arguments = ("--out", out, "--format", format_, "--state", state.path, *more)
        return cli("export", *arguments, status=status).stderr

    return run


@pytest.mark.parametrize(
    ("format_", "name", "text"),
    [
        ("vtt", "ep1.vtt", "WEBVTT\n\n00:00.000 --> 00:02.000\nHello, and welcome.\n"),
        ("audacity", "ep1.txt", "Hello, and welcome.\n"),
        ("audacity", "ep1.txt", "0.000\t1.600\tIntro\n"),
        ("rttm", "ep1.rttm", "SPEAKER ep1 1 0.031 1.500 <NA> <NA> Ada <NA> <NA>\n"),
    ],
)
def test_anothers_file_is_kept_unless_forced(export, state, tmp_path, format_, name, text):
    for path in ("/pod/ep1.wav", "/pod/ep2.wav"):
        add_recording(state, path, TURNS)
    (tmp_path / "out").mkdir()
    theirs = tmp_path / "out" / name
    theirs.write_text(text)
    assert f"kept {theirs}" in export(state, format_, status=1)
    assert theirs.read_text() == text
    assert "Ada" in theirs.with_stem("ep2").read_text()
    export(state, format_, "--force")
    assert "unknown-2" in theirs.read_text()


def test_index_keeps_the_transcript_beside_a_recording(cli, indexed, show, tmp_path):
    transcript = tmp_path / f"{show.stem}.vtt"
    transcript.write_text("WEBVTT\n\n00:00.000 --> 00:02.000\nHello.\n")
    command = ("index", show, "--out", tmp_path, "--format", "vtt", "--state", indexed.path)
    cli(*command, status=1)
    assert "Hello." in transcript.read_text()
    cli(*command, "--force")
    assert "<v Ada>" in transcript.read_text()


@pytest.mark.parametrize("is_moved", [False, True])
def test_our_file_is_replaced_until_it_is_edited(cli, export, indexed, show, tmp_path, is_moved):
    out = tmp_path / "out"
    export(indexed, "rttm")
    cli("speakers", "rename", "Ada", "Ava", "--state", indexed.path)
    if is_moved:
        out = out.rename(tmp_path / "moved")
    export(indexed, "rttm", out=out)
    ours = out / f"{show.stem}.rttm"
    assert "Ava" in ours.read_text()
    edited = ours.read_text().replace("Ava", "Ben", 1)
    ours.write_text(edited)
    export(indexed, "rttm", out=out, status=1)
    assert ours.read_text() == edited


@pytest.fixture
def released(tmp_path):
    with State(shutil.copytree(RELEASED / "state", tmp_path / "released")) as opened:
        yield opened


def test_what_the_first_release_exported_is_ours(export, released, tmp_path):
    for format_ in [*FORMATS, "html"]:
        out = shutil.copytree(RELEASED / "exports" / format_, tmp_path / format_)
        before = contents(out)
        export(released, format_, "--least-confidence", 1, out=out)
        assert contents(out) != before


def test_but_not_once_a_name_has_been_written_into_it(export, released, tmp_path):
    for format_ in FORMATS:
        out = shutil.copytree(RELEASED / "exports" / format_, tmp_path / format_)
        (file,) = out.glob("monday.*")
        edited = file.read_bytes().replace(b"unknown-3", b"Dora")
        file.write_bytes(edited)
        export(released, format_, out=out, status=1)
        assert file.read_bytes() == edited


def test_exporting_a_part_into_a_site_keeps_the_rest(cli, export, indexed, show, tmp_path):
    out = tmp_path / "out"
    export(indexed, "html", "--copy-audio", "--path", "guest")
    assert len(list(out.glob("pages/recording-*"))) == 1
    export(indexed, "html", "--copy-audio", "--path", "show")
    whole = contents(out)
    assert len(list(out.glob("pages/recording-*"))) == len(list(out.glob("pages/*.mp3"))) == 2
    export(indexed, "html", "--path", "guest")
    assert contents(out) == whole
    cli("index", show, "--out", out, "--format", "html", "--state", indexed.path)
    assert contents(out).keys() == whole.keys()


def test_anothers_site_is_left_whole(export, indexed, state, tmp_path):
    add_recording(state, "/a.wav", TURNS)
    export(indexed, "html")
    before = contents(tmp_path / "out")
    assert "index.html" in export(state, "html", status=1)
    assert contents(tmp_path / "out") == before


def test_copying_audio_that_is_missing_fails(export, state, tmp_path):
    add_recording(state, "/gone/a.wav", TURNS)
    assert "no audio for /gone/a.wav" in export(state, "html", "--copy-audio", status=1)
    assert (tmp_path / "out/index.html").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has files without a name")
def test_a_killed_writer_leaves_nothing(tmp_path):
    code = (
        "import os, pathlib, streamspk.atomic\n"
        "with streamspk.atomic.writing(pathlib.Path('a.rttm')) as file:\n"
        "    file.write(b'Ada' * 9000)\n"
        "    os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == -9
    assert list(tmp_path.iterdir()) == []


def test_an_export_clears_away_old_drafts(export, state, tmp_path):
    add_recording(state, "/a.wav", TURNS)
    (pages := tmp_path / "out/pages").mkdir(parents=True)
    for name in (".0123456789ab.ogg", ".0123456789ab.html", ".mine.ogg"):
        shutil.copy(bundled.GUEST, pages / name)
    export(state, "html")
    assert [path.name for path in pages.glob(".*")] == [".mine.ogg"]


def test_a_draft_that_is_being_written_stays(tmp_path, monkeypatch):
    monkeypatch.delattr("os.O_TMPFILE", raising=False)
    with writing(tmp_path / "a.ogg") as file:
        file.write(b"whole")
        remove_drafts(tmp_path, {".ogg"})
    assert contents(tmp_path) == {tmp_path / "a.ogg": b"whole"}
