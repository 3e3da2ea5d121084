"""The pages as people use them, in Chromium and Firefox."""

import io
import queue
from concurrent.futures import ThreadPoolExecutor
from itertools import count, takewhile

import pytest
import soundfile
from playwright.sync_api import expect

from streamspk.service.client.sender import send
from streamspk.units import RATE
from tests.web.browsers import chromium, firefox, heard_at, until, watched_page
from tests.web.made import AWKWARD, LEAD_S, add_crowded, add_doubtful

TURNS = [
    (LEAD_S + 1, LEAD_S + 5, 1, 1),
    (LEAD_S + 7, LEAD_S + 11, 2, 1),
    (LEAD_S + 30, LEAD_S + 38, 3, 1),
]
VOICES = [("Ada", 0.85), ("Ben", 0.5), ("Ben", 0.81)]


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser, web):
    with watched_page(browser, web.base) as opened:
        yield opened


@pytest.fixture
def doubtful(served, mp3, tmp_path):
    """A recording of the test's own, of the variable-bitrate MP3, with three doubts."""
    path, samples = mp3
    (link := tmp_path / path.name).symlink_to(path)
    return add_doubtful(served, link, TURNS, VOICES, len(samples) / RATE)


def names(state, recording):
    turns = state.index().named_turns(recording, 0.8)
    return [turn.label if turn.corrected else None for turn in turns]


def work_the_queue(page, web, served, recording, samples):
    """It uses only what both browsers' drivers have."""

    def press(keys):
        page.keyboard.type(keys)

    def asked(text):
        until(page, f"document.getElementById('why').textContent.includes('{text}')")

    page.goto(f"{web.base}queue?recording={recording.id}&token={web.token}")
    asked("only 81% sure")
    assert "token" not in page.evaluate("() => location.href")
    talk = samples[LEAD_S * RATE :]
    assert heard_at(page, lambda: press(" "), talk) == pytest.approx(30, abs=0.1)
    press("a")
    asked("only 85% sure")
    press("u")
    asked("50% sure")
    assert names(served, recording) == ["unknown-1", None, "Ben"]
    press("z")
    asked("only 85% sure")
    press("nrZoe\n")
    until(page, "!document.getElementById('finished').hidden")
    assert names(served, recording) == [None, "Zoe", "Ben"]


def test_the_queue_is_worked_by_keyboard_in_chromium(page, web, served, doubtful, mp3):
    work_the_queue(page, web, served, doubtful, mp3[1])
    page.reload()
    expect(page.locator("#candidate")).to_have_text("Ada")
    enrolled, _ = soundfile.read(io.BytesIO(web.ask("enrolled?name=Ada").body))
    assert heard_at(page, lambda: page.keyboard.press("e"), enrolled) < 0.1


def test_firefox_works_the_queue_and_plays_the_static_site(
    cli, web, served, doubtful, mp3, tmp_path
):
    export = ("--format", "html", "--path", tmp_path.name, "--out", tmp_path / "site")
    cli("export", *export, "--state", served.path)
    (tmp_path / "profile").mkdir()
    with firefox(tmp_path / "profile") as page:
        work_the_queue(page, web, served, doubtful, mp3[1])
        page.goto((tmp_path / f"site/pages/recording-{doubtful.id}-1.html").as_uri())
        heard = heard_at(page, lambda: page.click("#turn-2"), mp3[1][LEAD_S * RATE :])
        assert heard == pytest.approx(30, abs=0.15)


def test_a_turn_a_voice_and_a_stretch_are_corrected_in_place(page, web, served, doubtful):
    page.goto(f"{web.base}recording?id={doubtful.id}&token={web.token}#t={LEAD_S + 7}")
    rows = page.locator("#turns > div")
    expect(page.locator("#chosen")).to_contain_text("perhaps Ben, 50%")
    page.keyboard.type(f"vr{AWKWARD}\n")
    expect(rows.nth(1)).to_contain_text(f"{AWKWARD}corrected")
    expect(page.locator("#chosen-who")).to_have_text(AWKWARD)

    expect(page.get_by_label("This turn")).to_be_checked()
    page.locator("#blocks i").nth(2).scroll_into_view_if_needed()
    box = page.locator("#blocks i").nth(2).bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 5)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] + 9, box["y"] + 5)
    page.mouse.up()
    page.keyboard.press("u")
    expect(rows).to_have_count(4)
    assert names(served, doubtful) == [None, AWKWARD, None, "unknown-3"]
    page.get_by_role("button", name="Undo").click()
    expect(rows).to_have_count(3)

    # What another window or a command does shows too.
    web.ask("do/correct", {"recording": doubtful.id, "voice": 1, "name": "Elsewhere"})
    expect(rows.first).to_contain_text("Elsewhere")


def test_every_page_fits_a_phone(page, web, served, tmp_path):
    crowded = add_crowded(served, tmp_path / f"{'a_very_long_name_' * 6}.wav")
    page.set_viewport_size({"width": 390, "height": 780})
    page.goto(web.url)
    for path in (
        "queue",
        "people",
        "voices",
        "live",
        "person?name=Ada",
        f"recording?id={crowded.id}",
    ):
        assert page.evaluate("document.documentElement.scrollWidth") == 390, page.url
        page.goto(web.base + path)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.goto(f"{web.base}recordings")
    page.keyboard.type("/very LONG")
    expect(page.locator("#recordings tbody tr")).to_have_count(1)


def test_a_guest_is_named_on_air_and_the_caption_follows(browser, page, web, rig, voices):
    chunks = queue.Queue()
    with ThreadPoolExecutor() as pool, watched_page(browser, web.base) as overlay:
        sending = pool.submit(
            send, rig.address, "on-air", takewhile(len, (chunks.get() for _ in count()))
        )
        try:
            overlay.goto(f"{web.caption_url}&stream=on-air&steady=0.1")
            page.goto(f"{web.base}live?token={web.token}")
            speaking = page.locator(".stream", has_text="on-air").locator(".speaking")
            chunks.put(voices["Ada"][: 8 * RATE])
            expect(speaking).to_contain_text("Ada")
            expect(overlay.locator(".shown")).to_have_text("Ada")

            chunks.put(voices["guest"][: 8 * RATE])
            expect(overlay.locator(".shown")).to_have_count(0)
            speaking.get_by_role("button", name="Name…").click()
            page.get_by_label("Know this voice").uncheck()
            page.fill("#name", AWKWARD)
            page.keyboard.press("Enter")
            expect(page.locator("#messages")).to_contain_text("This voice is now")
            chunks.put(voices["guest"][8 * RATE : 9 * RATE])
            expect(overlay.locator(".shown")).to_have_text(AWKWARD)
            expect(speaking).to_contain_text(AWKWARD)
            (now,) = web.ask("api/now?stream=on-air").json()["streams"]
            assert (now["speaking"], now["speaker"]) == (True, AWKWARD)
        finally:
            chunks.put(())
        sending.result()
        expect(overlay.locator(".shown")).to_have_count(0)
