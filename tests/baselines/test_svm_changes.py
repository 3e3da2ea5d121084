"""Change detection by the enrolled speakers' SVMs."""

import pickle

import numpy as np
import pytest

from streamspk import bundled
from streamspk.audio.media import read_audio
from streamspk.config import Config
from streamspk.diarization.decisions import FinalTurn
from streamspk.diarization.online import Engine
from streamspk.diarization.pipeline import Pipeline
from streamspk.diarization.tracker import Tracker, TurnOpened
from streamspk.evaluation.timelines import Span, tally
from streamspk.labels.rttm import read_rttm
from streamspk.model.extractor import whole_clip
from streamspk.names import label
from streamspk.state.directory import State


@pytest.fixture(scope="module")
def pipeline(enrolled_once):
    with State(enrolled_once) as state:
        return pickle.loads(pickle.dumps(state.pipeline(Config(svm_changes=True))))


@pytest.fixture(scope="module")
def audio():
    return read_audio(bundled.CONVERSATION)


def test_the_svms_know_each_enrolled_voice_from_a_second(pipeline, audio):
    svms = pipeline.svms
    model = pipeline.recogniser.model
    turns = [turn for turn in read_rttm(bundled.REFERENCE) if turn.speaker != "guest"]
    windows = (whole_clip(model, audio[turn.start :][:16_000]).embedding.vector for turn in turns)
    assert [
        pipeline.roster.speakers[svms.log_posteriors(w)[:-1].argmax()].name for w in windows
    ] == [t.speaker for t in turns]


def test_they_find_a_change_that_the_detector_denies(pipeline):
    ada, ben = (read_audio(path)[16_000:57_000] for path in (bundled.ADA, bundled.BEN))
    cells = whole_clip(pipeline.recogniser.model, np.concatenate((ada, ben)))

    def changes(odds, by):
        cells.change_odds[:] = odds
        steps = Tracker(by).push(cells)
        return [step.start for step in steps if isinstance(step, TurnOpened)][1:]

    denial = next(
        odds for odds in range(0, -200, -1) if not changes(odds, Pipeline(pipeline.recogniser))
    )
    assert changes(denial, pipeline) == [pytest.approx(16, abs=2)]


def test_the_conversation_is_followed_however_it_is_cut(pipeline, audio):
    def turns(pieces):
        engine = Engine(pipeline)
        decisions = [
            d for piece in np.array_split(audio, pieces) for d in engine.push(piece)
        ] + engine.finish()
        return [
            Span(d.start, d.end, label(d.naming.speaker, d.voice))
            for d in decisions
            if isinstance(d, FinalTurn)
        ]

    reference = [Span(s.start, s.end, s.speaker) for s in read_rttm(bundled.REFERENCE)]
    found = turns(1)
    assert found == turns(137)
    assert tally(reference, found, {"Ada", "Ben"}.__contains__).figures()["change_f1"] > 80
