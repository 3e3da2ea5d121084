"""Packets to blocks of float samples, at the source's own rate and on the source's own clock."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, TypeAlias

import av
import numpy as np
from av.audio.stream import AudioStream
from av.container import InputContainer

from streamspk.arrays import Floats
from streamspk.audio.resampling import finite

Block: TypeAlias = tuple[Floats, int]  # (channels, n) samples, and their rate

_MIN_HOLE_S = 0.5  # a shorter jump of the timestamps is jitter
_MAX_HOLE_S = 3600.0
_MAX_BROADCAST_HOLE_S = 10.0  # where timestamps may start afresh, a longer jump is a splice
_BAD_FIRST_PACKETS = 3
_NO_AUDIO = (b"", b"ID3", b"TAG", b"APE")
_INTERLEAVE_S = 4.0  # how far one track may run ahead of another in a file


def audio_tracks(container: InputContainer) -> list[AudioStream]:
    """The main audio track, or all of them where each is one channel, as in broadcast MXF."""
    tracks = [track for track in container.streams.audio if track.codec_context is not None]
    kinds = {(track.codec_context.name[:4], track.channels, track.rate) for track in tracks}
    if len(kinds) == 1 and kinds.pop()[:2] == ("pcm_", 1):
        return tracks
    best = container.streams.best("audio")
    return [track for track in tracks if best and track.index == best.index] or tracks[:1]


class Decoder:
    """Decodes in order. Damaged or missing packets become silence, so later times stay right."""

    def __init__(
        self, container: InputContainer, tracks: list[AudioStream], report: Callable[[str], None]
    ) -> None:
        self._container = container
        self._tracks = tracks
        self._report = report
        self._queues = {track.index: av.AudioFifo() for track in tracks}
        self._rate = tracks[0].rate
        self.decoded_s = 0.0

    def blocks(self, block_s: float) -> Iterator[Block]:
        """Raises FFmpeg's error, after the last good block, if the source cannot be read on."""
        try:
            yield from self._decode(block_s)
        except av.FFmpegError:
            yield from self._drain()
            raise
        yield from self._drain()

    def _decode(self, block_s: float) -> Iterator[Block]:
        first = self._tracks[0]
        queues = self._queues
        tick_s = float(first.time_base or 0)
        spliced = av.format.Flags.ts_discont in av.format.Flags(self._container.format.flags)
        max_hole_s = _MAX_BROADCAST_HOLE_S if spliced else _MAX_HOLE_S
        full_s = block_s + (_INTERLEAVE_S if len(queues) > 1 else 0)
        # In a video, the sound may begin after the picture.
        due_s = (self._container.start_time or 0) / av.time_base
        if not spliced and self._container.duration:
            max_hole_s = min(max_hole_s, self._container.duration / av.time_base)
        begun = False
        bad_packets = 0
        for packet in self._packets():
            index = packet.stream.index
            try:
                frames = packet.decode()
            except av.FFmpegError:
                # A stream that is joined midway, or a tag, gives a bad packet that is no loss.
                bad_packets += 1
                if (begun or bad_packets > _BAD_FIRST_PACKETS) and bytes(packet)[
                    :3
                ] not in _NO_AUDIO:
                    self._report(f"damaged near {due_s:.0f} s")
                continue
            for frame in frames:
                assert isinstance(frame, av.AudioFrame)
                if index == first.index:
                    if (pts := frame.pts) is not None:
                        hole_s = pts * tick_s - due_s
                        if _MIN_HOLE_S < hole_s < max_hole_s:
                            yield from self._fill(hole_s, block_s, begun)
                        due_s += hole_s
                    due_s += frame.samples / frame.rate
                    begun = True
                frame.pts = None
                try:
                    queues[index].write(frame)
                except ValueError:  # the rate, layout or sample format has changed
                    yield from self._drain()
                    queues[index].write(frame)
                self._rate = frame.rate
                if queues[index].samples >= full_s * self._rate:
                    yield self._take(max(round(block_s * self._rate), 1))

    def _packets(self) -> Iterator["av.Packet[Any]"]:
        # After the last packet, PyAV trips over any stream that appeared midway, as they do in broadcasts.
        with suppress(IndexError):
            yield from self._container.demux(self._tracks)

    def _fill(self, hole_s: float, block_s: float, is_loss: bool) -> Iterator[Block]:
        yield from self._drain()
        if is_loss:
            self._report(f"{hole_s:.1f} s of audio are missing at {self.decoded_s:.0f} s")
        channels = sum(track.channels for track in self._tracks)
        length = round(hole_s * self._rate)
        step = max(round(block_s * self._rate), 1)
        for done in range(0, length, step):
            yield np.zeros((channels, min(step, length - done)), np.float32), self._rate
        self.decoded_s += hole_s

    def _drain(self) -> Iterator[Block]:
        if length := max(queue.samples for queue in self._queues.values()):
            yield self._take(length)
        self._queues.update({index: av.AudioFifo() for index in self._queues})

    def _take(self, length: int) -> Block:
        self.decoded_s += length / self._rate
        frames = [queue.read(length, partial=True) for queue in self._queues.values()]
        if len(frames) == 1 and frames[0] is not None:
            return _floats(frames[0]), self._rate
        block = np.zeros((len(frames), length), np.float32)
        for row, frame in zip(block, frames, strict=True):
            if frame is not None:
                row[: frame.samples] = _floats(frame)[0]
        return block, self._rate


def _floats(frame: av.AudioFrame) -> Floats:
    """(channels, n), nominally in [-1, 1]."""
    raw = frame.to_ndarray()
    if not frame.format.is_planar:
        raw = raw.reshape(frame.samples, -1).T
    with np.errstate(over="ignore", invalid="ignore"):
        block = raw.astype(np.float32, copy=False)
    if raw.dtype.kind == "f":
        return finite(block)
    block *= np.float32(2.0 ** (1 - 8 * raw.itemsize))
    if raw.dtype.kind == "u":
        block -= 1
    return block
