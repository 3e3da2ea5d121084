"""The verifier: a large ONNX speaker-embedding network that reads the shared filterbank."""

import hashlib
import os
from pathlib import Path
from typing import Any

import numpy as np

from streamspk.arrays import Floats
from streamspk.errors import StreamspkError
from streamspk.features.filterbank import BANDS
from streamspk.units import RATE

# onnxruntime reads this as it loads. streamspk sends nothing anywhere.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

KNOWN_KEY = "streamspk.known"
ID_KEY = "streamspk.id"
MIN_FRAMES = 32  # the networks halve time up to three times, then take a standard deviation over it
SPEECH_BAND_POWER = 0.15  # the mean of speech at -26 dBFS, a usual level in training corpora
_KALDI_FLOOR = np.finfo(np.float32).eps


def open_session(network: bytes, save_simplified: Path | None = None) -> Any:
    """Opens a network on one thread.

    `save_simplified` gets the graph with constants and batch norms folded, in standard operators.
    """
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    options.enable_mem_pattern = False  # it would keep a plan for every length of input
    if save_simplified:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(save_simplified)
    try:
        return onnxruntime.InferenceSession(network, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's exceptions share no base
        raise StreamspkError(
            f"not an ONNX network that can be run: {_last_clause(error)}"
        ) from error


def _last_clause(error: Exception) -> str:
    return " ".join(str(error).rpartition(" : ")[2].split())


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
                f"the network fails on a spectrum: {_last_clause(error)}"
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
