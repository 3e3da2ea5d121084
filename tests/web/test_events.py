"""`/api/events` and `/api/now`, beside a real daemon."""

import asyncio
import json
from datetime import UTC, datetime

import msgspec

from streamspk import events
from streamspk.store import journal
from streamspk.web.live import _messages
from streamspk.web.on_air import OnAir
from tools.bench.rig import wait_until
from tools.bench.web import Subscriber, through_restarts


def test_subscribers_lose_nothing_when_the_daemon_is_killed(web, rig, conversation):
    stored, whole = through_restarts(web, rig, 100, conversation, restart_web=False)
    assert stored > 10
    assert whole == 100

    turns = [event.seq for event in rig.events("restarted") if event.type == "turn"]
    late = Subscriber(web, "?from_seq=1&type=turn&stream=restarted")
    wait_until(lambda: [seq for seq, _ in late.received] == turns)
    late.stop()
    assert [json.loads(body)["seq"] for _, body in late.received] == turns

    def states():
        return {each["stream"]: each["state"] for each in web.ask("api/now").json()["streams"]}

    wait_until(lambda: states().items() >= {"restarted": "ended", "expected": "absent"}.items())


def test_a_position_that_the_journal_never_had_is_refused(web):
    assert "journal ends" in web.ask("api/events", None, 409, last_event_id="99999").text
    web.ask("api/events", None, 400, last_event_id="x")
    assert "speaker_change" in web.ask("api/events?type=nothing", None, 400).text


def store(state, kind, **fields):
    with state.transaction() as db:
        seq = journal.latest_seq(db) + 1
        common = {"seq": seq, "stream": "studio", "run": "r", "at": 0, "time": datetime.now(UTC)}
        journal.append(db, kind(**common, **fields))


def test_without_a_daemon_the_journal_is_read_and_nobody_speaks(state):
    store(state, events.StreamStarted, source="")
    store(state, events.SpeakerChange, turn=1, start=0)
    named = {"speaker": "Ada", "label": "Ada", "confidence": 1, "llr": 0, "candidates": ()}
    store(state, events.Identity, turn=1, start=0, **named)
    state.db.execute("DELETE FROM events WHERE seq < 3")

    async def read():
        on_air = OnAir(state.path, state.db)
        messages = _messages(on_air, 1, lambda _: True, "")
        text = (await anext(messages) + await anext(messages)).decode()
        await messages.aclose()
        on_air.close()
        return text, msgspec.to_builtins(on_air.now()), on_air.subscribers

    text, now, subscribers = asyncio.run(read())
    assert text.startswith(
        'id: 2\nevent: pruned\ndata: {"asked_seq":1,"first_seq":3}\n\nid: 3\ndata: {'
    )
    (stream,) = now["streams"]
    assert (now["daemon"], stream["state"], stream["speaker"]) == ("absent", "absent", None)
    assert subscribers == 0
