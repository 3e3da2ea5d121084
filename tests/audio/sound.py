"""Compares audio that has been through a lossy codec with its original."""

import numpy as np
from scipy.signal import correlate

from streamspk.units import RATE


def assert_same_sound(got, wanted, slack_s=0.15):
    """The lengths and the starts agree within `slack_s`, and the correlation is above 0.9."""
    assert got.dtype == np.float32
    assert abs(len(got) - len(wanted)) <= slack_s * RATE
    likeness = np.abs(correlate(got, wanted))
    assert abs(likeness.argmax() - len(wanted) + 1) <= slack_s * RATE
    assert likeness.max() > 0.9 * np.linalg.norm(got) * np.linalg.norm(wanted) > 0
