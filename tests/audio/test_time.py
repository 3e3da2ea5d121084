"""A source's own timestamps are the clock: through losses, pauses, late starts and changes."""

import os
import threading

import av
import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st

from streamspk.audio.clock import Clock, Gap, Timebase
from streamspk.audio.media import read_audio
from streamspk.units import RATE
from tests.audio.encode import Take, encode, encode_tracks
from tests.audio.sound import assert_same_sound, read

FRAME_S = 0.02


def assert_ends_in_time(got, wanted):
    """Audio that is misplaced anywhere moves the end."""
    assert_same_sound(got[len(wanted) - 2 * RATE :], wanted[-2 * RATE :])


@pytest.mark.parametrize("name", ["a.ts", "a.mkv"])
def test_short_losses_do_not_add_up(tmp_path, speech, name):
    take = Take(speech, "mp2", 48_000, keep=lambda at: at > 5 or at % 0.5 < 0.3)
    got, damage = read(encode_tracks(tmp_path / name, take, pes_payload_size="0"))
    assert "s of audio are missing in 10 places" in damage
    assert_ends_in_time(got, speech)


def test_a_long_dropout_in_a_broadcast_is_silence(tmp_path, speech):
    whole = np.tile(speech, 3)
    take = Take(whole, "mp2", 48_000, keep=lambda at: not 3 < at < 18)
    got, damage = read(encode_tracks(tmp_path / "a.ts", take, pes_payload_size="0"))
    assert damage == "15.0 s of audio are missing at 3 s"
    assert_ends_in_time(got, whole)


def test_pauses_for_which_opus_sends_nothing_are_no_damage(tmp_path, speech):
    take = Take(
        speech, "libopus", keep=lambda at: not (1 < at < 1.04 or 2 < at < 2.3 or 3 < at < 5)
    )
    got, damage = read(encode_tracks(tmp_path / "a.webm", take))
    assert damage is None
    assert_ends_in_time(got, speech)


def test_damage_to_opus_is_no_pause(tmp_path, speech):
    path = encode(tmp_path / "a.webm", speech, "libopus", options={"cluster_time_limit": "500"})
    raw = bytearray(path.read_bytes())
    raw[20_000:30_000] = bytes(10_000)
    path.write_bytes(raw)
    got, damage = read(path)
    assert damage
    assert_ends_in_time(got, speech)


def test_comfort_noise_in_amr_keeps_time_and_is_no_damage(tmp_path):
    sound = (b"\x3c" + bytes(range(31))) * 50  # a second at 12.2 kbit/s
    pause = (b"\x44" + bytes(5) + b"\x7c" * 4) * 20  # two seconds of comfort noise and no data
    (tmp_path / "a.amr").write_bytes(b"#!AMR\n" + pause + sound + pause + sound + pause)
    got, damage = read(tmp_path / "a.amr")
    assert (len(got), damage) == (8 * RATE, None)
    has_sound = np.abs(got).reshape(8, -1)[:, 1000:-1000].max(1) > 1e-4
    assert np.flatnonzero(has_sound).tolist() == [2, 5]


@pytest.mark.parametrize("codec", ["mp2", "aac"])
def test_sound_that_starts_long_after_the_picture_is_in_its_place(tmp_path, speech, codec):
    take = Take(speech[: 3 * RATE], codec, start_s=12)
    got, damage = read(encode_tracks(tmp_path / "a.ts", take, picture_s=15))
    assert damage is None
    assert_same_sound(got, np.pad(take.samples, (12 * RATE, 0)))


def vorbis(rate, channels, level):
    def write(path, samples):
        samples = np.tile(soxr.resample(samples, RATE, rate)[:, None], channels)
        soundfile.write(path, samples, rate, format="OGG", compression_level=level)
        return path

    return write


def coded(container, codec, rate=RATE, gains=(1,), **options):
    return lambda path, samples: encode(
        path, samples, codec, rate, gains, options=options, format=container
    )


MP3 = coded("mp3", "libmp3lame", 44_100)
AAC = coded("adts", "aac", 32_000)
TS = coded("mpegts", "mp2", 48_000)
CHANGES = {
    "Ogg, quality": (vorbis(22_050, 2, 0.2), vorbis(22_050, 2, 0.9)),
    "Ogg, rate and channels": (vorbis(16_000, 1, 0.5), vorbis(22_050, 2, 0.5)),
    "Ogg, codec": (vorbis(16_000, 2, 0.5), coded("ogg", "libopus")),
    "TS, PID": (TS, coded("mpegts", "mp2", 48_000, mpegts_start_pid="300")),
    "TS, codec": (TS, coded("mpegts", "ac3", 48_000, (1, 1))),
    "TS, programme": (TS, coded("mpegts", "aac", mpegts_service_id="7", mpegts_start_pid="99")),
    "TS, timestamps": (TS, TS),
    "MP3 to MP3": (MP3, MP3),
    "MP3 to AAC": (MP3, AAC),
    "AAC to MP3": (AAC, MP3),
    "FLAC, rate": (coded("flac", "flac"), coded("flac", "flac", 22_050)),
    "WAV, rate": (coded("wav", "pcm_s16le"), coded("wav", "pcm_s24le", 22_050)),
}


def joined(folder, speech, change):
    """The bytes of the speech's first three seconds and of the rest, each in its own coding."""
    halves = zip(CHANGES[change], np.split(speech, [3 * RATE]), strict=True)
    return b"".join(write(folder / "part", half).read_bytes() for write, half in halves)


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_midway_loses_nothing(tmp_path, speech, change):
    (tmp_path / "a").write_bytes(joined(tmp_path, speech, change))
    got, damage = read(tmp_path / "a")
    assert damage is None
    assert_same_sound(got[: 3 * RATE], speech[: 3 * RATE])
    assert_same_sound(got[3 * RATE :], speech[3 * RATE :], slack_s=0.2)


@pytest.mark.parametrize("change", ["Ogg, codec", "TS, PID", "MP3 to AAC"])
@pytest.mark.parametrize("piece", [97, 4_001])
def test_a_pipe_gives_what_a_file_does_however_it_is_cut(tmp_path, speech, change, piece):
    content = joined(tmp_path, speech, change)
    (tmp_path / "a").write_bytes(content)
    os.mkfifo(tmp_path / "pipe")

    def write():
        with (tmp_path / "pipe").open("wb", buffering=0) as pipe:
            for start in range(0, len(content), piece):
                pipe.write(content[start : start + piece])

    threading.Thread(target=write, daemon=True).start()
    assert_same_sound(read_audio(tmp_path / "pipe"), read_audio(tmp_path / "a"), slack_s=0.03)


@pytest.mark.parametrize("codec", ["mp2", "aac"])
def test_a_track_that_is_added_to_a_broadcast_is_read_and_the_first_goes_on(
    tmp_path, speech, codec
):
    first = Take(speech, codec, 48_000)
    both = encode_tracks(tmp_path / "a.ts", first, Take(speech[: 3 * RATE], start_s=5)).read_bytes()
    alone = encode_tracks(tmp_path / "b.ts", first).read_bytes()
    packets = [both[at : at + 188] for at in range(0, len(both), 188)]
    old_table = next(alone[at : at + 188] for at in range(0, 1880, 188) if is_pmt(alone[at:]))
    early = [old_table if is_pmt(packet) else packet for packet in packets[: len(packets) // 3]]
    (tmp_path / "a.ts").write_bytes(b"".join(early + packets[len(early) :]))
    got, damage = read(tmp_path / "a.ts", channels=(1,))
    assert damage is None
    assert_ends_in_time(got, speech)
    added = read(tmp_path / "a.ts", channels=(2,)).samples
    assert_same_sound(added[5 * RATE :], speech[: 3 * RATE])


def is_pmt(packet):
    return packet[1:3] == b"\x50\x00"  # FFmpeg's PID for it


def placed(timestamps_s, max_gap_s=3600):
    """Where a clock puts frames with these timestamps, by their numbers."""
    clock = Clock(Timebase(0, max_gap_s), 0.001, 0)
    items = []
    for number, at in enumerate(timestamps_s):
        frame = av.AudioFrame("s16", "mono", round(FRAME_S * RATE))
        frame.rate = RATE
        frame.pts = round(1000 * at)
        frame.dts = number
        items += clock.admit(frame)
    places = {}
    at = 0
    for item in (*items, *clock.finish()):
        if not isinstance(item, Gap):
            places[item.dts] = at
        at += item.seconds if isinstance(item, Gap) else FRAME_S
    return places


@given(st.lists(st.sampled_from([0, 0, 0, 0.02, 0.04, 0.3, 0.99, 1.5, 15]), max_size=80))
def test_every_frame_is_placed_at_its_timestamp_whatever_the_gaps(gaps_s):
    timestamps = np.cumsum(gaps_s) + FRAME_S * np.arange(len(gaps_s))
    assert list(placed(timestamps).values()) == pytest.approx(timestamps, abs=0.11)


@given(
    st.integers(1, 100),
    st.integers(1, 20),
    st.sampled_from([-900, -3, 2, 900, 9e4]),
    st.sampled_from([0, -700, 2_000]),
)
def test_a_few_damaged_timestamps_move_nothing(first, count, error_s, next_error_s):
    right = FRAME_S * np.arange(200)
    timestamps = right.copy()
    timestamps[first : first + count] += error_s
    if abs(error_s) > 60:
        timestamps[first + count] += next_error_s
    assert list(placed(timestamps).values()) == pytest.approx(right, abs=0.001)


@pytest.mark.parametrize("jump_s", [-500, 50_000])
def test_timestamps_that_start_afresh_leave_no_gap(jump_s):
    right = FRAME_S * np.arange(200)
    places = placed(right + jump_s * (right >= 1))
    assert list(places.values()) == pytest.approx(right, abs=0.001)


@pytest.mark.parametrize("speed", [0.997, 1.003])
def test_a_sample_clock_that_drifts_is_kept_to_the_timestamps(speed):
    timestamps = FRAME_S * speed * np.arange(6_000)
    places = placed(timestamps)
    assert len(places) > 0.995 * len(timestamps)
    assert list(places.values()) == pytest.approx(timestamps[list(places)], abs=0.13)
