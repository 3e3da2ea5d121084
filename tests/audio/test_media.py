"""Audio from files and standard input: every format, and what is wrong with real ones."""

import os
import struct
import subprocess
import sys
import time
from datetime import UTC, datetime

import av
import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st

from streamspk.audio.containers import NotMediaError
from streamspk.audio.files import media_files
from streamspk.audio.lengths import check_wave
from streamspk.audio.media import Media, read_audio, read_chunks
from streamspk.audio.resampling import Resampler
from streamspk.errors import StreamspkError
from streamspk.units import RATE
from tests.audio.encode import add_picture, audio_frame, broadcast_wav, encode, picture_packets
from tests.audio.sound import assert_same_sound, read

TS_PACKET_BYTES = 188


@pytest.mark.parametrize("kind", ["WAV", "WAVEX", "RF64", "W64"])
@pytest.mark.parametrize(
    "subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ALAW", "ULAW"]
)
def test_every_kind_of_wav_reads_as_libsndfile_reads_it(tmp_path, speech, kind, subtype):
    path = tmp_path / os.fsdecode("TAKE 1: é.WAV".encode())  # the same bytes in every locale
    soundfile.write(bytes(path), speech[:20_001], RATE, subtype, format=kind)
    got, damage = read(path)
    assert damage is None
    assert len(got) - 20_001 in range(8)  # W64 pads to eight bytes
    wanted, _ = soundfile.read(bytes(path))
    np.testing.assert_allclose(got[:20_001], wanted[:20_001], atol=1e-6)


@pytest.mark.parametrize(
    ("name", "codec", "rate", "gains", "picture"),
    [
        ("a.wav", "pcm_s16le", 8_000, (1,), None),
        ("a.flac", "flac", 96_000, (1, -1), None),
        ("a.wav", "pcm_s24le", 48_000, (0, 0, 1, 0, 0, 0), None),
        ("a.aiff", "pcm_s16be", 22_050, (0, 1), None),
        ("a.mp3", "libmp3lame", 44_100, (1, -0.8), "cover"),
        ("a.m4a", "aac", 32_000, (1, 0), None),
        ("a.opus", "libopus", 48_000, (1, 1), None),
        ("a.webm", "libopus", 48_000, (1,), None),
        ("a.wma", "wmav2", 44_100, (1, 1), None),
        ("a.mp4", "aac", 16_000, (1,), "video"),
        ("a.mkv", "ac3", 48_000, (1, 1), "video"),
        ("a.ts", "mp2", 48_000, (1, 1), "video"),
        ("a.mxf", "pcm_s16le", 48_000, (1, -1), "video"),
    ],
)
def test_containers_rates_and_channels_give_the_same_sound(
    tmp_path, speech, name, codec, rate, gains, picture
):
    got, damage = read(encode(tmp_path / name, speech, codec, rate, gains, picture), chunk_s=1.5)
    assert damage is None
    assert_same_sound(got, speech)


def test_channels_can_be_read_apart(tmp_path, speech):
    soundfile.write(tmp_path / "a.wav", np.stack([speech, speech[::-1]], axis=1), RATE, "FLOAT")
    np.testing.assert_array_equal(read_audio(tmp_path / "a.wav", channel=2), speech[::-1])
    with pytest.raises(StreamspkError, match=r"a\.wav: there is no channel 3"):
        read_audio(tmp_path / "a.wav", channel=3)


def test_an_offset_does_not_hide_an_inverted_channel(tmp_path, speech):
    stereo = np.stack([0.3 + speech / 9, 0.3 - speech / 9], axis=1)
    soundfile.write(tmp_path / "a.wav", stereo, RATE, "FLOAT")
    assert_same_sound(read_audio(tmp_path / "a.wav"), speech)


def test_mono_tracks_of_a_broadcast_file_are_its_channels(tmp_path, speech):
    wide = soxr.resample(speech, RATE, 48_000)
    with av.open(tmp_path / "a.mxf", "w") as out:
        video = add_picture(out)
        tracks = [out.add_stream("pcm_s24le", rate=48_000, layout="mono") for _ in range(2)]
        out.mux(picture_packets(video, 200))
        for start in range(0, len(wide), 1920):
            piece = wide[None, start : start + 1920]
            for gain, track in enumerate(tracks):  # the first track is silent
                out.mux(track.encode(audio_frame(piece * gain, 48_000, start)))
    assert_same_sound(read(tmp_path / "a.mxf", chunk_s=1).samples, speech)
    assert not read_audio(tmp_path / "a.mxf", channel=1).any()


def wav_with_size(path, speech, size, tail=b""):
    """Writes a WAV file whose header gives the audio `size` bytes, with `tail` after the audio."""
    soundfile.write(path, speech, RATE, "PCM_16")
    raw = bytearray(path.read_bytes())
    struct.pack_into("<I", raw, 4, min(size + 36, 2**32 - 1))  # the size of the rest of the file
    struct.pack_into("<I", raw, 40, size)
    path.write_bytes(raw + tail)
    return path


@pytest.mark.parametrize("size", [0, 0xFFFFFFFF, 0x7FFFFFFF, 32_000])
def test_a_wav_with_a_false_size_gives_all_its_audio(tmp_path, speech, size):
    got, damage = read(wav_with_size(tmp_path / "a.wav", speech, size))
    assert len(got) == len(speech)
    assert damage is None


@pytest.mark.parametrize("tail", [b"LIST\x10\0\0\0INFOINAM\x04\0\0\0abc\0", b"TAG" + b"x" * 125])
def test_tags_after_the_audio_are_not_played(tmp_path, speech, tail):
    path = wav_with_size(tmp_path / "a.wav", speech, 2 * len(speech), tail)
    assert len(read_audio(path)) == len(speech)


def test_a_wav_whose_size_wrapped_past_4_gib_is_read_on(tmp_path, speech):
    path = wav_with_size(tmp_path / "a.wav", speech, 2 * len(speech))
    os.truncate(path, path.stat().st_size + 2**32)  # sparse
    assert check_wave(path).runs_on
    chunks = read_chunks(path)
    assert sum(len(next(chunks)) for _ in range(3)) == 3 * len(speech)


def test_an_mp3_that_changes_rate_keeps_its_clock(tmp_path, speech):
    first = encode(tmp_path / "first.mp3", speech, "libmp3lame", rate=44_100, gains=(1, 1))
    second = encode(tmp_path / "second.mp3", speech, "libmp3lame", rate=22_050)
    (tmp_path / "a.mp3").write_bytes(first.read_bytes() + second.read_bytes())
    got, damage = read(tmp_path / "a.mp3")
    assert damage is None
    assert_same_sound(got[: len(speech)], speech)
    assert_same_sound(got[len(speech) :], speech, slack_s=0.25)


@pytest.mark.parametrize("frames", [20, 2_000_000])
def test_an_mp3_with_a_wrong_length_gives_all_its_audio(tmp_path, speech, frames):
    raw = bytearray(encode(tmp_path / "a.mp3", speech, "libmp3lame").read_bytes())
    struct.pack_into(">I", raw, raw.index(b"Info") + 8, frames)
    (tmp_path / "a.mp3").write_bytes(raw)
    assert abs(len(read_audio(tmp_path / "a.mp3")) - len(speech)) < 0.15 * RATE


def test_chained_ogg_streams_follow_each_other(tmp_path, speech):
    parts = []
    for _ in range(2):
        soundfile.write(tmp_path / "p.ogg", speech, RATE)
        parts.append((tmp_path / "p.ogg").read_bytes())
    (tmp_path / "a.ogg").write_bytes(b"".join(parts))
    got, damage = read(tmp_path / "a.ogg")
    assert damage is None
    assert_same_sound(got[len(speech) :], speech)


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.wav", "pcm_s16le", {}),
        ("a.flac", "flac", {}),
        ("a.mp3", "libmp3lame", {}),
        ("a.m4a", "aac", {"movflags": "faststart"}),
        ("a.mka", "flac", {}),
        ("a.wma", "wmav2", {}),
        ("a.opus", "libopus", {}),
    ],
)
def test_a_truncated_file_gives_its_good_part_and_says_so(tmp_path, speech, name, codec, options):
    path = encode(tmp_path / name, speech, codec, options=options)
    os.truncate(path, path.stat().st_size * 3 // 5)
    got, damage = read(path)
    assert damage
    assert 3 * RATE < len(got) < 6 * RATE
    assert_same_sound(got, speech[: len(got)])


@pytest.mark.parametrize(
    ("name", "codec"), [("a.flac", "flac"), ("a.m4a", "aac"), ("a.opus", "libopus")]
)
def test_times_after_a_damaged_stretch_stay_right(tmp_path, speech, name, codec):
    raw = bytearray(encode(tmp_path / name, speech, codec).read_bytes())
    raw[len(raw) // 3 : len(raw) // 2] = bytes(len(raw) // 2 - len(raw) // 3)
    (tmp_path / name).write_bytes(raw)
    got, damage = read(tmp_path / name)
    assert damage
    assert_same_sound(got[6 * RATE :], speech[6 * RATE :])


@pytest.mark.parametrize("rate", [16_000, 44_100])
def test_no_sample_is_nan_or_infinite(tmp_path, speech, rate):
    spoiled = np.stack([speech, speech], axis=1).astype(np.float64)
    spoiled[[5, 500, 5000, 50_000], 0] = [np.nan, np.inf, -1e300, 3e38]
    soundfile.write(tmp_path / "a.wav", spoiled, rate, "DOUBLE")
    assert_same_sound(read_audio(tmp_path / "a.wav"), soxr.resample(speech, rate, RATE))


@pytest.mark.parametrize("length", [0, 1, 100])
@pytest.mark.parametrize("name", ["a.wav", "a.aiff"])
def test_next_to_no_audio_is_no_error(tmp_path, name, length):
    soundfile.write(tmp_path / name, np.zeros((length, 2)), RATE)
    got, damage = read(tmp_path / name)
    assert len(got) == length
    assert damage is None


def test_what_cannot_be_read_is_named_with_its_cause(tmp_path):
    (tmp_path / "notes.wav").write_text("not audio\n" * 100)
    with pytest.raises(NotMediaError, match=r"notes\.wav: not audio"):
        read_audio(tmp_path / "notes.wav")
    with pytest.raises(StreamspkError, match=r"gone\.wav: No such file"):
        read_audio(tmp_path / "gone.wav")
    with pytest.raises(StreamspkError, match="Is a directory"):
        read_audio(tmp_path)


@pytest.mark.parametrize(
    "playlist",
    [
        "ffconcat version 1.0\nfile other.mp3\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:8\n#EXTINF:8,\nother.mp3\n#EXT-X-ENDLIST\n",
    ],
)
@pytest.mark.parametrize("name", ["show.mp3", "show.m3u8"])
def test_a_playlist_cannot_open_other_files(tmp_path, speech, playlist, name):
    encode(tmp_path / "other.mp3", speech[:RATE], "libmp3lame")
    (tmp_path / name).write_text(playlist)
    with pytest.raises(NotMediaError):
        read_audio(tmp_path / name)


def test_standard_input_is_read(tmp_path, speech):
    code = "from streamspk.audio.media import read_audio; print(len(read_audio('-')))"
    piped = wav_with_size(tmp_path / "a.wav", speech, 0xFFFFFFFF).read_bytes()
    assert int(subprocess.check_output([sys.executable, "-c", code], input=piped)) == len(speech)


@given(
    st.lists(
        st.tuples(st.sampled_from([8_000, 16_000, 44_100, 96_000]), st.integers(0, 5_000)),
        max_size=8,
    )
)
def test_resampling_keeps_time_through_changes_of_rate(parts):
    resampler = Resampler()
    length = sum(len(resampler.push(np.ones(n, np.float32), rate)) for rate, n in parts)
    length += len(resampler.finish())
    assert abs(length - sum(n * RATE / rate for rate, n in parts)) <= len(parts)


def test_a_folder_gives_its_recordings_once_and_in_order(tmp_path):
    for name in ("b.WAV", "a/c.flac", "a/._c.flac", ".trash/d.wav", "notes.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a/loop").symlink_to(tmp_path)
    assert media_files(tmp_path) == [tmp_path / "b.WAV", tmp_path / "a/c.flac"]


@pytest.fixture
def two_hours_east_of_utc():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "EET-2")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.usefixtures("two_hours_east_of_utc")
def test_a_broadcast_wav_tells_when_it_was_on_air(tmp_path, speech):
    with Media(broadcast_wav(tmp_path / "a.wav", speech, "2024:03:01", "18.30.05")) as media:
        assert media.aired == datetime(2024, 3, 1, 16, 30, 5, tzinfo=UTC).timestamp()
        assert_same_sound(np.concatenate(list(media.chunks())), speech)
    with Media(broadcast_wav(tmp_path / "a.wav", speech, "0000-00-00", "00:00:00")) as media:
        assert media.aired is None


@pytest.mark.parametrize(
    ("time_", "reference_s", "wanted"),
    [
        ("18:30:05", 0, "2024-03-01T18:30:05"),
        ("19:40:00", 66_605.5, "2024-03-01T18:30:05.5"),
        ("        ", 66_605.5, "2024-03-01T18:30:05.5"),
        ("00:00:00", 86_390, "2024-03-01T23:59:50"),
        ("00:20:00", 86_390, "2024-02-29T23:59:50"),
        ("18:30:05", 10**12, "2024-03-01T18:30:05"),
    ],
)
def test_the_bext_chunk_alone_gives_the_air_time(tmp_path, speech, time_, reference_s, wanted):
    tag = b"LIST\x18\0\0\0INFOICRD\x0c\0\0\0" + b"1999-12-31\0\0"
    reference = round(reference_s * RATE)
    path = broadcast_wav(tmp_path / "a.wav", speech[:RATE], "2024-03-01", time_, reference, tag)
    with Media(path) as media:
        assert media.aired == datetime.fromisoformat(wanted).timestamp()


def transport_packets(path, samples, pid):
    """The packets of an MPEG transport stream whose audio has the identifier `pid`."""
    raw = encode(path, samples, "mp2", 48_000, options={"mpegts_start_pid": str(pid)}).read_bytes()
    return [raw[start : start + TS_PACKET_BYTES] for start in range(0, len(raw), TS_PACKET_BYTES)]


def packet_pid(packet):
    return int.from_bytes(packet[1:3], "big") & 0x1FFF


def test_a_broadcast_in_which_other_streams_appear_is_read_to_its_end(tmp_path, speech):
    packets = transport_packets(tmp_path / "a.ts", speech, pid=256)
    other_audio = [
        packet
        for pid in range(300, 340)
        for packet in transport_packets(tmp_path / "b.ts", speech[:RATE], pid)
        if packet_pid(packet) == pid
    ]
    assert other_audio
    cut = len(packets) * 3 // 4
    (tmp_path / "a.ts").write_bytes(b"".join(packets[:cut] + other_audio + packets[cut:]))
    assert_same_sound(read_audio(tmp_path / "a.ts"), speech)


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.flac", "flac"), ("a.mp3", "libmp3lame"), ("a.m4a", "aac"), ("a.ts", "mp2")],
)
def test_random_damage_gives_finite_audio_or_one_line(tmp_path, speech, name, codec):
    raw = encode(tmp_path / name, speech[: 2 * RATE], codec).read_bytes()
    rng = np.random.default_rng(0)
    lengths = []
    for reach in [80, 800, len(raw)] * 5:
        spoiled = np.frombuffer(raw, np.uint8).copy()
        spoiled[rng.integers(reach, size=8)] = rng.integers(256, size=8)
        (tmp_path / name).write_bytes(spoiled)
        try:
            got = read_audio(tmp_path / name)
        except StreamspkError as error:
            assert "\n" not in str(error)
        else:
            assert np.isfinite(got).all()
            lengths.append(len(got))
    assert RATE < np.median(lengths) <= max(lengths) < 6 * RATE
