"""The producer's buffer and its air-time clock, with time under the test's control."""

from types import SimpleNamespace

import numpy as np
import pytest

from streamspk.audio.devices import Device, Piece
from streamspk.service.client.backlog import Backlog
from streamspk.service.client.feeds import Exhausted
from streamspk.service.client.following import follow_device
from streamspk.service.protocol.hole import Hole
from streamspk.units import RATE

SECOND = np.zeros(RATE, np.float32)


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=1000.0, step=0.0)
    clock.monotonic = lambda: clock.now
    clock.time = lambda: clock.now + clock.step
    monkeypatch.setattr("streamspk.service.client.backlog.time", clock)
    return clock


def play(backlog, clock, seconds, every_s=1.0, segment=1):
    """Puts audio in bursts of `segment` seconds, each second taking `every_s` on the clock."""
    for _ in range(seconds // segment):
        clock.now += every_s * segment
        for _ in range(segment):
            backlog.put(SECOND)


def holes(backlog):
    """Stops the backlog, and lists its holes as (start, end, reason) in seconds."""
    backlog.stop()
    position = 0
    found = []
    with pytest.raises(Exhausted):
        while True:
            item = backlog.take(position, 0)
            start = position
            position = item.end if isinstance(item, Hole) else position + len(item)
            if isinstance(item, Hole):
                found.append((round(start / RATE), round(position / RATE), item.reason))
    return found


def test_what_is_held_beyond_the_limit_becomes_one_hole(clock):
    backlog = Backlog(limit_s=10, live=True)
    play(backlog, clock, 30)
    assert holes(backlog) == [(0, 19, "buffer_full")]


def test_a_source_that_is_not_live_loses_nothing(clock):
    backlog = Backlog(limit_s=10, live=False)
    play(backlog, clock, 30, every_s=100)
    assert (holes(backlog), backlog.on_air) == ([], None)


@pytest.mark.parametrize(
    ("every_s", "segment"), [(1.0002, 1), (0.9998, 1), (1, 10)], ids=["slow", "fast", "segments"]
)
def test_air_time_follows_a_drifting_or_bursty_source_with_no_hole(clock, every_s, segment):
    backlog = Backlog(limit_s=60, live=True)
    for done in range(0, 20_000, 10):
        backlog.release(done * RATE)
        play(backlog, clock, 10, every_s, segment)
    assert backlog.on_air + 20_000 == pytest.approx(clock.now, abs=0.05)
    assert holes(backlog) == [(0, 19_990, "buffer_full")]  # only what was released


def test_audio_that_a_source_drops_in_silence_is_noticed_by_the_clock(clock):
    backlog = Backlog(limit_s=300, live=True)
    play(backlog, clock, 10)
    clock.now += 20
    play(backlog, clock, 60)
    assert holes(backlog) == [(41, 61, "fell_behind")]
    assert backlog.on_air == pytest.approx(1000, abs=0.1)


@pytest.mark.parametrize("step_s", [3600, -3600])
def test_a_step_of_the_system_clock_moves_the_air_time_and_makes_no_hole(clock, step_s):
    backlog = Backlog(limit_s=300, live=True)
    play(backlog, clock, 10)
    clock.step = step_s
    play(backlog, clock, 60)
    backlog.interrupt("source_lost")
    clock.now += 5
    play(backlog, clock, 1)
    assert holes(backlog) == [(70, 75, "source_lost")]
    assert backlog.on_air == pytest.approx(1000 + step_s, abs=0.1)


def test_a_live_pipe_that_falls_silent_is_logged_once(clock, caplog):
    backlog = Backlog(limit_s=300, live=True)
    play(backlog, clock, 1)
    for _ in range(5):
        clock.now += 20
        assert backlog.take(RATE, 0) is None
    assert caplog.text.count("has given no audio") == 1


def test_an_overflow_is_a_hole_as_long_as_the_stall(clock, monkeypatch):
    """No virtual device overflows, so the card is played here."""
    backlog = Backlog(limit_s=300, live=True)
    stalls = [0, 0, 3, 0]

    class Card:
        def __init__(self, *_):
            pass

        __enter__ = __exit__ = __init__

        def read(self):
            stall = stalls.pop(0)
            clock.now += 1 + stall
            if not stalls:
                backlog.stop()
            return Piece(SECOND[None], RATE, bool(stall))

    monkeypatch.setattr("streamspk.service.client.following.Recorder", Card)
    follow_device(backlog, Device(0, "card", 1, RATE, False), None)
    assert holes(backlog) == [(2, 5, "overflow")]
