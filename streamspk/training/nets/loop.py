"""The training loop, which resumes from its last checkpoint."""

import math
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

from streamspk.atomic import replacing
from streamspk.progress import Progress

_RATE = 4e-3
CHECKPOINT_S = 60.0
_WARM_UP = 0.03
_MAX_GRADIENT = 3.0


def train_loop(
    modules: nn.ModuleList,
    loss_at: Callable[[int], Tensor],
    steps: int,
    decay: float,
    checkpoint: Path | None,
    progress: Progress,
    rate: float = _RATE,
) -> None:
    """AdamW with a warm-up and a cosine decay, for modules that learn from the same batches.

    `loss_at` takes the step's number, and must draw its random numbers from that alone.
    """
    groups = [
        {"params": [p for p in modules.parameters() if p.ndim > 1], "weight_decay": decay},
        {"params": [p for p in modules.parameters() if p.ndim <= 1], "weight_decay": 0},
    ]
    optimiser = torch.optim.AdamW(groups, rate, betas=(0.9, 0.98), fused=True)
    first = 0
    if checkpoint and checkpoint.exists():
        first, weights, moments = torch.load(checkpoint, "cpu", weights_only=True)
        modules.load_state_dict(weights)
        optimiser.load_state_dict(moments)
        progress(f"resuming after step {first}")
    saved_at = time.monotonic()
    for step in range(first, steps):
        cosine = (1 + math.cos(math.pi * step / steps)) / 2
        for group in optimiser.param_groups:
            group["lr"] = rate * min(step / steps / _WARM_UP + 0.01, cosine)
        loss = loss_at(step)
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        for module in modules:
            nn.utils.clip_grad_norm_(module.parameters(), _MAX_GRADIENT)
        optimiser.step()
        if checkpoint and time.monotonic() - saved_at >= CHECKPOINT_S:
            with replacing(checkpoint) as draft:
                torch.save((step + 1, modules.state_dict(), optimiser.state_dict()), draft)
            saved_at = time.monotonic()
        if step % -(-steps // 20) == 0:
            progress(f"step {step + 1} of {steps}: loss {float(loss.detach()):.3f}")
