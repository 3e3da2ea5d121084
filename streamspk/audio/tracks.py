"""Decodes all of a source's audio tracks side by side, as the channels of one stream."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import av
import numpy as np
from av.audio.stream import AudioStream
from av.container import InputContainer

from streamspk.arrays import Floats
from streamspk.audio.clock import Clock, Timebase
from streamspk.audio.damage import Damage
from streamspk.audio.decoding import Block, Track, widened
from streamspk.audio.opening import Reader
from streamspk.units import RATE

_MAX_GAP_S = 3600.0  # unless the source states a greater length
_MAX_STATED_GAP_S = 86_400.0
_MAX_LIVE_GAP_S = 60.0  # a live source's longer gaps are measured by the producer's clock
_MAX_INTERLEAVE_S = 30.0  # how far one track may run ahead of another
_MAX_LIVE_INTERLEAVE_S = 2.0
_MAX_PROBED_S = 10.0  # FFmpeg looks no further than this for a broadcast's tracks
_MAX_BAD_FIRST_PACKETS = 3  # a stream that is joined midway begins with a few
_TAGS = (b"ID3", b"TAG", b"APE")
_CODECS_WITH_PAUSES = ("opus", "libopus", "amr", "speex", "g729", "g723", "ilbc")
_MAX_FRAMING_BYTES = 2_000  # between two packets; more was skipped as damaged


class Layout:
    """Numbers the channels of all tracks, in order. One that appears later gets the next number."""

    def __init__(self) -> None:
        self.channels = 0
        self._rows: dict[int, list[int]] = {}  # by the track's id

    def rows(self, streams: Sequence[AudioStream]) -> list[list[int]]:
        """Each track's rows in a block. A new track takes over those of one that has gone."""
        keys = [stream.id if stream.id > 0 else -stream.index for stream in streams]
        if len(set(keys)) < len(keys):
            keys = [-stream.index for stream in streams]
        gone = [key for key in self._rows if key not in keys]
        for key, stream in zip(keys, streams, strict=True):
            if key not in self._rows:
                self._rows[key] = self._rows.pop(gone.pop(0)) if gone else []
            self.widen(self._rows[key], stream.channels)
        return [self._rows[key] for key in keys]

    def widen(self, rows: list[int], channels: int) -> None:
        while len(rows) < channels:
            rows.append(self.channels)
            self.channels += 1


class Decoder:
    """Decodes a source from start to end, part after part, by its own timestamps."""

    def __init__(self, reader: Reader, damage: Damage) -> None:
        self.layout = Layout()
        self.decoded_s = 0.0  # the length of the blocks given so far, silence included
        self._reader = reader
        self._damage = damage
        self._live = False
        self._has_skipped = False
        self._timebase: Timebase | None = None
        self._tracks: list[Track] = []
        self._rows = self.layout.rows(reader.streams)

    def blocks(self, block_s: float, live: bool) -> Iterator[Block]:
        """Yields the audio in blocks of up to `block_s`.

        If the source cannot be read on, FFmpeg's error is raised after the last good block.
        """
        self._live = live
        while True:
            failure = None
            self._tracks = self._new_tracks(block_s)
            try:
                yield from self._decode(self._emitter(block_s))
            except av.FFmpegError as error:
                failure = error
            for track in self._tracks:
                track.finish()
            self._note_gaps()
            while any(track.queued for track in self._tracks):
                yield self._take(min(max(t.queued for t in self._tracks), round(block_s * RATE)))
            if not self._reader.next_part():
                if failure:
                    raise failure
                return
            self._rows = self.layout.rows(self._reader.streams)

    def _new_tracks(self, block_s: float) -> list[Track]:
        """A part's tracks. A transport stream's timestamps run on; any other part's begin anew."""
        reader = self._reader
        container = reader.container
        start_s = (container.start_time or 0) / av.time_base
        is_broadcast = container.format.name == "mpegts"
        if self._timebase is None:
            self._timebase = Timebase(-reader.first_timestamp_s, self._max_gap_s(container))
        elif not is_broadcast:
            self._timebase = Timebase(self.decoded_s - start_s, self._max_gap_s(container))
        tracks = []
        for stream in reader.streams:
            tick_s = 0.0 if reader.codec else float(stream.time_base or 0)
            clock = Clock(self._timebase, tick_s, self.decoded_s)
            late_s = (stream.start_time or 0) * tick_s - start_s
            if is_broadcast and late_s > _MAX_PROBED_S:
                clock.offset_s -= late_s  # another programme of a multiplex, with its own clock
            codec = reader.codec or stream.codec_context
            tracks.append(Track(codec, clock, block_s, resample=len(reader.streams) > 1))
        return tracks

    def _max_gap_s(self, container: InputContainer) -> float:
        if self._live:
            return _MAX_LIVE_GAP_S
        may_jump = av.format.Flags.ts_discont in av.format.Flags(container.format.flags)
        if container.duration and not may_jump:
            return min(_MAX_STATED_GAP_S, container.duration / av.time_base)
        return _MAX_GAP_S

    def _decode(self, emit: Callable[[], Iterator[Block]]) -> Iterator[Block]:
        """Decodes a part, up to its end or to a packet with which something else begins."""
        reader = self._reader
        by_index = {s.index: track for s, track in zip(reader.streams, self._tracks, strict=True)}
        # Where a gap can be a pause, only skipped bytes show that it is damage.
        counts_bytes = len(reader.container.streams) == 1 and not reader.is_scanned
        counts_bytes &= self._tracks[0].codec.name.startswith(_CODECS_WITH_PAUSES)
        next_byte = None
        good = None
        bad_packets = 0
        for packet in self._packets():
            if counts_bytes and (position := packet.pos) is not None:
                self._has_skipped |= position - (next_byte or position) > _MAX_FRAMING_BYTES
                next_byte = max(position, next_byte or 0) + packet.size
            track = by_index[packet.stream_index]
            if track.decode(packet):
                good = packet
            else:
                bad_packets += 1
                if good is not None and reader.ends_at(good.pos, packet.pos):
                    return
                if track.has_begun or bad_packets > _MAX_BAD_FIRST_PACKETS:
                    self._note_bad_packet(packet, track)
            if track.queued:
                self._note_gaps()
                yield from emit()

    def _packets(self) -> Iterator["av.Packet[Any]"]:
        """A part's packets. Where the demuxer fails because something else begins, they end."""
        reader = self._reader
        last = None
        try:
            # After the last packet, PyAV raises IndexError if a stream appeared midway.
            with suppress(IndexError):
                for packet in reader.container.demux(reader.streams):
                    if packet.size:
                        last = packet
                        yield packet
        except av.FFmpegError:
            if last is None or last.pos is None or not reader.ends_at(None, last.pos + last.size):
                raise

    def _note_bad_packet(self, packet: "av.Packet[Any]", track: Track) -> None:
        if not bytes(packet).startswith(_TAGS):
            self._damage.note(f"damaged near {track.clock.end_s:.0f} s")

    def _note_gaps(self) -> None:
        """Reports the new gaps, unless they are pauses for which the encoder sent nothing."""
        are_losses = self._has_skipped or self._reader.has_losses
        for track in self._tracks:
            if are_losses or not track.codec.name.startswith(_CODECS_WITH_PAUSES):
                for start_s, seconds in track.gaps:
                    self._damage.note_missing(start_s, seconds)
            track.gaps.clear()

    def _emitter(self, block_s: float) -> Callable[[], Iterator[Block]]:
        """A function that yields the blocks for which no track has to be waited for any longer."""
        length = round(block_s * RATE)
        patience = length + RATE * (_MAX_LIVE_INTERLEAVE_S if self._live else _MAX_INTERLEAVE_S)
        tracks = self._tracks

        def is_ready() -> bool:
            if len(tracks) == 1:
                return tracks[0].queued > 0
            is_overdue = any(track.queued_sound > patience for track in tracks)
            return is_overdue or all(track.queued >= length for track in tracks)

        def emit() -> Iterator[Block]:
            while is_ready():
                yield self._take(length)

        return emit

    def _take(self, length: int) -> Block:
        """The next block of all tracks. A lone track's comes as it is, at its own rate."""
        first = self._tracks[0]
        rate = first.rate
        if len(self._tracks) == 1:
            length = first.next_length()
        self.decoded_s += length / rate
        pieces = [track.take(length) for track in self._tracks]
        for rows, samples in zip(self._rows, pieces, strict=True):
            self.layout.widen(rows, len(samples))
        return Block(self._arranged(pieces, length), rate)

    def _arranged(self, pieces: Sequence[Floats], length: int) -> Floats:
        if len(pieces[0]) == self.layout.channels > 0:
            return pieces[0]
        samples = np.zeros((max(self.layout.channels, 1), length), np.float32)
        for rows, piece in zip(self._rows, pieces, strict=True):
            if len(piece):
                samples[rows] = widened(piece, len(rows))
        return samples
