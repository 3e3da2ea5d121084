"""A stream's audio between the socket and the engine: checked, in order, and bounded."""

import numpy as np

from streamspk.arrays import Samples
from streamspk.service.protocol import wire
from streamspk.service.protocol.hole import Hole
from streamspk.service.protocol.wire import Refused

_MAX_PARTS = 1000


def samples_of(payload: bytes, sample_format: str) -> Samples:
    """A message's payload as float32."""
    kind = np.dtype(wire.SAMPLE_TYPES[sample_format])
    if len(payload) > wire.MAX_MESSAGE_SAMPLES * kind.itemsize:
        raise Refused("too_large", f"a message holds at most {wire.MAX_MESSAGE_SAMPLES} samples")
    if len(payload) % kind.itemsize:
        raise Refused(
            "malformed", f"{len(payload)} bytes are no whole number of {sample_format} samples"
        )
    if kind.kind == "i":
        return np.frombuffer(payload, kind).astype(np.float32) / np.float32(32768)
    return np.frombuffer(payload, kind)


class Inbox:
    """The audio and the gaps of one stream that wait for the engine."""

    def __init__(self, position: int) -> None:
        self.received = position
        self.held_samples = 0
        self.waiting_since: float | None = None  # when the oldest part came
        self._parts: list[bytearray | Hole] = []

    def add_audio(self, position: int, samples: Samples, arrived: float) -> None:
        """Adds samples. Positions that are left out, and samples that are refused, become gaps."""
        if position < self.received:
            raise Refused(
                "bad_position", f"position {position} has been sent; the next is {self.received}"
            )
        if self.held_samples + len(samples) > wire.WINDOW_SAMPLES or len(self._parts) >= _MAX_PARTS:
            raise Refused("no_credit", "this audio is beyond the credit, and was dropped")
        if position > self.received:
            self.add_gap(position, "missing", arrived)
        if not len(samples):
            return
        if not np.abs(samples).max() <= wire.MAX_AMPLITUDE:
            self.add_gap(position + len(samples), "bad_samples", arrived)
            raise Refused(
                "bad_samples", f"samples must be finite and within {wire.MAX_AMPLITUDE:g}"
            )
        if not self._parts or isinstance(self._parts[-1], Hole):
            self._parts.append(bytearray())
        self._parts[-1] += samples.data  # type: ignore[operator]
        self.received += len(samples)
        self.held_samples += len(samples)
        self.waiting_since = self.waiting_since or arrived

    def add_gap(self, end: int, reason: str, arrived: float) -> None:
        if end <= self.received:
            raise Refused("bad_position", f"a gap must end after position {self.received}")
        if len(self._parts) > _MAX_PARTS:
            raise Refused("no_credit", "too many gaps are waiting")
        self._parts.append(Hole(end, reason))
        self.received = end
        self.waiting_since = self.waiting_since or arrived

    def empty(self) -> list[Samples | Hole]:
        """Takes out everything, in order, with adjacent audio joined."""
        parts = self._parts
        self._parts = []
        self.held_samples = 0
        self.waiting_since = None
        return [
            part if isinstance(part, Hole) else np.frombuffer(part, np.float32) for part in parts
        ]
