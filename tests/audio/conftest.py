"""Fixtures for the audio tests."""

import os

import numpy as np
import pytest

from streamspk import bundled
from streamspk.audio.media import read_audio
from streamspk.units import RATE


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    """FFmpeg would send even a loopback request to the proxy that the environment names."""
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture(scope="module")
def speech():
    """Eight seconds of speech, quiet enough that no codec clips it."""
    return read_audio(bundled.CONVERSATION)[2 * RATE : 10 * RATE] * np.float32(0.7)
