"""Audio without a header: telephone systems' files, and raw PCM."""

import numpy as np
import pytest
import soundfile
import soxr

from streamspk.audio.containers import NotMediaError
from streamspk.audio.files import has_media_suffix
from streamspk.audio.input.raw import parse_raw
from streamspk.audio.media import read_audio, read_chunks
from streamspk.errors import StreamspkError
from streamspk.units import RATE
from tests.audio.encode import encode
from tests.audio.sound import assert_same_sound, read


@pytest.mark.parametrize(
    ("name", "subtype", "rate"),
    [
        ("a.ulaw", "ULAW", 8_000),
        ("a.ALAW", "ALAW", 8_000),
        ("a.sln", "PCM_16", 8_000),
        ("a.sln16", "PCM_16", 16_000),
        ("a.sln44", "PCM_16", 44_100),
        ("a.gsm", "GSM610", 8_000),
        ("a.vox", "VOX_ADPCM", 8_000),
    ],
)
def test_a_telephone_systems_file_is_read_by_its_suffix(tmp_path, speech, name, subtype, rate):
    soundfile.write(tmp_path / name, soxr.resample(speech, RATE, rate), rate, subtype, format="RAW")
    got, damage = read(tmp_path / name)
    assert has_media_suffix(name)
    assert damage is None
    assert_same_sound(got, speech)


def test_g722_is_read_by_its_suffix(tmp_path, speech):
    assert_same_sound(read_audio(encode(tmp_path / "a.g722", speech, "g722")), speech)


def test_a_header_or_text_overrules_the_suffix(tmp_path, speech):
    soundfile.write(tmp_path / "a.ulaw", speech, RATE, "ULAW", format="WAV")
    assert_same_sound(read_audio(tmp_path / "a.ulaw"), speech)
    (tmp_path / "a.sln").write_text("\nMicrosoft Visual Studio Solution File, Format Version 12\n")
    with pytest.raises(NotMediaError):
        read_audio(tmp_path / "a.sln")


def test_raw_pcm_is_read_as_told_and_gets_a_hint_if_not(tmp_path, speech):
    stereo = np.tile(soxr.resample(speech, RATE, 48_000)[:, None], 2)
    stereo.astype(">f4").tofile(tmp_path / "a.raw")
    chunks = read_chunks(tmp_path / "a.raw", raw=parse_raw("F32BE,48000,2"))
    assert_same_sound(np.concatenate(list(chunks)), speech)
    with pytest.raises(NotMediaError, match="--raw s16le,16000,1"):
        read_audio(tmp_path / "a.raw")


@pytest.mark.parametrize("text", ["", "s16le", "concat,8000", "s16le,0000", "s16le,8000,0"])
def test_a_wrong_raw_format_is_refused_with_an_example(text):
    with pytest.raises(StreamspkError, match="such as s16le,48000,2"):
        parse_raw(text)
