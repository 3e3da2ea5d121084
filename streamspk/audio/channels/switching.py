"""Chooses the sources to be heard in each cell, as an automatic mixer does.

Every source with speech is heard, but of those that carry the same voices only the clearest.
Where none has speech, the choice stays as it was.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter1d

from streamspk.audio.channels.speech import Hearing

_MARGIN_CELLS = 2  # a source is heard this long before and after its speech
_MIN_GAIN_DB = 4.0  # how much clearer a source must be, to replace the one that is heard


def own_speech(hearing: Hearing) -> NDArray[np.bool_]:
    """Each source's speech, without that which is a late copy of another's."""
    speech = hearing.speech.copy()
    for early, late in np.argwhere(hearing.related & (hearing.lags > 0)):
        lag = hearing.lags[early, late]
        speech[late, lag:] &= ~_widened(hearing.speech[early])[:-lag]
        speech[late, :lag] = False
    return speech


def _widened(speech: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return np.asarray(maximum_filter1d(speech, 2 * _MARGIN_CELLS + 1, axis=-1), np.bool_)


def switch(
    hearing: Hearing, cells: int, allowed: NDArray[np.bool_], heard: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """(cells, sources): which are heard in the window's last cells. `heard` were until then."""
    speech = _widened(own_speech(hearing))[:, -cells:] & allowed[:, None]
    clarity = maximum_filter1d(hearing.clarity, 2 * _MARGIN_CELLS + 1, axis=1)[:, -cells:]
    with_speech = np.flatnonzero(speech.any(0))
    choices = np.tile(heard & allowed, (cells, 1))
    for cell in with_speech:
        merits = clarity[:, cell] + _MIN_GAIN_DB * heard
        heard = np.zeros_like(heard)
        for source in np.argsort(-merits, kind="stable"):
            heard[source] = speech[source, cell] and not (hearing.related[source] & heard).any()
        choices[0 if cell == with_speech[0] else cell :] = heard
    return choices
