"""Bad messages are refused and counted, and disturb nothing."""

import json
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamspk import bundled
from streamspk.service.client.sender import send
from streamspk.service.protocol import wire
from streamspk.service.server.inbox import Inbox
from tools.bench.crash import content

VALID = [
    wire.Open("s", "a.wav", "s16le", "t" * 16, True, True),
    wire.Audio("s", 16, 1.8e9),
    wire.GapNotice("s", 32, "overflow"),
    wire.Ping("s"),
    wire.Close("s"),
    wire.Read(1, True),
    wire.Status(),
]
JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(), st.lists, max_leaves=3
)


def mutated(rng):
    """The frames of a valid request, with up to three random faults."""
    header = bytearray(wire.frames_of(rng.choice(VALID))[0])
    for _ in range(rng.randint(0, 3)):
        at = rng.randrange(len(header) + 1)
        header[at : at + rng.randint(0, 3)] = rng.choice(
            [rng.randbytes(1), b"9" * 20, b"[" * 999, b"\\ud800", b"-", b""]
        )
    return [bytes(header), *(rng.randbytes(rng.randint(0, 9)) for _ in range(rng.randint(0, 2)))]


def parses_or_is_refused(frames):
    try:
        request, payload = wire.parse_request(frames)
    except wire.Refused as refusal:
        assert wire.frames_of(wire.Error(refusal.code, str(refusal)))
        return False
    assert wire.parse_request([wire.frames_of(request)[0], *frames[1:]]) == (request, payload)
    return True


def test_mutated_messages_parse_or_are_refused():
    rng = random.Random(0)
    parsed = sum(parses_or_is_refused(mutated(rng)) for _ in range(30_000))
    assert 1_000 < parsed < 29_000


@settings(max_examples=200)
@given(st.sampled_from(VALID), st.data())
def test_any_value_in_any_field_parses_or_is_refused(request, data):
    header = json.loads(wire.frames_of(request)[0])
    header[data.draw(st.sampled_from(sorted(header)))] = data.draw(JUNK)
    parses_or_is_refused(
        [json.dumps(header).encode(), *([b""] if isinstance(request, wire.Audio) else [])]
    )


def test_audio_beyond_the_credit_is_refused():
    inbox = Inbox(0)
    inbox.add_audio(0, np.zeros(wire.WINDOW_SAMPLES, np.float32), 1.0)
    with pytest.raises(wire.Refused, match="credit"):
        inbox.add_audio(wire.WINDOW_SAMPLES, np.zeros(1, np.float32), 1.0)


def test_each_fault_gets_its_error_and_is_counted(rig, bare):
    client = bare(rig)
    second = np.zeros(16_000, np.float32)
    assert client.ask("open", stream="faulty")["type"] == "opened"
    client.send("audio", second, stream="faulty", position=0)
    faults = [
        ("bad_samples", "audio", [second + np.nan], {"position": 16_000}),
        ("bad_samples", "audio", [second + 1e30], {"position": 32_000}),
        ("bad_position", "audio", [second], {"position": 0}),
        ("bad_position", "gap", [], {"end": 5, "reason": "x"}),
        ("malformed", "audio", [b"abc"], {"position": 48_000}),
        ("malformed", "audio", [], {"position": 48_000}),
        ("malformed", "open", [], {"format": "f64le"}),
        ("malformed", "open", [], {"rate": 44_100}),
        ("malformed", "open", [], {"stream": "a/b"}),
        ("too_large", "audio", [np.tile(second, 9)], {"position": 48_000}),
        ("too_large", "open", [], {"source": "x" * 5000}),
        ("not_open", "audio", [second], {"stream": "other", "position": 0}),
    ]
    for code, kind, payload, fields in faults:
        series = f'streamspk_rejected_messages_total{{code="{code}"}}'
        before = rig.total(series)
        assert client.ask(kind, *payload, **{"stream": "faulty", **fields})["code"] == code
        assert rig.total(series) == before + 1
    assert bare(rig).ask("close", stream="faulty")["code"] == "not_open"
    client.send("audio", second, stream="faulty", position=64_000)
    assert client.ask("close", stream="faulty")["samples"] == 80_000
    gaps = [(e.start, e.end, e.reason) for e in rig.events("faulty") if e.type == "gap"]
    assert gaps == [(1, 2, "bad_samples"), (2, 3, "bad_samples"), (3, 4, "missing")]


def test_garbage_disturbs_no_other_stream(rig, bare, conversation):
    rng = random.Random(1)
    client = bare(rig)

    def with_garbage():
        for piece in np.array_split(conversation, 40):
            for _ in range(20):
                client.socket.send_multipart(mutated(rng))
            yield piece

    send(rig.address, "calm", bundled.CONVERSATION)
    send(rig.address, "beside-garbage", with_garbage())
    assert content(rig.events("beside-garbage"))[1:] == content(rig.events("calm"))[1:]
    assert rig.total("streamspk_engine_failures_total") == 0
