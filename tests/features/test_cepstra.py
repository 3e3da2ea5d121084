"""The filterbank, the cepstra and the energy VAD."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.fft
import scipy.signal
from hypothesis import given
from hypothesis import strategies as st

from streamspk import bundled
from streamspk.audio.media import read_audio
from streamspk.errors import StreamspkError
from streamspk.features.cepstra import Cepstra, CepstraSettings, cepstra_of
from streamspk.features.energy_vad import EnergyVad, speech_mask
from streamspk.features.filterbank import band_powers_of
from streamspk.features.utterance import features_of

PAPER = CepstraSettings(300, 3400, 12, 2, rasta=True, normalise="mvn", stride=1)
BANDS = np.random.default_rng(0).normal(3, 2, (640, 80)).astype(np.float32)


@pytest.fixture(scope="module")
def voice():
    return read_audio(bundled.ADA)[:160_000]


def test_the_papers_front_end_agrees_with_scipy():
    cepstra = scipy.fft.dct(BANDS[:, PAPER.bands].astype(float), norm="ortho")[:, 1:13]
    filtered = scipy.signal.lfilter(
        [0.2, 0.1, 0, -0.1, -0.2], [1, -0.98], cepstra - cepstra.mean(0), axis=0
    )
    slopes = scipy.signal.savgol_filter(filtered, 5, 1, deriv=1, axis=0)
    expected = np.hstack(
        (filtered, slopes, scipy.signal.savgol_filter(slopes, 5, 1, deriv=1, axis=0))
    )
    speech = np.arange(640) // 10 % 3 == 1
    expected = (expected[speech] - expected[speech].mean(0)) / expected[speech].std(0)
    np.testing.assert_allclose(cepstra_of(PAPER, BANDS, speech), expected, atol=1e-3)


@given(
    st.sampled_from([PAPER, CepstraSettings(), CepstraSettings(derivatives=0)]),
    st.lists(st.integers(0, 20)),
)
def test_any_grouping_of_blocks_gives_the_same_bits(settings, cuts):
    speech = (BANDS[:, 0] > 2).astype(np.float32)
    stage = Cepstra(settings)
    at = np.sort(cuts).astype(int) * 32
    parts = [
        stage.push(*part) for part in zip(np.split(BANDS, at), np.split(speech, at), strict=True)
    ]
    assert np.array_equal(np.concatenate(parts), Cepstra(settings).push(BANDS, speech))


def test_a_stream_is_the_whole_clip_delayed():
    stage = Cepstra(CepstraSettings())
    rows = stage.delay_frames // 2
    assert np.array_equal(stage.push(BANDS)[rows:], cepstra_of(CepstraSettings(), BANDS)[:-rows])


def test_windowed_normalisation_follows_speech_and_ignores_pauses():
    settings = replace(PAPER, rasta=False, derivatives=0)
    speech = np.arange(640) % 2 == 0
    tilted = BANDS + np.float32(20) * np.arange(80, dtype=np.float32) / 80 * ~speech[:, None]
    features = Cepstra(settings).push(tilted, speech.astype(np.float32))[speech][100:]
    assert np.abs(features.mean(0)).max() < 0.2
    np.testing.assert_allclose(features.std(0), 1, atol=0.2)


def test_more_cepstra_than_bands_are_refused():
    with pytest.raises(StreamspkError, match="less than the"):
        CepstraSettings(300, 600, 30)


def test_the_energy_detector_keeps_speech_and_drops_hiss(voice):
    padded = np.pad(voice, 48_000)
    powers = band_powers_of(
        padded + np.random.default_rng(0).normal(0, voice.std() / 300, len(padded))
    )
    for speech in (speech_mask(powers), EnergyVad().push(powers) > 0.5):
        assert speech[300:1300].mean() > 0.55
        assert speech[50:290].mean() < 0.01
        assert speech[1310:].mean() < 0.01
    online = EnergyVad()
    assert np.array_equal(
        np.concatenate([online.push(p) for p in np.split(powers, 5)]), EnergyVad().push(powers)
    )


def test_level_does_not_change_the_features(voice):
    np.testing.assert_allclose(features_of(PAPER, voice / 16), features_of(PAPER, voice), atol=0.01)


@pytest.mark.parametrize("samples", [0, 100, 16_000])
def test_silence_has_no_features(samples):
    assert features_of(PAPER, np.zeros(samples, np.float32)).shape == (0, 36)
