"""The streamed convolutions, the level stage and the simulated channels."""

import numpy as np
import pytest
import scipy.signal

from streamspk.features import simulated_channels
from streamspk.features.filterbank import BANDS, band_powers_of
from streamspk.features.level import Level
from streamspk.nets.embedding import EmbeddingNet
from streamspk.nets.graphs import embedding_graph
from streamspk.nets.layers import Layer, Shape, Stack
from streamspk.nets.runtime import NetStream
from streamspk.units import RATE

SHAPES = (
    Shape(3, steps=4, stride=2, bands=5, band_stride=2),
    Shape(4, steps=3, bands=3),
    Shape(6, steps=2, stride=2),
    Shape(6, steps=3, dilation=2, residual=True),
)


def test_a_streamed_stack_is_scipys_correlation_of_the_whole():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(96, BANDS)).astype(np.float32)
    x = inputs[..., None]
    layers = []
    for shape in SHAPES:
        kernel = rng.normal(
            0, 0.2, (shape.steps, shape.bands or x.shape[1], x.shape[2], shape.channels)
        )
        bias = rng.normal(size=shape.channels)
        layers.append(
            Layer(
                shape,
                kernel.reshape(-1, shape.channels).astype(np.float32),
                bias.astype(np.float32),
            )
        )
        spread = np.zeros(((shape.steps - 1) * shape.dilation + 1, *kernel.shape[1:]))
        spread[:: shape.dilation] = kernel
        padded = np.pad(x, ((shape.history, 0), (shape.bands // 2,) * 2, (0, 0)))
        sums = np.concatenate(
            [scipy.signal.correlate(padded, k, "valid") for k in np.moveaxis(spread, 3, 0)], 2
        )
        y = np.maximum(sums[:: shape.stride, :: shape.band_stride] + bias, 0)
        x = y + padded[shape.history // 2 :][: len(y)] if shape.residual else y
    head = rng.normal(size=(6, 5)).astype(np.float32)
    stream = NetStream(embedding_graph(EmbeddingNet(Stack(tuple(layers)), head)).tobytes())
    found = np.concatenate([stream.push(inputs[:32]), stream.push(inputs[32:])])
    np.testing.assert_allclose(found, x.reshape(-1, 4, 6).sum(1) @ head, atol=1e-3)


def test_the_level_stage_removes_any_gain():
    audio = np.random.default_rng(0).normal(0, 0.1, RATE).astype(np.float32)
    quiet, loud = (Level().push(band_powers_of(audio * gain)) for gain in (0.001, 100))
    np.testing.assert_allclose(quiet, loud, atol=0.01)


def test_the_telephone_passes_its_band_and_nothing_above():
    noise = np.random.default_rng(0).normal(size=(1, 4 * RATE)).astype(np.float32)
    backend = simulated_channels.ArrayBackend()
    (line,) = simulated_channels.by_telephone(backend, noise, 300, 3400, 128)
    hz, power = scipy.signal.welch(line, RATE, nperseg=512)
    decibels = 10 * np.log10(power / power[(hz > 800) & (hz < 2000)].mean())
    assert decibels[hz == 125] < -15 and decibels[hz > 4200].max() < -60


@pytest.mark.parametrize("decay_s", [0.3, 0.8])
def test_a_simulated_room_decays_in_about_its_time(decay_s):
    tail = simulated_channels.room_tail(np.random.default_rng(0), decay_s)
    remaining_db = 10 * np.log10(np.cumsum(tail[::-1].astype(float) ** 2)[::-1])
    measured_s = 3 * ((remaining_db > -25).sum() - (remaining_db > -5).sum()) / RATE
    assert measured_s == pytest.approx(decay_s, rel=0.4)
