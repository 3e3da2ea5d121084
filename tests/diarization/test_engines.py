import pickle
from dataclasses import replace
from itertools import groupby, pairwise

import numpy as np
import pytest
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

from streamspk import bundled, tuning
from streamspk.audio.media import read_audio
from streamspk.diarization.decisions import FinalTurn, OpenTurn, TurnStart
from streamspk.diarization.offline import diarize
from streamspk.diarization.online import Engine
from streamspk.diarization.pipeline import Pipeline
from streamspk.labels.rttm import read_rttm
from streamspk.names import label
from streamspk.units import RATE

REFERENCE = read_rttm(bundled.REFERENCE)
LABELS = [turn.speaker.replace("guest", "unknown-3") for turn in REFERENCE]


def decide(pipeline, chunks):
    engine = Engine(pipeline)
    return [decision for chunk in chunks for decision in engine.push(chunk)] + engine.finish()


def live(pipeline, chunks):
    return [decision for decision in decide(pipeline, chunks) if isinstance(decision, FinalTurn)]


def indexed(pipeline, chunks):
    """The offline engine's turns, named and numbered as the online engine's are."""
    found = diarize(pipeline, chunks)
    matches = pipeline.roster.match_voices(found.voiceprints)
    turns = []
    for number, (start, end, voice, membership) in enumerate(found.turns, 1):
        naming = matches[voice].naming(pipeline.least_confidence, membership)
        voiceprint = found.voiceprints[voice]
        turns.append(FinalTurn(end, number, start, end, voice, membership, naming, voiceprint))
    return turns


def labels(turns):
    """Who speaks after whom, however their speech is cut."""
    return [who for who, _ in groupby(label(turn.naming.speaker, turn.voice) for turn in turns)]


both_ways = pytest.mark.parametrize("turns_of", [live, indexed])


@both_ways
def test_the_conversations_turns_are_found_and_named(turns_of, pipeline, conversation):
    turns = turns_of(pipeline, [conversation])
    assert labels(turns) == LABELS
    assert [turn.turn for turn in turns] == list(range(1, len(LABELS) + 1))
    for turn, truth in zip(turns, REFERENCE, strict=True):
        assert (turn.start, turn.end) == pytest.approx((truth.start, truth.end), abs=0.5 * RATE)


@both_ways
def test_voices_are_told_apart_with_nobody_enrolled(turns_of, recogniser, conversation):
    numbers = {"Ada": 1, "Ben": 2, "guest": 3}
    turns = turns_of(Pipeline(recogniser, []), [conversation])
    assert labels(turns) == [f"unknown-{numbers[turn.speaker]}" for turn in REFERENCE]
    assert all(turn.naming.confidence == 1 and not turn.naming.candidates for turn in turns)


@settings(max_examples=12)
@given(cuts=st.lists(st.integers(0, 24 * RATE), max_size=60))
def test_any_cutting_into_chunks_gives_the_same_decisions_to_the_bit(cuts, pipeline, conversation):
    audio = conversation[: 24 * RATE]
    chunks = np.split(audio, sorted(cuts))
    assert decide(pipeline, chunks) == decide(pipeline, [audio])
    assert indexed(pipeline, chunks) == indexed(pipeline, [audio])


def test_a_decision_is_dated_when_it_comes_and_comes_soon(pipeline, conversation):
    engine = Engine(pipeline)
    decisions = []
    for at in range(0, len(conversation), 320):
        fresh = engine.push(conversation[at : at + 320])
        assert all(decision.at == engine.heard for decision in fresh)
        decisions += fresh
    assert np.median([d.at - d.start for d in decisions if isinstance(d, TurnStart)]) < RATE
    assert np.median([d.at - d.start for d in decisions if isinstance(d, OpenTurn)]) < 2 * RATE
    assert max(d.at - d.end for d in decisions if isinstance(d, FinalTurn)) < 5 * RATE


def test_a_name_does_not_flicker_within_a_turn(pipeline, conversation):
    announced = [d for d in decide(pipeline, [conversation]) if isinstance(d, OpenTurn)]
    for _, own in groupby(announced, lambda decision: decision.turn):
        is_named = [decision.naming.speaker is not None for decision in own]
        assert is_named == sorted(is_named)


def test_a_caller_may_use_its_buffer_again(pipeline, conversation):
    def refilled():
        buffer = np.empty(800, np.float32)
        for chunk in conversation[: 16 * RATE].reshape(-1, 800):
            buffer[:] = chunk
            yield buffer

    assert live(pipeline, refilled()) == live(pipeline, [conversation[: 16 * RATE]])


@pytest.mark.parametrize(
    "changed",
    [
        pytest.param(lambda audio: audio * 0.002, id="quiet"),
        pytest.param(lambda audio: audio * 32768, id="integer scale"),
        pytest.param(lambda audio: (audio * 4).clip(-1, 1), id="clipped"),
        pytest.param(lambda audio: audio + 0.2, id="offset"),
        pytest.param(
            lambda audio: soxr.resample(soxr.resample(audio, RATE, 8000), 8000, RATE), id="8 kHz"
        ),
        pytest.param(
            lambda audio: np.where(np.arange(len(audio)) % 99_991, audio, np.float32("nan")),
            id="NaN",
        ),
    ],
)
def test_level_and_damage_do_not_change_the_names(changed, pipeline, conversation):
    assert labels(indexed(pipeline, [changed(conversation)])) == LABELS


@both_ways
@pytest.mark.parametrize("samples", [0, 1, 2559, 5120, 10 * RATE])
def test_silence_noise_and_hum_make_no_turn(turns_of, samples, pipeline):
    hum = np.sin(np.arange(samples) * (2 * np.pi * 100 / RATE))
    for audio in (np.zeros(samples), np.random.default_rng(0).normal(0, 0.1, samples), hum):
        assert turns_of(pipeline, [audio.astype(np.float32)]) == []


@both_ways
@settings(max_examples=25)
@given(length=st.integers(0, 3 * RATE) | st.integers(7 * RATE, 9 * RATE))
def test_turns_lie_within_the_audio_wherever_it_stops(turns_of, length, pipeline, conversation):
    turns = turns_of(pipeline, [conversation[:length]])
    assert all(0 <= turn.start < turn.end <= turn.at <= length for turn in turns)
    assert all(before.end <= after.start for before, after in pairwise(turns))
    assert turns or length < 1.5 * RATE


@both_ways
def test_a_monologue_is_cut_into_turns_of_one_voice(turns_of, pipeline, voices):
    turns = turns_of(pipeline, [voices["Ada"]] * 3)
    assert set(labels(turns)) == {"Ada"}
    assert max(turn.end - turn.start for turn in turns) <= 31 * RATE
    assert sum(turn.end - turn.start for turn in turns) > 0.95 * 3 * len(voices["Ada"])


def test_a_gap_closes_the_turn_moves_the_clock_and_keeps_the_voices(pipeline, voices):
    engine = Engine(pipeline, start=1000, first_turn=7, first_voice=4)
    speech = voices["guest"]
    decisions = engine.push(speech[: 5 * RATE + 77]) + engine.skip(60 * RATE)
    decisions += engine.push(speech[10 * RATE : 15 * RATE]) + engine.finish()
    first, second = (decision for decision in decisions if isinstance(decision, FinalTurn))
    assert (first.turn, second.turn, *labels([first, second])) == (7, 8, "unknown-4")
    assert first.end <= 1077 + 5 * RATE and second.start >= 1077 + 65 * RATE
    assert second.end <= engine.heard == 1077 + 70 * RATE


def test_a_stream_keeps_no_more_once_its_window_of_pieces_is_full(pipeline, conversation):
    engine = Engine(pipeline)
    sizes = []
    for _ in range(7):
        engine.push(conversation)
        sizes.append(len(pickle.dumps(engine)))
    assert sizes[-1] < sizes[3] + 150_000
    assert sizes[-1] < sizes[0] + 1_000_000


def test_a_full_table_forgets_a_voice_and_never_reuses_its_label(monkeypatch, recogniser, voices):
    monkeypatch.setattr(tuning, "MAX_VOICES", 2)
    monkeypatch.setattr(tuning, "LIVE_PIECES", 2)
    order = [("Ada", 0, 20), ("Ben", 0, 4), ("guest", 0, 8), ("Ada", 20, 25), ("Ben", 9, 14)]
    turns = live(
        Pipeline(recogniser, []),
        [voices[name][start * RATE : end * RATE] for name, start, end in order],
    )
    assert [turn.voice for turn in turns] == [1, 2, 3, 1, 4]


def test_a_voice_keeps_its_label_across_chapters_and_long_silences(
    monkeypatch, pipeline, conversation
):
    monkeypatch.setattr(tuning, "CHAPTER_CELLS", 100)
    assert (
        labels(indexed(pipeline, [conversation, np.zeros(60 * RATE, np.float32), conversation]))
        == LABELS * 2
    )


def test_speakers_enrolled_midway_are_named_from_then_on(recogniser, pipeline, conversation):
    engine = Engine(Pipeline(recogniser, []))
    engine.push(conversation[: 25 * RATE])
    engine.pipeline = pipeline
    later = [
        d
        for d in engine.push(conversation[25 * RATE :]) + engine.finish()
        if isinstance(d, FinalTurn)
    ]
    assert labels(later) == LABELS[-len(later) :]


def test_doubt_about_the_voice_leaves_a_turn_unnamed(pipeline, recogniser, voices):
    voiceprint = recogniser.voiceprint(voices["Ada"][: 5 * RATE])
    sure = pipeline.roster.match_voice(voiceprint).naming(0.8)
    doubtful = pipeline.roster.match_voice(voiceprint).naming(0.8, membership=0.6)
    assert (sure.speaker, doubtful.speaker) == ("Ada", None)
    assert doubtful.confidence == pytest.approx(0.4, abs=0.02)
    assert doubtful.candidates[0].confidence == pytest.approx(0.6 * sure.confidence)


def test_one_voice_under_two_names_gets_neither(pipeline, recogniser, voices):
    twins = Pipeline(
        recogniser,
        [*pipeline.roster.speakers, replace(pipeline.roster.speakers[0], id=9, name="Twin")],
    )
    naming = twins.roster.match_voice(recogniser.voiceprint(voices["Ada"])).naming(0.8)
    assert naming.speaker is None
    assert naming.candidates[0].confidence == pytest.approx(
        naming.candidates[1].confidence, abs=0.01
    )


def test_real_music_and_noise_are_not_speech_and_get_no_name(data, pipeline):
    sounds = [
        read_audio(path)
        for kind in ("music", "noise")
        for path in sorted((data / "dev" / kind).glob("*.opus"))
    ]
    turns = [turn for audio in sounds for turn in indexed(pipeline, [audio])]
    assert sum(turn.end - turn.start for turn in turns) < 0.02 * sum(map(len, sounds))
    assert not any(turn.naming.speaker for turn in turns)


def test_speech_over_real_music_is_speech(data, pipeline, conversation):
    music = read_audio(sorted((data / "dev" / "music").glob("*.opus"))[0])[: len(conversation)]
    assert (
        labels(indexed(pipeline, [conversation + music * (0.2 * conversation.std() / music.std())]))
        == LABELS
    )
