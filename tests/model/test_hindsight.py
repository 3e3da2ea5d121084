"""Overlap and hindsight, with a net whose outputs repeat the built-in one's first two."""

from dataclasses import replace
from itertools import combinations

import msgspec
import numpy as np
import pytest

from streamspk.diarization.offline import diarize
from streamspk.diarization.pipeline import Pipeline
from streamspk.model.background import load_model, save_model
from streamspk.model.extractor import Cells, FeatureExtractor, cells_of
from streamspk.model.recogniser import Recogniser
from streamspk.nets.segmentation import HINDSIGHT_CELLS
from streamspk.speakers.cleaning import clean_clips
from streamspk.units import RATE


def with_head(columns):
    model = load_model()
    net = replace(model.segmentation_net, head=np.ascontiguousarray(columns))
    return msgspec.structs.replace(model, segmentation_net=net, graphs=None)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """It hears overlap where the speech is clearest."""
    head = load_model().segmentation_net.head[:, [0, 1, 0, 0, 0]]
    head[-1, [2, 4]] -= 7
    save_model(with_head(head), path := tmp_path_factory.mktemp("model") / "model.npz")
    return load_model(path)


def test_the_late_odds_go_to_the_cells_that_they_are_about(model, conversation):
    audio = conversation[: 10 * RATE]
    extractor = FeatureExtractor(model)
    live = Cells.joined([*extractor.push(audio), *extractor.finish()])
    cuts = np.sort(np.random.default_rng(0).integers(len(audio), size=40))
    late = Cells.joined(list(cells_of(model, np.split(audio, cuts))))
    assert late.size == live.size
    np.testing.assert_array_equal(late.embeddings, live.embeddings)
    np.testing.assert_array_equal(late.features, live.features)
    np.testing.assert_array_equal(late.change_odds, live.change_odds)
    for field in ("speech_odds", "overlap_odds"):
        expected = getattr(live, field)[HINDSIGHT_CELLS:]
        np.testing.assert_allclose(getattr(late, field)[:-HINDSIGHT_CELLS], expected, atol=1e-4)


def test_turns_overlap_only_where_the_net_hears_it(model, conversation):
    found = diarize(Pipeline(Recogniser(model)), [conversation])
    pairs = [(a, b) for a, b in combinations(found.turns, 2) if b.start < a.end]
    assert pairs and all(a.voice != b.voice for a, b in pairs)
    for a, b in pairs:
        assert any(start < a.end and end > b.start for start, end in found.overlaps)


def test_enrollment_leaves_overlapped_speech_out(model, voices):
    clip = voices["Ada"]
    recogniser = Recogniser(model)
    (kept,) = clean_clips(recogniser, [clip]).clips
    overlaps = diarize(Pipeline(recogniser), [clip]).overlaps
    assert overlaps and len(kept) > 10 * RATE
    assert not any(clip[start : start + 400].tobytes() in kept.tobytes() for start, _ in overlaps)
