"""The verifier: a large ONNX speaker-embedding network that reads the shared filterbank."""

import hashlib

import numpy as np

from streamspk.arrays import Floats
from streamspk.errors import StreamspkError
from streamspk.features.filterbank import BANDS
from streamspk.nets.runtime import last_clause, open_session
from streamspk.units import RATE

KNOWN_KEY = "streamspk.known"
ID_KEY = "streamspk.id"
MIN_FRAMES = 32  # the networks halve time up to three times, then take a standard deviation over it
SPEECH_BAND_POWER = 0.15  # the mean of speech at -26 dBFS, a usual level in training corpora
_KALDI_FLOOR = np.finfo(np.float32).eps


class Verifier:
    """Runs a network as it is given. `prepare` checks, recognises and speeds up a user's file."""

    def __init__(self, network: bytes) -> None:
        self.network = network
        self._session = open_session(network)
        about = self._session.get_modelmeta().custom_metadata_map
        inputs = self._session.get_inputs()
        shape = inputs[0].shape if len(inputs) == 1 else []
        if len(shape) != 3 or shape[2] != BANDS or isinstance(shape[1], int):
            shapes = " and ".join(str(each.shape) for each in inputs)
            raise StreamspkError(
                f"the network takes {shapes}, where one in the 3D-Speaker or"
                f" WeSpeaker convention takes [batch, any number of frames, {BANDS}]"
            )
        if about.get("sample_rate", str(RATE)) != str(RATE):
            raise StreamspkError(
                f"the network is for audio at {about['sample_rate']} Hz, not {RATE}"
            )
        self.input_name: str = inputs[0].name
        self.known: str | None = about.get(KNOWN_KEY) or None
        # Of the network as it was given, not of its 8-bit form. Format 1 did not note one.
        self.id: str = self.known or about.get(ID_KEY) or hashlib.sha256(network).hexdigest()[:16]
        # WeSpeaker's exports have no metadata, but name their input "feats".
        guess = "wespeaker" if self.input_name == "feats" else "3d-speaker"
        self.convention: str = about.get("framework", guess)
        if self.convention not in {"3d-speaker", "wespeaker"}:
            raise StreamspkError(
                f"the network follows the convention '{self.convention}',"
                " not 3D-Speaker or WeSpeaker"
            )
        # WeSpeaker scales samples to 16 bits.
        self._level = SPEECH_BAND_POWER * (2.0**30 if self.convention == "wespeaker" else 1)
        self.dim = len(self._run(np.zeros((1, MIN_FRAMES, BANDS), np.float32)))

    def __reduce__(self) -> tuple[type, tuple[bytes]]:
        return Verifier, (self.network,)

    def _run(self, features: Floats) -> Floats:
        try:
            outputs = self._session.run(None, {self.input_name: features})
            output = np.asarray(outputs[-1], np.float32)
        except Exception as error:
            raise StreamspkError(
                f"the network fails on a spectrum: {last_clause(error)}"
            ) from error
        if output.ndim != 2 or len(output) != 1:
            raise StreamspkError(
                f"the network gives shape {list(output.shape)} for a clip, not one embedding"
            )
        return output.ravel()

    def features(self, band_powers: Floats) -> Floats:
        """(1, frames, BANDS): Kaldi's log-mel less its mean, at a level that clears its floor."""
        if len(band_powers) < MIN_FRAMES:
            band_powers = np.resize(band_powers, (MIN_FRAMES, BANDS))
        relative = band_powers / np.float32(max(float(band_powers.mean()), 1e-30))
        logs = np.log(np.maximum(relative, np.float32(_KALDI_FLOOR / self._level)))
        return np.asarray(logs - logs.mean(0), np.float32)[None]

    def embed(self, band_powers: Floats) -> Floats:
        """(frames, BANDS) powers of one voice -> (dim,), of length 1."""
        embedding = self._run(self.features(band_powers))
        return np.asarray(embedding / max(float(np.linalg.norm(embedding)), 1e-30), np.float32)
