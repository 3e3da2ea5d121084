"""The networks' inputs with their labels, made afresh for every step."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from streamspk.features.filterbank import BANDS
from streamspk.features.simulated_channels import ArrayBackend
from streamspk.nets.layers import network_input
from streamspk.training.augment import Augmenter
from streamspk.training.nets.conversations import simulate
from streamspk.training.nets.speech import SpeechPool
from streamspk.training.nets.torch_layers import Frontend

CROP_HOPS = 320
CROP_FRAMES = 280
CONVERSATION_HOPS = 1600
SHARERS = 8  # this many voices pass through one channel
_EQUALISER_DB = 6.0
_STUDIO_SHARE = 0.12  # of the channels, whose voices also shared a real microphone
_MAX_PINNED_BYTES = 1 << 24


def torch_backend(device: str) -> ArrayBackend:
    """An array backend that computes on that PyTorch device."""

    def put(array: NDArray[np.generic]) -> Tensor:
        tensor = torch.as_tensor(array)
        # A copy from unpinned memory waits for the GPU's queue to drain.
        pinned = device != "cpu" and array.nbytes < _MAX_PINNED_BYTES
        return (tensor.pin_memory() if pinned else tensor).to(device, non_blocking=pinned)

    return ArrayBackend(torch, put)


class Crops(NamedTuple):
    """Single voices. Those in a column have passed through the same channel."""

    inputs: Tensor  # (SHARERS * channels, frames, BANDS)
    clips: NDArray[np.int64]  # (SHARERS, channels)


class Batches:
    """Makes both networks' batches on one device."""

    def __init__(self, speech: SpeechPool, augmenter: Augmenter, device: str) -> None:
        self.speech = speech
        self.augmenter = augmenter
        self.device = device
        self._frontend = Frontend(device)

    def crops(self, count: int) -> Crops:
        """About `count` crops, at a random tempo."""
        rng = self.augmenter.rng
        clips = self.speech.casts(-(-count // SHARERS), SHARERS, _STUDIO_SHARE, 0, rng).T.copy()
        audio = self.speech.pool.excerpts(clips.ravel(), CROP_HOPS, rng).unflatten(0, clips.shape)
        audio = self.augmenter.anywhere(audio, equaliser_db=_EQUALISER_DB).flatten(0, 1)
        powers = self._frontend.powers(audio, int(rng.integers(140, 181)))[:, -CROP_FRAMES:]
        return Crops(self._inputs(powers, 0.4), clips)

    def conversations(self, count: int) -> tuple[Tensor, Tensor]:
        """The inputs, and (count, cells, 3) labels of speech, change and overlap."""
        audio, *labels = simulate(self.speech, self.augmenter, count, CONVERSATION_HOPS)
        return self._inputs(self._frontend.powers(audio), 0.2), torch.stack(labels, 2)

    def _inputs(self, powers: Tensor, masked: float) -> Tensor:
        """With the given chance, a few neighbouring bands are blanked."""
        rng = self.augmenter.rng
        backend = self.augmenter.backend
        count = len(powers)
        earlier = backend.column(rng.lognormal(0, 1, count) * (rng.random(count) < 0.7))
        first = rng.integers(0, BANDS, (count, 1))
        width = rng.integers(1, 11, (count, 1))
        bands = np.arange(BANDS)
        blank = (bands >= first) & (bands < first + width) & (rng.random((count, 1)) < masked)
        log_bands = self._frontend.log_bands(powers, earlier)
        inputs: Tensor = network_input(log_bands) * backend.put(~blank[:, None])
        return inputs
