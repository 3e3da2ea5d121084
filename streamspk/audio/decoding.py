"""Decodes a container's packets into blocks of float samples, at the source's own rate."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import av
import numpy as np
from av.audio.stream import AudioStream
from av.container import InputContainer

from streamspk.arrays import Floats
from streamspk.audio.resampling import finite

# A hole is a forward jump of the timestamps: audio that the source should have, but lacks.
_MIN_HOLE_S = 0.5  # a shorter jump is jitter
_MAX_HOLE_S = 3600.0
_MAX_BROADCAST_HOLE_S = 10.0  # where timestamps may start afresh, a longer jump is a splice
_MAX_BAD_FIRST_PACKETS = 3  # a stream that is joined midway begins with a few
_NOT_AUDIO_PREFIXES = (b"", b"ID3", b"TAG", b"APE")  # an empty packet, and tags
_MAX_INTERLEAVE_S = 4.0  # how far one track may run ahead of another in a file


class Block(NamedTuple):
    """A stretch of decoded audio."""

    samples: Floats  # (channels, n)
    rate: int


def audio_tracks(container: InputContainer) -> list[AudioStream]:
    """The tracks to decode: the main one, or all where each is a channel, as in broadcast MXF."""
    tracks = [track for track in container.streams.audio if track.codec_context is not None]
    all_mono_pcm = all(_is_mono_pcm(track) for track in tracks)
    if all_mono_pcm and len({track.rate for track in tracks}) == 1:
        return tracks
    best = container.streams.best("audio")
    return [track for track in tracks if best and track.index == best.index] or tracks[:1]


def _is_mono_pcm(track: AudioStream) -> bool:
    return track.codec_context.name.startswith("pcm_") and track.channels == 1


class Decoder:
    """Decodes audio tracks from start to end.

    Damaged or missing packets become silence, so that later times stay right. `report` is called
    with a description of each loss. The first track's timestamps are the clock for all tracks.
    """

    def __init__(
        self, container: InputContainer, tracks: list[AudioStream], report: Callable[[str], None]
    ) -> None:
        self.decoded_s = 0.0  # the length of the blocks given so far, silence included
        self._container = container
        self._tracks = tracks
        self._report = report
        self._queues = {track.index: av.AudioFifo() for track in tracks}
        self._rate = tracks[0].rate
        self._tick_s = float(tracks[0].time_base or 0)
        self._max_hole_s = _max_hole_s(container)
        # The timestamp that the next frame should have. It starts at the container's start, not
        # the track's, because in a video the sound may begin after the picture.
        self._expected_s = (container.start_time or 0) / av.time_base
        self._has_begun = False
        self._bad_packets = 0

    def blocks(self, block_s: float) -> Iterator[Block]:
        """Yields the audio in blocks of about `block_s`.

        If the source cannot be read on, FFmpeg's error is raised after the last good block.
        """
        try:
            yield from self._decode(block_s)
        except av.FFmpegError:
            yield from self._flush()
            raise
        yield from self._flush()

    def _decode(self, block_s: float) -> Iterator[Block]:
        clock_index = self._tracks[0].index
        # With several tracks, a block waits until the others have had time to catch up.
        full_s = block_s + (_MAX_INTERLEAVE_S if len(self._tracks) > 1 else 0)
        for packet in self._packets():
            index = packet.stream.index
            try:
                frames = packet.decode()
            except av.FFmpegError:
                self._note_bad_packet(packet)
                continue
            for frame in frames:
                assert isinstance(frame, av.AudioFrame)
                if index == clock_index:
                    if hole_s := self._advance_clock(frame):
                        yield from self._fill_hole(hole_s, block_s)
                    self._has_begun = True
                frame.pts = None  # or the queue would refuse a frame that does not follow on
                try:
                    self._queues[index].write(frame)
                except ValueError:  # the rate, layout or sample format has changed
                    yield from self._flush()
                    self._queues[index].write(frame)
                self._rate = frame.rate
                if self._queues[index].samples >= full_s * self._rate:
                    yield self._take(self._block_length(block_s))

    def _packets(self) -> Iterator["av.Packet[Any]"]:
        # After the last packet, PyAV raises IndexError if a stream appeared midway, as streams do
        # in broadcasts.
        with suppress(IndexError):
            yield from self._container.demux(self._tracks)

    def _note_bad_packet(self, packet: "av.Packet[Any]") -> None:
        """Reports a packet that cannot be decoded, unless it is a tag or one of the first few."""
        self._bad_packets += 1
        if not self._has_begun and self._bad_packets <= _MAX_BAD_FIRST_PACKETS:
            return
        if bytes(packet)[:3] not in _NOT_AUDIO_PREFIXES:
            self._report(f"damaged near {self._expected_s:.0f} s")

    def _advance_clock(self, frame: av.AudioFrame) -> float:
        """Moves the clock to the frame's end. Returns the seconds of the hole before it, or 0."""
        pts = frame.pts
        jump_s = 0.0 if pts is None else pts * self._tick_s - self._expected_s
        self._expected_s += jump_s
        self._expected_s += frame.samples / frame.rate
        return jump_s if _MIN_HOLE_S < jump_s < self._max_hole_s else 0.0

    def _fill_hole(self, hole_s: float, block_s: float) -> Iterator[Block]:
        """Yields what is queued, then `hole_s` of silence. A hole before any audio is no loss."""
        yield from self._flush()
        if self._has_begun:
            self._report(f"{hole_s:.1f} s of audio are missing at {self.decoded_s:.0f} s")
        channels = sum(track.channels for track in self._tracks)
        hole_length = round(hole_s * self._rate)
        block_length = self._block_length(block_s)
        for start in range(0, hole_length, block_length):
            length = min(block_length, hole_length - start)
            yield Block(np.zeros((channels, length), np.float32), self._rate)
        self.decoded_s += hole_s

    def _block_length(self, block_s: float) -> int:
        return max(round(block_s * self._rate), 1)

    def _flush(self) -> Iterator[Block]:
        """Yields what is queued, and makes new queues, which accept any rate and format."""
        if length := max(queue.samples for queue in self._queues.values()):
            yield self._take(length)
        self._queues = {index: av.AudioFifo() for index in self._queues}

    def _take(self, length: int) -> Block:
        """Takes `length` samples from every queue. A track that has fewer is padded with zeros."""
        self.decoded_s += length / self._rate
        frames = [queue.read(length, partial=True) for queue in self._queues.values()]
        if len(frames) == 1 and frames[0] is not None:
            return Block(_to_floats(frames[0]), self._rate)
        samples = np.zeros((len(frames), length), np.float32)
        for row, frame in zip(samples, frames, strict=True):
            if frame is not None:
                row[: frame.samples] = _to_floats(frame)[0]
        return Block(samples, self._rate)


def _max_hole_s(container: InputContainer) -> float:
    """The longest jump of this container's timestamps that is believed to be missing audio."""
    if av.format.Flags.ts_discont in av.format.Flags(container.format.flags):
        return _MAX_BROADCAST_HOLE_S
    if container.duration:
        return min(_MAX_HOLE_S, container.duration / av.time_base)
    return _MAX_HOLE_S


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
