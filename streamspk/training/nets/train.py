"""Trains the embedding net and the segmentation net on augmented speech. Needs PyTorch."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from streamspk.arrays import Samples
from streamspk.nets.embedding import EmbeddingNet
from streamspk.nets.segmentation import SegmentationNet
from streamspk.progress import Progress
from streamspk.training.augment import Augmenter
from streamspk.training.corpus import CorpusPiece
from streamspk.training.nets import settings as shapes
from streamspk.training.nets.batches import Batches, torch_backend
from streamspk.training.nets.loop import train_loop
from streamspk.training.nets.speech import speech_of
from streamspk.training.nets.torch_models import TorchEmbeddingNet, TorchSegmentationNet

_MARGIN = 0.2
_MARGIN_RAMP = 0.3  # the share of the steps over which it grows


class NetworkTrainer:
    """Trains on a GPU if there is one. It holds 0.15 GB for each hour of speech at each speed."""

    def __init__(
        self,
        corpus: Sequence[CorpusPiece],
        studios: Mapping[int, str],
        backgrounds: Mapping[str, Sequence[Samples]],
        settings: shapes.NetworkSettings,
        seed: int,
    ) -> None:
        self._settings = settings
        self._seed = seed
        device = "cuda" if torch.cuda.is_available() else "cpu"
        torch.backends.cudnn.benchmark = torch.backends.cuda.matmul.allow_tf32 = True
        backend = torch_backend(device)
        speech = speech_of(backend, corpus, studios, settings, seed)
        rooms = min(settings.voice_steps + settings.detector_steps, 1000)
        augmenter = Augmenter(backend, backgrounds, np.random.default_rng(seed), rooms)
        self._batches = Batches(speech, augmenter, device)

    def segmentation_net(self, checkpoint: Path | None, progress: Progress) -> SegmentationNet:
        torch.manual_seed(self._seed)
        module = TorchSegmentationNet(shapes.SEGMENTATION_SHAPES, shapes.SEGMENTATION_MEMORY)
        module.to(self._batches.device).stack.to(memory_format=torch.channels_last)

        def loss_at(step: int) -> Tensor:
            self._reseed(step)
            batch = self._batches.conversations(self._settings.conversations)
            with self._half_precision():
                return module.loss(*batch)

        steps = self._settings.detector_steps
        train_loop(nn.ModuleList([module]), loss_at, steps, 0.1, checkpoint, progress)
        return module.export()

    def embedding_nets(
        self, left_out: Sequence[Collection[int]], checkpoint: Path | None, progress: Progress
    ) -> list[EmbeddingNet]:
        """A net for each set of speakers, which learns from all the others.

        They start from the same weights and see the same batches, so they differ by little else.
        """
        speech = self._batches.speech
        put = self._batches.augmenter.backend.put
        steps = self._settings.voice_steps
        is_used = [~np.isin(speech.speakers, list(speakers)) for speakers in left_out]
        modules = [self._new_embedding_net(int(speech.voices.max()) + 1) for _ in left_out]

        def loss_at(step: int) -> Tensor:
            self._reseed(step)
            inputs, clips = self._batches.crops(self._settings.crops)
            voices = put(speech.voices[clips])
            margin = _MARGIN * min(step / steps / _MARGIN_RAMP, 1)
            with self._half_precision():
                losses = [
                    module.loss(inputs, voices, put(used[clips]), margin)
                    for module, used in zip(modules, is_used, strict=True)
                ]
            return torch.stack(losses).sum()

        train_loop(nn.ModuleList(modules), loss_at, steps, 0.2, checkpoint, progress)
        return [module.export() for module in modules]

    def _new_embedding_net(self, voices: int) -> TorchEmbeddingNet:
        torch.manual_seed(self._seed)
        module = TorchEmbeddingNet(
            shapes.EMBEDDING_SHAPES, shapes.EMBEDDING_DIMENSIONS, voices, dropout=0.1
        )
        module.to(self._batches.device).stack.to(memory_format=torch.channels_last)
        return module

    def _reseed(self, step: int) -> None:
        """A step's random numbers depend on its number alone, so that a resumed run is the same."""
        rng = self._batches.augmenter.rng = np.random.default_rng((self._seed, step))
        torch.manual_seed(rng.integers(1 << 62))

    def _half_precision(self) -> torch.autocast:
        return torch.autocast("cuda", torch.bfloat16, enabled=self._batches.device == "cuda")
