"""Reads test audio, and compares what has been through a lossy codec with its original."""

from typing import NamedTuple

import numpy as np
from scipy.signal import correlate

from streamspk.audio.media import Media
from streamspk.units import RATE


class Reading(NamedTuple):
    samples: np.ndarray
    damage: str | None


def read(path, **options):
    with Media(path) as media:
        samples = np.concatenate([np.zeros(0, np.float32), *media.chunks(**options)])
        return Reading(samples, media.damage)


def assert_same_sound(got, wanted, slack_s=0.15):
    """The lengths and the starts agree within `slack_s`, and the correlation is above 0.9."""
    assert got.dtype == np.float32
    assert abs(len(got) - len(wanted)) <= slack_s * RATE
    likeness = np.abs(correlate(got, wanted))
    assert abs(likeness.argmax() - len(wanted) + 1) <= slack_s * RATE
    assert likeness.max() > 0.9 * np.linalg.norm(got) * np.linalg.norm(wanted) > 0
