"""The two networks as PyTorch modules, each with its loss."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from streamspk.nets.embedding import EmbeddingNet
from streamspk.nets.layers import Shape, context_frames
from streamspk.nets.segmentation import CHANGE_LAG, SPEECH_LAG, SegmentationNet
from streamspk.training.nets.torch_layers import TorchStack, to_numpy

_LOGIT_SCALE = 30.0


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
        hidden = functional.dropout(self.stack(inputs), self.dropout, self.training)
        steps: Tensor = self.head(hidden)
        return steps

    def loss(self, inputs: Tensor, speakers: Tensor, margin: float) -> Tensor:
        """Additive-margin softmax on the crop, and more weakly on its first quarter."""
        steps = self(inputs).float()
        centres = functional.normalize(self.centres)
        total = torch.zeros((), device=inputs.device)
        for window, weight, share in (
            (steps, 1.0, 1.0),
            (steps[:, : steps.shape[1] // 4], 0.3, 0.3),
        ):
            cosines = (functional.normalize(window.sum(1)) @ centres.T).float()
            margins = torch.full_like(cosines[:, :1], -margin * share)
            cosines = cosines.scatter_add(1, speakers[:, None], margins)
            total = total + weight * functional.cross_entropy(_LOGIT_SCALE * cosines, speakers)
        return total

    def export(self) -> EmbeddingNet:
        return EmbeddingNet(self.stack.export(), to_numpy(self.head.weight.T))


class TorchSegmentationNet(nn.Module):
    """The segmentation net: a stack, a GRU, and the log odds of speech and of a change."""

    def __init__(self, shapes: Sequence[Shape], hidden: int) -> None:
        super().__init__()
        self.stack = TorchStack(shapes)
        self.memory = nn.GRU(shapes[-1].channels, hidden, batch_first=True)
        self.head = nn.Linear(hidden, 2)

    def forward(self, inputs: Tensor) -> Tensor:
        cells = self.stack(functional.pad(inputs, (0, 0, context_frames(self.stack.shapes), 0)))
        with torch.autocast(inputs.device.type, enabled=False):
            logits: Tensor = self.head(self.memory(cells.float())[0])
        return logits

    def loss(self, inputs: Tensor, speech: Tensor, change: Tensor) -> Tensor:
        logits = self(inputs)
        losses = [
            functional.binary_cross_entropy_with_logits(logits[:, lag:, column], labels[:, :-lag])
            for column, (labels, lag) in enumerate(((speech, SPEECH_LAG), (change, CHANGE_LAG)))
        ]
        return torch.stack(losses).sum()

    def export(self) -> SegmentationNet:
        gates_in, gates_back, bias_in, bias_back = self.memory.parameters()
        head = torch.cat([self.head.weight.T, self.head.bias[None]])
        arrays = (gates_in.T, gates_back.T, torch.stack([bias_in, bias_back]), head)
        return SegmentationNet(self.stack.export(), *map(to_numpy, arrays))
