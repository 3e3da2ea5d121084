"""Decodes one audio track into a queue of float samples, with silence for what is missing."""

from collections import deque
from collections.abc import Iterable
from typing import Any, NamedTuple

import av
import numpy as np

from streamspk.arrays import Floats
from streamspk.audio.clock import Clock, Gap
from streamspk.audio.resampling import Resampler, finite
from streamspk.units import RATE

_MAX_PAUSE_PACKET_BYTES = 7  # AMR's comfort noise and empty frames, which FFmpeg cannot decode


class Block(NamedTuple):
    """A stretch of decoded audio."""

    samples: Floats  # (channels, n)
    rate: int


class _Silence(NamedTuple):
    length: int
    rate: int


class Track:
    """One audio track. Packets go in, and samples are taken out.

    With `resample` they are at 16 kHz. Without, they are at the track's own rate, which can change.
    """

    def __init__(
        self, codec: av.AudioCodecContext, clock: Clock, block_s: float, resample: bool
    ) -> None:
        self.codec = codec
        self.clock = clock
        self.channels = codec.channels  # 0 until the first frame, if no header tells
        self.has_begun = False
        self.gaps: list[tuple[float, float]] = []  # new leaps of the timestamps: (at, seconds)
        self.queued = 0  # samples, silence included
        self.queued_sound = 0
        self._block_s = block_s
        self._resampler = Resampler() if resample else None
        self._fifo = av.AudioFifo()
        self._fifo_rate = codec.sample_rate or RATE
        self._queue: deque[Block | _Silence] = deque()
        self._padded = 0  # samples of silence that were taken before they came
        self._pause_end: int | None = None

    @property
    def rate(self) -> int:
        """Of the samples that are taken next."""
        return self._queue[0].rate if self._queue else RATE

    def decode(self, packet: "av.Packet[Any] | None") -> bool:
        """Takes a packet, or None at the end. Gives whether it could be decoded."""
        try:
            frames = self.codec.decode(packet)
        except av.FFmpegError:
            if packet is None:
                return True
            is_pause = self.codec.name.startswith("amr") and packet.size <= _MAX_PAUSE_PACKET_BYTES
            if is_pause and packet.pts is not None:
                self._pause_end = packet.pts + (packet.duration or 0)
            return is_pause
        for frame in frames:
            self._add(self.clock.admit(frame))
        return True

    def finish(self) -> None:
        """Queues all that the decoder, the clock and the resampler still hold."""
        self.decode(None)
        self._add(self.clock.finish(self._pause_end))
        self._flush()

    def _add(self, items: Iterable[av.AudioFrame | Gap]) -> None:
        for item in items:
            if isinstance(item, Gap):
                self._add_gap(item)
                continue
            item.pts = None  # or the FIFO would refuse a frame that does not follow on
            try:
                self._fifo.write(item)
            except ValueError:  # the rate, layout or sample format has changed
                self._flush()
                self._fifo.write(item)
            self.has_begun = True
            self._fifo_rate = item.rate
            block = self._block_s * self._fifo_rate
            while self._fifo.samples >= block:
                self._move(max(round(block), 1))

    def _add_gap(self, gap: Gap) -> None:
        self._flush()
        if gap.is_loss:
            self.gaps.append((gap.start_s, gap.seconds))
        rate = RATE if self._resampler else self._fifo_rate
        length = round(gap.seconds * rate)
        taken = min(length, self._padded)
        self._padded -= taken
        if length > taken:
            self._queue.append(_Silence(length - taken, rate))
            self.queued += length - taken

    def _move(self, length: int) -> None:
        """Moves samples from the FIFO, which is quick for small frames, to the queue."""
        frame = self._fifo.read(length, partial=True)
        if frame is None:
            return
        samples = _to_floats(frame)
        self.channels = len(samples)
        if self._resampler:
            self._append(Block(self._resampler.push(samples.T, frame.rate).T, RATE))
        else:
            self._append(Block(samples, frame.rate))

    def _flush(self) -> None:
        """Empties the FIFO and the resampler, after which they accept any rate and layout."""
        self._move(self._fifo.samples)
        self._fifo = av.AudioFifo()
        if self._resampler:
            self._append(Block(self._resampler.finish().T, RATE))

    def _append(self, block: Block) -> None:
        if block.samples.size:
            self._queue.append(block)
            self.queued += block.samples.shape[1]
            self.queued_sound += block.samples.shape[1]

    def next_length(self) -> int:
        """The length of the queue's first piece, up to a block."""
        piece = self._queue[0]
        length = piece.length if isinstance(piece, _Silence) else piece.samples.shape[1]
        return min(length, max(round(self._block_s * piece.rate), 1))

    def take(self, length: int) -> Floats:
        """The next samples, as (channels, length). Silence stands in for those not yet queued."""
        if self.queued < length:
            self._add(self.clock.finish())
            self._flush()
        pieces: list[tuple[int, Floats]] = []
        taken = 0
        while self._queue and taken < length:
            piece = self._queue.popleft()
            wanted = length - taken
            if isinstance(piece, _Silence):
                if piece.length > wanted:
                    self._queue.appendleft(piece._replace(length=piece.length - wanted))
                taken += min(piece.length, wanted)
                continue
            if piece.samples.shape[1] > wanted:
                self._queue.appendleft(piece._replace(samples=piece.samples[:, wanted:]))
            pieces.append((taken, piece.samples[:, :wanted]))
            taken += pieces[-1][1].shape[1]
            self.queued_sound -= pieces[-1][1].shape[1]
        self.queued -= taken
        self._padded += length - taken
        if pieces and pieces[0][1].shape[1] == length:
            return pieces[0][1]
        channels = max([self.channels, *(len(samples) for _, samples in pieces)])
        joined = np.zeros((channels, length), np.float32)
        for start, samples in pieces:
            joined[:, start : start + samples.shape[1]] = widened(samples, channels)
        return joined


def widened(samples: Floats, channels: int) -> Floats:
    """Samples with that many channels. Where a track drops to fewer, its last fills the rest."""
    if len(samples) == channels:
        return samples
    return samples[np.minimum(np.arange(channels), len(samples) - 1)]


def _to_floats(frame: av.AudioFrame) -> Floats:
    """A frame's samples as finite floats, nominally in [-1, 1], in the shape (channels, n)."""
    raw = frame.to_ndarray()
    if not frame.format.is_planar:
        raw = raw.reshape(frame.samples, -1).T
    with np.errstate(over="ignore", invalid="ignore"):
        samples = raw.astype(np.float32, copy=False)
    if raw.dtype.kind == "f":
        return finite(samples)
    bits = 8 * raw.itemsize
    samples *= np.float32(2.0 ** (1 - bits))
    if raw.dtype.kind == "u":  # unsigned samples are now in [0, 2)
        samples -= 1
    return samples
