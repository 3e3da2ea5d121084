"""Reads when a Broadcast WAV file was recorded, from its `bext` chunk (EBU Tech 3285)."""

import re
import struct
from datetime import datetime, timedelta

from streamspk.audio.input.tapes import Tape
from streamspk.audio.lengths import wave_chunks

_ORIGINATION = struct.Struct("<320x10s8sQ")  # the date, the time, and TimeReference
_DAY = timedelta(days=1)
_NEAR = timedelta(hours=2)


def recorded_at(tape: Tape, rate: int) -> float | None:
    """The Unix time of the first sample, or None. The chunk's times are taken as local time.

    TimeReference counts the samples since midnight. Where it is unset, the origination time holds.
    """
    chunk = next((chunk for chunk in wave_chunks(tape) if chunk.name == b"bext"), None)
    fields = tape.peek(chunk.start, _ORIGINATION.size) if chunk else b""
    if len(fields) < _ORIGINATION.size:
        return None
    date, time, reference = _ORIGINATION.unpack(fields)
    try:
        year, month, day = _numbers(date)
        midnight = datetime(year, month, day)
        stated = _time_of_day(time)
        if not 0 < reference < 2 * _DAY.total_seconds() * rate:
            return None if stated is None else (midnight + stated).timestamp()
        start = timedelta(seconds=reference / rate)
        # The file may have been made on the other side of midnight.
        if stated and abs(start - stated) > _DAY - _NEAR:
            start += _DAY if start < stated else -_DAY
        return (midnight + start).timestamp()
    except (ValueError, OverflowError):
        return None


def _numbers(field: bytes) -> list[int]:
    """The standard allows any separator between the numbers."""
    return [int(number) for number in re.findall(rb"\d+", field)]


def _time_of_day(field: bytes) -> timedelta | None:
    match _numbers(field):
        case [hours, minutes, seconds] if hours < 24 and minutes < 60 and seconds < 60:
            return timedelta(hours=hours, minutes=minutes, seconds=seconds)
    return None
