"""Go on training a model's segmentation net on simulated conversations, on one CPU core.

usage: python -m tools.data.tune_segmentation TRAIN WORK MODEL [--verifier ONNX]

Writes MODEL with the new net into the package, and calibrates it. TRAIN and WORK are as for
build_model.py, and the same command goes on from its checkpoint.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import argparse
import dataclasses
import functools
from pathlib import Path

import msgspec
import numpy as np
import torch

from streamspk.cli.options import tell
from streamspk.model.background import load_model
from streamspk.nets.graphs import segmentation_graph
from streamspk.nets.runtime import NetStream
from streamspk.nets.segmentation import CHANGE_LAG, LAGS, SegmentationNet
from streamspk.training.augment import Augmenter
from streamspk.training.checkpoints import Checkpoints
from streamspk.training.corpus import Corpus
from streamspk.training.nets.batches import Batches, torch_backend
from streamspk.training.nets.loop import train_loop
from streamspk.training.nets.speech import speech_of
from streamspk.training.nets.torch_models import LABEL_WEIGHTS, TorchSegmentationNet
from streamspk.training.pipeline import read_backgrounds
from streamspk.training.recipe import load_recipe
from tools.data import build_model, calibrate

STEPS = 2880
CONVERSATIONS = 16  # in a step
# Simulating costs more than learning, so each block of conversations is learnt from several times.
BLOCK_STEPS = 40
PASSES = 4
SPEEDS = (0.9, 1.0, 1.1)
RATE = 1e-3
DECAY = 0.01
# So few steps cannot teach changes of voice, which are rare, but they can make the net forget them.
# So it is held to the odds that it gave before.
KEPT_SHARE = 0.85
CHANGE_WEIGHT = 12.0
KERNEL_RMS = 0.06  # behind a batch norm, a kernel's scale only sets how fast it learns
RARE_ODDS = -3.0


@torch.no_grad()
def trainable(net: SegmentationNet, inputs) -> TorchSegmentationNet:
    """The inverse of `export`. The batch norms are set so that they change nothing in `inputs`."""
    module = TorchSegmentationNet([layer.shape for layer in net.stack.layers], len(net.gates_back))
    stack = module.stack.to(memory_format=torch.channels_last)

    def unfold(bias, norm, given):
        norm.weight[:] = given[0].std((0, 2, 3))
        norm.bias[:] = given[0].mean((0, 2, 3)) + torch.tensor(bias)

    hooks = []
    for layer, convolution, norm in zip(
        net.stack.layers, stack.convolutions, stack.norms, strict=True
    ):
        kernel = convolution.weight.permute(2, 3, 1, 0)
        kernel[:] = torch.tensor(layer.weights).reshape(kernel.shape)
        hooks.append(norm.register_forward_pre_hook(functools.partial(unfold, layer.bias)))
    module(inputs)
    for hook, convolution in zip(hooks, stack.convolutions, strict=True):
        hook.remove()
        rms = convolution.weight.square().mean((1, 2, 3), keepdim=True).sqrt()
        convolution.weight *= KERNEL_RMS / (rms + 1e-6)
    gates = (net.gates_in.T, net.gates_back.T, *net.gates_bias)
    for parameter, values in zip(module.memory.parameters(), gates, strict=True):
        parameter[:] = torch.tensor(values)
    head = torch.zeros(len(LAGS), len(net.head))
    head[:, -1] = RARE_ODDS
    head[: net.head.shape[1]] = torch.tensor(net.head.T)
    module.head.weight[:] = head[:, :-1]
    module.head.bias[:] = head[:, -1]
    return module


def changes_by(net: SegmentationNet, inputs):
    """(conversations, cells): the probability that a voice starts there. Not of the last cells."""
    graph = segmentation_graph(net).tobytes()
    odds = np.array([NetStream(graph).push(one)[CHANGE_LAG:, 1] for one in inputs.numpy()])
    return torch.tensor(odds).sigmoid()


def tuned(net: SegmentationNet, batches: Batches, checkpoint: Path) -> SegmentationNet:
    @functools.lru_cache(1)
    def block(number):
        batches.augmenter.rng = np.random.default_rng((0, number))
        made = [batches.conversations(CONVERSATIONS) for _ in range(BLOCK_STEPS)]
        inputs, labels = (torch.cat(field) for field in zip(*made, strict=True))
        labels[:, :-CHANGE_LAG, 1].lerp_(changes_by(net, inputs), KEPT_SHARE)
        return inputs, labels

    def loss_at(step):
        epoch, place = divmod(step, BLOCK_STEPS)
        order = np.random.default_rng((1, epoch)).permutation(BLOCK_STEPS * CONVERSATIONS)
        chosen = order.reshape(BLOCK_STEPS, -1)[place]
        inputs, labels = block(epoch // PASSES)
        speech, _, overlap = LABEL_WEIGHTS
        return module.loss(inputs[chosen], labels[chosen], (speech, CHANGE_WEIGHT, overlap))

    module = trainable(net, block(0)[0][: 4 * CONVERSATIONS])
    train_loop(torch.nn.ModuleList([module]), loss_at, STEPS, DECAY, checkpoint, tell, RATE)
    return module.export()


def batches_of(train: Path, work: Path) -> Batches:
    recipe = load_recipe("builtin")
    speakers = calibrate.speakers_in(train)
    backend = torch_backend("cpu")
    with Corpus(work) as corpus:
        corpus.read([who.files for who in speakers], recipe.corpus, np.random.default_rng(0), tell)
        settings = dataclasses.replace(recipe.network, speeds=SPEEDS)
        speech = speech_of(backend, corpus, build_model.studios_of(speakers), settings, 0)
    sounds = read_backgrounds(build_model.backgrounds_in(work, train))
    return Batches(speech, Augmenter(backend, sounds, np.random.default_rng(0), 1000), "cpu")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("train", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("model", type=Path)
    parser.add_argument("--verifier", type=Path)
    given = parser.parse_args()
    build_model.check_corpus(given.train)
    torch.set_num_threads(1)
    model = load_model(given.model)
    net = Checkpoints(given.work).stage(
        "tuned",
        SegmentationNet,
        model.segmentation_net,
        lambda file: tuned(model.segmentation_net, batches_of(given.train, given.work), file),
    )
    model = msgspec.structs.replace(model, segmentation_net=net, graphs=None)
    calibrate.write_calibrated(model, given.train, given.verifier)


if __name__ == "__main__":
    main()
