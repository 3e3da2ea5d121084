"""Reading and printing places in a recording and times on air."""

from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamspk.errors import StreamspkError
from streamspk.times import NamePattern, clock, parse_air_time, parse_clock


@given(st.integers(0, 10**9))
def test_a_printed_time_reads_back(milliseconds):
    assert parse_clock(clock(16 * milliseconds, 3)) == 16 * milliseconds


def test_times_as_people_type_them():
    assert [parse_clock(text) / 16_000 for text in ("83.5", "1:23.5", " 90s", "1:02:03")] == [
        83.5,
        83.5,
        90,
        3723,
    ]
    assert clock(16_000 * 3600 - 16) == "1:00:00"
    assert parse_air_time("2024-03-01T18:00+01:00") == 1_709_312_400
    assert parse_air_time("2024-02-29", is_end=True) == datetime(2024, 3, 1).timestamp()
    with pytest.raises(StreamspkError, match="like 2024-03-01"):
        parse_air_time("01/02/2024")


@pytest.mark.parametrize(
    ("pattern", "path"),
    [
        ("%Y%m%d_%H%M", "/tapes/19990101_0000/news_20240301_1830.wav"),
        ("%Y/%m/%d/*_%H.%M", "/log/2024/03/01/radio 1_18.30.mp3"),
        ("(%d.%m.%y %H%M)", "/a/x (01.03.24 1830).wav"),
        ("%Y%m%d%H%M", "/a/202403011830_999999999999.wav"),
    ],
)
def test_a_pattern_finds_the_air_time_in_a_path(pattern, path):
    assert NamePattern(pattern).aired(path) == datetime(2024, 3, 1, 18, 30).timestamp()
    assert NamePattern(pattern).aired("/a/show.wav") is None


@pytest.mark.parametrize("pattern", ["%H%M", "%Y-%m", "%Y%m%d%d", "%Y%m%d%q", "%Y%m%d%"])
def test_a_pattern_without_one_whole_date_is_refused(pattern):
    with pytest.raises(StreamspkError, match="whole date"):
        NamePattern(pattern)
