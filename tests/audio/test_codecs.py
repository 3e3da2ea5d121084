import shutil

import numpy as np
import pytest
import scipy.signal

from streamspk import bundled
from streamspk.audio.codecs import BIT_RATES, recoded
from streamspk.audio.media import read_audio
from streamspk.errors import StreamspkError
from streamspk.units import RATE


@pytest.fixture(scope="module")
def speech():
    samples = read_audio(bundled.BEN)[: 4 * RATE + 1]
    return samples / samples.std()


@pytest.mark.parametrize("codec", BIT_RATES)
def test_coded_speech_is_damaged_but_keeps_its_time_and_level(codec, speech):
    if codec == "amr" and not shutil.which("sox"):
        pytest.skip("sox is not installed")
    coded = recoded(speech, codec, min(BIT_RATES[codec]))
    assert coded.shape == speech.shape
    assert coded.std() == pytest.approx(1, abs=0.3)
    assert (coded - speech).std() > 0.05
    delay = scipy.signal.correlate(np.abs(coded), np.abs(speech)).argmax() - len(speech) + 1
    assert abs(delay) < RATE / 100


def test_without_sox_amr_says_what_it_needs(speech, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(StreamspkError, match="needs the program sox"):
        recoded(speech, "amr", 4750)
