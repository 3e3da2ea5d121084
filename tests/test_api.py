"""The Python API, as docs/python-api.md describes it."""

import itertools

import msgspec
import numpy as np
import pytest
import soxr

import streamspk
from streamspk import bundled
from streamspk.audio.media import read_audio
from tools.bench.rig import Rig

SPEAKERS = ["Ada", "Ben", "Ada", None, "Ben", None, "Ada", "Ben"]


@pytest.fixture(scope="module")
def audio():
    return read_audio(bundled.CONVERSATION)


@pytest.fixture
def api(enrolled):
    with streamspk.open(str(enrolled.path)) as opened:
        yield opened


def heard(stream, chunks):
    """All the events of a stream that is given these chunks and finished."""
    return [*itertools.chain.from_iterable(map(stream.push, chunks)), *stream.finish()]


def content(events):
    """The events without what differs between two runs."""
    return [
        {k: v for k, v in msgspec.to_builtins(e).items() if k not in {"run", "time", "seq"}}
        for e in events
    ]


def in_order(turns):
    """Who speaks, with a speaker's consecutive turns counted once."""
    return [speaker for speaker, _ in itertools.groupby(turn.speaker for turn in turns)]


def speakers(events):
    return in_order(event for event in events if event.type == "turn")


def test_any_chunks_give_the_daemons_events(api, audio):
    whole = heard(api.stream("studio"), [audio])
    assert speakers(whole) == SPEAKERS
    assert [event.seq for event in whole] == list(range(1, len(whole) + 1))
    cuts = np.sort(np.random.default_rng(0).integers(len(audio), size=3000))
    assert content(heard(api.stream("studio", step_s=1.7), np.split(audio, cuts))) == content(whole)
    with Rig(api.path):
        api.send(audio, "studio")
        assert content(api.subscribe(follow=False))[1:-1] == content(whole)


def test_a_named_state_outranks_the_settings_address_as_in_the_commands(enrolled, tmp_path):
    config = tmp_path / "remote.yaml"
    config.write_text(f"client: {{connect: 'ipc://{tmp_path}/elsewhere'}}")
    with pytest.raises(streamspk.StreamspkError, match=f"for the state {enrolled.path}"):
        streamspk.open(enrolled.path, config).send(bundled.GUEST, "studio")


def test_int16_at_another_rate_from_one_reused_buffer(api, audio):
    pcm = (soxr.resample(audio, 16_000, 48_000) * 32767).astype(np.int16)
    buffer = np.empty(960, np.int16)

    def chunks():
        for chunk in pcm[: len(pcm) // 960 * 960].reshape(-1, 960):
            buffer[:] = chunk
            yield buffer

    assert speakers(heard(api.stream(rate=48_000), chunks())) == SPEAKERS


def test_bad_samples_are_refused_and_the_stream_goes_on(api, audio):
    stream = api.stream()
    for bad in (
        np.zeros((320, 2)),
        np.zeros(320, np.int32),
        np.array([0, np.nan]),
        audio * 1e12,
        b"\0\0",
    ):
        with pytest.raises(streamspk.StreamspkError, match="samples"):
            stream.push(bad)
    assert speakers(heard(stream, [audio[: 7 * 16_000]])) == ["Ada"]
    assert stream.finish() == []
    with pytest.raises(streamspk.StreamspkError, match="finished"):
        stream.push(audio)


def test_index_then_enroll_then_search(api, tmp_path):
    turns = api.index(bundled.CONVERSATION, jobs=1)
    assert in_order(turns) == SPEAKERS
    assert api.enroll("Cora", read_audio(bundled.GUEST)).is_new
    assert api.speakers() == ["Ada", "Ben", "Cora"]
    assert [turn.start for turn in api.search("Cora")] == [
        turn.start for turn in turns if not turn.speaker
    ]
    (tmp_path / "broken.wav").write_text("no audio")
    with pytest.raises(streamspk.StreamspkError, match=r"broken\.wav"):
        api.index(tmp_path / "broken.wav")
