"""Tracks and channels are chosen and combined by what they hold."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import fftconvolve

from streamspk.audio.channels.mixer import Mixer
from streamspk.audio.decoding import Block
from streamspk.audio.media import Media, read_audio
from streamspk.units import RATE
from tests.audio.encode import Take, encode, encode_tracks
from tests.audio.sound import assert_same_sound, read

LENGTH = 12 * RATE
SECONDS = np.arange(LENGTH) / RATE
IS_EARLY = SECONDS < 6
FILE_S = 8
LIVE_S = 0.16


@pytest.fixture(scope="module")
def ada(voices):
    return voices["Ada"][RATE : RATE + LENGTH]


@pytest.fixture(scope="module")
def ben(voices):
    return voices["Ben"][RATE : RATE + LENGTH]


def noise(amplitude, seed=0):
    return amplitude * np.random.default_rng(seed).normal(size=LENGTH)


def late(samples, by):
    return np.pad(samples, (by, 0))[:LENGTH]


def mixed(channels, block_s=FILE_S, selection=None):
    """The mix of these channels, and the mixer that made it."""
    samples = np.array(channels, np.float32)
    step = round(block_s * RATE)
    blocks = (Block(samples[:, at : at + step], RATE) for at in range(0, samples.shape[1], step))
    mixer = Mixer(selection, "test")
    return np.concatenate(list(mixer.chunks(blocks))), mixer


def assert_is(got, wanted, from_s=0.0):
    """The same samples, but for their scale and a fiftieth of their power."""
    assert len(got) == len(wanted)
    start = round(from_s * RATE)
    assert abs(np.corrcoef(got[start:], wanted[start:])[0, 1]) > 0.99


@pytest.mark.parametrize("delay", [3, 48, 400, 5_000])
def test_a_late_copy_counts_once(ada, delay):
    got, mixer = mixed([ada, -0.7 * late(ada, delay)])
    assert_is(got, ada)
    assert mixer.describe() == "channel 1 used; channel 2 is a copy"


def test_the_close_microphone_is_preferred_to_a_louder_one_across_the_room(ada):
    tail = noise(0.05)[: RATE // 2] * np.exp(-10 * SECONDS[: RATE // 2])
    assert_is(mixed([fftconvolve(ada, tail)[:LENGTH] + noise(0.003, 1), ada])[0], ada)


def timecode():
    flips = np.ones((LENGTH // 8, 2), int)
    flips[:, 1] = np.random.default_rng(0).integers(2, size=len(flips))
    return np.repeat(flips.cumsum() % 2, 4) / 4 - 0.125


def music():
    pitch = 220 * 1.122 ** (SECONDS // 0.5 % 7)
    notes = sum(np.sin(2 * np.pi * n * pitch * SECONDS) / n for n in (1, 2, 3, 4))
    return 0.2 * np.exp(-4 * (SECONDS % 0.5)) * notes


def tone():
    return 0.125 * np.sin(2_000 * np.pi * SECONDS)


@pytest.mark.parametrize("other", [timecode, music, tone, lambda: noise(0.2)])
def test_a_channel_without_speech_is_left_out(ada, other):
    got, mixer = mixed([other(), ada / 4])
    assert_is(got, ada)
    assert mixer.describe() == "channel 2 used; no speech on channel 1"


def test_the_centre_is_taken_out_of_surrounding_music(ada):
    around = music()
    assert_is(mixed([around, around, ada, 0 * ada, around / 2, late(around, 200)])[0], ada)


def test_speech_is_followed_from_one_channel_to_the_other(ada):
    got, _ = mixed([np.where(IS_EARLY, tone(), ada), np.where(IS_EARLY, ada, tone())])
    assert_is(got[: 5 * RATE], ada[: 5 * RATE])
    assert_is(got, ada, from_s=7)


@pytest.mark.parametrize("bleed", [0, 0.5])
@pytest.mark.parametrize("block_s", [FILE_S, LIVE_S])
def test_two_sides_of_a_conversation_are_joined(ada, ben, bleed, block_s):
    left = ada * IS_EARLY
    right = ben * ~IS_EARLY
    sides = [left + bleed * late(right, 50), right + bleed * late(left, 50)]
    got, mixer = mixed([side + noise(3e-4, n) for n, side in enumerate(sides)], block_s)
    assert_is(got[: 5 * RATE], left[: 5 * RATE])
    assert_is(got, right, from_s=7)
    assert np.std(got[~IS_EARLY]) > 0.9 * np.std(right[~IS_EARLY])
    assert (mixer.programmes(), mixer.describe()) == ([(1, 2)], "channels 1 and 2 joined")


def test_a_listener_who_only_interjects_is_part_of_the_conversation(voices):
    talk = voices["Ada"][: 32 * RATE]
    yeses = np.resize(voices["Ben"][RATE:], len(talk)) * (np.arange(len(talk)) / RATE % 2 < 0.45)
    assert mixed([talk, yeses])[1].programmes() == [(1, 2)]


def test_separate_programmes_are_told_apart_and_a_stream_says_what_it_leaves_out(ada, ben, caplog):
    channels = [ada, late(ada, 9), ben, ben]
    got, mixer = mixed(channels)
    assert_is(got, ada)
    assert mixer.programmes() == [(1, 2), (3, 4)]
    assert caplog.text.count("left out channels 3 and 4, with another programme") == 1
    assert_is(mixed(channels, selection=(3, 4))[0], ben)
    assert_is(mixed([ada, ben], selection=())[0], ada + ben)


@pytest.mark.parametrize(("other", "settled_s"), [("copy", 1), ("timecode", 1), ("programme", 9)])
def test_live_audio_gets_the_same_care_once_enough_has_been_heard(ada, ben, other, settled_s):
    others = {"copy": late(ada, 48), "timecode": timecode(), "programme": ben}
    assert_is(mixed([ada, others[other]], LIVE_S)[0], ada, settled_s)


def test_ordinary_stereo_is_averaged_without_listening(ada, ben, monkeypatch):
    monkeypatch.setattr("streamspk.audio.channels.speech.listen", None)
    np.testing.assert_array_equal(mixed([ada, ada])[0], ada)
    left = ada * IS_EARLY
    right = ben * ~IS_EARLY
    got, _ = mixed([left + 0.3 * right, right + 0.3 * left], block_s=12)
    assert_is(got, left + right)


@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(1, 4), st.sampled_from([1, 50, 3_000, 9_000])), max_size=5))
def test_the_mix_keeps_time_and_is_finite_whatever_the_blocks(shapes):
    rng = np.random.default_rng(0)
    scales = np.float32([[1], [0], [1e-7], [6e4]])
    blocks = [Block(rng.normal(size=s).astype(np.float32) * scales[: s[0]], RATE) for s in shapes]
    got = np.concatenate([[], *Mixer(None, "test").chunks(blocks)])
    assert len(got) == sum(length for _, length in shapes)
    assert np.isfinite(got).all()


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4", "a.ts"])
def test_every_track_is_read_in_its_place(tmp_path, speech, name):
    """The tracks differ in coding and rate; one is silent, one ends early and one starts late."""
    first, second = np.split(speech, [4 * RATE])
    takes = [Take(0 * speech), Take(first, "ac3", 48_000), Take(second, start_s=4)]
    path = encode_tracks(tmp_path / name, *takes, picture_s=8)
    got, damage = read(path, chunk_s=1)
    assert damage is None
    assert_same_sound(got[: 4 * RATE], first)
    assert_same_sound(got[4 * RATE :], second)
    assert_same_sound(read_audio(path, channel=3), np.pad(second, (4 * RATE, 0)))


def test_a_track_that_begins_long_after_another_has_ended_is_in_its_place(tmp_path, speech):
    long = np.tile(speech, 5)[: -RATE // 2]
    takes = [Take(long, "pcm_s16le"), Take(speech, "pcm_s16le", start_s=len(long) / RATE)]
    got = read_audio(encode_tracks(tmp_path / "a.mka", *takes))
    assert_same_sound(got[-2 * len(speech) :], np.concatenate([long[-len(speech) :], speech]))


def test_channels_that_appear_midway_get_the_next_numbers(tmp_path, speech):
    parts = [
        encode(tmp_path / "part.ac3", speech[: 3 * RATE], "ac3", 48_000, gains).read_bytes()
        for gains in ((1, 1), (0, 0, 1, 0, 0, 0))
    ]
    (tmp_path / "a.ac3").write_bytes(b"".join(parts))
    with Media(tmp_path / "a.ac3") as media:
        got = np.concatenate(list(media.chunks()))
        assert media.channels == 6
    assert_same_sound(got[3 * RATE :], speech[: 3 * RATE])
