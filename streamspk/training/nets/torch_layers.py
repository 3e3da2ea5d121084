"""The front end and the layer stack in PyTorch. Tests hold them equal to the streaming ones."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from streamspk.arrays import Floats
from streamspk.features import filterbank, level
from streamspk.nets.layers import Layer, Shape, Stack


def to_numpy(tensor: Tensor) -> Floats:
    """Rounded to half precision, as a model file keeps it."""
    return np.ascontiguousarray(tensor.detach().half().float().cpu().numpy())


class Frontend:
    """The filterbank and the level stage, on batches."""

    def __init__(self, device: str) -> None:
        self._window = torch.tensor(filterbank.POVEY, device=device)
        self._filters = torch.tensor(filterbank.mel_filters(), device=device)

    def powers(self, audio: Tensor, hop_samples: int = filterbank.HOP_SAMPLES) -> Tensor:
        """(batch, frames, bins). Another hop changes the tempo and nothing else."""
        emphasised = audio - filterbank.PREEMPHASIS * audio.roll(1, 1)
        padded = functional.pad(emphasised, (filterbank.WINDOW_SAMPLES - hop_samples, 0))
        frames = padded.unfold(1, filterbank.WINDOW_SAMPLES, hop_samples) * self._window
        powers: Tensor = torch.fft.rfft(frames, filterbank.FFT_SAMPLES)[..., :-1].abs().square()
        return powers

    def log_bands(self, powers: Tensor, earlier: Tensor) -> Tensor:
        """Levelled log bands. `earlier` (batch, 1) is the relative level before the audio."""
        bands = powers @ self._filters
        means = bands.mean(2)
        before = (means.mean(1, keepdim=True) * earlier).expand(-1, level.LEVEL_FRAMES - 1)
        padded = torch.cat([before, means], 1)[:, None]
        levels = functional.avg_pool1d(padded, level.LEVEL_FRAMES, 1)
        return torch.log(bands / (levels.transpose(1, 2) + level.SILENT_POWER) + level.FLOOR)


class TorchStack(nn.Module):
    """A trainable `Stack`. Its batch norms are folded into the weights on export."""

    def __init__(self, shapes: Sequence[Shape]) -> None:
        super().__init__()
        self.shapes = tuple(shapes)
        self.convolutions = nn.ModuleList()
        self.norms = nn.ModuleList()
        bands = filterbank.BANDS
        channels = 1
        for shape in shapes:
            span = shape.bands or bands
            margin = shape.bands // 2
            kernel = (shape.steps, span)
            stride = (shape.stride, shape.band_stride)
            self.convolutions.append(
                nn.Conv2d(
                    channels,
                    shape.channels,
                    kernel,
                    stride,
                    (0, margin),
                    (shape.dilation, 1),
                    bias=False,
                )
            )
            self.norms.append(nn.BatchNorm2d(shape.channels))
            bands = (bands + 2 * margin - span) // shape.band_stride + 1
            channels = shape.channels

    def forward(self, inputs: Tensor) -> Tensor:
        """(batch, context + frames, bands) -> (batch, steps, channels)."""
        x = inputs[:, None].contiguous(memory_format=torch.channels_last)
        for shape, convolution, norm in zip(
            self.shapes, self.convolutions, self.norms, strict=True
        ):
            y = functional.relu(norm(convolution(x)))
            x = y + x[:, :, shape.history // 2 :][:, :, : y.shape[2]] if shape.residual else y
        return x[..., 0].transpose(1, 2)

    def export(self) -> Stack:
        layers = []
        for shape, convolution, norm in zip(
            self.shapes, self.convolutions, self.norms, strict=True
        ):
            scale = norm.weight / (norm.running_var + norm.eps).sqrt()
            weights = convolution.weight.permute(2, 3, 1, 0).reshape(-1, shape.channels) * scale
            layers.append(
                Layer(shape, to_numpy(weights), to_numpy(norm.bias - norm.running_mean * scale))
            )
        return Stack(tuple(layers))
