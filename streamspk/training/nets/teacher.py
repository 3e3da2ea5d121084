"""Says where the speech is in clean training audio: by a pyannote segmentation model, or by energy.

A teacher leaves out the breaths, clicks and bumps that are as loud as speech.
"""

import functools
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np

from streamspk.arrays import Floats, Samples
from streamspk.errors import StreamspkError
from streamspk.features.filterbank import HOP_SAMPLES
from streamspk.nets.runtime import open_session
from streamspk.training.pools import loud_hops
from streamspk.units import RATE

_HUB_FILE = "onnx/model.onnx"
_WINDOW_SAMPLES = 10 * RATE  # what the teacher was trained on
_STEP_SAMPLES = 270  # from one of its outputs to the next
_FIRST_CENTRE = 495


def fetch_teacher(source: str) -> Path:
    """The teacher's ONNX file: `source` itself, or the one in that repository of the hub."""
    if Path(source).is_file():
        return Path(source)
    try:
        return Path(huggingface_hub.hf_hub_download(source, _HUB_FILE))
    except Exception as error:  # the hub's errors, and those of its HTTP library
        raise StreamspkError(f"cannot get the teacher {source}: {error}") from error


@functools.cache
def _session(teacher: Path) -> Any:
    return open_session(teacher.read_bytes())


def speech_probabilities(samples: Samples, teacher: Path | None) -> Floats:
    """For each whole hop, the probability that somebody speaks."""
    if teacher is None:
        return loud_hops(samples).astype(np.float32)
    session = _session(teacher)
    times = []
    probabilities = []
    start = 0
    for window in np.array_split(samples, -(-len(samples) // _WINDOW_SAMPLES)):
        logs = session.run(None, {session.get_inputs()[0].name: window[None, None]})[0][0]
        probabilities.append(1 - np.exp(logs[:, 0]))  # the first class is that nobody speaks
        times.append(start + _FIRST_CENTRE + _STEP_SAMPLES * np.arange(len(logs)))
        start += len(window)
    centres = (np.arange(len(samples) // HOP_SAMPLES) + 0.5) * HOP_SAMPLES
    found = np.interp(centres, np.concatenate(times), np.concatenate(probabilities))
    return np.asarray(found, np.float32)
