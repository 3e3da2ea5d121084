"""The journal under a clock that is wrong."""

import logging
from types import SimpleNamespace

import pytest

from streamspk.config import Config
from streamspk.service.server import expiry, retention
from streamspk.service.server.retention import DAY_S, JournalPruner
from streamspk.store.index.recordings import live_recording
from streamspk.store.index.turns import add_turn
from streamspk.store.index.voiceprints import made_by, put
from tests.store.test_journal import add, stored

TODAY = 1_800_000_000.0
YEAR_S = 365 * DAY_S


@pytest.fixture
def clock(monkeypatch):
    """The pruner's clocks: `elapsed` is true, and the system's time is `error` ahead."""
    clock = SimpleNamespace(elapsed=0.0, error=0.0)
    clock.monotonic = lambda: clock.elapsed
    clock.time = lambda: TODAY + clock.elapsed + clock.error
    monkeypatch.setattr(retention, "time", clock)
    monkeypatch.setattr(expiry, "time", clock)
    return clock


def left_after(seconds, clock, pruner, state):
    """The `seq` of the events that are left after some time of pruning to 90 days."""
    for _ in range(4):
        pruner.prune(90)
        clock.elapsed += seconds / 4
    return [event.seq for event in stored(state.db)]


@pytest.fixture
def journal(state):
    for age_days in (100, 80, 1.5, 0.1):
        add(state.db, TODAY - age_days * DAY_S)


@pytest.mark.parametrize("is_wrong_at_start", [False, True])
def test_a_year_ahead_for_a_while_prunes_nothing_more(
    state, journal, clock, caplog, is_wrong_at_start
):
    caplog.set_level(logging.INFO, "streamspk")
    clock.error = YEAR_S * is_wrong_at_start
    pruner = JournalPruner(state.db)
    clock.error = YEAR_S
    assert left_after(3, clock, pruner, state) == [2, 3, 4]
    assert "days ahead of the journal" in caplog.text
    assert "pruned 1 events" in caplog.text
    add(state.db, clock.time())
    restarted = JournalPruner(state.db)
    assert left_after(3_600, clock, restarted, state) == [2, 3, 4, 5]
    clock.error = 0
    assert left_after(4 * DAY_S, clock, restarted, state) == [2, 3, 4, 5]


def test_a_long_pause_is_believed_after_a_day(state, journal, clock):
    clock.elapsed = 50 * DAY_S
    pruner = JournalPruner(state.db)
    assert left_after(DAY_S, clock, pruner, state) == [2, 3, 4]
    assert left_after(1, clock, pruner, state) == [3, 4]


def test_an_event_from_the_future_does_not_keep_the_later_ones(state, clock):
    for days in (365, -95, 365, -5):
        add(state.db, TODAY + days * DAY_S)
    assert left_after(1, clock, JournalPruner(state.db), state) == [3, 4]


def test_a_clock_that_is_behind_prunes_nothing_more(state, journal, clock):
    pruner = JournalPruner(state.db)
    assert left_after(1, clock, pruner, state) == [2, 3, 4]
    clock.error = -YEAR_S
    add(state.db, clock.time())
    assert left_after(2 * DAY_S, clock, pruner, state) == [2, 3, 4, 5]
    clock.error = 0
    assert left_after(2 * DAY_S, clock, pruner, state) == [2, 3, 4, 5]


def test_a_year_ahead_for_hours_expires_no_voiceprint(state, clock):
    add_turn(state.db, live_recording(state.db, "radio", "r1"), 1, 0, 16_000, 1.0)
    put(state.db, "model", {1: b"voiceprint"})
    state.db.execute("UPDATE voices SET heard = ?", (TODAY,))
    expiring = expiry.VoiceprintExpiry(state)
    for error, hours, left in [(YEAR_S, 12, [1]), (0, 89 * 24, [1]), (0, 24, [])]:
        clock.error = error
        for _ in range(hours):
            expiring.run(Config())
            clock.elapsed += 3_600
        assert made_by(state.db, "model") == left
