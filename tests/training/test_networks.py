"""The networks' training, if PyTorch is installed. Simulated conversations need only NumPy."""

import numpy as np
import pytest

from streamspk import bundled
from streamspk.audio.media import read_audio
from streamspk.features.filterbank import BLOCK_SAMPLES, band_powers_of
from streamspk.features.level import Level
from streamspk.features.simulated_channels import ArrayBackend
from streamspk.model.background import load_model
from streamspk.model.extractor import whole_clip
from streamspk.nets.embedding import EmbeddingStream
from streamspk.nets.layers import context_frames, network_input
from streamspk.nets.segmentation import CHANGE_LAG, SegmentationStream
from streamspk.training.augment import Augmenter
from streamspk.training.nets import settings
from streamspk.training.nets.conversations import SpeechPool, simulate
from streamspk.training.pools import as_hops, pool_of


@pytest.fixture(scope="module")
def clips():
    return [read_audio(path) for path in (bundled.ADA, bundled.BEN, bundled.GUEST)]


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="PyTorch, the extra `network`, is not installed")


def test_the_labels_of_simulated_conversations_are_what_the_segmentation_net_finds(clips):
    pool = pool_of(ArrayBackend(), map(as_hops, clips))
    speech = SpeechPool(pool, np.arange(3), [np.zeros(1, np.int64)] * 3)
    augmenter = Augmenter(ArrayBackend(), {}, np.random.default_rng(0), rooms=4)
    batch = simulate(speech, augmenter, 12, 1600)
    found = [whole_clip(load_model(), audio) for audio in batch.audio]
    is_speech = np.array([cells.is_speech for cells in found])
    change_odds = np.array([cells.change_odds for cells in found])
    assert (is_speech == (batch.speech > 0.5)).mean() > 0.85
    at_changes = change_odds[:, CHANGE_LAG - 1 :][batch.change[:, : 1 - CHANGE_LAG] > 0]
    assert at_changes.mean() > change_odds.mean() + 3


def test_what_is_trained_is_what_streams(torch, clips):
    from streamspk.training.nets.torch_layers import Frontend
    from streamspk.training.nets.torch_models import TorchEmbeddingNet, TorchSegmentationNet

    # It ends with a zero, since training's filters are circular.
    audio = np.append(clips[0][: 12 * BLOCK_SAMPLES - 1], np.float32(0))
    inputs = network_input(Level().push(band_powers_of(audio)))
    frontend = Frontend("cpu")
    theirs = network_input(
        frontend.log_bands(frontend.powers(torch.tensor(audio)[None]), torch.zeros(1, 1))
    )
    assert np.abs(theirs[0].numpy() - inputs).mean() < 0.01
    torch.manual_seed(0)
    shapes = settings.EMBEDDING_SHAPES
    embedding_net = TorchEmbeddingNet(shapes, 8, 2, 0).eval()
    segmentation_net = TorchSegmentationNet(settings.SEGMENTATION_SHAPES, 16).eval()
    with torch.no_grad():
        last_cell = embedding_net(torch.tensor(inputs[None, -16 - context_frames(shapes) :]))[
            0
        ].sum(0)
        last_odds = segmentation_net(torch.tensor(inputs[None]))[0, -1]
    np.testing.assert_allclose(
        EmbeddingStream(embedding_net.export()).push(inputs)[-1], last_cell, atol=2e-3
    )
    np.testing.assert_allclose(
        SegmentationStream(segmentation_net.export()).push(inputs)[-1], last_odds, atol=2e-3
    )


def test_a_short_training_tells_its_speakers_apart(torch, clips):
    from streamspk.training.nets.train import train_networks

    corpus = [(who, 0, clip) for who, clip in enumerate(clips)]
    _, embedding_net = train_networks(
        corpus, {}, settings.NetworkSettings(40, 8, 2, 2, (1.0,)), 0, lambda _: None
    )
    halves = [clip[at * BLOCK_SAMPLES :][: 30 * BLOCK_SAMPLES] for at in (0, 40) for clip in clips]
    vectors = np.array(
        [
            EmbeddingStream(embedding_net)
            .push(network_input(Level().push(band_powers_of(h))))
            .sum(0)
            for h in halves
        ]
    )
    assert np.linalg.norm(vectors[:3, None] - vectors[3:], axis=2).argmin(1).tolist() == [0, 1, 2]
