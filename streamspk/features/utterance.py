"""The papers' front end on a whole clip: filterbank, energy VAD, cepstra."""

from streamspk.arrays import Floats, Samples
from streamspk.features.cepstra import CepstraSettings, cepstra_of
from streamspk.features.energy_vad import speech_mask
from streamspk.features.filterbank import HOP_SAMPLES, band_powers_of
from streamspk.features.level import Level
from streamspk.units import RATE


def features_of(settings: CepstraSettings, samples: Samples) -> Floats:
    """(rows, dim) for the frames of speech."""
    powers = band_powers_of(samples)
    return cepstra_of(settings, Level().push(powers), speech_mask(powers))


def rows_per_second(settings: CepstraSettings) -> int:
    return RATE // (HOP_SAMPLES * settings.stride)
