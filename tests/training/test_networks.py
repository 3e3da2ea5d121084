"""The networks' training. It needs PyTorch, which .ci/run installs."""

import numpy as np
import pytest

from streamspk import bundled
from streamspk.audio.media import read_audio
from streamspk.features.filterbank import BLOCK_SAMPLES, band_powers_of
from streamspk.features.level import Level
from streamspk.model.background import load_model
from streamspk.model.extractor import whole_clip
from streamspk.nets.graphs import embedding_graph, segmentation_graph
from streamspk.nets.layers import context_frames, network_input
from streamspk.nets.runtime import NetStream
from streamspk.nets.segmentation import CHANGE_LAG
from streamspk.npz import digest
from streamspk.training.augment import Augmenter
from streamspk.training.corpus import CorpusPiece
from streamspk.training.nets import settings
from streamspk.training.nets.speech import speech_of, whispered

torch = pytest.importorskip("torch", reason="PyTorch, the extra `network`, is not installed")

from streamspk.training.nets import loop  # noqa: E402
from streamspk.training.nets.batches import SHARERS, torch_backend  # noqa: E402
from streamspk.training.nets.conversations import labels_of, simulate  # noqa: E402
from streamspk.training.nets.torch_layers import Frontend  # noqa: E402
from streamspk.training.nets.torch_models import (  # noqa: E402
    TorchEmbeddingNet,
    TorchSegmentationNet,
)
from streamspk.training.nets.train import NetworkTrainer  # noqa: E402

CPU = torch_backend("cpu")


@pytest.fixture(scope="module")
def corpus():
    clips = map(read_audio, (bundled.ADA, bundled.BEN, bundled.GUEST))
    return [CorpusPiece(who, 0, clip) for who, clip in enumerate(clips)]


def trainer(corpus, steps):
    chosen = settings.NetworkSettings(steps, SHARERS, steps, 1, speeds=(1.0,), codecs=())
    return NetworkTrainer(corpus, {}, {}, chosen, 0)


def inputs_of(audio):
    return network_input(Level().push(band_powers_of(audio)))


def test_labels_mark_speech_overlap_and_who_is_next_heard_alone():
    is_speaking = torch.zeros(1, 3, 16 * 12, dtype=torch.bool)
    for who, first, end in ((1, 1, 5), (2, 3, 7), (2, 8, 9), (0, 10, 12)):
        is_speaking[0, who, 16 * first : 16 * end] = True
    speech, change, overlap = (np.flatnonzero(row[0]).tolist() for row in labels_of(is_speaking))
    assert (speech, change, overlap) == ([1, 2, 3, 4, 5, 6, 8, 10, 11], [5, 10], [3, 4])


def test_the_labels_of_simulated_conversations_are_what_the_segmentation_net_finds(corpus):
    speech = speech_of(CPU, corpus, {}, settings.NetworkSettings(speeds=(0.9, 1.1), codecs=()), 0)
    batch = simulate(speech, Augmenter(CPU, {}, np.random.default_rng(0), rooms=4), 12, 1600)
    found = [whole_clip(load_model(), audio) for audio in batch.audio.numpy()]
    is_speech = np.array([cells.is_speech for cells in found])
    change_odds = np.array([cells.change_odds for cells in found])
    assert (is_speech == (batch.speech > 0.5).numpy()).mean() > 0.85
    at_changes = change_odds[:, CHANGE_LAG - 1 :][batch.change[:, : 1 - CHANGE_LAG] > 0]
    assert at_changes.mean() > change_odds.mean() + 3


def test_clips_in_one_column_pass_through_one_channel(corpus):
    clip = torch.tensor(corpus[0].samples[: 10 * BLOCK_SAMPLES])
    augmenter = Augmenter(CPU, {}, np.random.default_rng(0), rooms=4)
    first, second = augmenter.anywhere(clip.expand(2, 5, -1) / clip.std())
    np.testing.assert_allclose(first, second, atol=0.05)
    assert np.abs(np.corrcoef(first)[np.triu_indices(5, 1)]).max() < 0.999


def test_a_whisper_keeps_the_words_and_loses_the_pitch(corpus):
    speech = corpus[1].samples[: 20 * BLOCK_SAMPLES]
    whisper = whispered(speech, np.random.default_rng(0))
    envelopes = [inputs_of(audio)[:, 30:].ravel() for audio in (speech, whisper)]
    assert np.corrcoef(envelopes)[0, 1] > 0.8

    def periodicity(audio):
        frames = np.diff(audio, prepend=0).reshape(-1, 640)
        correlations = np.fft.irfft(np.abs(np.fft.rfft(frames, 1280)) ** 2)
        return correlations[:, 60:260].max(1).sum() / correlations[:, 0].sum()

    assert periodicity(whisper) < 0.7 * periodicity(speech)


def test_what_is_trained_is_what_streams(corpus):
    # It ends with a zero, since training's filters are circular.
    audio = np.append(corpus[0].samples[: 12 * BLOCK_SAMPLES - 1], np.float32(0))
    inputs = inputs_of(audio)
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
        steps = embedding_net(torch.tensor(inputs[None, -16 - context_frames(shapes) :]))
        last_cell = embedding_net.head(steps[0].sum(0))
        last_odds = segmentation_net(torch.tensor(inputs[None]))[0, -1]
    for graph, trained in (
        (embedding_graph(embedding_net.export()), last_cell),
        (segmentation_graph(segmentation_net.export()), last_odds),
    ):
        np.testing.assert_allclose(NetStream(graph.tobytes()).push(inputs)[-1], trained, atol=2e-3)


def test_a_short_training_tells_its_speakers_apart(corpus):
    (net,) = trainer(corpus, 40).embedding_nets([()], None, lambda _: None)
    graph = embedding_graph(net).tobytes()
    halves = [
        p.samples[at * BLOCK_SAMPLES :][: 30 * BLOCK_SAMPLES] for at in (0, 40) for p in corpus
    ]
    vectors = np.array([NetStream(graph).push(inputs_of(half)).sum(0) for half in halves])
    assert np.linalg.norm(vectors[:3, None] - vectors[3:], axis=2).argmin(1).tolist() == [0, 1, 2]


def test_a_twin_learns_nothing_from_the_voices_that_it_leaves_out():
    torch.manual_seed(0)
    net = TorchEmbeddingNet(settings.EMBEDDING_SHAPES, 8, 4, 0).eval()
    inputs = torch.randn(4, 80, 80, requires_grad=True)
    is_used = torch.tensor([[True], [False], [True], [True]])
    net.loss(inputs, torch.arange(4)[:, None], is_used, 0.2).backward()
    assert (inputs.grad.abs().sum((1, 2)) > 0).tolist() == is_used[:, 0].tolist()


def test_a_training_that_was_stopped_ends_as_one_that_was_not(corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_S", 0)
    training = trainer(corpus, 4)

    def stop_halfway(line):
        if line.startswith("step 2"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        training.segmentation_net(tmp_path / "net.pt", stop_halfway)
    said = []
    resumed = training.segmentation_net(tmp_path / "net.pt", said.append)
    assert [line[:6] for line in said] == ["resumi", "step 3", "step 4"]
    assert digest(resumed) == digest(training.segmentation_net(None, said.append))
