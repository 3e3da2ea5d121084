"""The two networks as PyTorch modules, each with its loss."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from streamspk.nets.embedding import EmbeddingNet
from streamspk.nets.layers import Shape, context_frames
from streamspk.nets.segmentation import KINDS, LAGS, SegmentationNet
from streamspk.training.nets.torch_layers import TorchStack, to_numpy

_LOGIT_SCALE = 30.0
_QUARTER_WEIGHT = 0.3
LABEL_WEIGHTS = (1.0, 3.0, 1.5)  # changes and overlap are rare, so their losses are small
_IGNORED = -100  # the target that `cross_entropy` passes over


class TorchEmbeddingNet(nn.Module):
    """The embedding net, with a centre for each training speaker."""

    def __init__(
        self, shapes: Sequence[Shape], dimensions: int, speakers: int, dropout: float
    ) -> None:
        super().__init__()
        self.stack = TorchStack(shapes)
        self.dropout = dropout
        self.head = nn.Linear(shapes[-1].channels, dimensions, bias=False)
        self.centres = nn.Parameter(torch.randn(speakers, dimensions) * 0.05)

    def forward(self, inputs: Tensor) -> Tensor:
        """The last layer's steps. The head on their sum gives the embedding."""
        return functional.dropout(self.stack(inputs), self.dropout, self.training)

    def loss(self, inputs: Tensor, voices: Tensor, is_used: Tensor, margin: float) -> Tensor:
        """Additive-margin softmax on the crop, and more weakly on its first quarter.

        `voices` and `is_used` are (sharers, channels). A crop must be nearer to its voice's centre
        than to every other centre, and also than to the other voices on its own channel.
        """
        steps = self(inputs)
        centres = functional.normalize(self.centres)
        is_rival = (voices[:, None] != voices) & is_used  # (sharers, sharers, channels)
        targets = torch.where(is_used, voices, _IGNORED).flatten()
        total = torch.zeros((), device=inputs.device)
        for window, weight in ((steps, 1.0), (steps[:, : steps.shape[1] // 4], _QUARTER_WEIGHT)):
            vectors = functional.normalize(self.head(window.mean(1)).float())
            cosines = (vectors @ centres.T).float()
            margins = torch.full_like(cosines[:, :1], -margin * weight)
            cosines = cosines.scatter_add(1, voices.reshape(-1, 1), margins)
            shared = vectors.unflatten(0, voices.shape)
            rivals = torch.where(is_rival, (shared[:, None] * shared).sum(3), -1)
            logits = _LOGIT_SCALE * torch.cat([cosines, rivals.transpose(1, 2).flatten(0, 1)], 1)
            losses = functional.cross_entropy(logits, targets, reduction="sum")
            total = total + weight * losses / len(targets)
        return total

    def export(self) -> EmbeddingNet:
        return EmbeddingNet(self.stack.export(), to_numpy(self.head.weight.T))


class TorchSegmentationNet(nn.Module):
    """The segmentation net: a stack, a GRU, and the log odds of speech, change and overlap."""

    def __init__(self, shapes: Sequence[Shape], hidden: int) -> None:
        super().__init__()
        self.stack = TorchStack(shapes)
        self.memory = nn.GRU(shapes[-1].channels, hidden, batch_first=True)
        self.head = nn.Linear(hidden, len(LAGS))

    def forward(self, inputs: Tensor) -> Tensor:
        cells = self.stack(functional.pad(inputs, (0, 0, context_frames(self.stack.shapes), 0)))
        with torch.autocast(inputs.device.type, enabled=False):
            logits: Tensor = self.head(self.memory(cells.float())[0])
        return logits

    def loss(
        self, inputs: Tensor, labels: Tensor, weights: Sequence[float] = LABEL_WEIGHTS
    ) -> Tensor:
        """`labels` are (batch, cells, 3), of speech, change and overlap."""
        logits = self(inputs)
        total = torch.zeros((), device=inputs.device)
        for column, (lag, kind) in enumerate(zip(LAGS, KINDS, strict=True)):
            total = total + weights[kind] * functional.binary_cross_entropy_with_logits(
                logits[:, lag:, column], labels[:, :-lag, kind]
            )
        return total

    def export(self) -> SegmentationNet:
        gates_in, gates_back, bias_in, bias_back = self.memory.parameters()
        head = torch.cat([self.head.weight.T, self.head.bias[None]])
        arrays = (gates_in.T, gates_back.T, torch.stack([bias_in, bias_back]), head)
        return SegmentationNet(self.stack.export(), *map(to_numpy, arrays))
