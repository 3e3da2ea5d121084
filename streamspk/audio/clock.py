"""Places a track's frames in time by their timestamps, as far as those can be believed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import av

_TOLERANCE_S = 0.05  # how far the samples may run from the timestamps, which jitter
_MIN_LOSS_S = 0.015  # a smaller step is two clocks drifting apart, and no lost frame
_LARGE_JUMP_S = 1.0  # this needs confirming, for it may be one damaged timestamp
_CONFIRMATION_S = 1.0
_MAX_UNCONFIRMED_S = 60.0
_MAX_DROPPED_SHARE = 0.005  # far more than two clocks differ by
_MAX_SKEW_S = 10.0  # between tracks whose timestamps start afresh together


class Gap(NamedTuple):
    """Time for which a track has no audio."""

    start_s: float
    seconds: float
    is_loss: bool  # whether the timestamps leapt, after the track had begun


@dataclass(slots=True)
class Timebase:
    """What a source's tracks share: time in the recording = timestamp + `offset_s`."""

    offset_s: float
    max_gap_s: float  # a longer jump is a splice, after which the timestamps start afresh


class Clock:
    """One track's time. Frames go in, and come out with the gaps between them."""

    def __init__(self, timebase: Timebase, tick_s: float, start_s: float) -> None:
        self.end_s = start_s  # of what has come out
        self.offset_s = timebase.offset_s
        self._start_s = start_s
        self._timebase = timebase
        self._tick_s = tick_s
        self._drift_s = 0.0
        self._dropped_s = 0.0
        self._held: list[av.AudioFrame] = []  # since a large jump
        self._held_s = 0.0
        self._jump_s = 0.0

    def admit(self, frame: av.AudioFrame) -> Sequence[av.AudioFrame | Gap]:
        """Takes the next frame, and gives what is now certain."""
        pts = frame.pts
        length_s = frame.samples / frame.rate
        if pts is None or not self._tick_s:
            drift_s = self._jump_s if self._held else self._drift_s
        else:
            drift_s = pts * self._tick_s + self.offset_s - self.end_s - self._held_s
        if self._held:
            step_s = drift_s - self._jump_s
            if abs(step_s) > 2 * _TOLERANCE_S:  # another jump, before this one is confirmed
                is_real = step_s > -_LARGE_JUMP_S and 0 < self._jump_s < _MAX_UNCONFIRMED_S
                return [*self._release(is_real), *self.admit(frame)]
            if self._held_s >= _CONFIRMATION_S:
                return [*self._release(is_real=True), *self.admit(frame)]
        elif abs(drift_s) < _LARGE_JUMP_S:
            return self._follow(frame, length_s, drift_s)
        else:
            self._jump_s = drift_s
        self._held.append(frame)
        self._held_s += length_s
        return ()

    def _follow(
        self, frame: av.AudioFrame, length_s: float, drift_s: float
    ) -> Sequence[av.AudioFrame | Gap]:
        """Keeps the samples near the timestamps: by silence, or by leaving out a rare frame."""
        step_s = drift_s - self._drift_s
        self._drift_s = drift_s
        if drift_s > _TOLERANCE_S:
            gap = self._gap(drift_s, is_leap=step_s > _MIN_LOSS_S)
            self.end_s += length_s
            return gap, frame
        if drift_s < -2 * _TOLERANCE_S - length_s:
            allowed_s = _MAX_DROPPED_SHARE * (self.end_s - self._start_s)
            if self._dropped_s + length_s < allowed_s:
                self._dropped_s += length_s
                self._drift_s += length_s
                return ()
        self.end_s += length_s
        return (frame,)

    def _gap(self, seconds: float, is_leap: bool) -> Gap:
        gap = Gap(self.end_s, seconds, is_leap and self.end_s > self._start_s)
        self.end_s += seconds
        self._drift_s = 0.0
        return gap

    def _release(self, is_real: bool) -> list[av.AudioFrame | Gap]:
        """Gives the held frames: after a gap, or with the clock set anew, if their jump is real."""
        gap_s = self._jump_s if is_real else 0.0
        if not 0 <= gap_s <= self._timebase.max_gap_s:
            # Another track may have met this splice already.
            shared_s = gap_s + self._timebase.offset_s - self.offset_s
            if abs(shared_s) < _MAX_SKEW_S and shared_s != gap_s:
                gap_s = max(shared_s, 0)
            else:
                self._timebase.offset_s = self.offset_s - gap_s
                gap_s = 0.0
            self.offset_s += gap_s - self._jump_s
        is_leap = gap_s == self._jump_s
        items: list[av.AudioFrame | Gap] = [self._gap(gap_s, is_leap)] if gap_s else []
        items += self._held
        self.end_s += self._held_s
        self._held = []
        self._held_s = 0.0
        return items

    def finish(self, end_pts: int | None = None) -> Sequence[av.AudioFrame | Gap]:
        """Gives what is held, and the pause up to `end_pts`, if the track ends with one."""
        items = self._release(self._jump_s < _MAX_UNCONFIRMED_S) if self._held else []
        if end_pts is not None:
            pause_s = end_pts * self._tick_s + self.offset_s - self.end_s
            if 0 < pause_s <= self._timebase.max_gap_s:
                items.append(self._gap(pause_s, is_leap=False))
        return items
