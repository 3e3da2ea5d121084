"""The review site's pages and audio."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.archive.made import add_recording
from tests.audio.encode import encode

AWKWARD = '<img src=x onerror=alert(1)> & "Zoë"'


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(offline=True)
        faults = []
        page.add_init_script(
            "addEventListener('playing', (e) => window.began ??= e.target.currentTime, true)"
        )
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog))
        page.on(
            "request",
            lambda request: request.url.startswith(("file:", "data:")) or faults.append(request),
        )
        yield page
        browser.close()
    assert faults == []


def plays_from(page, start_s):
    page.wait_for_function(
        "window.began !== undefined && document.querySelector('audio').currentTime > began"
    )
    assert page.evaluate("began") == pytest.approx(start_s, abs=0.5)


def test_the_site_shows_and_plays_the_archive(cli, indexed, lines, page, talk, tmp_path):
    cli("index", encode(tmp_path / "50% #1?.wma", talk, "wmav2"), "--state", indexed.path)
    cli("speakers", "rename", "Ada", AWKWARD, "--state", indexed.path)
    cli("export", "--out", tmp_path / "site", "--format", "html", "--state", indexed.path)
    home = (tmp_path / "site/index.html").as_uri()
    assert (
        len(list((tmp_path / "site").rglob("*.ogg"))) == 1
    )  # a browser plays the other two as they are

    for title in ("show_2024", "50% #1?"):
        page.goto(home)
        page.fill("#filter", title)
        page.locator("#filtered tr:visible a").click()
        hit = lines(indexed, "search", "Ben", "--path", title)[1]
        page.locator(f".lane i[data-start='{hit['start']}']").click()
        plays_from(page, hit["start"])
        expect(page.locator("tr.now")).to_contain_text(
            f"Ben{100 * hit['confidence']:.0f}%".replace("Ben", "Ben ")
        )

    page.locator(".names").get_by_role("link", name=AWKWARD).click()
    expect(page.locator("h1")).to_have_text(AWKWARD)
    expect(page.locator("button.play")).to_have_count(2)

    page.goto(home)
    (voice,) = lines(indexed, "voices", "list")
    page.get_by_role("link", name=f"Voice {voice['id']}").click()
    expect(page.locator("code")).to_have_text(f"streamspk voices name {voice['id']} NAME")
    sample = page.locator("tr", has_text="show_2024").locator("button.play")
    sample.click()
    plays_from(page, float(sample.get_attribute("data-start")))


def test_a_second_export_leaves_no_page_of_a_removed_speaker(cli, indexed, tmp_path):
    export = ("export", "--out", tmp_path / "site", "--format", "html", "--state", indexed.path)
    cli(*export)
    (tmp_path / "site/pages/notes.html").write_text("mine")
    for name in ("Ada", "Ben"):
        cli("speakers", "remove", name, "--yes", "--state", indexed.path)
    cli(*export)
    assert not any(
        ">Ben<" in path.read_text("utf-8") for path in (tmp_path / "site").rglob("*.html")
    )
    assert (tmp_path / "site/pages/notes.html").exists()


def test_a_long_recording_is_cut_into_pages(cli, state, tmp_path, monkeypatch):
    monkeypatch.setattr("streamspk.archive.export.site.TURNS_PER_PAGE", 4)
    add_recording(
        state, "/gone/long.wav", [(n * 16_000, n * 16_000 + 8_000, "Ada") for n in range(9)]
    )
    cli("export", "--out", tmp_path, "--format", "html", "--state", state.path)
    assert [
        path.read_text("utf-8").count("<tr data-start")
        for path in sorted(tmp_path.glob("pages/recording*"))
    ] == [4, 4, 1]
