"""Trains the embedding net and the segmentation net on augmented speech. Needs PyTorch."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from streamspk.arrays import Samples
from streamspk.features.filterbank import BANDS, HOP_SAMPLES
from streamspk.features.simulated_channels import ArrayBackend
from streamspk.nets.embedding import EmbeddingNet
from streamspk.nets.layers import network_input
from streamspk.nets.segmentation import SegmentationNet
from streamspk.progress import Progress
from streamspk.training.augment import Augmenter
from streamspk.training.nets import settings as shapes
from streamspk.training.nets.conversations import SpeechPool, simulate
from streamspk.training.nets.torch_layers import Frontend
from streamspk.training.nets.torch_models import TorchEmbeddingNet, TorchSegmentationNet
from streamspk.training.pools import as_hops, at_speed, phrases_of, pool_of

CROP_HOPS = 320
CROP_FRAMES = 280
CONVERSATION_HOPS = 1600
_EQUALISER_DB = 6.0
_MARGIN = 0.2
_RATE = 4e-3
_MAX_PINNED_BYTES = 1 << 24


def torch_backend(device: str) -> ArrayBackend:
    """An array backend that computes on that PyTorch device."""

    def put(array: NDArray[np.generic]) -> Tensor:
        tensor = torch.as_tensor(array)
        # A copy from unpinned memory waits for the GPU's queue to drain.
        pinned = device != "cpu" and array.nbytes < _MAX_PINNED_BYTES
        return (tensor.pin_memory() if pinned else tensor).to(device, non_blocking=pinned)

    return ArrayBackend(torch, put)


def speech_of(
    backend: ArrayBackend, clips: Iterable[tuple[int, Samples]], speeds: Sequence[float]
) -> SpeechPool:
    """Each numbered speaker at each speed counts as a speaker of their own."""

    def prepare(
        clip: tuple[int, Samples],
    ) -> list[tuple[int, NDArray[np.float16], NDArray[np.int64]]]:
        speaker, samples = clip
        phrases = phrases_of(samples)
        if not phrases:
            return []
        dense = np.concatenate(phrases)
        starts = np.cumsum([0, *map(len, phrases)]) / HOP_SAMPLES
        copies = []
        for number, speed in enumerate(speeds, speaker * len(speeds)):
            hops = as_hops(at_speed(dense, speed))
            copies.append((number, hops, (starts / speed).astype(np.int64)))
        return copies

    with ThreadPoolExecutor() as workers:
        speakers, hops, starts = zip(
            *(copy for copies in workers.map(prepare, clips) for copy in copies), strict=True
        )
    return SpeechPool(pool_of(backend, hops), np.array(speakers), list(starts))


class Batches:
    """Network inputs with their labels, fresh at every call."""

    def __init__(self, speech: SpeechPool, augmenter: Augmenter, device: str) -> None:
        self.speech = speech
        self.augmenter = augmenter
        self.device = device
        self.frontend = Frontend(device)

    def crops(self, count: int) -> tuple[Tensor, Tensor]:
        """Power spectra of single speakers, at a random tempo, and who they are."""
        rng = self.augmenter.rng
        pool = self.speech.pool
        clips = pool.choose(count, rng)
        audio = self.augmenter.anywhere(pool.excerpts(clips, CROP_HOPS, rng), _EQUALISER_DB)
        powers = self.frontend.powers(audio, int(rng.integers(140, 181)))[:, -CROP_FRAMES:]
        return powers, pool.backend.put(self.speech.speakers[clips])

    def inputs(self, powers: Tensor, masked: float) -> Tensor:
        """With the given chance, a few neighbouring bands are blanked."""
        rng = self.augmenter.rng
        backend = self.augmenter.backend
        count = len(powers)
        earlier = backend.column(rng.lognormal(0, 1, count) * (rng.random(count) < 0.7))
        first = rng.integers(0, BANDS, (count, 1))
        width = rng.integers(1, 11, (count, 1))
        bands = np.arange(BANDS)
        blank = (bands >= first) & (bands < first + width) & (rng.random((count, 1)) < masked)
        log_bands = self.frontend.log_bands(powers, earlier)
        inputs: Tensor = network_input(log_bands) * backend.put(~blank[:, None])
        return inputs

    def conversations(self, count: int) -> tuple[Tensor, Tensor, Tensor]:
        put = self.augmenter.backend.put
        batch = simulate(self.speech, self.augmenter, count, CONVERSATION_HOPS)
        inputs = self.inputs(self.frontend.powers(batch.audio), 0.2)
        return inputs, put(batch.speech), put(batch.change)


def train_loop(
    module: nn.Module,
    loss_at: Callable[[float], Tensor],
    steps: int,
    decay: float,
    progress: Progress,
) -> None:
    """AdamW with a warm-up and a cosine decay. `loss_at` takes the share of steps that is done."""
    groups = [
        {"params": [p for p in module.parameters() if p.ndim > 1], "weight_decay": decay},
        {"params": [p for p in module.parameters() if p.ndim <= 1], "weight_decay": 0},
    ]
    optimiser = torch.optim.AdamW(groups, _RATE, betas=(0.9, 0.98), fused=True)
    for step in range(steps):
        warm_up = step / steps / 0.03 + 0.01
        cosine = (1 + math.cos(math.pi * step / steps)) / 2
        for group in optimiser.param_groups:
            group["lr"] = _RATE * min(warm_up, cosine)
        loss = loss_at(step / steps)
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(module.parameters(), 3.0)
        optimiser.step()
        if step % -(-steps // 20) == 0:
            progress(f"step {step + 1} of {steps}: loss {float(loss.detach()):.3f}")


def _half_precision() -> torch.autocast:
    return torch.autocast("cuda", torch.bfloat16, enabled=torch.cuda.is_available())


def train_segmentation_net(
    batches: Batches, settings: shapes.NetworkSettings, progress: Progress
) -> SegmentationNet:
    module = TorchSegmentationNet(shapes.SEGMENTATION_SHAPES, shapes.SEGMENTATION_MEMORY)
    module.to(batches.device).stack.to(memory_format=torch.channels_last)

    def loss_at(_: float) -> Tensor:
        batch = batches.conversations(settings.conversations)
        with _half_precision():
            return module.loss(*batch)

    train_loop(
        module,
        loss_at,
        settings.detector_steps,
        0.1,
        lambda line: progress(f"segmentation net: {line}"),
    )
    return module.export()


def train_embedding_net(
    batches: Batches, settings: shapes.NetworkSettings, progress: Progress
) -> EmbeddingNet:
    speakers = int(batches.speech.speakers.max()) + 1
    module = TorchEmbeddingNet(
        shapes.EMBEDDING_SHAPES, shapes.EMBEDDING_DIMENSIONS, speakers, dropout=0.1
    )
    module.to(batches.device).stack.to(memory_format=torch.channels_last)

    def loss_at(done: float) -> Tensor:
        powers, speakers = batches.crops(settings.crops)
        inputs = batches.inputs(powers, 0.4)
        with _half_precision():
            return module.loss(inputs, speakers, _MARGIN * min(done / 0.3, 1))

    train_loop(
        module, loss_at, settings.voice_steps, 0.2, lambda line: progress(f"embedding net: {line}")
    )
    return module.export()


def train_networks(
    corpus: Iterable[tuple[int, int, Samples]],
    backgrounds: Mapping[str, Sequence[Samples]],
    settings: shapes.NetworkSettings,
    seed: int,
    progress: Progress,
) -> tuple[SegmentationNet, EmbeddingNet]:
    """Trains both nets, on a GPU if there is one. It holds 0.12 GB an hour of speech a speed."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.manual_seed(seed)
    torch.backends.cudnn.benchmark = torch.backends.cuda.matmul.allow_tf32 = True
    backend = torch_backend(device)
    clips = ((speaker, samples) for speaker, _, samples in corpus)
    speech = speech_of(backend, clips, settings.speeds)
    rooms = min(settings.voice_steps + settings.detector_steps, 1000)
    augmenter = Augmenter(backend, backgrounds, np.random.default_rng(seed), rooms)
    batches = Batches(speech, augmenter, device)
    segmentation_net = train_segmentation_net(batches, settings, progress)
    return segmentation_net, train_embedding_net(batches, settings, progress)
