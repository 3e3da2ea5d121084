"""When the loop commits."""

import math

import pytest

from streamspk.service.server.commit_scheduler import LOCK_PATIENCE_S, CommitScheduler


@pytest.mark.parametrize(("commit_s", "interval_s"), [(0, 0.05), (0.02, 0.1), (3, 0.2)])
def test_events_wait_longer_on_a_slow_disk_but_a_producer_never_does(commit_s, interval_s):
    scheduler = CommitScheduler()
    scheduler.succeeded(10 - commit_s, 10)
    assert scheduler.due_at == math.inf
    scheduler.request()
    assert scheduler.due_at == pytest.approx(10 + interval_s)
    assert not scheduler.is_due(10)
    scheduler.request_now()
    assert scheduler.is_due(10)


def test_a_full_disk_is_tried_again_after_a_pause():
    scheduler = CommitScheduler()
    scheduler.request_now()
    assert scheduler.failed(10, is_locked=False)
    assert scheduler.is_blocked
    assert not scheduler.is_due(10.4)
    assert scheduler.is_due(10.5)


def test_a_lock_is_a_fault_only_if_it_lasts():
    scheduler = CommitScheduler()
    assert not scheduler.failed(10, is_locked=True)
    assert scheduler.is_due(10)
    assert scheduler.failed(10 + LOCK_PATIENCE_S, is_locked=True)
