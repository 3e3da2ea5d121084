"""The review site's pages and audio."""

import re
import subprocess

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect

from streamspk.archive.export.previews import media_type_as_it_is
from streamspk.audio.media import read_audio
from streamspk.units import RATE
from tests.archive.made import add_recording
from tests.audio.encode import encode
from tests.web.browsers import chromium, heard_at, until, watched_page
from tests.web.made import AWKWARD, LEAD_S, add_crowded, add_doubtful, variable_mp3


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser):
    with watched_page(browser, "file:", offline=True) as opened:
        yield opened


@pytest.fixture
def export(cli, tmp_path):
    """Writes a state's site, and gives its home page's URL."""

    def run(state, *options):
        cli(
            "export",
            "--out",
            tmp_path / "site",
            "--format",
            "html",
            "--state",
            state.path,
            *options,
        )
        return (tmp_path / "site/index.html").as_uri()

    return run


def test_the_site_shows_and_plays_the_archive(cli, export, indexed, lines, page, talk, tmp_path):
    cli("index", encode(tmp_path / "50% #1?.wma", talk, "wmav2"), "--state", indexed.path)
    cli("speakers", "rename", "Ada", AWKWARD, "--state", indexed.path)
    home = export(indexed)
    # A browser plays the other two as they are.
    assert len(list((tmp_path / "site").rglob("*.mp3"))) == 1

    for title in ("show_2024", "50% #1?"):
        page.goto(home)
        page.fill("#filter", title)
        page.locator("#recordings tr:visible a").click()
        hit = lines(indexed, "search", "Ben", "--path", title)[1]
        row = page.locator(f"#turns [data-at='{round(hit['start'] * RATE)}']", has_text="Ben")
        block = page.locator(f"#blocks [data-index='{row.get_attribute('id')[5:]}']")
        assert heard_at(page, block.click, talk) == pytest.approx(hit["start"], abs=0.3)
        expect(row).to_have_attribute("aria-selected", "true")
        shown = int(re.search(r"(\d+)% sure", row.inner_text())[1])
        assert shown == pytest.approx(100 * hit["confidence"], abs=1)

    page.locator(".label").get_by_role("link", name=AWKWARD).click()
    expect(page.locator("h1")).to_have_text(AWKWARD)
    expect(page.locator("button.play")).to_have_count(len(lines(indexed, "search", AWKWARD)))

    page.goto(home)
    (voice,) = lines(indexed, "voices", "list")
    page.get_by_role("link", name=f"Voice {voice['id']}").click()
    command = f"streamspk voices name --state {indexed.path} {voice['id']} NAME"
    expect(page.locator("code")).to_have_text(command)
    sample = page.locator("section", has_text="show_2024").locator("button.play").first
    start_s = float(sample.get_attribute("data-start"))
    assert heard_at(page, sample.click, talk) == pytest.approx(start_s, abs=0.3)


def test_a_turn_of_a_variable_mp3_is_heard_and_its_command_corrects_it(
    cli, enrolled, export, page, talk, tmp_path
):
    path = tmp_path / "Émission 'du' $oir.mp3"
    length_s = len(variable_mp3(path, talk)) / RATE
    start_s = LEAD_S + 30.08
    turns = [(LEAD_S + 20, start_s, 1, 1), (start_s, LEAD_S + 38, 1, 0.83), (340, 345, 2, 1)]
    recording = add_doubtful(enrolled, path, turns, [("Ada", 1), ("Ben", 0.6)], length_s)
    add_doubtful(enrolled, tmp_path / "hour.mp3", [(0, 1, 1, 1)], [])
    page.goto(export(enrolled))

    rows = page.locator("#recordings tbody tr:visible")
    page.fill("#filter", "nothing")
    expect(page.locator("#found")).to_have_text("No recordings match “nothing”.")
    page.fill("#filter", "hour.mp3")
    expect(rows).to_have_count(1)
    page.fill("#filter", "ada emission")
    rows.locator("a").click()
    page.go_back()
    expect(rows).to_have_count(1)
    page.go_forward()

    expect(page.locator("#turn-1")).to_contain_text("83% sure")
    expect(page.locator("#turn-2")).to_contain_text("perhaps Ben, 60%")
    heard = heard_at(page, page.locator("#turn-1").click, talk)
    assert heard == pytest.approx(start_s - LEAD_S, abs=0.15)
    expect(page.locator("#commands")).to_contain_text("export the site again")
    for code, name, expected in [
        ("#turn-command", AWKWARD, ["Ada", AWKWARD, None]),
        ("#all-command", "-X", ["-X", "-X", None]),
    ]:
        page.fill("#name", name)
        script = f"streamspk() {{ printf '%s\\0' \"$@\"; }}; {page.inner_text(code)}"
        cli(*subprocess.check_output(["sh", "-c", script], text=True).split("\0")[:-1])
        assert [turn.speaker for turn in enrolled.index().named_turns(recording, 0.8)] == expected

    page.click("#chosen-who")
    expect(page.locator(".appearance")).to_contain_text("least sure 83%")
    expect(page.locator(".chip.doubt")).to_have_text("0:05:30 83%")


def test_an_hour_of_many_voices_follows_the_playhead(enrolled, export, page, tmp_path):
    soundfile.write(path := tmp_path / "hour.wav", np.zeros(3599 * 8000, np.int16), 8000, "PCM_U8")
    recording = add_crowded(enrolled, path)
    url = export(enrolled).replace("index.html", f"pages/recording-{recording.id}-1.html")
    for width in (1280, 390):
        page.set_viewport_size({"width": width, "height": 720})
        page.goto(url)
        page.keyboard.type("g39:59.8\n ")
        row = page.locator("#turn-480")
        expect(row).to_have_attribute("aria-selected", "true")
        page.keyboard.press(" ")
        paused_at = until(page, "player.audio.paused && player.audio.currentTime")
        block = page.locator("#blocks [data-index='480']")
        for part in (row, block, page.locator("#axis").get_by_text("0:40:00")):
            expect(part).to_be_in_viewport(ratio=0.99)
        assert block.bounding_box()["width"] >= 7
        assert page.evaluate("document.documentElement.scrollWidth") == width
        is_cut = "(names) => names.some((name) => name.scrollWidth > name.clientWidth)"
        assert not page.locator(".label span, .who").evaluate_all(is_cut)
        page.keyboard.press(" ")
        assert page.evaluate("player.audio.currentTime") >= paused_at
        page.goto("about:blank")

    path.unlink()
    page.goto(url)
    page.locator("#turn-700").click()
    expect(page.locator("#trouble")).to_be_in_viewport(ratio=1)


@pytest.mark.parametrize(
    ("name", "codec", "is_exact"),
    [
        ("a.flac", "flac", True),
        ("a.mp3", "libmp3lame", True),
        ("a.m4a", "aac", True),
        ("a.opus", "libopus", True),
        ("a.webm", "libopus", False),
        ("joined.opus", "libopus", False),
    ],
)
def test_a_file_is_played_as_it_is_only_if_seeking_is_exact(
    state, talk, tmp_path, name, codec, is_exact
):
    path = encode(tmp_path / name, talk[: 2 * RATE], codec, 48_000)
    if name.startswith("joined"):
        more = encode(tmp_path / "more.opus", talk[:RATE], codec, 48_000)
        path.write_bytes(path.read_bytes() + more.read_bytes())
    recording = add_doubtful(state, path, [(0, 1, 1, 1)], [], len(read_audio(path)) / RATE)
    assert bool(media_type_as_it_is(recording, path)) == is_exact


def test_an_ogg_copy_of_the_first_release_goes_only_once_it_is_replaced(
    export, state, talk, tmp_path
):
    path = encode(tmp_path / "a.flac", talk[:RATE], "flac")
    add_doubtful(state, path, [(0, 1, 1, 1)], [])
    export(state, "--copy-audio")
    (copy,) = tmp_path.glob("site/pages/*.mp3")
    old_copy = copy.rename(copy.with_suffix(".ogg"))
    hidden = path.rename(tmp_path / "offline")
    export(state)
    assert old_copy.name in (tmp_path / "site/pages/recording-1-1.html").read_text("utf-8")
    hidden.rename(path)
    export(state)
    assert list(tmp_path.glob("site/pages/*.preview.*")) == [copy]


def test_a_speakers_address_shows_nobody_else(cli, export, state, tmp_path):
    def headings():
        pages = tmp_path.glob("site/pages/speaker-*")
        return {path: re.search(r"<title>(\w+)", path.read_text("utf-8"))[1] for path in pages}

    add_recording(state, "/a.wav", [(n * RATE, (n + 1) * RATE, f"P{n}") for n in range(5)])
    export(state)
    before = headings()
    cli("correct", "/a.wav", "0.5", "P3", "--state", state.path)
    export(state)
    assert headings() == {path: name for path, name in before.items() if name != "P0"}


def test_a_second_export_leaves_no_page_of_a_removed_speaker(cli, export, indexed, tmp_path):
    export(indexed)
    (tmp_path / "site/pages/notes.html").write_text("mine")
    for name in ("Ada", "Ben"):
        cli("speakers", "remove", name, "--yes", "--state", indexed.path)
    export(indexed)
    assert not any("Ben" in path.read_text("utf-8") for path in tmp_path.rglob("site/**/*.html"))
    assert (tmp_path / "site/pages/notes.html").exists()


def test_a_long_recording_is_cut_into_pages(export, state, tmp_path):
    hour = 3600 * RATE
    add_recording(state, "/gone/long.wav", [(n * hour, n * hour + RATE, "Ada") for n in range(9)])
    export(state)
    pages = sorted(tmp_path.glob("site/pages/recording-*"))
    assert [path.read_text("utf-8").count("data-at=") for path in pages] == [4, 4, 1]
    (person,) = tmp_path.glob("site/pages/speaker-*")
    assert "recording-1-3.html#t=28800.0" in person.read_text("utf-8")
